//! Puts the outputs of a spilled match back into the order and the blocks of the streamed input.
//!
//! Streamed rows are numbered as they arrive. Each pass over a file gives a run that is sorted by those numbers, and the
//! runs are merged with ties to the earlier one, so a row's matches keep their order too.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{RecordBatch, UInt64Array};
use tutti_record::keys::SortKey;
use tutti_record::spill::{Scratch, SpillPartitions, SpillWriter};
use tutti_record::{Column, Result, Schema, Type, batch};

use super::matcher::Setup;
use super::{Origin, STREAMED};
use crate::selection::Chosen;
use crate::sort::spilled::{Limits, Merging, SpilledRuns};
use crate::{Effect, Out};

/// The last column of every batch here.
const NUMBER: &str = " arrival";
/// The most runs that are merged at once. Files that were dealt only once need just one merge.
const FAN_IN: usize = SpillPartitions::FAN_OUT + 1;

pub struct Reorder {
    numbered: Schema,
    rows: u64,
    /// How many rows had arrived at the end of each block.
    block_ends: VecDeque<u64>,
    /// Of the pairs and of the rejects.
    outputs: [Runs; 2],
}

impl Reorder {
    /// Makes the match carry the numbers from its streamed input to its outputs.
    pub fn new(setup: &mut Setup) -> Self {
        let (column, plan) = (Column::new(NUMBER, Type::UInt64), &mut setup.plan);
        setup.inputs[STREAMED] = setup.inputs[STREAMED].with([column.clone()]);
        plan.outputs.push((column.clone(), Origin::Column(STREAMED, NUMBER.into())));
        plan.rejected.push(Chosen { column, from: NUMBER.into() });
        let runs = |schema| Runs {
            closed: SpilledRuns::new(&schema, vec![SortKey::ascending(NUMBER)], &setup.scratch),
            scratch: setup.scratch.clone(),
            batch_rows: setup.sizes.batch_rows,
            open: None,
            limits: Limits { fan_in: FAN_IN, batch_rows: 1 },
            merge: None,
        };
        let outputs = [plan.schema(), plan.rejected_schema()].map(runs);
        Self { numbered: setup.inputs[STREAMED].clone(), rows: 0, block_ends: VecDeque::new(), outputs }
    }

    /// The size of a run's batches, such that one of each run fits in memory.
    pub fn batch_bytes(setup: &Setup) -> usize {
        (setup.memory / FAN_IN / 4).max(16 << 10).min(setup.sizes.batch_bytes)
    }

    pub fn number(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let first = self.rows;
        self.rows += rows.num_rows() as u64;
        batch::extended(&self.numbered, rows, [Arc::new(UInt64Array::from_iter_values(first..self.rows)) as _])
    }

    pub fn end_block(&mut self) {
        self.block_ends.push_back(self.rows);
    }

    /// Moves the rows that were just emitted into the current runs.
    pub fn set_aside(&mut self, out: &mut Out) -> Result<()> {
        for effect in std::mem::take(&mut out.effects) {
            match effect {
                Effect::Rows { port, batch } if port < self.outputs.len() => self.outputs[port].write(&batch)?,
                other => out.effects.push(other),
            }
        }
        Ok(())
    }

    pub fn end_run(&mut self) -> Result<()> {
        self.outputs.iter_mut().try_for_each(Runs::end_run)
    }

    /// Emits the next rows or the next end of a block, and says whether there was any.
    pub fn replay(&mut self, out: &mut Out) -> Result<bool> {
        let end = self.block_ends.front().copied().unwrap_or(u64::MAX);
        for (port, runs) in self.outputs.iter_mut().enumerate() {
            if let Some(rows) = runs.next_before(end)? {
                out.rows(port, rows);
                return Ok(true);
            }
        }
        Ok(self.block_ends.pop_front().inspect(|_| out.end_block()).is_some())
    }
}

struct Runs {
    scratch: Scratch,
    batch_rows: usize,
    open: Option<SpillWriter>,
    closed: SpilledRuns,
    /// A merged run has batches like those that it was made of.
    limits: Limits,
    /// With the rows that it gave too early.
    merge: Option<(Merging, Option<RecordBatch>)>,
}

impl Runs {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.scratch.append(&mut self.open, rows)
    }

    fn end_run(&mut self) -> Result<()> {
        let Some(run) = self.open.take().map(SpillWriter::finish).transpose()? else { return Ok(()) };
        self.limits.batch_rows = self.limits.batch_rows.max(run.extent().rows.div_ceil(run.extent().batches));
        self.closed.add(run, self.limits)
    }

    fn next_before(&mut self, end: u64) -> Result<Option<RecordBatch>> {
        let start = || self.closed.take(Vec::new(), self.limits).map(|merge| (merge, None));
        let merge = self.merge.take().map_or_else(start, Ok)?;
        let (merge, rest) = self.merge.insert(merge);
        let next = rest.take().map_or_else(|| merge.next(self.batch_rows), |rest| Ok(Some(rest)))?;
        let Some(rows) = next else { return Ok(None) };
        let numbers = rows.column(rows.num_columns() - 1).as_primitive::<UInt64Type>().values();
        let count = numbers.partition_point(|&number| number < end);
        *rest = Some(rows);
        Ok(batch::take_front(rest, count).filter(|_| count > 0))
    }
}
