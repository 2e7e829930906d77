//! Records that come from outside, whatever brings their bytes.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, UInt64Array};
use serde::{Deserialize, Serialize};
use tutti_expr::transform::REJECT_REASON;
use tutti_formats::layout::{self, Charset, Decoder, Framing, Layout, Notes};
use tutti_record::{Column, Error, Result, Schema, Text, Type, batch};

use super::bad::{fatal, report};
use super::{Fate, Spec};
use crate::file_format::{BadRecords, Decoded, Reject, Wanted};
use crate::read_file::reject_schema;
use crate::transformer::DroppedRows;
use crate::{Context, Out};

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub layout: Arc<Layout>,
    pub utf16: Option<Charset>,
    /// Records at the start of each file.
    pub skipped: u64,
    pub first: Option<u64>,
    pub number_column: Option<String>,
    pub fate: Fate,
    /// By a command, so nothing else counts its lines.
    pub is_printed: bool,
    /// The job's own names for a reject's bytes and reason.
    pub reject_columns: Vec<Column>,
    #[serde(skip)]
    pub ledger: Arc<Mutex<Ledger>>,
}

/// What a partition's files leave for its end.
#[derive(Default)]
pub struct Ledger {
    notes: Notes,
    /// On the first bad record.
    advice: Option<String>,
}

impl Source {
    pub fn new(layout: Layout, fate: Fate, bytes: &Option<Text>, reason: &Option<Text>) -> Result<Self> {
        if let Some(reason) = reason.as_ref().filter(|_| bytes.is_none() || bytes == reason) {
            return Err(reason.error("`reason_column` needs a `reject_column` of another name"));
        }
        let named = [(bytes, Type::RAW), (reason, Type::STRING)];
        let reject_columns = named.into_iter().filter_map(|(name, ty)| Some(Column::new(name.as_ref()?, ty))).collect();
        let (utf16, skipped, first, number_column, is_printed, ledger) = Default::default();
        Ok(Self {
            layout: Arc::new(layout),
            utf16,
            skipped,
            first,
            number_column,
            fate,
            is_printed,
            reject_columns,
            ledger,
        })
    }

    /// The same records from a command.
    pub fn printed(self, spec: Spec, header: bool, stage: &Text) -> Result<Self> {
        if spec.charset()?.is_utf16() || self.layout.framing == Framing::Spanned {
            return Err(stage.error("only a file can be read as UTF-16, or as spanned records"));
        }
        Ok(Self { skipped: header.into(), is_printed: true, ..self })
    }

    pub fn unit(&self) -> &'static str {
        if matches!(self.layout.framing, Framing::Delimited(_)) { "line" } else { "record" }
    }

    pub fn rejects(&self) -> Schema {
        if self.reject_columns.is_empty() { reject_schema() } else { self.reject_columns.clone().into() }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_aside(&self, context: &Context, port: usize) -> Box<dyn BadRecords> {
        let dropped = self.fate.drops.then(|| DroppedRows::new(&self.fate.stage, dropped_schema(), context));
        Box::new(SetAside { source: self.clone(), port: context.is_connected(port).then_some(port), dropped })
    }
}

fn dropped_schema() -> Schema {
    vec![Column::new("raw", Type::RAW), Column::new(REJECT_REASON, Type::STRING)].into()
}

struct SetAside {
    source: Source,
    port: Option<usize>,
    dropped: Option<DroppedRows>,
}

