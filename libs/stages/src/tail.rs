//! The Tail stage.

use std::collections::VecDeque;

use arrow_array::RecordBatch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::spill::SpillQueue;
use tutti_record::{ColumnSet, Result};

use crate::head::{Partitions, RowLimit};
use crate::sort::contenders::{self, End};
use crate::{Composer, Context, Input, MAIN, Names, Need, Operator, Out, Stage, Step, Stream, Want, all_wanted, only};

/// Keeps the last rows of the stream, in their order. For the last of each group, use a `head` in the opposite order.
///
/// If the input has no order, as after a Join, rows that `order_by` leaves tied are ordered by their other columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tail {
    input: Input,
    /// How many rows to keep, or `all`. By default `10`.
    #[serde(default)]
    rows: RowLimit,
    /// The order of the rows, written as a Sort's keys. Ties keep the input's order.
    #[serde(default)]
    order_by: Names,
    /// With `per_partition`, the partitions whose rows are kept, from 0. Left out, all of them.
    partitions: Option<Vec<usize>>,
}

impl Stage for Tail {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn thins_rows(&self) -> bool {
        self.rows.0.is_some() || self.partitions.is_some()
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let (order_by, partitions) =
            (self.order_by.sort_keys(&input.schema)?, Partitions::new(&self.partitions, composer)?);
        composer.depends_on_nodes("it keeps the last rows of each partition");
        let input = contenders::narrow(input, &[], &order_by, End::Last, self.rows.0, composer)?;
        let input = composer.arrange(input, Need::InOrder { partition_by: Vec::new(), order_by })?;
        let shape = input.shape.clone();
        composer.finish(KeepLastRows { rows: self.rows.0, partitions }, vec![input], vec![(MAIN, shape)]);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct KeepLastRows {
    rows: Option<u64>,
    partitions: Partitions,
}

#[typetag::serde]
impl Step for KeepLastRows {
    fn describe(&self) -> String {
        self.rows.map_or("keep all rows".into(), |rows| format!("keep the last {rows} rows"))
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        all_wanted(wanted)
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Trailer {
            wanted: if self.partitions.include(context) { self.rows.unwrap_or(u64::MAX) } else { 0 },
            queue: SpillQueue::new(context.budget(), context.scratch.clone()),
            lengths: VecDeque::new(),
            held: 0,
            ended: false,
        }))
    }
}

/// Holds the fewest whole batches that have the wanted rows.
struct Trailer {
    wanted: u64,
    queue: SpillQueue,
    lengths: VecDeque<u64>,
    held: u64,
    ended: bool,
}

impl Operator for Trailer {
    fn wants(&self) -> Want {
        if self.ended && self.held > 0 { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        self.held += batch.num_rows() as u64;
        self.lengths.push_back(batch.num_rows() as u64);
        self.queue.push(batch)?;
        while let Some(oldest) = self.lengths.pop_front_if(|oldest| self.held - *oldest >= self.wanted) {
            self.held -= oldest;
            self.queue.pop()?;
            out.filtered(oldest as usize);
        }
        Ok(())
    }

    /// All that is kept leaves as one block.
    fn end_block(&mut self, _: usize, _: &mut Out) -> Result<()> {
        Ok(())
    }

    fn end_input(&mut self, _: usize, _: &mut Out) -> Result<()> {
        self.ended = true;
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let excess = self.held.saturating_sub(self.wanted) as usize;
        let batch = self.queue.pop()?.ok_or_else(|| tutti_record::Error::internal("held rows are gone"))?;
        self.held -= batch.num_rows() as u64;
        out.filtered(excess);
        out.rows(0, batch.slice(excess, batch.num_rows() - excess));
        Ok(())
    }
}
