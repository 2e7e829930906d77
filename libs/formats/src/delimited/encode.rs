//! Columns to records. Each column becomes its final text first, and then the cells are interleaved.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::NullBuffer;
use tutti_record::text::{Cells, excerpt, format_column};
use tutti_record::{Column, Error, Result, Schema, Type};

use super::quotes::push_quoted;
use super::scan::find_awkward;
use super::simd::Level;
use super::{Dialect, LineEnd};

/// A cell shorter than one of these is copied at that fixed length, which is far quicker than its own.
const SHORT_STRIDE: usize = 16;
const STRIDE: usize = 64;

/// Bytes that can be cleared and refilled without being zeroed again.
#[derive(Default)]
pub struct TextBuffer {
    bytes: Vec<u8>,
    len: usize,
}

impl TextBuffer {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.extend(bytes.len())[..bytes.len()].copy_from_slice(bytes);
    }

    /// Adds `count` bytes, and returns them with a stride to spare.
    pub(crate) fn extend(&mut self, count: usize) -> &mut [u8] {
        let start = self.len;
        self.len += count;
        if self.bytes.len() < self.len + STRIDE {
            self.bytes.resize(self.len + STRIDE, 0);
        }
        &mut self.bytes[start..self.len + STRIDE]
    }
}

impl std::io::Write for TextBuffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub struct Encoder {
    dialect: Dialect,
    schema: Schema,
    scratch: Vec<(Cells, Rewritten)>,
}

#[derive(Clone, Copy)]
struct Texts<'a> {
    offsets: &'a [i32],
    bytes: &'a [u8],
}

impl<'a> Texts<'a> {
    fn span(self, first_row: usize, end_row: usize) -> Range<usize> {
        self.offsets[first_row] as usize..self.offsets[end_row] as usize
    }

    fn between(self, first_row: usize, end_row: usize) -> &'a [u8] {
        &self.bytes[self.span(first_row, end_row)]
    }
}

/// A column's text with its nulls spelled out and its awkward values quoted.
#[derive(Default)]
struct Rewritten {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    rows: Vec<u32>,
}

impl Encoder {
    pub fn new(dialect: Dialect, schema: Schema) -> Self {
        let scratch = schema.iter().map(|_| Default::default()).collect();
        Self { dialect, schema, scratch }
    }

    /// The line that names the columns.
    pub fn header(&self) -> Result<Vec<u8>> {
        let schema: Schema = self.schema.names().map(|name| Column::new(name, Type::STRING)).collect();
        let names = schema.names().map(|name| std::sync::Arc::new(arrow_array::StringArray::from(vec![name])) as _);
        let (batch, mut line) = (tutti_record::batch::new(&schema, names.collect(), 1)?, TextBuffer::default());
        Self::new(self.dialect.clone(), schema).encode(&batch, &mut line)?;
        Ok(line.bytes().to_vec())
    }

    pub fn encode(&mut self, batch: &RecordBatch, out: &mut TextBuffer) -> Result<()> {
        let (dialect, rows) = (&self.dialect, batch.num_rows());
        let is_plain = |byte: u8| !byte.is_ascii_alphanumeric() && !b"+-.:* ".contains(&byte);
        let numbers_are_safe = is_plain(dialect.delimiter) && dialect.quote.is_none_or(is_plain);
        let mut columns = Vec::with_capacity(self.schema.len());
        for ((column, array), (cells, rewritten)) in self.schema.iter().zip(batch.columns()).zip(&mut self.scratch) {
            let (texts, is_text) = match column.ty {
                Type::String(_) => {
                    let strings = array.as_string::<i32>();
                    (Texts { offsets: strings.value_offsets(), bytes: strings.value_data() }, true)
                }
                Type::Raw(_) => {
                    let values = array.as_binary::<i32>();
                    (Texts { offsets: values.value_offsets(), bytes: values.value_data() }, true)
                }
                _ => {
                    format_column(array, &column.ty, cells)?;
                    (Texts { offsets: cells.offsets(), bytes: cells.bytes() }, false)
                }
            };
            rewritten.rows.clear();
            if is_text || !numbers_are_safe {
                find_awkward(Level::best(), texts.bytes, texts.offsets, dialect, &mut rewritten.rows);
            }
            // Unquoted, these would read back as null, or as a blank line.
            let lookalike = dialect.null_text.as_bytes();
            let is_ambiguous = if lookalike.is_empty() {
                is_text && dialect.quote.is_some()
            } else {
                column.nullable || dialect.quote.is_some()
            };
            if (column.nullable || self.schema.len() == 1) && is_ambiguous {
                // Comparing two empty slices would still call `memcmp`, which is slow on their dangling addresses.
                let looks_alike = |text: &[u8]| if lookalike.is_empty() { text.is_empty() } else { text == lookalike };
                let alike = (0..rows).filter(|&row| looks_alike(texts.between(row, row + 1)));
                rewritten.rows.extend(alike.map(|row| row as u32));
            }
            let texts = rewritten.apply(texts, array.nulls(), dialect);
            columns.push(texts.map_err(|error| error.context(format!("column `{}`", column.name)))?);
        }
        let line_end = dialect.line_end;
        let separators = rows * (columns.len().saturating_sub(1) + line_end.bytes().len());
        let size = columns.iter().map(|texts| texts.between(0, rows).len()).sum::<usize>() + separators;
        interleave(&columns, rows, dialect.delimiter, line_end, out.extend(size));
        Ok(())
    }
}

