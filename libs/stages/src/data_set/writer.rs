//! One partition's segment. Partition 0 stages the descriptor, tells the others to begin, and gathers their segments.
//! If the set spans hosts, [other steps](super::spread) do that.

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use tutti_connectors::data_set::{Placement, StagedDescriptor};
use tutti_connectors::{DataSet, Target, WriteMode};
use tutti_formats::data_set::{Descriptor, Segment, Write};
use tutti_record::batch::{Coalescer, Projection};
use tutti_record::{Column, ColumnSet, Error, Result, Schema};

use super::segment::SegmentWriter;
use crate::matching::describe_key;
use crate::sort::runs::Neighbours;
use crate::{Context, Effect, Operator, Out, RunInfo, Step, Want, heard};

#[derive(Clone, Serialize, Deserialize)]
pub struct WriteSet {
    pub target: Target,
    /// What is true of the new rows; it has no writes.
    pub layout: Descriptor,
    /// Keys that the rows are sorted by and may not repeat.
    pub unique: Vec<Column>,
}

impl WriteSet {
    pub fn descriptor(&self, run: &RunInfo, segments: Vec<Segment>) -> Result<Descriptor> {
        let (Self { target, layout, .. }, mut descriptor) = (self, self.layout.clone());
        descriptor.writes.push(Write {
            run: run.token.clone(),
            job: run.job.clone(),
            time: run.started / 1_000_000,
            home: target.path.clone(),
            segments,
        });
        // The run did not hold the target's lock when it was planned.
        match DataSet::at(target)?.filter(|_| target.mode == WriteMode::Append) {
            None => Ok(descriptor),
            Some(old) if old.descriptor.columns == layout.columns && old.descriptor.text == layout.text => {
                Ok(old.descriptor.clone().append(descriptor))
            }
            Some(_) => Err(Error::failed(format!("the columns of {} changed as the run started", target.name))
                .help("run the job again")),
        }
    }
}

#[typetag::serde]
impl Step for WriteSet {
    fn describe(&self) -> String {
        format!("{} {}", if self.target.mode == WriteMode::Append { "append to" } else { "store" }, self.target.name)
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        self.layout.columns.iter().map(|column| column.name.clone()).collect()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (schema, sizes) = (self.layout.schema()?, context.sizes);
        let placement = self.target.segments.as_ref().and_then(|placements| placements.get(context.partition));
        let placement = placement.ok_or_else(|| Error::internal("a partition has no place for its segment"))?.clone();
        let path =
            placement.listed_path(&self.target, &context.run.token, context.partition, self.layout.text.is_some());
        Ok(Box::new(Writer {
            plan: self.clone(),
            run: context.run.clone(),
            partition: context.partition,
            phase: if context.partition == 0 && !placement.is_spread { Phase::Staging } else { Phase::Waiting },
            segment: Segment { host: placement.host.clone(), path, bytes: 0, crc32: 0, blocks: vec![0] },
            placement,
            file: None,
            projection: Projection::new(&context.inputs[0], &schema)?,
            coalescer: Coalescer::new(&schema, sizes.batch_rows, sizes.batch_bytes),
            repeats: (!self.unique.is_empty()).then(|| Repeats::new(&schema, &self.unique)).transpose()?,
            staged: None,
            gathered: vec![None; context.partitions],
        }))
    }
}

#[derive(Serialize, Deserialize)]
enum Note {
    Begin,
    Wrote(Segment),
}

#[derive(PartialEq)]
enum Phase {
    Staging,
    Waiting,
    Writing,
    Written,
}

struct Writer {
    plan: WriteSet,
    run: RunInfo,
    partition: usize,
    phase: Phase,
    placement: Placement,
    segment: Segment,
    file: Option<SegmentWriter>,
    projection: Projection,
    coalescer: Coalescer,
    repeats: Option<Repeats>,
    /// On partition 0.
    staged: Option<StagedDescriptor>,
    gathered: Vec<Option<Segment>>,
}

