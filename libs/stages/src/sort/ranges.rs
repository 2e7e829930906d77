//! A total sort on several nodes. Each partition sorts the rows that it has, and cuts them into blocks at keys that all
//! have agreed on. The link that follows merges the pieces of each block on one node, and deals the blocks in turn.
//! Rows with equal keys are always in one block.

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use tutti_record::{ColumnSet, Result, batch};

use super::merge::first_not;
use super::sorter::Sorter;
use super::{Sampler, SortRows};
use crate::{Context, Operator, Out, PassOn, Step, Want, all_wanted};

#[derive(Serialize, Deserialize)]
pub struct SortIntoRanges {
    pub sort: SortRows,
    /// How many of the first keys make the ranges. With none, the ties do.
    pub range_keys: usize,
}

#[typetag::serde]
impl Step for SortIntoRanges {
    fn describe(&self) -> String {
        self.sort.describe()
    }

    fn reads(&self, input: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        self.sort.reads(input, wanted)
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let keys = self.sort.ties.settle(&self.sort.keys, &context.inputs[0]);
        let sampler = Sampler::new(if self.range_keys == 0 { &keys } else { &keys[..self.range_keys] }, context)?;
        let (sorter, partitions) = (Sorter::new(keys, context)?, context.partitions);
        Ok(Box::new(RangeSorter { sorter, sampler, partitions, want: Want::Any, boundaries: Vec::new(), rest: None }))
    }
}

struct RangeSorter {
    sorter: Sorter,
    sampler: Sampler,
    partitions: usize,
    want: Want,
    /// Those that have not been passed, from last to first.
    boundaries: Vec<Vec<u8>>,
    /// Sorted rows that lay beyond the last boundary.
    rest: Option<RecordBatch>,
}

impl RangeSorter {
    fn rows_before(&self, boundary: &[u8], rows: &RecordBatch) -> Result<usize> {
        let encoder = &self.sampler.encoder;
        if encoder.encode(&rows.slice(rows.num_rows() - 1, 1))?.row(0).data() < boundary {
            return Ok(rows.num_rows());
        }
        let keys = encoder.encode(rows)?;
        Ok(first_not(0..rows.num_rows(), |row| keys.row(row).data() < boundary))
    }
}

impl Operator for RangeSorter {
    fn held_bytes(&self) -> usize {
        self.sorter.held_bytes()
    }

    fn wants(&self) -> Want {
        self.want
    }

    fn push(&mut self, _: usize, batch: RecordBatch, _: &mut Out) -> Result<()> {
        self.sampler.add(&batch)?;
        self.sorter.take(batch)
    }

    fn end_block(&mut self, _: usize, _: &mut Out) -> Result<()> {
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.want = Want::Peers;
        self.sampler.share(out)?;
        self.sorter.start_output()
    }

    fn hear(&mut self, _: usize, message: &[u8], _: &mut Out) -> Result<()> {
        if self.sampler.hear(message)? {
            self.boundaries = self.sampler.boundaries(self.sampler.blocks().max(self.partitions));
            self.boundaries.reverse();
            self.want = Want::Work;
        }
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let Some(rows) = self.rest.take().map_or_else(|| self.sorter.next(), |rest| Ok(Some(rest)))? else {
            self.want = Want::Any;
            return Ok(());
        };
        let count = self.boundaries.last().map_or(Ok(rows.num_rows()), |boundary| self.rows_before(boundary, &rows))?;
        let (before, rest) = batch::split(rows, count);
        out.rows(0, before);
        if rest.is_some() {
            self.rest = rest;
            self.boundaries.pop();
            out.end_block();
        }
        Ok(())
    }
}

/// Where the merged ranges arrive.
#[derive(Serialize, Deserialize)]
pub struct TakeRanges;

#[typetag::serde]
impl Step for TakeRanges {
    fn describe(&self) -> String {
        "take the merged ranges".into()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        all_wanted(wanted)
    }

    fn start(&self, _: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(PassOn))
    }
}
