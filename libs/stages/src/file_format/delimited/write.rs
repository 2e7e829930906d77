//! Writing delimited text.

use arrow_array::RecordBatch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_formats::delimited::{self, Dialect, LineEnd, Splitter, escape_formula, escape_formulas, read_preamble};
use tutti_record::text::BYTE_ORDER_MARK;
use tutti_record::{Column, Error, Result, Schema, Text, Type};

use super::splitter;
use crate::dialect::{check_flat, yes};
use crate::file_format::{Encoder, Encoding, Existing, Frame, TextBuffer, WriteFormat, WritePlan, WriteRequest};
use crate::{Context, Out};

/// Text with a delimiter between the fields of each line, such as CSV. See [Files](files.md).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteDelimited {
    /// Whether the first line names the columns.
    #[serde(default = "yes")]
    header: bool,
    /// One or more characters, or `tab`. By default a comma, or a tab in a `.tsv` file.
    delimiter: Option<Text>,
    /// One character, or `none`. By default a double quote. Only the values that need it are quoted.
    quote: Option<Text>,
    /// What null is written as. By default an empty field, and then an empty string in a nullable column is `""`.
    null_text: Option<Text>,
    /// How lines end. By default `lf`, or as they do in the file being appended to.
    line_end: Option<LineEnd>,
    /// Whether to put an apostrophe before text that a spreadsheet would run as a formula. Use it for files that people
    /// will open, since it changes such values.
    #[serde(default)]
    escape_formulas: bool,
    /// Whether to start the file with a byte order mark, by which Excel knows UTF-8.
    #[serde(default)]
    byte_order_mark: bool,
}

impl WriteFormat for WriteDelimited {
    fn plan(&self, request: &mut WriteRequest) -> Result<WritePlan> {
        let Splitter { mut dialect, delimiter, .. } =
            splitter(request.path, &self.delimiter, &self.quote, &self.null_text)?;
        // Whatever is wrong with the file is reported when it is staged.
        let existing = || Some(read_preamble(request.existing_head?, true, &dialect, 0, false).ok()??.dialect.line_end);
        dialect.line_end = self.line_end.or_else(existing).unwrap_or_default();
        check_flat(&request.input.schema, request.path)?;
        let lines = DelimitedLines {
            dialect,
            delimiter,
            header: self.header,
            escape_formulas: self.escape_formulas,
            byte_order_mark: self.byte_order_mark,
            columns: request.input.schema.clone(),
        };
        Ok(WritePlan { appends: true, ..WritePlan::new(lines) })
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct DelimitedLines {
    dialect: Dialect,
    delimiter: Vec<u8>,
    header: bool,
    escape_formulas: bool,
    byte_order_mark: bool,
    columns: Schema,
}

impl DelimitedLines {
    fn encoder_of(&self, columns: Schema) -> LineEncoder {
        let dialect = Dialect { delimiter: self.delimiter[0], ..self.dialect.clone() };
        LineEncoder {
            encoder: delimited::Encoder::new(dialect, columns),
            splitter: Splitter::new(&self.dialect, &self.delimiter),
            escape_formulas: self.escape_formulas,
            narrow: TextBuffer::default(),
            wide: Vec::new(),
        }
    }

    /// As the header has them.
    fn names(&self) -> Vec<String> {
        self.columns.names().map(if self.escape_formulas { escape_formula } else { str::to_owned }).collect()
    }

    fn header(&self) -> Result<Vec<u8>> {
        let (names, mut line) = (self.names(), Vec::new());
        if self.header {
            let encoder = self.encoder_of(names.iter().map(|name| Column::new(name, Type::STRING)).collect());
            encoder.splitter.widen(&encoder.encoder.header()?, &mut line);
        }
        Ok(line)
    }
}

#[typetag::serde]
impl Encoding for DelimitedLines {
    fn encoder(&self, _: &Context) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(self.encoder_of(self.columns.clone())))
    }

    fn frame(&self) -> Result<Box<dyn Frame>> {
        Ok(Box::new(self.clone()))
    }
}

struct LineEncoder {
    /// It knows only the first byte of the delimiter.
    encoder: delimited::Encoder,
    splitter: Splitter,
    escape_formulas: bool,
    narrow: TextBuffer,
    wide: Vec<u8>,
}

impl Encoder for LineEncoder {
    fn encode(&mut self, batch: &RecordBatch, piece: &mut TextBuffer, _: &mut Out) -> Result<usize> {
        let escaped = self.escape_formulas.then(|| escape_formulas(batch)).transpose()?;
        let batch = escaped.as_ref().unwrap_or(batch);
        if self.splitter.is_plain() {
            return self.encoder.encode(batch, piece).map(|()| batch.num_rows());
        }
        self.narrow.clear();
        self.wide.clear();
        self.encoder.encode(batch, &mut self.narrow)?;
        self.splitter.widen(self.narrow.bytes(), &mut self.wide);
        piece.push(&self.wide);
        Ok(batch.num_rows())
    }
}

impl Frame for DelimitedLines {
    fn head(&mut self, existing: Option<&Existing>) -> Result<Vec<u8>> {
        let (header, names, line_end) = (self.header()?, self.names(), self.dialect.line_end);
        let Some(Existing { head, tail, .. }) = existing else {
            return Ok([if self.byte_order_mark { BYTE_ORDER_MARK } else { "" }.as_bytes(), &header].concat());
        };
        let preamble = Splitter::new(&self.dialect, &self.delimiter).preamble(head, true, 0, self.header)?;
        let (old_end, old_header) = preamble.map_or((line_end, None), |old| (old.dialect.line_end, old.header));
        if old_end.last_byte() != line_end.last_byte() && head.contains(&old_end.last_byte()) {
            return Err(Error::failed("its lines end differently").help("set `line_end` to match the file"));
        }
        let mut opening = if tail.ends_with(&[old_end.last_byte()]) { Vec::new() } else { line_end.bytes().to_vec() };
        match old_header {
            Some(old) if !old.names.iter().eq(names.iter().map(|name| name.trim())) => {
                let (old, new) = (old.names.join(", "), names.join(", "));
                let error = Error::failed(format!("its columns are {old}, but the new rows have {new}"));
                return Err(error.help("give the rows the same columns in the same order"));
            }
            Some(_) => {}
            None => opening.extend(header),
        }
        Ok(opening)
    }
}