impl Writer {
    fn write(&mut self, batch: Option<RecordBatch>) -> Result<()> {
        self.file.as_mut().zip(batch).map_or(Ok(()), |(file, batch)| file.write(&batch))
    }

    fn begin(&mut self) -> Result<()> {
        let path = self.plan.target.path.with_file_name(&self.segment.path);
        let file = self.placement.create(&self.plan.target, &path);
        self.file = Some(SegmentWriter::new(path, file, &self.plan.layout)?);
        self.phase = Phase::Writing;
        Ok(())
    }
}

impl Operator for Writer {
    fn wants(&self) -> Want {
        match self.phase {
            Phase::Staging => Want::Work,
            Phase::Waiting if self.placement.is_spread => Want::Input(1),
            Phase::Waiting => Want::Peers,
            Phase::Written if self.staged.is_some() && self.gathered.iter().any(Option::is_none) => Want::Peers,
            Phase::Written if self.staged.is_some() => Want::Work,
            Phase::Writing | Phase::Written => Want::Any,
        }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        let batch = self.projection.apply(&batch)?;
        self.repeats.as_mut().map_or(Ok(()), |repeats| repeats.check(&batch))?;
        out.tally.written += batch.num_rows() as u64;
        if let Some(rows) = self.segment.blocks.last_mut() {
            *rows += batch.num_rows() as u64;
        }
        let full = self.coalescer.push(batch)?;
        self.write(full)
    }

    fn end_block(&mut self, _: usize, _: &mut Out) -> Result<()> {
        self.segment.blocks.extend(self.plan.layout.ordered.then_some(0));
        Ok(())
    }

    fn end_input(&mut self, input: usize, out: &mut Out) -> Result<()> {
        if input == 1 {
            return self.begin();
        }
        let rest = self.coalescer.flush()?;
        self.write(rest)?;
        let file = self.file.take().ok_or_else(|| Error::internal("a segment was never begun"))?;
        (self.segment.bytes, self.segment.crc32) = file.finish()?;
        while self.segment.blocks.pop_if(|rows| *rows == 0).is_some() {}
        self.phase = Phase::Written;
        if self.placement.is_spread {
            return super::spread::row(self.partition, &self.segment).map(|row| out.rows(0, row));
        }
        out.tell(0, &Note::Wrote(self.segment.clone()))
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        if let Some(staged) = self.staged.take() {
            let segments = self.gathered.drain(..).flatten().collect();
            out.effects.push(Effect::Staged(staged.finish(&self.plan.descriptor(&self.run, segments)?)?));
            return Ok(());
        }
        self.staged = Some(StagedDescriptor::new(&self.plan.target, &self.run.token)?);
        self.phase = Phase::Waiting;
        (0..self.gathered.len()).try_for_each(|partition| out.tell(partition, &Note::Begin))
    }

    fn hear(&mut self, from: usize, message: &[u8], _: &mut Out) -> Result<()> {
        match heard(message)? {
            Note::Begin => self.begin()?,
            Note::Wrote(segment) => self.gathered[from] = Some(segment),
        }
        Ok(())
    }
}

/// Finds a key that repeats in sorted rows.
struct Repeats {
    keys: Vec<Column>,
    neighbours: Neighbours,
}

impl Repeats {
    fn new(schema: &Schema, keys: &[Column]) -> Result<Self> {
        Ok(Self { keys: keys.to_vec(), neighbours: Neighbours::grouped_by(schema, keys)? })
    }

    fn check(&mut self, batch: &RecordBatch) -> Result<()> {
        let starts = self.neighbours.starts(batch)?;
        let keys: Vec<_> = self.keys.iter().filter_map(|key| batch.column_by_name(&key.name)).collect();
        match (0..batch.num_rows()).find(|&row| !starts[row] && keys.iter().all(|key| key.is_valid(row))) {
            Some(row) => Err(Error::failed(format!("more than one row has {}", describe_key(&self.keys, batch, row)?))
                .help("remove the repeats first, or set `allow_duplicates: true`")),
            None => Ok(()),
        }
    }
}
