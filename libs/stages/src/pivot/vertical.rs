//! The Vertical Pivot stage. The neighbouring rows that make up one output row are a part. Each part is laid out in
//! columns, and if there are aggregates, is aggregated too and joined with the result.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text, Type, batch, gather};

use crate::aggregator::{Call, Settings, aggregate};
use crate::copy::CopyColumns;
use crate::matching::{HELD, KeyPairs, Match, STREAMED};
use crate::selection::Chosen;
use crate::sort::runs::RowCounter;
use crate::{
    Composer, Context, Either, Formula, Input, MAIN, Names, Need, Operator, Out, Provenance, Shape, Stage, Step,
    Stream, only, wanted_and,
};

const MAX_PIVOTED_COLUMNS: usize = 4096;
/// Which of its group's output rows a row is part of. No job can spell it.
const INDEX: &str = " index";
/// Like it, but no other partition has the same.
const PART: &str = " part";
/// The outputs of the step: a row for each part, and the input's rows with the numbers of their parts.
const LAID_OUT: usize = 0;
const NUMBERED: usize = 1;

/// Turns the rows of each group into the columns of one: `c` from the first row, `c_1` from the second, and so on. A
/// short group leaves nulls, and a long one goes on in another row. The result has no set order.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerticalPivot {
    input: Input,
    /// The keys, which become the first columns. Left out, the whole stream is one group.
    #[serde(default)]
    group_by: Names,
    /// The order of a group's rows, written as a Sort's keys. Ties keep the input's order.
    #[serde(default)]
    order_by: Names,
    /// The columns to spread out. Any others are dropped.
    columns: Names,
    /// How many input rows go into one output row.
    width: u16,
    /// Adds an `int64` column of this name, which numbers each group's output rows from 0.
    index: Option<Text>,
    /// `name: Function(x)` entries, as in an [`aggregator`](#aggregator), over the rows that go into one output row.
    #[serde(default)]
    aggregates: IndexMap<Text, Formula>,
}

impl Stage for VerticalPivot {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let (groups, order_by) = (self.group_by.keys(&input.schema)?, self.order_by.sort_keys(&input.schema)?);
        let (columns, width) = (self.columns.keys(&input.schema)?, self.width.into());
        if !(1..=MAX_PIVOTED_COLUMNS).contains(&(width * columns.len())) {
            return Err(Error::invalid(format!(
                "`width` times the number of `columns` must be from 1 to {MAX_PIVOTED_COLUMNS}"
            )));
        }
        let numbered = |name: &Text, place| Text { text: place_name(name, place), place: name.place.clone() };
        let names = self.columns.0.iter().flat_map(|name| (0..width).map(move |place| numbered(name, place)));
        let names = Vec::from_iter(names.chain(self.aggregates.keys().cloned()));
        crate::distinct(self.group_by.0.iter().chain(&self.index).chain(&names))?;

        let input = composer.arrange(input, Need::InOrder { partition_by: groups.clone(), order_by })?;
        let step = LayOutParts { groups: groups.clone(), columns, width };
        let key = |name: &str| groups.iter().any(|key| key.name == name).then(|| name.to_owned());
        let laid_out = Shape { ordered: false, sorted_by: Vec::new(), ..input.derived(step.output(), key) };
        let numbered = Shape { schema: input.schema.with(part_columns()), ..input.shape.clone() };
        let outputs = composer.add(Box::new(step), vec![input], vec![laid_out, numbered]);
        let parts = self.add_aggregates(outputs[LAID_OUT].clone(), outputs[NUMBERED].clone(), groups, composer)?;

        let name = |from: &str| match from {
            INDEX => self.index.as_deref().map(str::to_owned),
            PART => None,
            _ => Some(from.to_owned()),
        };
        let chosen =
            |column: &Column| Some(Chosen { column: column.renamed(&name(&column.name)?), from: column.name.clone() });
        let chosen: Vec<Chosen> = parts.schema.iter().filter_map(chosen).collect();
        let output = parts.derived(chosen.iter().map(|chosen| chosen.column.clone()).collect(), name);
        composer.finish(CopyColumns { chosen }, vec![parts], vec![(MAIN, output)]);
        Ok(())
    }
}

impl VerticalPivot {
    fn add_aggregates(
        &self,
        parts: Stream,
        rows: Stream,
        mut keys: Vec<Column>,
        composer: &mut dyn Composer,
    ) -> Result<Stream> {
        if self.aggregates.is_empty() {
            return Ok(parts);
        }
        let calls = self.aggregates.iter().map(|(name, call)| Call::parse(name, &call.0, None, &rows.schema));
        let calls = calls.collect::<Result<_>>()?;
        keys.push(Column::new(PART, Type::Int64));
        let names = Either::Short(Names(keys.iter().map(|key| key.name.as_str().into()).collect()));
        let (in_place, key_count) = (rows.is_grouped_by(&keys) || composer.partitions() == 1, keys.len());
        let totals = aggregate(rows, keys, calls, Settings::default(), composer)?;

        let keys = KeyPairs::new(&names, &Names::default(), true, [&parts.schema, &totals.schema], &self.input.0.from)?;
        let mut outputs = Match::carrying(STREAMED, &parts.schema);
        outputs.extend(Match::carrying(HELD, &totals.schema).into_iter().skip(key_count));
        let sides = if in_place { [parts, totals] } else { keys.meet([parts, totals], [false; 2], composer)? };
        let plan = Match { description: "add the aggregates".into(), keys, outputs, ..Match::default() };
        Ok(plan.add(sides, composer).pairs)
    }
}

