//! A stable sort of one partition, in memory while the budget lasts and then in runs on disk.
//!
//! Runs are kept in order of arrival and only neighbours are merged, which is what keeps the sort stable.
//! If the first key is [`RUN`], which never falls, rows leave as soon as a greater one has come.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_row::Rows;
use tutti_record::batch::{self, Coalescer};
use tutti_record::keys::{KeyEncoder, SortKey};
use tutti_record::spill::{Scratch, SpillReader};
use tutti_record::{Budget, Result, Schema};

use super::Merger;
use super::runs::RUN;
use crate::{Context, Operator, Out, Sizes, Want};

pub struct Sorter {
    schema: Schema,
    keys: Vec<SortKey>,
    encoder: KeyEncoder,
    sizes: Sizes,
    budget: Budget,
    scratch: Scratch,
    /// Gathering rows costs something for each source batch, so small batches are joined first.
    chunks: Coalescer,
    held: Vec<(RecordBatch, Rows)>,
    /// Each with the number of merges that made it.
    runs: Vec<(SpillReader, u32)>,
    /// The size of the widest batch's average row.
    row_bytes: usize,
    output: Option<Sorted>,
    /// The [`RUN`] column, if it is the first key.
    rising: Option<usize>,
}

/// A held row: the first bytes of its key, which settle most comparisons, its chunk and its place there.
type Entry = ([u64; 2], u32, u32);

enum Sorted {
    Memory { chunks: Vec<RecordBatch>, order: std::vec::IntoIter<Entry> },
    Disk { merger: Merger, runs: Vec<SpillReader> },
}

impl Sorter {
    pub fn new(keys: Vec<SortKey>, context: &Context) -> Result<Self> {
        let (schema, sizes) = (context.inputs[0].clone(), context.sizes);
        Ok(Self {
            encoder: KeyEncoder::new(&schema, &keys)?,
            chunks: Coalescer::new(&schema, 32 * sizes.batch_rows, (32 * sizes.batch_bytes).min(context.memory / 16)),
            rising: keys.first().filter(|key| key.column == RUN).and(schema.position(RUN)),
            schema,
            keys,
            sizes,
            budget: context.budget(),
            scratch: context.scratch.clone(),
            held: Vec::new(),
            runs: Vec::new(),
            row_bytes: 1,
            output: None,
        })
    }

    fn take(&mut self, batch: RecordBatch) -> Result<()> {
        self.chunks.push(batch)?.map_or(Ok(()), |chunk| self.hold(chunk))
    }

    fn hold(&mut self, chunk: RecordBatch) -> Result<()> {
        let (keys, bytes) = (self.encoder.encode(&chunk)?, batch::size(&chunk));
        self.row_bytes = self.row_bytes.max(bytes / chunk.num_rows());
        let fits = self.budget.try_reserve(bytes + keys.size() + chunk.num_rows() * size_of::<Entry>());
        self.held.push((chunk, keys));
        if fits { Ok(()) } else { self.spill_held() }
    }

    fn sort_held(&mut self) -> Sorted {
        let (chunks, keys): (Vec<RecordBatch>, Vec<Rows>) = self.held.drain(..).unzip();
        let mut order: Vec<Entry> = Vec::with_capacity(keys.iter().map(Rows::num_rows).sum());
        for (chunk, keys) in (0..).zip(&keys) {
            order.extend((0..).zip(keys).map(|(row, key)| (prefix(key.data()), chunk, row)));
        }
        order.sort_unstable();
        for tied in order.chunk_by_mut(|a, b| a.0 == b.0) {
            tied.sort_by_key(|&(_, chunk, row)| keys[chunk as usize].row(row as usize));
        }
        self.budget.release_all();
        Sorted::Memory { chunks, order: order.into_iter() }
    }

    fn batch_rows(&self) -> usize {
        self.sizes.rows_of(self.row_bytes)
    }

    /// How many runs can be merged at once: each needs a batch and its keys in memory.
    fn fan_in(&self) -> usize {
        (self.budget.limit() / (3 * self.batch_rows() * self.row_bytes)).clamp(2, 64)
    }

    fn spill_held(&mut self) -> Result<()> {
        let sorted = self.sort_held();
        self.write_run(sorted, 0)?;
        while let Some(first) = self.runs.len().checked_sub(self.fan_in())
            && self.runs[first..].iter().all(|run| run.1 == self.runs[first].1)
        {
            self.merge_last_runs()?;
        }
        Ok(())
    }

    fn merge_last_runs(&mut self) -> Result<()> {
        let first = self.runs.len().saturating_sub(self.fan_in());
        let (merges, merged) = (self.runs[first].1 + 1, self.merged_from(first)?);
        self.write_run(merged, merges)
    }

    fn merged_from(&mut self, first: usize) -> Result<Sorted> {
        let runs: Vec<SpillReader> = self.runs.drain(first..).map(|(run, _)| run).collect();
        Ok(Sorted::Disk { merger: Merger::new(&self.schema, &self.keys, runs.len())?, runs })
    }

    /// Sorts all the rows so far.
    fn start_output(&mut self) -> Result<()> {
        self.chunks.flush()?.map_or(Ok(()), |chunk| self.hold(chunk))?;
        if self.runs.is_empty() {
            self.output = Some(self.sort_held());
            return Ok(());
        }
        if !self.held.is_empty() {
            self.spill_held()?;
        }
        while self.runs.len() > self.fan_in() {
            self.merge_last_runs()?;
        }
        self.output = Some(self.merged_from(0)?);
        Ok(())
    }

    fn write_run(&mut self, mut sorted: Sorted, merges: u32) -> Result<()> {
        let mut writer = self.scratch.create(self.schema.arrow())?;
        while let Some(batch) = sorted.next(&self.schema, self.batch_rows())? {
            writer.write(&batch)?;
        }
        self.runs.push((writer.finish()?, merges));
        Ok(())
    }
}

/// The first bytes of an encoded key, as numbers that compare in the same order.
pub fn prefix(key: &[u8]) -> [u64; 2] {
    let padded = || std::array::from_fn(|at| key.get(at).copied().unwrap_or(0));
    let bits = u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded));
    [(bits >> 64) as u64, bits as u64]
}

impl Sorted {
    fn next(&mut self, schema: &Schema, max_rows: usize) -> Result<Option<RecordBatch>> {
        match self {
            Self::Memory { chunks, order } => {
                let picks: Vec<_> =
                    order.take(max_rows).map(|(_, chunk, row)| (chunk as usize, row as usize)).collect();
                (!picks.is_empty())
                    .then(|| batch::interleave(schema, &chunks.iter().collect::<Vec<_>>(), &picks))
                    .transpose()
            }
            Self::Disk { merger, runs } => {
                while let Some(run) = merger.hungry() {
                    merger.feed(run, runs[run].read()?)?;
                }
                (!merger.is_finished()).then(|| merger.merge(max_rows)).transpose()
            }
        }
    }
}

impl Operator for Sorter {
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
        let max_rows = self.batch_rows();
        match self.output.as_mut().map(|sorted| sorted.next(&self.schema, max_rows)).transpose()?.flatten() {
            Some(batch) => out.rows(0, batch),
            None => self.output = None,
        }
        Ok(())
    }
}
