//! The operator of a load that commits as it goes, as DataStage's connectors do.

use arrow_array::RecordBatch;
use tutti_connectors::database::Session;
use tutti_connectors::database::load::{RejectWhen, RowWriter};
use tutti_record::batch::Projection;
use tutti_record::{Result, Schema};

use super::{Rejects, Write};
use crate::database::relay::{self, Lead, Part, Progress};
use crate::transformer::DroppedRows;
use crate::{Context, Out};

pub(super) struct Writer {
    plan: Write,
    session: Session,
    input: Schema,
    projection: Projection,
    /// Made at the first row, since a stage that has none needs no table.
    writer: Option<RowWriter>,
    dropped: Option<DroppedRows>,
    uncommitted: u64,
    bent: usize,
}

impl Part for Writer {
    type Plan = Write;
    type Start = ();

    fn open(plan: &Write) -> Result<Session> {
        Ok(plan.load.connection.open_or_create()?)
    }

    fn lead(plan: &Write, session: &mut Session, _: &Context, out: &mut Out) -> Result<Lead<()>> {
        relay::warn(plan.load.prepare(session)?, out);
        Ok(((), None))
    }

    fn begin(mut plan: Write, mut session: Session, (): (), context: &Context, out: &mut Out) -> Result<Self> {
        session.write_for(&context.run.token, plan.load.number)?;
        relay::run(&plan.before_node.on_node(context.partition, context.partitions), &mut session, out)?;
        plan.after_node = plan.after_node.on_node(context.partition, context.partitions);
        let (input, projection) = (context.inputs.first().cloned().unwrap_or_default(), plan.projection(context)?);
        let saved = |_| DroppedRows::new(&plan.load.stage, Rejects::with_reasons_only().schema(&input), context);
        let dropped = plan.rejects.saved.as_ref().map(saved);
        Ok(Self { plan, session, input, projection, writer: None, dropped, uncommitted: 0, bent: 0 })
    }

    fn push(&mut self, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let (every, mut done) = (self.plan.commit_every.unwrap_or(u64::MAX), 0);
        while done < rows.num_rows() {
            let count = (every - self.uncommitted).min((rows.num_rows() - done) as u64);
            self.write(&rows.slice(done, count as usize), out)
                .inspect_err(|error| out.blame(&rows, error.row.map(|row| done + row)))?;
            (done, self.uncommitted) = (done + count as usize, (self.uncommitted + count) % every);
            // SQLite has one writer at a time, and the next may be a stage in this player.
            if self.uncommitted == 0 || self.plan.load.connection.is_embedded() {
                self.commit()?;
            }
        }
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<Progress> {
        self.commit()?;
        relay::report_bent(self.bent, out);
        self.dropped.as_mut().map_or(Ok(()), |dropped| dropped.finish(out))?;
        relay::run(&self.plan.after_node, &mut self.session, out).map(|()| Progress::Done)
    }

    fn conclude(&mut self, out: &mut Out) -> Result<()> {
        relay::run(&self.plan.load.after, &mut self.session, out)
    }
}

impl Writer {
    fn commit(&mut self) -> Result<()> {
        Ok(self.session.commit().map_err(|failure| failure.context("the database refused to commit"))?)
    }

    fn write(&mut self, rows: &RecordBatch, out: &mut Out) -> Result<()> {
        let Write { load, rejects, .. } = &self.plan;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => {
                let survived =
                    [&rejects.when[..], Vec::from_iter(self.dropped.as_ref().map(|_| RejectWhen::SqlError)).as_slice()]
                        .concat();
                self.writer.insert(RowWriter::new(load, &mut self.session, &survived)?)
            }
        };
        self.session.begin()?;
        let refusals =
            writer.write(&mut self.session, &self.projection.apply(rows)?).map_err(|failure| load.explain(failure))?;
        self.bent += refusals.bent;
        out.tally.written += (rows.num_rows() - refusals.rows.len()) as u64;
        let rejects_errors = rejects.when.contains(&RejectWhen::SqlError);
        let (rejected, lost): (Vec<_>, Vec<_>) = refusals
            .rows
            .into_iter()
            .partition(|(_, failure)| rejects_errors || (failure.is_no_row() && !rejects.when.is_empty()));
        out.rows(0, rejects.rows(&self.input, rows, &rejected)?);
        match self.dropped.as_mut().filter(|_| !lost.is_empty()) {
            Some(dropped) => dropped.save(&Rejects::with_reasons_only().rows(&self.input, rows, &lost)?, out),
            None => Ok(()),
        }
    }
}