impl Rewritten {
    /// Quotes the marked rows and spells the nulls. The runs between them are copied whole.
    fn apply<'a>(&'a mut self, texts: Texts<'a>, nulls: Option<&NullBuffer>, dialect: &Dialect) -> Result<Texts<'a>> {
        if let Some(nulls) = nulls {
            self.rows.extend((!nulls.inner()).set_indices_u32());
        }
        if self.rows.is_empty() {
            return Ok(texts);
        }
        self.rows.sort();
        self.rows.dedup();
        let row_count = texts.offsets.len() - 1;
        self.bytes.clear();
        self.offsets.clear();
        let mut next = 0;
        for row in self.rows.iter().map(|&row| row as usize).chain([row_count]) {
            let shift = (self.bytes.len() as i32).wrapping_sub(texts.offsets[next]);
            self.offsets.extend(texts.offsets[next..=row].iter().map(|offset| offset.wrapping_add(shift)));
            self.bytes.extend_from_slice(texts.between(next, row));
            next = row + 1;
            match dialect.quote {
                _ if row == row_count => {}
                _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => self.bytes.extend(dialect.null_text.bytes()),
                Some(quote) => push_quoted(&mut self.bytes, texts.bytes, texts.span(row, next), quote),
                None => {
                    let value = excerpt(texts.between(row, next));
                    return Err(Error::failed(format!(
                        "{value} is the null text, or holds the delimiter or a line break"
                    ))
                    .help("remove `quote: none`, so that the value can be quoted"));
                }
            }
        }
        if i32::try_from(self.bytes.len()).is_err() {
            return Err(Error::failed("the text of one batch exceeds 2 GiB"));
        }
        Ok(Texts { offsets: &self.offsets, bytes: &self.bytes })
    }
}

#[inline(never)]
fn interleave(columns: &[Texts], rows: usize, delimiter: u8, line_end: LineEnd, out: &mut [u8]) {
    let mut at = 0;
    for row in 0..rows {
        for texts in columns {
            let [start, end] = [texts.offsets[row], texts.offsets[row + 1]].map(|offset| offset as u32 as usize);
            let count = end - start;
            match (texts.bytes.get(start..start + STRIDE), out.get_mut(at..at + STRIDE)) {
                (Some(from), Some(to)) if count < SHORT_STRIDE => {
                    to[..SHORT_STRIDE].copy_from_slice(&from[..SHORT_STRIDE]);
                    to[count] = delimiter;
                }
                (Some(from), Some(to)) if count < STRIDE => {
                    to.copy_from_slice(from);
                    to[count] = delimiter;
                }
                _ => {
                    out[at..at + count].copy_from_slice(&texts.bytes[start..end]);
                    out[at + count] = delimiter;
                }
            }
            at += count + 1;
        }
        at -= usize::from(!columns.is_empty());
        if line_end == LineEnd::CrLf {
            out[at] = b'\r';
            at += 1;
        }
        out[at] = line_end.last_byte();
        at += 1;
    }
}
