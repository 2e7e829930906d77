//! One column that holds a record in a layout.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, UInt32Array};
use serde::{Deserialize, Serialize};
use tutti_formats::delimited::TextBuffer;
use tutti_formats::layout::{Decoder, Encoder, Layout, Span, Unwritable};
use tutti_record::gather::offsets_and_bytes;
use tutti_record::text::parse_column;
use tutti_record::{Column, ColumnSet, Length, Result, Schema, Type, batch};

use super::{others, without};
use crate::file_format::records::{BadRows, Fate};
use crate::reshaping::Widening;
use crate::{Context, Operator, Out, Provenance, Step, wanted_and};

#[derive(Clone, Serialize, Deserialize)]
pub struct SplitRecord {
    pub from: String,
    pub layout: Arc<Layout>,
    pub fate: Fate,
    pub input: Schema,
}

#[typetag::serde]
impl Step for SplitRecord {
    fn describe(&self) -> String {
        format!("split {}", self.from)
    }

    fn provenance(&self) -> Vec<Provenance> {
        let columns = self.layout.records.iter().take(1).flat_map(|record| record.columns.names());
        columns.map(|name| Provenance::new(0, name, [&self.from]).by(self.describe())).collect()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.fate.saves(&self.input).iter().chain([&self.from]))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (input, columns) = (&context.inputs[0], &self.layout.records[0].columns);
        Ok(Box::new(Splitter {
            name: self.from.clone(),
            from: input.index_of(&self.from)?,
            takes_null: columns.iter().all(|column| column.nullable),
            decoder: Decoder::new(self.layout.clone(), std::slice::from_ref(columns)),
            main: Widening::new(input, columns)?,
            bad: BadRows::new(&self.fate, 1, context)?,
        }))
    }
}

struct Splitter {
    name: String,
    from: usize,
    takes_null: bool,
    decoder: Decoder,
    main: Widening,
    bad: BadRows,
}

impl Operator for Splitter {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let column = rows.column(self.from);
        let (offsets, text) = offsets_and_bytes(column);
        let (present, null): (Vec<usize>, Vec<usize>) = (0..rows.num_rows()).partition(|&row| column.is_valid(row));
        let text = &text[offsets[0] as usize..offsets[rows.num_rows()] as usize];
        let records: Vec<Span> =
            present.iter().map(|&row| [row, row + 1].map(|at| (offsets[at] - offsets[0]) as u32)).collect();
        let mut decoded = self.decoder.decode_records(text, &records, 0..usize::MAX, &mut self.bad.notes)?;

        let unsplit = |row| Unwritable {
            row,
            column: None,
            reason: "it is null".into(),
            advice: "make every column nullable".into(),
        };
        let mut bad: Vec<_> = null.iter().copied().filter(|_| !self.takes_null).map(unsplit).collect();
        bad.extend(decoded.rejects.into_iter().map(|(number, reject)| Unwritable {
            row: present[number as usize],
            column: reject.column,
            reason: reject.reason,
            advice: reject.advice,
        }));
        bad.sort_by_key(|bad| bad.row);
        self.bad.take(&rows, &bad, &format!("cannot split `{}`", self.name), out)?;

        let (mut split, _) = decoded.batches.swap_remove(0);
        if self.takes_null && !null.is_empty() {
            let mut next = 0..;
            let places: UInt32Array =
                others(rows.num_rows(), &bad).map(|row| column.is_valid(row).then(|| next.next()).flatten()).collect();
            split = batch::take(&split, &places)?;
        }
        out.rows(0, self.main.apply(&without(&rows, &bad)?, split.columns())?);
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.bad.finish(out)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JoinRecord {
    pub layout: Arc<Layout>,
    /// The columns that the record is made of.
    pub columns: Schema,
    pub into: Column,
    pub fate: Fate,
    pub input: Schema,
}

#[typetag::serde]
impl Step for JoinRecord {
    fn describe(&self) -> String {
        format!("join columns into {}", self.into.name)
    }

    fn provenance(&self) -> Vec<Provenance> {
        vec![Provenance::new(0, &self.into.name, self.columns.names()).by(self.describe())]
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.fate.saves(&self.input).iter().map(String::as_str).chain(self.columns.names()))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Joiner {
            plan: self.clone(),
            encoder: Encoder::new(self.layout.clone(), &context.inputs[0])?,
            text: TextBuffer::default(),
            main: Widening::new(&context.inputs[0], &vec![self.into.clone()].into())?,
            bad: BadRows::new(&self.fate, 1, context)?,
        }))
    }
}

struct Joiner {
    plan: JoinRecord,
    encoder: Encoder,
    text: TextBuffer,
    main: Widening,
    bad: BadRows,
}

impl Operator for Joiner {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let (Column { name, ty, .. }, doing) = (&self.plan.into, format!("cannot make `{}`", self.plan.into.name));
        self.text.clear();
        let bad = self.encoder.encode(&rows, &mut self.text, &mut self.bad.notes)?;
        self.bad.take(&rows, &bad, &doing, out)?;
        let (rows, text, ends) = (without(&rows, &bad)?, self.text.bytes(), &self.encoder.ends);
        let mut records: Vec<_> = [&0].into_iter().chain(ends).zip(ends).map(|(&start, &end)| start..end).collect();
        if let (
            Type::String(Length::Max(most) | Length::Fixed(most)) | Type::Raw(Length::Max(most) | Length::Fixed(most)),
            true,
        ) = (ty, self.plan.layout.bends)
        {
            for record in records.iter_mut().filter(|record| record.len() > *most as usize) {
                let mut starts = record.clone().filter(|&at| matches!(ty, Type::Raw(_)) || text[at] as i8 >= -64);
                if let Some(end) = starts.nth(*most as usize) {
                    self.bad.notes.add(name, "cut", &text[record.clone()]);
                    record.end = end;
                }
            }
        }
        let parsed = parse_column(text, records.iter().cloned(), None, ty)?;
        let unfit = parsed.failures.iter().map(|&(row, why)| Unwritable {
            row,
            column: None,
            reason: why.describe(&text[records[row].clone()], ty),
            advice: "set `as: raw`, or a longer type".into(),
        });
        let unfit: Vec<_> = unfit.collect();
        self.bad.take(&rows, &unfit, &doing, out)?;
        out.rows(0, without(&self.main.apply(&rows, &[parsed.array])?, &unfit)?);
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.bad.finish(out)
    }
}
