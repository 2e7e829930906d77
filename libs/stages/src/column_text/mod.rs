//! Column Import and Column Export: one column that holds a record.

mod delimited;
mod laid_out;

use std::sync::Arc;

use arrow_array::RecordBatch;
use tutti_expr::transform::REJECT_REASON;
use tutti_formats::delimited::LineEnd;
use tutti_formats::layout::{Encoder, Layout, Unwritable};
use tutti_record::batch;
use tutti_record::{Column, ColumnType, Result, Schema, Text, Type};

use crate::dialect::{check_flat, dialect, flat_columns};
use crate::file_format::records::{BadRows, Entries, Fate, Purpose, Spec, with_layout};
use crate::reshaping::reshaped;
use crate::{Composer, Either, Input, MAIN, Names, Need, REJECTS, Shape, Stage, Stream, distinct, only};
use delimited::{JoinColumns, Split};
use laid_out::{JoinRecord, SplitRecord};

with_layout! {
    /// Splits a column that holds a record into typed columns, which come last. The record is delimited text, unless it
    /// is given a [layout](record-layouts.md).
    ///
    /// A null gives nulls, if every new column is nullable. A row that cannot be split goes to the `rejects` output, which
    /// has the input's columns and `reject_reason`; if nothing reads that, the run fails.
    pub struct ColumnImport {
        input: Input,
        /// The string or raw column to split.
        from: Text,
        /// `name: type` entries, one for each field.
        columns: Option<Entries>,
        /// Whether the output keeps the `from` column.
        #[serde(default)]
        keep: bool,
        /// One character, or `tab`. By default a comma.
        delimiter: Option<Text>,
        /// One character, or `none`. By default a double quote.
        quote: Option<Text>,
        /// The unquoted text that means null. By default an empty field.
        null_text: Option<Text>,
    }
}

with_layout! {
    /// Joins columns into one record, in a column that comes last. The record is delimited text, unless it is given a
    /// [layout](record-layouts.md); the rows that a layout cannot hold go to the `rejects` output.
    pub struct ColumnExport {
        input: Input,
        /// The name of the new column.
        into: Text,
        /// With a layout, its type. By default `string`, or `raw` if any field is not UTF-8 text.
        #[serde(rename = "as")]
        ty: Option<Text>,
        /// The columns to join, in order, or with a layout `name: type {properties}` entries. By default all of them.
        columns: Option<Either<Names, Entries>>,
        /// Whether the output keeps those columns.
        #[serde(default)]
        keep: bool,
        /// One character, or `tab`. By default a comma.
        delimiter: Option<Text>,
        /// One character, or `none`. By default a double quote.
        quote: Option<Text>,
        /// What null is written as. By default an empty field.
        null_text: Option<Text>,
    }
}

pub fn rejects_of(input: &Shape) -> Shape {
    input.derived(BadRows::schema(&input.schema), |name| (name != REJECT_REASON).then(|| name.to_owned()))
}

/// The rows that are not `bad`, which is in order.
fn others(rows: usize, bad: &[Unwritable]) -> impl Iterator<Item = usize> {
    (0..rows).filter(|row| bad.binary_search_by_key(row, |bad| bad.row).is_err())
}

fn without(rows: &RecordBatch, bad: &[Unwritable]) -> Result<RecordBatch> {
    if bad.is_empty() {
        Ok(rows.clone())
    } else {
        batch::take(rows, &others(rows.num_rows(), bad).map(|row| row as u32).collect())
    }
}

/// `None` if the file that describes it cannot be seen yet.
fn layout_of(
    spec: Spec,
    input: Option<&Schema>,
    stage: &Text,
    composer: &mut dyn Composer,
) -> Result<Option<Arc<Layout>>> {
    let purpose = Purpose { input, is_of_column: true, ..Purpose::default() };
    Ok(spec.layout_if_seen(purpose, stage, composer)?.map(Arc::new))
}

