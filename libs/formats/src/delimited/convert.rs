//! One field of some records, as a column.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use tutti_record::text::{Parsed, Unreadable, parse_column};
use tutti_record::{Result, Type};

use super::quotes::push_undoubled;
use super::scan::Index;
use super::{Dialect, Field, Spelling};

/// Indexed text whose well-formed records have `width` fields.
#[derive(Clone, Copy)]
pub(super) struct Chunk<'a> {
    pub text: &'a [u8],
    pub index: &'a Index,
    pub dialect: &'a Dialect,
    pub width: usize,
}

impl<'a> Chunk<'a> {
    /// The bytes of a run of fields, without the separator after them.
    pub fn span(self, fields: Range<usize>) -> Range<usize> {
        let starts = self.index.starts();
        without_return(self.text, starts[fields.start] as usize..starts[fields.end] as usize - 1)
    }

    /// A field without its quotes.
    pub fn value(self, field: usize) -> &'a [u8] {
        &self.text[unquoted(self.text, self.span(field..field + 1), self.dialect.quote)]
    }
}

#[derive(Default)]
pub(super) struct Converter {
    spans: Vec<[u32; 2]>,
    /// Values with their quotes undoubled, or respelled.
    rewritten: Vec<u8>,
}

impl Converter {
    /// `rows` has the number of each record's first field.
    pub fn convert(
        &mut self,
        chunk: Chunk,
        rows: &[u32],
        field: &Field,
        spelling: Option<&Spelling>,
    ) -> Result<Parsed> {
        let (ty, nulls) = (&field.column.ty, nulls(chunk, rows, field));
        let Some(spelling) = spelling else { return self.plain(chunk, rows, field, nulls) };
        let value = |row: usize| chunk.value(rows[row] as usize + field.position);
        if spelling.replaces_plain(ty) {
            return self.respelled(rows.len(), nulls, ty, |row, plain| {
                if spelling.respell(value(row), ty, plain).is_err() && !value(row).trim_ascii().is_empty() {
                    plain.push(b'?');
                }
            });
        }
        let parsed = self.plain(chunk, rows, field, nulls.clone())?;
        let malformed = parsed.failures.iter().filter(|(_, why)| *why == Unreadable::Malformed).map(|(row, _)| *row);
        self.rewritten.clear();
        if !malformed.clone().any(|row| spelling.respell(value(row), ty, &mut self.rewritten).is_ok()) {
            return Ok(parsed);
        }
        let mut malformed = malformed.peekable();
        self.respelled(rows.len(), nulls, ty, |row, plain| {
            if malformed.next_if_eq(&row).is_none() || spelling.respell(value(row), ty, plain).is_err() {
                plain.extend_from_slice(value(row));
            }
        })
    }

    fn respelled(
        &mut self,
        rows: usize,
        nulls: Option<NullBuffer>,
        ty: &Type,
        mut write: impl FnMut(usize, &mut Vec<u8>),
    ) -> Result<Parsed> {
        // The quick paths read whole words, before and after a value too.
        const MARGIN: [u8; 32] = [b' '; _];
        self.spans.clear();
        self.rewritten.clear();
        self.rewritten.extend(MARGIN);
        for row in 0..rows {
            let start = self.rewritten.len();
            write(row, &mut self.rewritten);
            self.spans.push(narrow(start..self.rewritten.len()));
        }
        self.rewritten.extend(MARGIN);
        parse_column(&self.rewritten, self.spans.iter().map(wide), nulls, ty)
    }

