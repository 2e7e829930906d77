//! Column Import and Column Export: one column that holds a delimited record.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, UInt32Array};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_expr::transform::REJECT_REASON;
use tutti_formats::delimited::{Decoder, Dialect, Encoder, LineEnd, TextBuffer, survey};
use tutti_record::batch::{self, Projection};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text, Type};

use crate::dialect::{check_flat, dialect, flat_columns};
use crate::feed::positional;
use crate::{Composer, Context, Input, MAIN, Names, Need, Operator, Out, REJECTS, Shape, Stage, Step, Stream};
use crate::{distinct, only, wanted_and};

/// Splits a column that holds a delimited record into typed columns, which come last.
///
/// A null gives nulls, if every new column is nullable. A row that cannot be split goes to the `rejects` output, which
/// has the input's columns and `reject_reason`; if nothing reads that, the run fails.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnImport {
    input: Input,
    /// The string or raw column to split.
    from: Text,
    /// `name: type` entries, one for each field.
    columns: IndexMap<Text, Text>,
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

/// Joins columns into one delimited record, in a column that comes last. It is a string, or raw if any of them is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnExport {
    input: Input,
    /// The name of the new column.
    into: Text,
    /// The columns to join, in order. By default all of them.
    columns: Option<Names>,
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

/// The input without the columns that were `used`, and with `added`, which `names` spell.
fn reshaped<'a>(
    input: &Shape,
    used: &[Column],
    added: &[Column],
    names: impl IntoIterator<Item = &'a Text>,
) -> Result<Shape> {
    let kept: Schema = input.schema.iter().filter(|column| !used.contains(column)).cloned().collect();
    if let Some(name) = names.into_iter().find(|name| kept.get(name).is_some()) {
        return Err(name.error(format!("the input already has a column `{name}`")).help("choose another name"));
    }
    Ok(input.derived(kept.with(added.to_vec()), |name| kept.get(name).map(|_| name.to_owned())))
}

/// Adds columns to batches of `input`, in place of any that have their names.
struct Widening {
    kept: Projection,
    output: Schema,
}

impl Widening {
    fn new(input: &Schema, added: &Schema) -> Result<Self> {
        let kept: Schema = input.iter().filter(|column| added.get(&column.name).is_none()).cloned().collect();
        Ok(Self { kept: Projection::new(input, &kept)?, output: kept.with(added.to_vec()) })
    }

    fn apply(&self, rows: &RecordBatch, added: &[ArrayRef]) -> Result<RecordBatch> {
        batch::new(&self.output, [self.kept.apply(rows)?.columns(), added].concat(), rows.num_rows())
    }
}

impl Stage for ColumnImport {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let dialect = dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?;
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let (from, columns) = (input.schema.find(&self.from)?.clone(), flat_columns(&self.columns, &self.from)?);
        if !matches!(from.ty, Type::String(_) | Type::Raw(_)) {
            return Err(self
                .from
                .error(format!("`{}` is {}, and only a string or raw column can be split", from.name, from.ty)));
        }
        let used = if self.keep { &[] } else { std::slice::from_ref(&from) };
        let main = reshaped(&input, used, &columns, self.columns.keys())?;
        let earlier_reason = Vec::from_iter(input.schema.get(REJECT_REASON).cloned());
        let rejects = reshaped(&input, &earlier_reason, &reason_schema(), [])?;
        composer.finish(
            Split { from: from.name, columns, dialect },
            vec![input],
            vec![(MAIN, main), (REJECTS, rejects)],
        );
        Ok(())
    }
}

fn reason_schema() -> Schema {
    vec![Column::new(REJECT_REASON, Type::STRING)].into()
}

#[derive(Clone, Serialize, Deserialize)]
struct Split {
    from: String,
    columns: Schema,
    dialect: Dialect,
}

#[typetag::serde]
impl Step for Split {
    fn describe(&self) -> String {
        format!("split {}", self.from)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, [&self.from])
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let input = &context.inputs[0];
        Ok(Box::new(Splitter {
            plan: self.clone(),
            from: input.index_of(&self.from)?,
            decoder: positional(&self.dialect, &self.columns, &self.columns),
            main: Widening::new(input, &self.columns)?,
            rejects: context.is_connected(1).then(|| Widening::new(input, &reason_schema())).transpose()?,
        }))
    }
}

struct Splitter {
    plan: Split,
    from: usize,
    decoder: Decoder,
    main: Widening,
    rejects: Option<Widening>,
}

impl Splitter {
    /// Adds a value to `text` as one record, or says why it is not one.
    fn add_record(&self, value: Option<&[u8]>, text: &mut Vec<u8>) -> Result<(), &'static str> {
        let (Split { columns, dialect, .. }, start) = (&self.plan, text.len());
        match value {
            Some(value)
                if columns.len() > 1 && value.trim_ascii().is_empty() && !value.contains(&dialect.delimiter) =>
            {
                return Err("it is blank");
            }
            Some(value) => text.extend(value),
            None if columns.iter().all(|column| column.nullable) => {
                text.extend(vec![dialect.null_text.as_bytes(); columns.len()].join(&dialect.delimiter));
            }
            None => return Err("it is null"),
        }
        // With a carriage return, the decoder leaves alone one that ends the value.
        text.extend(b"\r\n");
        let fault = match survey(&text[start..], 1, dialect) {
            Some(record) if start + record.bytes == text.len() => return Ok(()),
            Some(_) => "it has a line break outside quotes",
            None => "a quote is never closed",
        };
        text.truncate(start);
        Err(fault)
    }
}

