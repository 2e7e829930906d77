//! One column that holds a line of delimited text.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use serde::{Deserialize, Serialize};
use tutti_formats::delimited::{Decoder, Dialect, Encoder, TextBuffer, survey};
use tutti_formats::layout::Unwritable;
use tutti_record::batch::Projection;
use tutti_record::gather::as_raw;
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Type};

use super::without;
use crate::feed::positional;
use crate::file_format::records::{BadRows, Fate};
use crate::reshaping::Widening;
use crate::{Context, Operator, Out, Provenance, Step, wanted_and};

#[derive(Clone, Serialize, Deserialize)]
pub struct Split {
    pub from: String,
    pub columns: Schema,
    pub dialect: Dialect,
}

#[typetag::serde]
impl Step for Split {
    fn describe(&self) -> String {
        format!("split {}", self.from)
    }

    fn provenance(&self) -> Vec<Provenance> {
        self.columns.names().map(|name| Provenance::new(0, name, [&self.from]).by(self.describe())).collect()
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
            bad: BadRows::new(&Fate::FAILS, 1, context)?,
        }))
    }
}

struct Splitter {
    plan: Split,
    from: usize,
    decoder: Decoder,
    main: Widening,
    bad: BadRows,
}

impl Splitter {
    /// Adds a value to `text` as one record, or says why it is not one.
    fn add_record(&self, value: Option<&[u8]>, text: &mut Vec<u8>) -> Result<(), [&'static str; 2]> {
        let (Split { columns, dialect, .. }, start) = (&self.plan, text.len());
        match value {
            Some(value)
                if columns.len() > 1 && value.trim_ascii().is_empty() && !value.contains(&dialect.delimiter) =>
            {
                return Err(["it is blank", "filter such rows out"]);
            }
            Some(value) => text.extend(value),
            None if columns.iter().all(|column| column.nullable) => {
                text.extend(vec![dialect.null_text.as_bytes(); columns.len()].join(&dialect.delimiter));
            }
            None => return Err(["it is null", "make every column nullable"]),
        }
        // With a carriage return, the decoder leaves alone one that ends the value.
        text.extend(b"\r\n");
        let fault = match survey(&text[start..], 1, dialect) {
            Some(record) if start + record.bytes == text.len() => return Ok(()),
            Some(_) => ["it has a line break outside quotes", "quote the field that has it"],
            None => ["a quote is never closed", "close the quote, or set `quote: none`"],
        };
        text.truncate(start);
        Err(fault)
    }
}

impl Operator for Splitter {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let (mut text, mut records, mut bad) = (Vec::new(), Vec::new(), Vec::new());
        for (row, value) in as_raw(rows.column(self.from)).iter().enumerate() {
            let start = text.len();
            match self.add_record(value, &mut text) {
                Ok(()) => records.push((start, row)),
                Err([reason, advice]) => {
                    bad.push(Unwritable { row, column: None, reason: reason.into(), advice: advice.into() })
                }
            }
        }
        let (mut used, mut pieces) = (0, Vec::new());
        while used < text.len() {
            let decoded = self.decoder.decode(&text[used..], rows.num_rows())?;
            for reject in decoded.rejects {
                let (_, row) = records[records.partition_point(|&(start, _)| start < used + reject.text.start)];
                bad.push(Unwritable { row, column: reject.column, reason: reject.reason, advice: reject.advice });
            }
            used += decoded.bytes;
            pieces.push(decoded.batch);
        }

        bad.sort_by_key(|bad| bad.row);
        self.bad.take(&rows, &bad, &format!("cannot split `{}`", self.plan.from), out)?;
        let split = arrow_select::concat::concat_batches(self.plan.columns.arrow(), &pieces)?;
        out.rows(0, self.main.apply(&without(&rows, &bad)?, split.columns())?);
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JoinColumns {
    pub columns: Schema,
    pub into: Column,
    pub dialect: Dialect,
}

#[typetag::serde]
impl Step for JoinColumns {
    fn describe(&self) -> String {
        format!("join columns into {}", self.into.name)
    }

    fn provenance(&self) -> Vec<Provenance> {
        vec![Provenance::new(0, &self.into.name, self.columns.names()).by(self.describe())]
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
