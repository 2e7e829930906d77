//! The Vertical Pivot stage. Each row's values move to the columns of its place, and an aggregation then folds the rows
//! that make up one output row.

use std::sync::Arc;

use arrow_array::{BooleanArray, Int64Array, RecordBatch};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text, Type, batch};

use crate::aggregator::{Call, Function, Settings, aggregate};
use crate::copy::CopyColumns;
use crate::selection::Chosen;
use crate::sort::runs::RowCounter;
use crate::{
    Composer, Context, Formula, Input, MAIN, Names, Need, Operator, Out, Shape, Stage, Step, Stream, only, wanted_and,
};

const MAX_PIVOTED_COLUMNS: usize = 4096;
/// Which of its group's output rows a row is part of. No job can spell it.
const INDEX: &str = " index";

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
        let step = SpreadColumns { groups: groups.clone(), columns, width };
        let calls = self.calls(&step, &input.schema)?;
        crate::distinct(self.group_by.0.iter().chain(&self.index).chain(calls.iter().map(|call| &call.name)))?;

        let input = composer.arrange(input, Need::InOrder { partition_by: groups.clone(), order_by })?;
        let shape = Shape { schema: input.schema.with(step.added()), ..input.shape.clone() };
        let spread = composer.chain(step, input, shape);
        let keys = groups.into_iter().chain([Column::new(INDEX, Type::Int64)]).collect();
        let folded = aggregate(spread, keys, calls, Settings::default(), composer)?;

        let name =
            |from: &str| if from == INDEX { self.index.as_deref().map(str::to_owned) } else { Some(from.to_owned()) };
        let chosen =
            |column: &Column| Some(Chosen { column: column.renamed(&name(&column.name)?), from: column.name.clone() });
        let chosen: Vec<Chosen> = folded.schema.iter().filter_map(chosen).collect();
        let output = folded.derived(chosen.iter().map(|chosen| chosen.column.clone()).collect(), name);
        composer.finish(CopyColumns { chosen }, vec![folded], vec![(MAIN, output)]);
        Ok(())
    }
}

impl VerticalPivot {
    fn calls(&self, step: &SpreadColumns, schema: &Schema) -> Result<Vec<Call<Text>>> {
        let names = self.columns.0.iter().flat_map(|name| {
            let numbered =
                (1..step.width).map(move |place| Text { text: format!("{name}_{place}"), place: name.place.clone() });
            std::iter::once(name.clone()).chain(numbered)
        });
        // Only one of the rows has a value in each of these columns.
        let only_value = |(name, spread): (Text, Column)| {
            Ok(Call {
                text: name.clone(),
                name,
                function: Function::Max,
                argument: Some(spread.name.as_str().into()),
                second: None,
            })
        };
        let aggregates = self.aggregates.iter().map(|(name, call)| Call::parse(name, &call.0, None, schema));
        names.zip(step.added().skip(1)).map(only_value).chain(aggregates).collect()
    }
}

#[derive(Serialize, Deserialize)]
struct SpreadColumns {
    groups: Vec<Column>,
    columns: Vec<Column>,
    width: usize,
}

impl SpreadColumns {
    /// The index, and then each column once for each place.
    fn added(&self) -> impl Iterator<Item = Column> {
        let places = self.columns.iter().flat_map(|column| {
            (0..self.width).map(|place| column.renamed(&format!(" {} at {place}", column.name)).nullable(true))
        });
        std::iter::once(Column::new(INDEX, Type::Int64)).chain(places)
    }
}

#[typetag::serde]
impl Step for SpreadColumns {
    fn describe(&self) -> String {
        format!("spread rows over {} places", self.width)
    }

    fn provenance(&self) -> Vec<crate::Provenance> {
        let sources = self.columns.iter().flat_map(|column| std::iter::repeat_n(&column.name, self.width));
        self.added().skip(1).zip(sources).map(|(place, from)| crate::Provenance::new(0, &place.name, [from])).collect()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.groups.iter().chain(&self.columns).map(|column| &column.name))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let input = &context.inputs[0];
        Ok(Box::new(Spreader {
            counter: RowCounter::new(input, &self.groups)?,
            sources: input.indexes_of(self.columns.iter().map(|column| &column.name))?,
            width: self.width as u64,
            output: input.with(self.added()),
        }))
    }
}

struct Spreader {
    counter: RowCounter,
    sources: Vec<usize>,
    width: u64,
    output: Schema,
}

impl Operator for Spreader {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let (numbers, mut columns) = (self.counter.number(&rows)?, rows.columns().to_vec());
        columns.push(Arc::new(Int64Array::from_iter_values(numbers.iter().map(|number| (number / self.width) as i64))));
        let elsewhere =
            |place| BooleanArray::from(numbers.iter().map(|number| number % self.width != place).collect::<Vec<_>>());
        let masks: Vec<BooleanArray> = (0..self.width).map(elsewhere).collect();
        for &source in &self.sources {
            for mask in &masks {
                columns.push(arrow_select::nullif::nullif(rows.column(source), mask)?);
            }
        }
        out.rows(0, batch::new(&self.output, columns, rows.num_rows())?);
        Ok(())
    }
}
