//! Steps that compare each row with the one before it. A run is a stretch of neighbouring rows with equal keys.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int8Array, RecordBatch, UInt64Array};
use arrow_row::OwnedRow;
use arrow_select::filter::filter_record_batch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::keys::{KeyEncoder, SortKey};
use tutti_record::text::excerpt_of;
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Type, batch};

use super::Ties;
use crate::{Composer, Context, Operator, Out, Shape, Step, Stream, wanted_and};

/// The number of a row's run. Like `POSITION`, no job can spell it.
pub const RUN: &str = " run";

/// Finds where runs start, across batches.
pub struct Neighbours {
    encoder: KeyEncoder,
    last: Option<OwnedRow>,
}

impl Neighbours {
    pub fn new(schema: &Schema, keys: &[SortKey]) -> Result<Self> {
        Ok(Self { encoder: KeyEncoder::new(schema, keys)?, last: None })
    }

    pub fn grouped_by(schema: &Schema, keys: &[Column]) -> Result<Self> {
        Self::new(schema, &keys.iter().map(|key| SortKey::ascending(&key.name)).collect::<Vec<_>>())
    }

    /// How each row compares with the one before. The very first is greater.
    fn compare(&mut self, batch: &RecordBatch) -> Result<Vec<Ordering>> {
        let keys = self.encoder.encode(batch)?;
        let mut last = self.last.as_ref().map(OwnedRow::row);
        let orderings = keys.iter().map(|key| last.replace(key).map_or(Ordering::Greater, |last| key.cmp(&last)));
        let orderings = orderings.collect();
        self.last = last.map(|key| key.owned());
        Ok(orderings)
    }

    /// Whether each row is the first of its run.
    pub fn starts(&mut self, batch: &RecordBatch) -> Result<Vec<bool>> {
        Ok(self.compare(batch)?.into_iter().map(Ordering::is_ne).collect())
    }
}

/// Numbers the rows of each run from 0.
pub struct RowCounter {
    /// `None` if the whole stream is one run.
    neighbours: Option<Neighbours>,
    next: u64,
}

impl RowCounter {
    pub fn new(schema: &Schema, keys: &[Column]) -> Result<Self> {
        Ok(Self { neighbours: (!keys.is_empty()).then(|| Neighbours::grouped_by(schema, keys)).transpose()?, next: 0 })
    }

    pub fn number(&mut self, batch: &RecordBatch) -> Result<Vec<u64>> {
        let starts = match &mut self.neighbours {
            Some(neighbours) => neighbours.starts(batch)?,
            None => vec![false; batch.num_rows()],
        };
        let number = |starts: bool| {
            self.next = if starts { 1 } else { self.next + 1 };
            self.next - 1
        };
        Ok(starts.into_iter().map(number).collect())
    }
}

fn wanted_and_keys(wanted: &[Option<ColumnSet>], keys: &[SortKey]) -> ColumnSet {
    wanted_and(wanted, keys.iter().map(|key| &key.column))
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    #[default]
    First,
    Last,
}

impl Keep {
    pub fn word(self) -> &'static str {
        if self == Self::First { "first" } else { "last" }
    }
}

#[derive(Serialize, Deserialize)]
pub struct KeepOnePerRun {
    keys: Vec<SortKey>,
    keep: Keep,
    /// The partitions hold ranges of a total order, so a block's last row ends its run and must stay in the block.
    blocks_end_runs: bool,
}

impl KeepOnePerRun {
    /// Adds the step on a stream whose runs are each in one partition.
    pub fn add(keys: Vec<SortKey>, keep: Keep, input: Stream, composer: &mut dyn Composer) -> Stream {
        let blocks_end_runs = input.ordered && composer.partitions() > 1 && !composer.per_partition();
        let shape = input.shape.clone();
        composer.chain(Self { keys, keep, blocks_end_runs }, input, shape)
    }
}

#[typetag::serde]
impl Step for KeepOnePerRun {
    fn describe(&self) -> String {
        format!("keep the {} of each run of {}", self.keep.word(), Ties::Arrival.describe(&self.keys))
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and_keys(wanted, &self.keys)
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let neighbours = Neighbours::new(&context.inputs[0], &self.keys)?;
        Ok(Box::new(RunThinner { neighbours, keep: self.keep, blocks_end_runs: self.blocks_end_runs, undecided: None }))
    }
}

struct RunThinner {
    neighbours: Neighbours,
    keep: Keep,
    blocks_end_runs: bool,
    /// The latest row, which is the last of its run if the next row starts another.
    undecided: Option<RecordBatch>,
}

