//! Records to columns. Only the columns asked for are converted; every record's structure is checked.
//!
//! Rows with a bad value are dropped before the remaining columns are converted, and the columns that failed last time
//! go first. So a steady trickle of bad rows costs almost no copying.

use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBufferBuilder;
use arrow_select::filter::FilterBuilder;
use tutti_record::{Column, Error, Result, Schema, batch, counted};

use super::convert::{Chunk, Converter, is_text, without_return};
use super::scan::Index;
use super::simd::Level;
use super::{Dialect, Spelling};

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
    converter: Converter,
    /// For each field, if it may have other than plain text.
    spellings: Vec<Option<Spelling>>,
    /// For each field, whether it has had a bad value.
    suspects: Vec<bool>,
}

/// Small enough that the text, its index and its columns stay in a core's own cache.
pub(super) const CHUNK_BYTES: usize = 256 << 10;
const MIN_COLUMN_BYTES: usize = 512;

impl Decoder {
    pub fn new(dialect: Dialect, width: usize, fields: Vec<Field>) -> Self {
        Self {
            dialect,
            width,
            schema: fields.iter().map(|field| field.column.clone()).collect(),
            skips_empty_records: false,
            level: Level::best(),
            index: Index::default(),
            rows: Vec::new(),
            converter: Converter::default(),
            spellings: vec![None; fields.len()],
            suspects: vec![false; fields.len()],
            fields,
        }
    }

    pub fn with_spellings(self, spelling: impl Fn(&Column) -> Option<Spelling>) -> Self {
        Self { spellings: self.fields.iter().map(|field| spelling(&field.column)).collect(), ..self }
    }

    /// Passes over records whose fields are all empty, if no row of `columns` can look like that.
    pub fn for_columns(self, columns: &Schema) -> Self {
        let needs_text = |column: &Column| !column.nullable && !is_text(&column.ty);
        Self { skips_empty_records: columns.iter().any(needs_text), ..self }
    }

    /// Decodes up to `max_rows` records from the start of `text`, which is whole records, each with its line end.
    pub fn decode(&mut self, text: &[u8], max_rows: usize) -> Result<Decoded> {
        // Each column of a batch has a cost of its own, which a few rows do not repay.
        let max_bytes = CHUNK_BYTES.max(self.fields.len() * MIN_COLUMN_BYTES);
        self.index.build(self.level, text, &self.dialect, max_rows, max_bytes);
        if self.index.records == 0 {
            return Err(Error::internal("a block does not end with a whole record"));
        }
        let mut rejects = Vec::new();
        let bytes = self.find_rows(text, max_rows, &mut rejects);
        let (mut arrays, mut bad_rows) = (Vec::with_capacity(self.fields.len()), Vec::new());
        let (suspects, others): (Vec<_>, Vec<_>) = (0..self.fields.len()).partition(|&field| self.suspects[field]);
        for fields in [suspects, others] {
            self.convert(text, &fields, &mut arrays, &mut bad_rows)?;
        }
        if !bad_rows.is_empty() {
            self.blame(text, bad_rows, &mut rejects)?;
            rejects.sort_by_key(|reject| reject.text.start);
        }
        arrays.sort_by_key(|(field, _)| *field);
        let batch = batch::new(&self.schema, arrays.into_iter().map(|(_, array)| array).collect(), self.rows.len())?;
        Ok(Decoded { batch, rejects, bytes })
    }

    /// Adds `fields` to `arrays`, and moves the rows in which any of them fails to `bad_rows`.
    fn convert(
        &mut self,
        text: &[u8],
        fields: &[usize],
        arrays: &mut Vec<(usize, ArrayRef)>,
        bad_rows: &mut Vec<u32>,
    ) -> Result<()> {
        let (chunk, mut bad) =
            (Chunk { text, index: &self.index, dialect: &self.dialect, width: self.width }, Vec::new());
        for &field in fields {
            let parsed =
                self.converter.convert(chunk, &self.rows, &self.fields[field], self.spellings[field].as_ref())?;
            self.suspects[field] |= !parsed.failures.is_empty();
            bad.extend(parsed.failures.iter().map(|(row, _)| *row));
            arrays.push((field, parsed.array));
        }
        if bad.is_empty() {
            return Ok(());
        }
        bad.sort_unstable();
        bad.dedup();
        let (count, mut good) = (self.rows.len(), BooleanBufferBuilder::new(self.rows.len()));
        good.append_n(count, true);
        for (dropped, &row) in bad.iter().enumerate() {
            good.set_bit(row, false);
            bad_rows.push(self.rows[row]);
            self.rows.copy_within(row + 1..bad.get(dropped + 1).copied().unwrap_or(count), row - dropped);
        }
        self.rows.truncate(count - bad.len());
        let good = FilterBuilder::new(&BooleanArray::new(good.finish(), None)).optimize().build();
        for (_, array) in arrays {
            *array = good.filter(array)?;
        }
        Ok(())
    }

    /// Rejects each row for the first of its fields that fails, whichever was found first.
    fn blame(&mut self, text: &[u8], mut rows: Vec<u32>, rejects: &mut Vec<Reject>) -> Result<()> {
        let chunk = Chunk { text, index: &self.index, dialect: &self.dialect, width: self.width };
        for (field, spelling) in self.fields.iter().zip(&self.spellings) {
            if rows.is_empty() {
                break;
            }
            for (row, why) in self.converter.convert(chunk, &rows, field, spelling.as_ref())?.failures {
                let first = std::mem::replace(&mut rows[row], u32::MAX) as usize;
                let (value, Column { name, ty, .. }) = (chunk.value(first + field.position), &field.column);
                let (reason, advice) = match spelling {
                    Some(spelling) => spelling.explain(value, ty, why),
                    None => (why.describe(value, ty), why.advice(ty)),
                };
                rejects.push(Reject {
                    text: chunk.span(first..first + self.width),
                    column: Some(name.clone()),
                    reason,
                    advice,
                });
            }
            rows.retain(|&first| first != u32::MAX);
        }
        Ok(())
    }

    /// Where a row of the last batch starts in the text that it was decoded from.
    pub fn start_of(&self, row: usize) -> Option<usize> {
        self.rows.get(row).map(|&first| self.index.starts()[first as usize] as usize)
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
        // A record is first taken to have the right width. Two short ones could pass for one, but the count shows that.
        let fields = starts.len() - 1;
        let last_fields = |leaps: bool| {
            let last_of = |first: usize| match first + width.max(1) - 1 {
                last if leaps && last < fields && ends_record(last) => Some(last),
                _ => (first..fields).find(|&field| ends_record(field)),
            };
            std::iter::successors(last_of(0), |last| last_of(last + 1)).collect::<Vec<_>>()
        };
        let last_fields =
            Some(last_fields(true)).filter(|all| all.len() == records).unwrap_or_else(|| last_fields(false));
        let (mut first, mut misplaced) = (0, &self.index.misplaced[..]);
        for last in last_fields.into_iter().take(max_rows) {
            let count = last + 1 - first;
            if count == width && misplaced.is_empty() && !is_empty(first) {
                self.rows.push(first as u32);
                first = last + 1;
                continue;
            }
            let record = without_return(text, starts[first] as usize..starts[last + 1] as usize - 1);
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
                let reason = format!("the record has {}, not {width}", counted(count, "field"));
                reject(reason, "check `delimiter`, and that a field which holds one, or a line break, is quoted");
            }
            first = last + 1;
        }
        starts[first] as usize
    }
}