    fn plain(&mut self, chunk: Chunk, rows: &[u32], field: &Field, nulls: Option<NullBuffer>) -> Result<Parsed> {
        let (Chunk { text, index, .. }, quote, ty) = (chunk, chunk.dialect.quote, &field.column.ty);
        let span_at = span_at(index, field);
        let raw = rows.iter().map(span_at);
        let (is_text, is_last) = (is_text(ty), field.position + 1 == chunk.width);

        // A quote makes a number or date unreadable as it stands, so those need no check beforehand.
        let bare = |span: Range<usize>| Some(text[span.start]) != quote && without_return(text, span.clone()) == span;
        if if is_text { !index.has_quotes && !is_last } else { raw.clone().take(1).all(bare) } {
            let parsed = parse_column(text, raw.clone(), nulls.clone(), ty)?;
            if parsed.failures.iter().all(|&(row, _)| bare(span_at(&rows[row]))) {
                return Ok(parsed);
            }
        }

        self.spans.clear();
        if is_last {
            self.spans.extend(raw.clone().map(|span| narrow(unquoted(text, without_return(text, span), quote))));
        } else {
            self.spans.extend(raw.clone().map(|span| narrow(unquoted(text, span, quote))));
        }
        let mut data = text;
        let is_in_column = |&quote: &u8| raw.clone().any(|span| text[span.start] == quote);
        if let Some(quote) = quote.filter(|_| is_text && index.has_doubled_quotes).filter(is_in_column) {
            self.rewritten.clear();
            for (span, whole) in self.spans.iter_mut().zip(raw) {
                let start = self.rewritten.len();
                if text[whole.start] == quote {
                    push_undoubled(&mut self.rewritten, text, wide(span), quote);
                } else {
                    self.rewritten.extend_from_slice(&text[wide(span)]);
                }
                *span = narrow(start..self.rewritten.len());
            }
            data = &self.rewritten;
        }
        parse_column(data, self.spans.iter().map(wide), nulls, ty)
    }
}

pub(super) fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::String(_) | Type::Raw(_))
}

/// From the number of a record's first field to the bytes of `field`, with any quotes and carriage return.
#[inline(always)]
fn span_at<'a>(index: &'a Index, field: &Field) -> impl Fn(&u32) -> Range<usize> + Copy + use<'a> {
    let starts = &index.starts()[field.position.min(index.starts().len() - 1)..];
    move |&first| starts[first as usize] as usize..starts[first as usize + 1] as usize - 1
}

fn nulls(Chunk { text, index, dialect, width }: Chunk, rows: &[u32], field: &Field) -> Option<NullBuffer> {
    field.column.nullable.then_some(())?;
    let (is_text, is_last, null_text) =
        (is_text(&field.column.ty), field.position + 1 == width, dialect.null_text.as_bytes());
    let is_null = |span: Range<usize>| {
        let span = if is_last { without_return(text, span) } else { span };
        (span.len() == null_text.len() && (span.is_empty() || text[span.clone()] == *null_text))
            || (dialect.quotes_nulls && unquoted(text, span.clone(), dialect.quote).is_empty())
            || (!is_text && text[unquoted(text, span, dialect.quote)].iter().all(|&byte| byte == b' '))
    };
    let span_at = span_at(index, field);
    let valid = BooleanBuffer::collect_bool(rows.len(), |row| !is_null(span_at(&rows[row])));
    Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
}

#[inline(always)]
fn narrow(span: Range<usize>) -> [u32; 2] {
    [span.start as u32, span.end as u32]
}

#[inline(always)]
fn wide(&[start, end]: &[u32; 2]) -> Range<usize> {
    start as usize..end as usize
}

/// `span` is followed by a separator.
#[inline(always)]
pub(super) fn without_return(text: &[u8], span: Range<usize>) -> Range<usize> {
    let crlf = !span.is_empty() && text.get(span.end - 1..span.end + 1) == Some(b"\r\n");
    span.start..span.end - usize::from(crlf)
}

/// `span` is a well-formed field, followed by a separator.
#[inline(always)]
fn unquoted(text: &[u8], span: Range<usize>, quote: Option<u8>) -> Range<usize> {
    let quoted = usize::from(Some(text[span.start]) == quote);
    span.start + quoted..span.end - quoted
}
