//! Records to columns. Only the columns asked for are converted; every record's structure is checked.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use tutti_record::text::{Parsed, parse_column};
use tutti_record::{Column, Error, Result, Schema, Type, batch};

use super::Dialect;
use super::scan::{Index, push_undoubled};
use super::simd::Level;

/// A column to convert, and where it stands in a record.
#[derive(Clone, Debug)]
pub struct Field {
    pub position: usize,
    pub column: Column,
}

pub struct Decoded {
    /// The good rows, with one column for each [`Field`].
    pub batch: RecordBatch,
    /// In the order of the text.
    pub rejects: Vec<Reject>,
    /// How much of the text was used.
    pub bytes: usize,
}

#[derive(Debug)]
pub struct Reject {
    /// The record, without its line end.
    pub text: Range<usize>,
    /// `None` if the record's structure is at fault.
    pub column: Option<String>,
    pub reason: String,
    pub advice: String,
}

pub struct Decoder {
    dialect: Dialect,
    /// The number of fields in a record.
    width: usize,
    fields: Vec<Field>,
    schema: Schema,
    /// Whether a record of nothing but delimiters, as spreadsheets write an empty row, counts as a blank line.
    skips_empty_records: bool,
    pub(super) level: Level,
    index: Index,
    /// For each well-formed record, the number of its first field in the index.
    rows: Vec<u32>,
    spans: Vec<[u32; 2]>,
    undoubled: Vec<u8>,
}

/// Small enough that the text, its index and its columns stay in a core's own cache.
const CHUNK_BYTES: usize = 256 << 10;

impl Decoder {
    pub fn new(dialect: Dialect, width: usize, fields: Vec<Field>) -> Self {
        let schema = fields.iter().map(|field| field.column.clone()).collect();
        let (level, index) = (Level::best(), Index::default());
        Self {
            dialect,
            width,
            fields,
            schema,
            skips_empty_records: false,
            level,
            index,
            rows: Vec::new(),
            spans: Vec::new(),
            undoubled: Vec::new(),
        }
    }

    /// Passes over records whose fields are all empty, if no row of `columns` can look like that.
    pub fn for_columns(self, columns: &Schema) -> Self {
        let needs_text = |column: &Column| !column.nullable && !matches!(column.ty, Type::String(_) | Type::Raw(_));
        Self { skips_empty_records: columns.iter().any(needs_text), ..self }
    }

    /// Decodes up to `max_rows` records from the start of `text`, which is whole records, each with its line end.
    pub fn decode(&mut self, text: &[u8], max_rows: usize) -> Result<Decoded> {
        self.index.build(self.level, text, &self.dialect, max_rows, CHUNK_BYTES);
        if self.index.records == 0 {
            return Err(Error::internal("a block does not end with a whole record"));
        }
        let mut rejects = Vec::new();
        let bytes = self.find_rows(text, max_rows, &mut rejects);

        let mut arrays = Vec::with_capacity(self.fields.len());
        let mut first_failures = BTreeMap::new();
        for field in 0..self.fields.len() {
            let Parsed { array, failures } = self.convert(text, field)?;
            arrays.push(array);
            for (row, why) in failures {
                first_failures.entry(row).or_insert((field, why));
            }
        }
        let mut batch = batch::new(&self.schema, arrays, self.rows.len())?;
        if !first_failures.is_empty() {
            let mut good = vec![true; self.rows.len()];
            for (row, (field, why)) in first_failures {
                good[row] = false;
                let (Field { position, column }, first) = (&self.fields[field], self.rows[row] as usize);
                let value = self.span(text, first + position..first + position + 1);
                rejects.push(Reject {
                    text: self.span(text, first..first + self.width),
                    column: Some(column.name.clone()),
                    reason: why.describe(&text[unquoted(text, value, self.dialect.quote)], &column.ty),
                    advice: why.advice(&column.ty),
                });
            }
            let mut verdicts = good.iter();
            self.rows.retain(|_| verdicts.next() == Some(&true));
            rejects.sort_by_key(|reject| reject.text.start);
            batch = arrow_select::filter::filter_record_batch(&batch, &BooleanArray::from(good))?;
        }
        Ok(Decoded { batch, rejects, bytes })
    }

    /// Where a row of the last batch starts in the text that it was decoded from.
    pub fn start_of(&self, row: usize) -> Option<usize> {
        self.rows.get(row).map(|&first| self.index.starts()[first as usize] as usize)
    }

    /// The bytes of a run of fields, without the separator after them.
    fn span(&self, text: &[u8], fields: Range<usize>) -> Range<usize> {
        let starts = self.index.starts();
        without_return(text, starts[fields.start] as usize..starts[fields.end] as usize - 1)
    }