fn place_name(column: &str, place: usize) -> String {
    if place == 0 { column.to_owned() } else { format!("{column}_{place}") }
}

fn part_columns() -> [Column; 2] {
    [INDEX, PART].map(|name| Column::new(name, Type::Int64))
}

#[derive(Serialize, Deserialize)]
struct LayOutParts {
    groups: Vec<Column>,
    columns: Vec<Column>,
    width: usize,
}

impl LayOutParts {
    /// The columns that all the rows of a part have in common.
    fn shared(&self) -> Schema {
        self.groups.iter().cloned().chain(part_columns()).collect()
    }

    /// Each column once for each place, with the name of its source.
    fn places(&self) -> impl Iterator<Item = (Column, &String)> {
        self.columns.iter().flat_map(|column| {
            (0..self.width).map(|place| (column.renamed(&place_name(&column.name, place)).nullable(true), &column.name))
        })
    }

    fn output(&self) -> Schema {
        self.shared().with(self.places().map(|(column, _)| column))
    }
}

#[typetag::serde]
impl Step for LayOutParts {
    fn describe(&self) -> String {
        format!("spread rows over {} places", self.width)
    }

    fn provenance(&self) -> Vec<Provenance> {
        self.places().map(|(place, from)| Provenance::new(LAID_OUT, &place.name, [from])).collect()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.groups.iter().chain(&self.columns).map(|column| &column.name))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let numbered = context.inputs[0].with(part_columns());
        Ok(Box::new(Spreader {
            counter: RowCounter::new(&context.inputs[0], &self.groups)?,
            shared: numbered.indexes_of(self.shared().names())?,
            sources: numbered.indexes_of(self.columns.iter().map(|column| &column.name))?,
            width: self.width as u32,
            partition: (context.partition as i64, context.partitions as i64),
            numbered,
            output: self.output(),
            open: Vec::new(),
        }))
    }
}

struct Spreader {
    counter: RowCounter,
    shared: Vec<usize>,
    sources: Vec<usize>,
    width: u32,
    /// And how many there are.
    partition: (i64, i64),
    numbered: Schema,
    output: Schema,
    /// The rows so far of the last part.
    open: Vec<RecordBatch>,
}

impl Spreader {
    fn open_rows(&self) -> usize {
        self.open.iter().map(RecordBatch::num_rows).sum()
    }

    /// Lays out the rows that are held. Their parts end at `ends`.
    fn close(&mut self, ends: impl Iterator<Item = usize>, out: &mut Out) -> Result<()> {
        let (rows, mut start) = (concat_batches(self.numbered.arrow(), &std::mem::take(&mut self.open))?, 0);
        let parts = ends.map(|end| std::mem::replace(&mut start, end as u32)..end as u32);
        let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()));
        let at = |place| UInt32Array::from_iter(parts.iter().map(|part| part.clone().nth(place as usize)));
        let places = Vec::from_iter((0..self.width).map(at));
        let shared = self.shared.iter().map(|&column| (column, &places[0]));
        let spread = self.sources.iter().flat_map(|&column| places.iter().map(move |place| (column, place)));
        let columns = shared.chain(spread).map(|(column, place)| gather::take(rows.column(column), place));
        out.rows(LAID_OUT, batch::new(&self.output, columns.collect::<Result<_>>()?, parts.len())?);
        Ok(())
    }
}

impl Operator for Spreader {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let (numbers, width, (partition, partitions)) =
            (self.counter.number(&rows)?, u64::from(self.width), self.partition);
        let indexes = Int64Array::from_iter_values(numbers.iter().map(|number| (number / width) as i64));
        let parts: Int64Array = indexes.unary(|index| index * partitions + partition);
        let rows = batch::extended(&self.numbered, &rows, [indexes, parts].map(|array| Arc::new(array) as ArrayRef))?;
        out.rows(NUMBERED, rows.clone());

        let starts = Vec::from_iter((0..numbers.len()).filter(|&row| numbers[row].is_multiple_of(width)));
        let (held, last) = (self.open_rows(), starts.last().copied());
        if let Some(last) = last {
            self.open.push(rows.slice(0, last));
            self.close(starts.iter().map(|start| held + start), out)?;
        }
        self.open.push(rows.slice(last.unwrap_or(0), numbers.len() - last.unwrap_or(0)));
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.close(std::iter::once(self.open_rows()), out)
    }
}