impl Operator for Splitter {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let column = rows.column(self.from);
        let value = |row| match column.as_string_opt::<i32>() {
            Some(strings) => strings.value(row).as_bytes(),
            None => column.as_binary::<i32>().value(row),
        };
        let (mut text, mut records, mut faults) = (Vec::new(), Vec::new(), std::collections::BTreeMap::new());
        for row in 0..rows.num_rows() {
            let start = text.len();
            match self.add_record(column.is_valid(row).then(|| value(row)), &mut text) {
                Ok(()) => records.push((start, row as u32)),
                Err(fault) => drop(faults.insert(row as u32, fault.to_owned())),
            }
        }
        let (mut used, mut pieces) = (0, Vec::new());
        while used < text.len() {
            let decoded = self.decoder.decode(&text[used..], rows.num_rows())?;
            for reject in decoded.rejects {
                let (_, row) = records[records.partition_point(|&(start, _)| start < used + reject.text.start)];
                let column = reject.column.map(|column| format!("column `{column}`: ")).unwrap_or_default();
                faults.insert(row, column + &reject.reason);
            }
            used += decoded.bytes;
            pieces.push(decoded.batch);
        }

        let mut good = rows.clone();
        if let Some((&first, fault)) = faults.first_key_value() {
            let Some(rejects) = &self.rejects else {
                out.blame(&rows, Some(first as usize));
                return Err(Error::failed(format!("cannot split `{}`: {fault}", self.plan.from))
                    .help("to set such rows aside and go on, read this stage's `rejects` output"));
            };
            let bad = batch::take(&rows, &faults.keys().copied().collect())?;
            out.rows(1, rejects.apply(&bad, &[Arc::new(StringArray::from_iter_values(faults.values()))])?);
            let kept: UInt32Array = (0..rows.num_rows() as u32).filter(|row| !faults.contains_key(row)).collect();
            good = batch::take(&rows, &kept)?;
        }
        let split = arrow_select::concat::concat_batches(self.plan.columns.arrow(), &pieces)?;
        out.rows(0, self.main.apply(&good, split.columns())?);
        Ok(())
    }
}

impl Stage for ColumnExport {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let dialect = dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?;
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let columns: Schema = match &self.columns {
            Some(Names(names)) => {
                distinct(names).and_then(|()| names.iter().map(|name| input.schema.find(name).cloned()).collect())?
            }
            None => input.schema.clone(),
        };
        check_flat(&columns, &self.into)?;
        if columns.is_empty() {
            return Err(self.into.error("there are no columns to join"));
        }
        let is_raw = columns.iter().any(|column| matches!(column.ty, Type::Raw(_)));
        let into = Column::new(&self.into, if is_raw { Type::RAW } else { Type::STRING });
        let used = if self.keep { &[] } else { &columns[..] };
        let output = reshaped(&input, used, std::slice::from_ref(&into), [&self.into])?;
        composer.finish(JoinColumns { columns, into, dialect }, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct JoinColumns {
    columns: Schema,
    into: Column,
    dialect: Dialect,
}

#[typetag::serde]
impl Step for JoinColumns {
    fn describe(&self) -> String {
        format!("join columns into {}", self.into.name)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.columns.names())
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(ColumnJoiner {
            plan: self.clone(),
            joined: Projection::new(&context.inputs[0], &self.columns)?,
            encoder: Encoder::new(self.dialect.clone(), self.columns.clone()),
            text: TextBuffer::default(),
            output: Widening::new(&context.inputs[0], &vec![self.into.clone()].into())?,
        }))
    }
}

struct ColumnJoiner {
    plan: JoinColumns,
    joined: Projection,
    encoder: Encoder,
    text: TextBuffer,
    output: Widening,
}

impl Operator for ColumnJoiner {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        self.text.clear();
        self.encoder.encode(&self.joined.apply(&rows)?, &mut self.text)?;
        let mut text = self.text.bytes();
        if i32::try_from(text.len()).is_err() {
            return Err(Error::failed("the text of one batch exceeds 2 GiB"));
        }
        let mut records = BinaryBuilder::with_capacity(rows.num_rows(), text.len());
        while let Some(record) = survey(text, 1, &self.plan.dialect) {
            records.append_value(&text[..record.bytes - 1]);
            text = &text[record.bytes..];
        }
        let records: ArrayRef = match self.plan.into.ty {
            Type::Raw(_) => Arc::new(records.finish()),
            _ => Arc::new(StringArray::try_from_binary(records.finish())?),
        };
        out.rows(0, self.output.apply(&rows, &[records])?);
        Ok(())
    }
}
