//! Delimited text that arrives piece by piece, as from a command.

use std::io::{self, ErrorKind, Read};

use arrow_array::RecordBatch;
use tutti_formats::cells::{MAX_RECORD_BYTES, too_long};
use tutti_formats::delimited::{Decoder, Dialect, Field, Reject, read_preamble, survey};
use tutti_record::{Error, Result, Schema};

use crate::read_file::{unclosed_quote, whole_records};

pub struct Feed {
    dialect: Dialect,
    columns: Schema,
    wanted: Schema,
    header: bool,
    /// `None` until any header has been read.
    decoder: Option<Decoder>,
    text: Vec<u8>,
    /// `text[..used]` has been decoded, and `text[used..whole]` is whole records.
    used: usize,
    whole: usize,
    /// How long `text` must be before it is worth looking for the end of a long record again.
    retry_at: usize,
    /// The line at `used`.
    line: u64,
    ended: bool,
}

/// Some records of a feed.
pub struct Records<'a> {
    pub batch: RecordBatch,
    pub rejects: Vec<Reject>,
    /// Of each reject.
    pub lines: Vec<i64>,
    /// What the rejects point into.
    pub text: &'a [u8],
}

impl Records<'_> {
    pub fn all_good(self) -> Result<RecordBatch> {
        match self.rejects.first().zip(self.lines.first()) {
            Some((reject, line)) => Err(Error::failed(format!("line {line}: {}", reject.reason))),
            None => Ok(self.batch),
        }
    }
}

/// A decoder of the `wanted` ones among `columns`, which stand at `positions` in records of `width` fields.
fn decoder(dialect: &Dialect, columns: &Schema, wanted: &Schema, positions: Vec<usize>, width: usize) -> Decoder {
    let fields = columns.iter().zip(positions).filter(|(column, _)| wanted.get(&column.name).is_some());
    let fields = fields.map(|(column, position)| Field { position, column: column.clone() });
    Decoder::new(dialect.clone(), width, fields.collect())
}

/// A decoder of records that have exactly these columns.
pub fn positional(dialect: &Dialect, columns: &Schema, wanted: &Schema) -> Decoder {
    decoder(dialect, columns, wanted, (0..columns.len()).collect(), columns.len())
}

/// Appends up to `bytes` from `source`, or as many as it has ready, and says whether it has ended.
pub fn take_ready(source: &mut impl Read, bytes: usize, text: &mut Vec<u8>) -> io::Result<bool> {
    match source.take(bytes as u64).read_to_end(text) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        count => Ok(count? < bytes),
    }
}

impl Feed {
    /// For text that starts as a file may, with a byte order mark or a header.
    pub fn new(dialect: Dialect, header: bool, columns: &Schema, wanted: &Schema) -> Self {
        let (columns, wanted, text) = (columns.clone(), wanted.clone(), Vec::new());
        Self {
            dialect,
            columns,
            wanted,
            header,
            decoder: None,
            text,
            used: 0,
            whole: 0,
            retry_at: 0,
            line: 1,
            ended: false,
        }
    }

    /// For text that is records from its first byte.
    pub fn exact(dialect: Dialect, columns: &Schema, wanted: &Schema) -> Self {
        Self { decoder: Some(positional(&dialect, columns, wanted)), ..Self::new(dialect, false, columns, wanted) }
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Takes up to `bytes` from `source`, or as many as it has ready. Call it once `decode` has nothing.
    pub fn fill_from(&mut self, source: &mut impl Read, bytes: usize) -> io::Result<()> {
        self.text.drain(..self.used);
        (self.whole, self.used) = (self.whole - self.used, 0);
        take_ready(source, bytes, &mut self.text).map(|ended| self.ended = ended)
    }

    /// `None` if more text is needed, or it has all been used.
    pub fn decode(&mut self, max_rows: usize) -> Result<Option<Records<'_>>> {
        if self.used == self.whole && (self.ended || self.text.len() - self.used >= self.retry_at) {
            self.find_records()?;
        }
        let (Some(decoder), text) = (&mut self.decoder, &self.text[self.used..]) else { return Ok(None) };
        let (batch, rejects, bytes) = match self.whole - self.used {
            0 if text.is_empty() || !self.ended => return Ok(None),
            0 => {
                self.whole = self.text.len();
                (RecordBatch::new_empty(self.wanted.arrow().clone()), vec![unclosed_quote(text)], text.len())
            }
            whole => decoder.decode(&text[..whole], max_rows).map(|some| (some.batch, some.rejects, some.bytes))?,
        };
        let mut counted = 0;
        let mut line_at = |at: usize| {
            self.line += memchr::memchr_iter(self.dialect.line_end.last_byte(), &text[counted..at]).count() as u64;
            counted = at;
            self.line as i64
        };
        let lines = rejects.iter().map(|reject| line_at(reject.text.start)).collect();
        line_at(bytes);
        self.used += bytes;
        Ok(Some(Records { batch, rejects, lines, text }))
    }

    fn find_records(&mut self) -> Result<()> {
        if self.decoder.is_none() {
            self.read_preamble()?;
        }
        let line_end = self.dialect.line_end.last_byte();
        if self.ended && self.text[self.used..].last().is_some_and(|&last| last != line_end) {
            self.text.push(line_end);
        }
        let text = &self.text[self.used..];
        let found = match memchr::memrchr(line_end, text).filter(|_| self.decoder.is_some()) {
            Some(last) => {
                survey(text, last + 1, &self.dialect).unwrap_or_else(|| whole_records(text, &self.dialect)).bytes
            }
            None => 0,
        };
        if found == 0 && text.len() > MAX_RECORD_BYTES {
            return Err(Error::failed(format!("line {}: {}", self.line, too_long("the record"))));
        }
        (self.whole, self.retry_at) = (self.used + found, if found == 0 { text.len() + text.len() / 2 } else { 0 });
        Ok(())
    }

    fn read_preamble(&mut self) -> Result<()> {
        let Some(preamble) = read_preamble(&self.text, self.ended, &self.dialect, 0, self.header)? else {
            return Ok(());
        };
        (self.used, self.line, self.dialect) = (preamble.bytes, preamble.lines + 1, preamble.dialect);
        let (dialect, columns, wanted) = (&self.dialect, &self.columns, &self.wanted);
        self.decoder = Some(match preamble.header {
            Some(header) => decoder(dialect, columns, wanted, header.positions(columns, dialect)?, header.names.len()),
            None => positional(dialect, columns, wanted),
        });
        Ok(())
    }
}