impl BadRecords for SetAside {
    fn take(&mut self, rejects: RecordBatch, out: &mut Out) -> Result<()> {
        let ([files, lines, columns, reasons, raw], count) = (rejects.columns(), rejects.num_rows()) else {
            return Err(Error::internal("rejects lack their usual columns"));
        };
        let [files, columns, reasons] = [files, columns, reasons].map(|array| array.as_string::<i32>());
        let sentence = |row: usize| {
            let column =
                if columns.is_valid(row) { format!(", column `{}`", columns.value(row)) } else { String::new() };
            let (unit, line) = (self.source.unit(), lines.as_primitive::<Int64Type>().value(row));
            format!("{}, {unit} {line}{column}: {}", files.value(row), reasons.value(row))
        };
        let explained = |schema: &Schema| {
            let columns: [ArrayRef; 2] =
                [raw.clone(), Arc::new(StringArray::from_iter_values((0..count).map(sentence)))];
            batch::new(schema, columns[..schema.len()].to_vec(), count)
        };
        match (self.port, &mut self.dropped) {
            (Some(port), _) if self.source.reject_columns.is_empty() => out.rows(port, rejects.clone()),
            (Some(port), _) => out.rows(port, explained(&self.source.rejects())?),
            (None, Some(dropped)) => dropped.save(&explained(&dropped_schema())?, out)?,
            (None, None) => return Err(fatal(sentence(0), self.source.ledger().advice.as_deref().unwrap_or_default())),
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Out) -> Result<()> {
        report(&self.source.ledger().notes, out);
        self.dropped.as_mut().map_or(Ok(()), |dropped| dropped.finish(out))
    }
}

/// The decoding of one file.
pub struct Reading {
    pub source: Source,
    pub decoder: Decoder,
    /// Of each output.
    columns: Vec<Schema>,
}

impl Reading {
    pub fn new(source: &Source, wanted: &Wanted) -> Self {
        let decoder = Decoder::new(source.layout.clone(), &wanted.columns);
        Self { source: source.clone(), decoder, columns: wanted.columns.clone() }
    }

    pub fn line_end(&self) -> Option<u8> {
        match &self.source.layout.framing {
            Framing::Delimited(delimiter) if delimiter.len() == 1 => Some(delimiter[0]),
            _ => None,
        }
    }

    /// `line` is the number of the first record, if that is known. `decode` is told which records are wanted, counting
    /// from that one. Returns the bytes used, or `None` if no more records of the file are wanted.
    pub fn decode(
        &mut self,
        line: Option<u64>,
        out: &mut Decoded,
        decode: impl FnOnce(&mut Decoder, Range<usize>, &mut Notes) -> Result<layout::Decoded>,
    ) -> Result<Option<usize>> {
        let (skipped, first, unit) = (self.source.skipped, self.source.first, self.source.unit());
        let before = line.map_or(skipped, |line| line - 1);
        let ends = [skipped, first.map_or(u64::MAX, |first| first.saturating_add(skipped))];
        let [start, end] = ends.map(|number| number.saturating_sub(before) as usize);
        if end == 0 {
            return Ok(None);
        }
        let decoded = decode(&mut self.decoder, start..end, &mut self.source.ledger().notes);
        let decoded = decoded
            .map_err(|error| if let Some(line) = line { error.context(format!("{unit} {line}")) } else { error })?;
        for (port, ((mut rows, numbers), columns)) in decoded.batches.into_iter().zip(&self.columns).enumerate() {
            if self.source.number_column.as_ref().is_some_and(|name| columns.get(name).is_some()) {
                let numbers =
                    UInt64Array::from_iter_values(numbers.iter().map(|&number| before + u64::from(number) - skipped));
                rows = batch::extended(columns, &rows, [Arc::new(numbers) as ArrayRef])?;
            }
            out.batches.push((port, rows));
        }
        for (number, reject) in decoded.rejects {
            self.source.ledger().advice.get_or_insert_with(|| reject.advice.clone());
            out.lines.extend(line.map(|line| line as i64 + i64::from(number)));
            out.rejects.push(reject);
        }
        Ok(Some(decoded.bytes))
    }

    /// Rejects what is no record, if a record there would be wanted.
    pub fn reject(&self, line: u64, reject: Reject, out: &mut Decoded) {
        if self.source.first.is_none_or(|first| line <= first.saturating_add(self.source.skipped)) {
            self.source.ledger().advice.get_or_insert_with(|| reject.advice.clone());
            out.lines.push(line as i64);
            out.rejects.push(reject);
        }
    }
}
