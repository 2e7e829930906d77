//! The Horizontal Pivot stage.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int32Array, RecordBatch, UInt32Array, new_null_array};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::keys::{common_type, widened};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text, Type, batch};

use crate::{
    Composer, Context, Input, MAIN, Names, Need, Operator, Out, Sizes, Stage, Step, Stream, Want, all_wanted, only,
};

/// Turns each row into several: the first has the first column of each list, and so on. The columns that are in no list
/// are repeated. A list that is shorter than the longest gives nulls.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HorizontalPivot {
    input: Input,
    /// `new_column: [columns]` entries. The columns of a list must have a common type that loses nothing.
    columns: IndexMap<Text, Names>,
    /// Adds an `int32` column of this name, with the place in the lists, from 0.
    index: Option<Text>,
}

impl Stage for HorizontalPivot {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let longest = self.columns.values().map(|list| list.0.len()).max();
        let height =
            longest.ok_or_else(|| Error::invalid("`columns` is empty").help("add `name: [columns]` entries"))?;
        let is_listed =
            |name: &str| self.columns.values().flat_map(|list| &list.0).any(|listed| listed.as_str() == name);
        let repeated: Schema = input.schema.iter().filter(|column| !is_listed(&column.name)).cloned().collect();
        let new_names = || self.index.iter().chain(self.columns.keys());
        crate::distinct(new_names()).and_then(|()| new_names().try_for_each(|name| crate::unused(name, &repeated)))?;

        let lists = self.columns.iter().map(|(name, list)| List::new(name, &list.0, height, &input.schema));
        let index = self.index.as_ref().map(|name| Column::new(name, Type::Int32));
        let step = Unpivot { repeated, index, lists: lists.collect::<Result<_>>()?, height };
        let output = input.derived(step.output(), |name| step.repeated.get(name).map(|_| name.to_owned()));
        composer.finish(step, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

/// Columns whose values go into one.
#[derive(Clone, Serialize, Deserialize)]
pub struct List {
    pub column: Column,
    pub sources: Vec<String>,
}

impl List {
    pub fn new(name: &Text, sources: &[Text], height: usize, schema: &Schema) -> Result<Self> {
        let first = schema.find(sources.first().ok_or_else(|| name.error("this list is empty"))?)?;
        let mut column = first.renamed(name).nullable(sources.len() < height);
        for source in sources {
            let own = schema.find(source)?;
            column.nullable |= own.nullable;
            if own.ty != column.ty && matches!((&own.ty, &column.ty), (Type::String(_), Type::String(_))) {
                column.ty = Type::STRING;
            } else if own.ty != column.ty {
                column.ty = common_type(&column.ty, &own.ty).ok_or_else(|| {
                    let message = format!("`{source}` is {}, which has no common type with {}", own.ty, column.ty);
                    source.error(message).help("convert it in a transformer first")
                })?;
            }
        }
        Ok(Self { column, sources: sources.iter().map(|source| source.text.clone()).collect() })
    }

    /// `height` values for each row in turn.
    pub fn stacked(&self, rows: &RecordBatch, input: &Schema, height: usize) -> Result<ArrayRef> {
        let ty = &self.column.ty;

        let sources =
            batch::columns(rows, &input.indexes_of(&self.sources)?).into_iter().map(|values| widened(&values, ty));
        let mut sources = sources.collect::<Result<Vec<_>>>()?;
        sources.resize_with(height, || new_null_array(&ty.arrow(), rows.num_rows()));
        let sources: Vec<&dyn Array> = sources.iter().map(AsRef::as_ref).collect();
        Ok(arrow_select::interleave::interleave(&sources, &places(rows, height))?)
    }
}

/// The place in its lists, and the input row, of each output row.
fn places(rows: &RecordBatch, height: usize) -> Vec<(usize, usize)> {
    (0..rows.num_rows()).flat_map(|row| (0..height).map(move |place| (place, row))).collect()
}

#[derive(Serialize, Deserialize)]
struct Unpivot {
    repeated: Schema,
    index: Option<Column>,
    lists: Vec<List>,
    /// The rows that each row becomes.
    height: usize,
}

impl Unpivot {
    fn output(&self) -> Schema {
        self.repeated.with(self.index.iter().chain(self.lists.iter().map(|list| &list.column)).cloned())
    }

    fn pruned(&self, wanted: &ColumnSet) -> Self {
        let lists = self.lists.iter().filter(|list| wanted.contains(&list.column.name)).cloned().collect();
        Self { repeated: self.repeated.keep(wanted), index: self.index.clone(), lists, height: self.height }
    }

    fn apply(&self, rows: &RecordBatch, input: &Schema, output: &Schema) -> Result<RecordBatch> {
        let places = places(rows, self.height);
        let repeats = UInt32Array::from_iter_values(places.iter().map(|&(_, row)| row as u32));
        let mut columns: Vec<ArrayRef> = Vec::new();
        for index in input.indexes_of(self.repeated.names())? {
            columns.push(arrow_select::take::take(rows.column(index), &repeats, None)?);
        }
        if self.index.is_some() {
            columns.push(Arc::new(Int32Array::from_iter_values(places.iter().map(|&(place, _)| place as i32))));
        }
        for list in &self.lists {
            columns.push(list.stacked(rows, input, self.height)?);
        }
        batch::new(output, columns, places.len())
    }
}

#[typetag::serde]
impl Step for Unpivot {
    fn describe(&self) -> String {
        format!("pivot each row into {}", self.height)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let pruned = self.pruned(&all_wanted(wanted));
        pruned.lists.into_iter().flat_map(|list| list.sources).chain(pruned.repeated.name_set()).collect()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let plan = self.pruned(&context.output(0).name_set());
        let (input, output) = (context.inputs[0].clone(), plan.output());
        Ok(Box::new(Unpivoter { plan, input, output, sizes: context.sizes, rest: None }))
    }
}

struct Unpivoter {
    plan: Unpivot,
    input: Schema,
    output: Schema,
    sizes: Sizes,
    rest: Option<RecordBatch>,
}

impl Operator for Unpivoter {
    fn wants(&self) -> Want {
        if self.rest.is_some() { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, rows: RecordBatch, _: &mut Out) -> Result<()> {
        self.rest = Some(rows);
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let Some(rest) = &self.rest else { return Ok(()) };
        let most = (self.sizes.rows_of(batch::size(rest) / rest.num_rows()) / self.plan.height).max(1);
        if let Some(rows) = batch::take_front(&mut self.rest, most) {
            out.rows(0, self.plan.apply(&rows, &self.input, &self.output)?);
        }
        Ok(())
    }
}
