//! Sorted runs on disk, merged in tiers so that each row is rewritten only a few times.
//!
//! Runs are kept in order of arrival and only neighbours are merged, so equal rows keep their order.

use arrow_array::RecordBatch;
use tutti_record::keys::SortKey;
use tutti_record::spill::{Scratch, SpillReader};
use tutti_record::{Result, Schema};

use super::Merger;

pub enum Run {
    Memory(Option<RecordBatch>),
    Disk(Box<SpillReader>),
}

pub struct Merging {
    merger: Merger,
    runs: Vec<Run>,
}

impl Merging {
    pub fn next(&mut self, max_rows: usize) -> Result<Option<RecordBatch>> {
        self.merger.pull(max_rows, |run| match &mut self.runs[run] {
            Run::Memory(rows) => Ok(rows.take()),
            Run::Disk(file) => file.read(),
        })
    }
}

/// What memory allows one merge.
#[derive(Clone, Copy)]
pub struct Limits {
    /// How many runs it reads at once.
    pub fan_in: usize,
    /// Of the batches that it writes.
    pub batch_rows: usize,
}

pub struct SpilledRuns {
    schema: Schema,
    keys: Vec<SortKey>,
    scratch: Scratch,
    /// Each with the number of merges that made it.
    runs: Vec<(Run, u32)>,
}

impl SpilledRuns {
    pub fn new(schema: &Schema, keys: Vec<SortKey>, scratch: &Scratch) -> Self {
        Self { schema: schema.clone(), keys, scratch: scratch.clone(), runs: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.runs.len()
    }

    /// Merges some runs into one on disk.
    pub fn write(&self, runs: Vec<Run>, limits: Limits) -> Result<SpillReader> {
        let (mut merging, mut writer) = (self.merging(runs)?, self.scratch.create(self.schema.arrow())?);
        while let Some(batch) = merging.next(limits.batch_rows)? {
            writer.write(&batch)?;
        }
        writer.finish()
    }

    pub fn add(&mut self, run: SpillReader, limits: Limits) -> Result<()> {
        self.runs.push((Run::Disk(Box::new(run)), 0));
        while let Some(first) = self.runs.len().checked_sub(limits.fan_in)
            && self.runs[first..].iter().all(|run| run.1 == self.runs[first].1)
        {
            self.merge_last(limits)?;
        }
        Ok(())
    }

    /// All the rows so far, and those of the `later` runs.
    pub fn take(&mut self, later: Vec<Run>, limits: Limits) -> Result<Merging> {
        while self.runs.len() > limits.fan_in {
            self.merge_last(limits)?;
        }
        let runs = self.runs.drain(..).map(|(run, _)| run).chain(later).collect();
        self.merging(runs)
    }

    fn merge_last(&mut self, limits: Limits) -> Result<()> {
        let first = self.runs.len() - limits.fan_in;
        let (merges, last) = (self.runs[first].1 + 1, self.runs.drain(first..).map(|(run, _)| run).collect());
        let merged = self.write(last, limits)?;
        self.runs.push((Run::Disk(Box::new(merged)), merges));
        Ok(())
    }

    fn merging(&self, runs: Vec<Run>) -> Result<Merging> {
        Ok(Merging { merger: Merger::new(&self.schema, &self.keys, runs.len())?, runs })
    }
}
