//! The operator that reads. A thread of its own runs the statements, a few batches ahead.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use arrow_array::RecordBatch;
use tutti_connectors::database::{Reading, Session, Sql};
use tutti_record::spill::SpillQueue;
use tutti_record::{Error, Result};

use super::select::Seen;
use super::split::{Shares, Split};
use super::watermark::Tracker;
use super::{Read, late};
use crate::database::relay::{self, Lead, Part, Progress};
use crate::{Context, Effect, Out};

const BATCHES_AHEAD: usize = 4;

enum Fetched {
    Rows(RecordBatch),
    EndOfStatement,
    /// With how many values were bent.
    End(Result<(Session, usize)>),
}

pub(super) struct Reader {
    plan: Read,
    fetched: Receiver<Fetched>,
    /// A reader of SQLite locks out its writers, which may be in this very job, so it takes all its rows at once.
    held: Option<SpillQueue>,
    tracker: Option<Tracker>,
    /// Once the thread has ended.
    session: Option<Session>,
    run: String,
}

fn fetch(
    mut session: Session,
    statements: &[Sql],
    reading: &Reading,
    to: &SyncSender<Fetched>,
) -> Result<(Session, usize)> {
    let send = |fetched| to.send(fetched).map_err(|_| Error::internal("nothing takes the rows of a query"));
    let mut bent = 0;
    for statement in statements {
        bent += session.query(statement, None, reading, &mut |rows| send(Fetched::Rows(rows)))?;
        send(Fetched::EndOfStatement)?;
    }
    Ok((session, bent))
}

impl Part for Reader {
    type Plan = Read;
    type Start = (Seen, Shares);

    fn open(plan: &Read) -> Result<Session> {
        let may_make_it = !plan.before.statements.is_empty();
        Ok(if may_make_it { plan.connection.open_or_create() } else { plan.connection.open() }?)
    }

    fn lead(plan: &Read, session: &mut Session, context: &Context, out: &mut Out) -> Result<Lead<Self::Start>> {
        relay::run(&plan.before, session, out)?;
        relay::run(&plan.before_node.on_node(0, context.partitions), session, out)?;
        let seen = plan.select.clone().see(session, &plan.columns, plan.matching)?;
        let (shares, keeper) = plan.share(&seen, session, context.partitions)?;
        Ok(((seen, shares), keeper))
    }

    fn begin(
        mut plan: Read,
        mut session: Session,
        (seen, shares): Self::Start,
        context: &Context,
        out: &mut Out,
    ) -> Result<Self> {
        let (partition, partitions) = (context.partition, context.partitions);
        if partition > 0 {
            relay::run(&plan.before_node.on_node(partition, partitions), &mut session, out)?;
        }
        plan.after_node = plan.after_node.on_node(partition, partitions);
        let mut tracker = plan.watermark.clone().map(|watermark| Tracker::new(watermark, &plan.columns)).transpose()?;
        let since = tracker.as_ref().map(|tracker| tracker.condition(&seen)).transpose()?.flatten();
        if let Some(tracker) = &mut tracker {
            late::allow_for(tracker, &plan, (&seen, since.as_ref()), &context.run.token, &mut session)?;
        }
        let names = plan.wanted.names().map(|name| seen.name(name)).collect::<Result<Vec<_>>>()?;
        let statement = |mut conditions: Vec<Sql>| {
            conditions.extend(since.clone());
            plan.select.rows(&names, conditions, plan.limit, seen.dialect).on_node(partition, partitions)
        };
        let statements: Vec<Sql> =
            plan.split.conditions(shares, &seen, &mut session, context)?.into_iter().map(statement).collect();
        let (batch_rows, batch_bytes) = (context.sizes.batch_rows, context.sizes.batch_bytes);
        let reading = plan.select.reading(&plan.columns, &plan.wanted, plan.matching);
        let reading = Reading { leniency: plan.leniency, batch_rows, batch_bytes, ..reading };

        let (sender, fetched) = sync_channel(BATCHES_AHEAD);
        std::thread::spawn(move || sender.send(Fetched::End(fetch(session, &statements, &reading, &sender))).is_ok());
        let held = plan.connection.is_embedded().then(|| SpillQueue::new(context.budget(), context.scratch.clone()));
        Ok(Self { plan, fetched, held, tracker, session: None, run: context.run.token.clone() })
    }

    fn work(&mut self, out: &mut Out) -> Result<Progress> {
        let is_in_blocks = matches!(self.plan.split, Split::Pages);
        while self.session.is_none() {
            match (self.fetched.recv().map_err(Error::internal)?, &mut self.held) {
                (Fetched::Rows(rows), Some(held)) => held.push(rows)?,
                (Fetched::Rows(rows), None) => return self.give(rows, out),
                (Fetched::EndOfStatement, _) if is_in_blocks => {
                    out.end_block();
                    return Ok(Progress::More);
                }
                (Fetched::EndOfStatement, _) => {}
                (Fetched::End(ended), _) => {
                    let (mut session, bent) = ended.map_err(|error| error.context(self.plan.what()))?;
                    relay::report_bent(bent, out);
                    session.commit()?;
                    relay::run(&self.plan.after_node, &mut session, out)?;
                    self.session = Some(session);
                }
            }
        }
        match self.held.as_mut().map(SpillQueue::pop).transpose()?.flatten() {
            Some(rows) => self.give(rows, out),
            None => Ok(Progress::Done),
        }
    }

    fn conclude(&mut self, out: &mut Out) -> Result<()> {
        let mut session = self.session.take().ok_or_else(|| Error::internal("a reader lost its session"))?;
        let watermark = self.tracker.take().map(|tracker| tracker.stage(&self.run)).transpose()?;
        out.effects.extend(watermark.map(Effect::Staged));
        relay::run(&self.plan.after, &mut session, out)
    }
}

impl Reader {
    fn give(&mut self, rows: RecordBatch, out: &mut Out) -> Result<Progress> {
        let rows = match &mut self.tracker {
            Some(tracker) => tracker.only_new(&rows)?,
            None => rows,
        };
        out.tally.read += rows.num_rows() as u64;
        out.rows(0, rows);
        if matches!(self.plan.split, Split::None) {
            out.end_block();
        }
        Ok(Progress::More)
    }
}

impl Read {
    pub(super) fn what(&self) -> String {
        format!("cannot read {}", self.select.table.as_ref().map_or("the query".into(), ToString::to_string))
    }
}