    /// Fills `rows`, rejects malformed records, and returns the bytes covered.
    fn find_rows(&mut self, text: &[u8], max_rows: usize, rejects: &mut Vec<Reject>) -> usize {
        let (starts, width, records) = (self.index.starts(), self.width, self.index.records);
        let ends_record = |field: usize| text[starts[field + 1] as usize - 1] != self.dialect.delimiter;
        let skips_empty = self.skips_empty_records;
        let is_empty = |first: usize| {
            let record = starts[first] as usize..starts[first + width] as usize - 1;
            skips_empty && record.len() <= width && without_return(text, record).len() < width
        };
        self.rows.clear();
        if starts.len() - 1 == records * width
            && self.index.misplaced.is_empty()
            && (1..=records).all(|record| ends_record(record * width - 1) && !is_empty((record - 1) * width))
        {
            self.rows.extend((0..records.min(max_rows)).map(|record| (record * width) as u32));
            return starts[self.rows.len() * width] as usize;
        }
        let (mut first, mut misplaced) = (0, &self.index.misplaced[..]);
        for last in (0..starts.len() - 1).filter(|&field| ends_record(field)).take(max_rows) {
            let (record, count) = (self.span(text, first..last + 1), last + 1 - first);
            let faults;
            (faults, misplaced) = misplaced.split_at(misplaced.partition_point(|&at| at < starts[last + 1]));
            let mut reject = |reason, advice: &str| {
                rejects.push(Reject { text: record.clone(), column: None, reason, advice: advice.into() });
            };
            if let Some(&at) = faults.first() {
                let field = starts[first..].partition_point(|&start| start <= at);
                let advice = "close every quoted field, and double the quotes inside one";
                reject(format!("text follows the closing quote of field {field}"), advice);
            } else if count == width {
                self.rows.extend((!is_empty(first)).then_some(first as u32));
            } else if count > 1 || !text[record.clone()].trim_ascii().is_empty() {
                let reason = format!("the record has {count} field{}, not {width}", if count == 1 { "" } else { "s" });
                reject(reason, "check `delimiter`, and that a field which holds one, or a line break, is quoted");
            }
            first = last + 1;
        }
        starts[first] as usize
    }

    fn convert(&mut self, text: &[u8], field: usize) -> Result<Parsed> {
        let Field { position, column } = &self.fields[field];
        let (starts, quote) =
            (&self.index.starts()[(*position).min(self.index.starts().len() - 1)..], self.dialect.quote);
        let span_at = |&first: &u32| starts[first as usize] as usize..starts[first as usize + 1] as usize - 1;
        let raw = self.rows.iter().map(span_at);
        let is_text = matches!(column.ty, Type::String(_) | Type::Raw(_));
        let is_last = position + 1 == self.width;
        let null_text = self.dialect.null_text.as_bytes();

        let is_null = |span: Range<usize>| {
            let span = if is_last { without_return(text, span) } else { span };
            (span.len() == null_text.len() && (span.is_empty() || text[span.clone()] == *null_text))
                || (!is_text && text[unquoted(text, span, quote)].iter().all(|&byte| byte == b' '))
        };
        let nulls =
            column.nullable.then(|| NullBuffer::new(raw.clone().map(|span| !is_null(span)).collect::<BooleanBuffer>()));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);

        // A quote makes a number or date unreadable as it stands, so those need no check beforehand.
        let bare = |span: Range<usize>| Some(text[span.start]) != quote && without_return(text, span.clone()) == span;
        if if is_text { !self.index.has_quotes && !is_last } else { raw.clone().take(1).all(bare) } {
            let parsed = parse_column(text, raw.clone(), nulls.clone(), &column.ty)?;
            if parsed.failures.iter().all(|&(row, _)| bare(span_at(&self.rows[row]))) {
                return Ok(parsed);
            }
        }

        let narrow = |span: Range<usize>| [span.start as u32, span.end as u32];
        self.spans.clear();
        if is_last {
            self.spans.extend(raw.clone().map(|span| narrow(unquoted(text, without_return(text, span), quote))));
        } else {
            self.spans.extend(raw.clone().map(|span| narrow(unquoted(text, span, quote))));
        }
        let mut data = text;
        if let Some(quote) = quote.filter(|_| is_text && self.index.has_doubled_quotes) {
            self.undoubled.clear();
            for (span, whole) in self.spans.iter_mut().zip(raw) {
                let (start, inner) = (self.undoubled.len(), &text[span[0] as usize..span[1] as usize]);
                if text[whole.start] == quote {
                    push_undoubled(&mut self.undoubled, inner, quote);
                } else {
                    self.undoubled.extend_from_slice(inner);
                }
                *span = narrow(start..self.undoubled.len());
            }
            data = &self.undoubled;
        }
        parse_column(data, self.spans.iter().map(|&[start, end]| start as usize..end as usize), nulls, &column.ty)
    }
}

/// `span` is followed by a separator.
#[inline(always)]
pub(super) fn without_return(text: &[u8], span: Range<usize>) -> Range<usize> {
    let crlf = !span.is_empty() && text.get(span.end - 1..span.end + 1) == Some(b"\r\n");
    span.start..span.end - usize::from(crlf)
}

/// `span` is a well-formed field, followed by a separator.
#[inline(always)]
pub(super) fn unquoted(text: &[u8], span: Range<usize>, quote: Option<u8>) -> Range<usize> {
    let quoted = usize::from(Some(text[span.start]) == quote);
    span.start + quoted..span.end - quoted
}
