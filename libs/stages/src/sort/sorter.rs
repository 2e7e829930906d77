//! A stable sort of one partition. Rows are sorted a cacheful at a time as they come, and those runs are merged: to
//! the output if they all fit in memory, and otherwise to longer runs on disk.
//!
//! If the first key is [`RUN`], which never falls, rows leave as soon as a greater one has come.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use tutti_record::gather::Pick;
use tutti_record::keys::{KeyEncoder, SortKey, sort};
use tutti_record::spill::Extent;
use tutti_record::{Budget, Result, Schema, batch};

use super::runs::RUN;
use super::spilled::{Limits, Merging, Run, SpilledRuns};
use crate::{Context, Operator, Out, Sizes, Want};

/// The most that is sorted at once, in batches of rows and in batches of bytes.
const CHUNK_BATCHES: (usize, usize) = (24, 16);

pub struct Sorter {
    schema: Schema,
    encoder: KeyEncoder,
    sizes: Sizes,
    budget: Budget,

    unsorted: (Vec<RecordBatch>, Extent),
    held: Vec<Run>,
    sorted_bytes: usize,
    spilled: SpilledRuns,
    /// The size of the widest chunk's average row.
    row_bytes: usize,
    /// With the size of the runs that were in memory when it began.
    output: Option<(Merging, usize)>,
    /// The [`RUN`] column, if it is the first key.
    rising: Option<usize>,
}

impl Sorter {
    pub fn new(keys: Vec<SortKey>, context: &Context) -> Result<Self> {
        let schema = context.inputs[0].clone();
        Ok(Self {
            encoder: KeyEncoder::new(&schema, &keys)?,
            rising: keys.first().filter(|key| key.column == RUN).and(schema.position(RUN)),
            spilled: SpilledRuns::new(&schema, keys, &context.scratch),
            schema,
            sizes: context.sizes,
            budget: context.budget(),

            unsorted: Default::default(),
            held: Vec::new(),
            sorted_bytes: 0,

            row_bytes: 1,
            output: None,
        })
    }

    pub fn take(&mut self, batch: RecordBatch) -> Result<()> {
        let (batches, extent) = &mut self.unsorted;
        extent.add(&batch);
        batches.push(batch);
        let max_bytes = (CHUNK_BATCHES.1 * self.sizes.batch_bytes).min(self.budget.limit() / 8);
        let is_full = extent.rows >= CHUNK_BATCHES.0 * self.sizes.batch_rows || extent.bytes >= max_bytes;
        if is_full { self.sort_chunk() } else { Ok(()) }
    }

    fn sort_chunk(&mut self) -> Result<()> {
        let (batches, extent) = std::mem::take(&mut self.unsorted);
        if extent.rows == 0 {
            return Ok(());
        }
        let keys = batches.iter().map(|batch| self.encoder.sortable(batch)).collect::<Result<Vec<_>>>()?;
        let mut picks: Vec<Pick> = Vec::with_capacity(extent.rows);
        (0..).zip(&batches).for_each(|(at, batch)| picks.extend((0..batch.num_rows() as u32).map(|row| (at, row))));
        sort(&keys.iter().collect::<Vec<_>>(), &mut picks);
        let chunk = batch::interleave(&self.schema, &batches.iter().collect::<Vec<_>>(), &picks)?;
        let bytes = batch::size(&chunk);
        self.row_bytes = self.row_bytes.max(bytes / extent.rows);
        self.held.push(Run::Memory(Some(chunk)));
        self.sorted_bytes += bytes;
        let fits = self.budget.try_reserve(bytes + keys.iter().map(|keys| keys.own_bytes).sum::<usize>());
        if fits { Ok(()) } else { self.spill_held() }
    }

    fn batch_rows(&self) -> usize {
        self.sizes.rows_of(self.row_bytes)
    }

    /// Each run that is being merged needs a batch and its keys in memory.
    fn limits(&self) -> Limits {
        let batch_rows = self.batch_rows();
        Limits { fan_in: (self.budget.limit() / (3 * batch_rows * self.row_bytes)).clamp(2, 64), batch_rows }
    }

    fn take_held(&mut self) -> Vec<Run> {
        self.budget.release_all();
        self.sorted_bytes = 0;
        std::mem::take(&mut self.held)
    }

    fn spill_held(&mut self) -> Result<()> {
        let (held, limits) = (self.take_held(), self.limits());
        self.spilled.add(self.spilled.write(held, limits)?, limits)
    }

    /// Sorts all the rows so far.
    pub fn start_output(&mut self) -> Result<()> {
        self.sort_chunk()?;
        let for_spilled = 3 * self.batch_rows() * self.row_bytes * self.spilled.count();
        if !self.held.is_empty() && !self.budget.try_reserve(for_spilled) {
            self.spill_held()?;
        }
        let (bytes, held, limits) = (self.sorted_bytes, self.take_held(), self.limits());
        self.output = Some((self.spilled.take(held, limits)?, bytes));
        Ok(())
    }

    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        let max_rows = self.batch_rows();
        let batch = self.output.as_mut().map(|(merging, _)| merging.next(max_rows)).transpose()?.flatten();
        self.output.take_if(|_| batch.is_none());
        Ok(batch)
    }
}

impl Operator for Sorter {
    fn held_bytes(&self) -> usize {
        self.unsorted.1.bytes + self.sorted_bytes + self.output.as_ref().map_or(0, |&(_, bytes)| bytes)
    }

    fn wants(&self) -> Want {
        if self.output.is_some() { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, _: &mut Out) -> Result<()> {
        let Some(rising) = self.rising else { return self.take(batch) };
        let runs = batch.column(rising).as_primitive::<UInt64Type>().values();
        let ended = runs.partition_point(|run| Some(run) < runs.last());
        if ended > 0 {
            self.take(batch.slice(0, ended))?;
            self.start_output()?;
        }
        self.take(batch.slice(ended, batch.num_rows() - ended))
    }

    /// Everything that a partition sorts leaves as one block.
    fn end_block(&mut self, _: usize, _: &mut Out) -> Result<()> {
        Ok(())
    }

    fn end_input(&mut self, _: usize, _: &mut Out) -> Result<()> {
        self.start_output()
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        self.next()?.into_iter().for_each(|batch| out.rows(0, batch));
        Ok(())
    }
}