impl Stage for ColumnImport {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let spec = self.spec(self.columns.as_ref());
        let layout = match spec.replaces([&self.delimiter, &self.quote, &self.null_text])? {
            true => layout_of(spec, None, &self.from, composer)?.map(Some),
            false => Some(None),
        };
        let Some(layout) = layout else { return Ok(()) };
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let from = input.schema.find(&self.from)?.clone();
        if !matches!(from.ty, Type::String(_) | Type::Raw(_)) {
            return Err(self
                .from
                .error(format!("`{}` is {}, and only a string or raw column can be split", from.name, from.ty)));
        }
        let columns = match (&layout, &self.columns) {
            (Some(layout), _) => layout.records[0].columns.clone(),
            (None, Some(columns)) => flat_columns(columns, &self.from)?,
            (None, None) => return Err(self.from.error("the key `columns` is missing").help("add `columns:`")),
        };
        let declared = |name| self.columns.as_ref()?.get_key_value(name).map(|(name, _)| name.clone());
        let named =
            |name| declared(name).unwrap_or_else(|| Text { place: self.from.place.clone(), ..Text::from(name) });
        let used = if self.keep { &[] } else { std::slice::from_ref(&from) };
        let main = reshaped(&input, used, &columns, &columns.names().map(named).collect::<Vec<_>>())?;
        let outputs = vec![(MAIN, main), (REJECTS, rejects_of(&input))];
        match layout {
            Some(layout) => {
                let (fate, schema) = (Fate::new(self.if_bad, composer), input.schema.clone());
                composer.finish(SplitRecord { from: from.name, layout, fate, input: schema }, vec![input], outputs);
            }
            None => {
                let dialect = dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?;
                composer.finish(Split { from: from.name, columns, dialect }, vec![input], outputs);
            }
        }
        Ok(())
    }
}

impl Stage for ColumnExport {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let (columns, declared): (Schema, _) = match &self.columns {
            Some(Either::Short(Names(names))) => {
                distinct(names)?;
                (names.iter().map(|name| input.schema.find(name).cloned()).collect::<Result<_>>()?, None)
            }
            Some(Either::Long(declared)) => (input.schema.clone(), Some(declared)),
            None => (input.schema.clone(), None),
        };
        if columns.is_empty() {
            return Err(self.into.error("there are no columns to join"));
        }
        let spec = self.spec(declared);
        if spec.replaces([&self.delimiter, &self.quote, &self.null_text])? {
            let layout = layout_of(spec, Some(&columns), &self.into, composer)?;
            return layout.map_or(Ok(()), |layout| self.lay_out(layout, input, composer));
        }
        if let Some(text) = self.ty.as_ref().or(declared.and_then(|declared| declared.keys().next())) {
            return Err(text.error("types can be given only with a `layout`"));
        }
        let dialect = dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?;
        let input = composer.arrange(input, Need::Rows)?;
        check_flat(&columns, &self.into)?;
        let is_raw = columns.iter().any(|column| matches!(column.ty, Type::Raw(_)));
        let into = Column::new(&self.into, if is_raw { Type::RAW } else { Type::STRING });
        let output = self.output(&input, &columns, &into)?;
        composer.finish(JoinColumns { columns, into, dialect }, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

impl ColumnExport {
    fn output(&self, input: &Shape, joined: &Schema, into: &Column) -> Result<Shape> {
        reshaped(input, if self.keep { &[] } else { joined }, std::slice::from_ref(into), [&self.into])
    }

    fn lay_out(&self, layout: Arc<Layout>, input: Stream, composer: &mut dyn Composer) -> Result<()> {
        let input = composer.arrange(input, Need::Rows)?;
        let encoder = Encoder::new(layout.clone(), &input.schema).map_err(|error| error.at(self.into.place.clone()))?;
        let columns: Schema = encoder.sources.iter().flatten().map(|&index| input.schema[index].clone()).collect();
        let into = match &self.ty {
            Some(declared) => match ColumnType::declared(declared)? {
                ty @ ColumnType { ty: Type::String(_) | Type::Raw(_), .. } => ty.named(&self.into),
                _ => return Err(declared.error("a record can be only a string or a raw value")),
            },
            None => Column::new(&self.into, if layout.is_utf8_text { Type::STRING } else { Type::RAW }),
        };
        let outputs = vec![(MAIN, self.output(&input, &columns, &into)?), (REJECTS, rejects_of(&input))];
        let (fate, schema) = (Fate::new(self.if_bad, composer), input.schema.clone());
        composer.finish(JoinRecord { layout, columns, into, fate, input: schema }, vec![input], outputs);
        Ok(())
    }
}
