//! The Match Frequency stage, and its counts as a match takes them in.

use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray};
use hashbrown::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::text::format_value;
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text, Type, batch};

use super::plan::MatchRows;
use super::source::BYTES_PER_VALUE;
use crate::aggregator::{Call, Settings, aggregate};
use crate::{Composer, Context, Input, MAIN, Names, Need, Operator, Out, Shape, Stage, Step, Stream, UseOfOrder, only};

pub const COLUMNS: [&str; 3] = ["column", "value", "count"];

/// Counts the values of some columns, as rows of `column`, `value` and `count`, in no set order. Nulls and blanks are
/// not counted. A [`match`](#match) counts its own rows' values; saved counts let a small batch be weighed as part of
/// a larger population.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchFrequency {
    input: Input,
    /// Left out, all of them.
    columns: Option<Names>,
}

impl Stage for MatchFrequency {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn use_of_order(&self) -> UseOfOrder {
        UseOfOrder::Ignores
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let names = self.columns.clone().unwrap_or_else(|| Names(input.schema.names().map(Into::into).collect()));
        let step = ListValues { columns: names.keys(&input.schema)? };
        if step.columns.is_empty() {
            return Err(Error::invalid("`columns` is empty").help("name the columns whose values are to be counted"));
        }
        let input = composer.arrange(input, Need::Rows)?;
        let shape = Shape { schema: listed(), bytes: input.bytes, ..Shape::default() };
        let values = composer.chain(step, input, shape);
        let count = Call::parse(&COLUMNS[2].into(), &"Count()".into(), None, &values.schema)?;
        let counts = aggregate(values, listed().to_vec(), vec![count], Settings::default(), composer)?;
        composer.publish(MAIN, counts);
        Ok(())
    }
}

fn listed() -> Schema {
    COLUMNS[..2].iter().map(|name| Column::new(name, Type::STRING)).collect()
}

#[derive(Clone, Serialize, Deserialize)]
struct ListValues {
    columns: Vec<Column>,
}

#[typetag::serde]
impl Step for ListValues {
    fn describe(&self) -> String {
        "list each column's values".into()
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let indexes = context.inputs[0].indexes_of(self.columns.iter().map(|column| &column.name))?;
        Ok(Box::new(Lister { columns: self.columns.clone(), indexes, output: listed() }))
    }
}

struct Lister {
    columns: Vec<Column>,
    /// Their places in the input, which also has the keys of any partitioner.
    indexes: Vec<usize>,
    output: Schema,
}

impl Operator for Lister {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        for (column, values) in self.columns.iter().zip(self.indexes.iter().map(|&index| rows.column(index))) {
            let values = (0..rows.num_rows()).filter_map(|row| format_value(values, &column.ty, row).transpose());
            let values = values.collect::<Result<Vec<_>>>()?;
            let values = Vec::from_iter(values.iter().map(|value| value.trim()).filter(|value| !value.is_empty()));
            let (names, count) = (StringArray::new_repeated(&column.name, values.len()), values.len());
            out.rows(0, batch::new(&self.output, vec![Arc::new(names), Arc::new(StringArray::from(values))], count)?);
        }
        Ok(())
    }
}

pub fn check(schema: &Schema, link: &Text) -> Result<()> {
    match COLUMNS.iter().find(|name| schema.get(name).is_none()) {
        Some(name) => Err(link
            .error(format!("`{link}` has no column `{name}`"))
            .help("frequencies come from a `match_frequency`")),
        None => Ok(()),
    }
}

/// By comparison, the count of each spelling.
pub struct Frequencies(pub Vec<HashMap<String, u64>>);

impl Frequencies {
    pub fn new(plan: &MatchRows) -> Self {
        Self(vec![HashMap::new(); plan.comparisons.len()])
    }

    /// Returns the bytes that the counts have grown by. They may have been through a text file, and lost their types.
    pub fn push(&mut self, rows: &RecordBatch, schema: &Schema, plan: &MatchRows) -> Result<usize> {
        let (indexes, mut bytes) = (schema.indexes_of(COLUMNS)?, 0);
        for row in 0..rows.num_rows() {
            let cell = |at: usize| {
                format_value(rows.column(indexes[at]), &schema[indexes[at]].ty, row).map(Option::unwrap_or_default)
            };
            let (column, value, count) = (cell(0)?, cell(1)?, cell(2)?);
            let count: u64 = count.trim().parse().map_err(|_| {
                Error::failed(format!(
                    "the frequencies of `{column}` have a count of `{count}`, which is not a whole number"
                ))
            })?;
            for (field, counts) in
                plan.fields.iter().zip(&mut self.0).filter(|(field, _)| field.columns.contains(&column))
            {
                if let Some(spelt) = Some(field.spell(&value)).filter(|spelt| !spelt.is_empty()) {
                    bytes += spelt.len() + BYTES_PER_VALUE;
                    let total = counts.entry(spelt).or_default();
                    *total = total.saturating_add(count);
                }
            }
        }
        Ok(bytes)
    }
}