impl Operator for RunThinner {
    fn push(&mut self, _: usize, mut batch: RecordBatch, out: &mut Out) -> Result<()> {
        let mut kept = self.neighbours.starts(&batch)?;
        if self.keep == Keep::Last {
            let (last, follows_an_end) = (batch.num_rows() - 1, kept.remove(0));
            match self.undecided.replace(batch.slice(last, 1)) {
                Some(row) if follows_an_end => out.rows(0, row),
                row => out.filtered(row.iter().len()),
            }
            batch = batch.slice(0, last);
        }
        let survivors = filter_record_batch(&batch, &BooleanArray::from(kept))?;
        out.filtered(batch.num_rows() - survivors.num_rows());
        out.rows(0, survivors);
        Ok(())
    }

    fn end_block(&mut self, input: usize, out: &mut Out) -> Result<()> {
        if self.blocks_end_runs {
            self.end_input(input, out)?;
        }
        out.end_block();
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.undecided.take().into_iter().for_each(|row| out.rows(0, row));
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Mark {
    /// 1 on the first row of a run, else 0.
    Start,
    /// How many runs have started.
    Number,
}

/// Adds a column that tells runs apart.
#[derive(Serialize, Deserialize)]
pub struct MarkRuns {
    pub keys: Vec<SortKey>,
    pub mark: Mark,
    pub name: String,
}

impl MarkRuns {
    fn output(&self, input: &Schema) -> Schema {
        input.with([Column::new(&self.name, if self.mark == Mark::Start { Type::Int8 } else { Type::UInt64 })])
    }

    pub fn add(self, input: Stream, composer: &mut dyn Composer) -> Stream {
        let shape = Shape { schema: self.output(&input.schema), ..input.shape.clone() };
        composer.chain(self, input, shape)
    }
}

#[typetag::serde]
impl Step for MarkRuns {
    fn describe(&self) -> String {
        format!("mark each run of {}", Ties::Arrival.describe(&self.keys))
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and_keys(wanted, &self.keys)
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (input, mark) = (&context.inputs[0], self.mark);
        Ok(Box::new(RunMarker {
            neighbours: Neighbours::new(input, &self.keys)?,
            output: self.output(input),
            mark,
            runs: 0,
        }))
    }
}

struct RunMarker {
    neighbours: Neighbours,
    output: Schema,
    mark: Mark,
    runs: u64,
}

impl Operator for RunMarker {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let starts = self.neighbours.starts(&rows)?.into_iter();
        let marks: ArrayRef = match self.mark {
            Mark::Start => Arc::new(Int8Array::from_iter_values(starts.map(i8::from))),
            Mark::Number => Arc::new(UInt64Array::from_iter_values(starts.map(|starts| {
                self.runs += u64::from(starts);
                self.runs
            }))),
        };
        out.rows(0, batch::extended(&self.output, &rows, [marks])?);
        Ok(())
    }
}

/// Fails at the first row that is out of order.
#[derive(Serialize, Deserialize)]
pub struct CheckOrder {
    pub keys: Vec<SortKey>,
}

#[typetag::serde]
impl Step for CheckOrder {
    fn describe(&self) -> String {
        format!("check the order of {}", Ties::Arrival.describe(&self.keys))
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and_keys(wanted, &self.keys)
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (schema, keys) = (context.inputs[0].clone(), self.keys.clone());
        Ok(Box::new(OrderChecker { neighbours: Neighbours::new(&schema, &keys)?, schema, keys, passed: 0 }))
    }
}

struct OrderChecker {
    neighbours: Neighbours,
    schema: Schema,
    keys: Vec<SortKey>,
    passed: usize,
}

impl Operator for OrderChecker {
    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        if let Some(row) = self.neighbours.compare(&batch)?.into_iter().position(Ordering::is_lt) {
            let shown = |key: &SortKey| {
                let index = self.schema.index_of(&key.column)?;
                excerpt_of(batch.column(index), &self.schema[index].ty, row)
            };
            let (keys, number) = (Ties::Arrival.describe(&self.keys), self.passed + row + 1);
            let values = self.keys.iter().map(shown).collect::<Result<Vec<_>>>()?.join(", ");
            let message =
                format!("the input is not sorted by {keys}: row {number} ({values}) belongs before the row above it");
            return Err(Error::failed(message).help("move the keys from `already_sorted` to `keys`"));
        }
        self.passed += batch.num_rows();
        out.rows(0, batch);
        Ok(())
    }
}
