//! A stream that can keep recent text, so that a bad record can still be shown and its line counted.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use tutti_record::{Error, Result};

use crate::cells::{BadRow, MAX_RECORD_BYTES, too_long};

/// Reads grow with the stream, so that a short one, such as a document in a column, needs little room.
const READ_BYTES: Range<usize> = 512..128 << 10;

pub struct Feed<'a> {
    source: Box<dyn Read + 'a>,
    /// Only `..filled` means anything.
    buffer: Vec<u8>,
    filled: usize,
    /// Where in the stream the buffer starts, and how much of it has been used.
    offset: u64,
    used: usize,
    kept_from: Option<u64>,
    /// A place in the buffer, and its line.
    counted: (usize, u64),
    /// For a parser that reads on by itself: the text from here is kept, and may be as long as a record.
    pub record_start: Option<u64>,
    /// Makes the error for a fault on a line.
    pub explain: fn(u64, String) -> Error,
}

impl<'a> Feed<'a> {
    pub fn new(source: Box<dyn Read + 'a>) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            filled: 0,
            offset: 0,
            used: 0,
            kept_from: None,
            counted: (0, 1),
            record_start: None,
            explain: |line, message| Error::failed(format!("line {line}: {message}")),
        }
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.offset + self.used as u64
    }

    /// Some of what has not been used. Empty only at the end.
    pub fn ahead(&mut self) -> Result<&[u8]> {
        if let Err(cause) = self.fill_buf() {
            return Err(self.error(cause.to_string()));
        }
        Ok(&self.buffer[self.used..self.filled])
    }

    pub fn at_hand(&self) -> &[u8] {
        &self.buffer[self.used..self.filled]
    }

    pub fn advance(&mut self, bytes: usize) {
        self.used += bytes;
    }

    /// Keeps the text from `start`, which must still be at hand, unless earlier text is being kept.
    #[inline]
    pub fn keep_from(&mut self, start: u64) {
        self.kept_from.get_or_insert(start);
    }

    pub fn is_keeping(&self) -> bool {
        self.kept_from.is_some()
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept_from.map_or(0, |start| (self.position() - start) as usize)
    }

    pub fn release(&mut self) {
        self.kept_from = None;
    }

    pub fn is_overlong(&self, start: u64) -> bool {
        self.position() - start > MAX_RECORD_BYTES as u64
    }

    pub fn text(&self, place: Range<u64>) -> &[u8] {
        &self.buffer[place.start.saturating_sub(self.offset) as usize..place.end.saturating_sub(self.offset) as usize]
    }

    /// Quick if the last place asked for was near.
    pub fn line_at(&mut self, place: u64) -> u64 {
        let ((from, line), to) = (self.counted, (place.saturating_sub(self.offset) as usize).min(self.filled));
        let between = memchr::memchr_iter(b'\n', &self.buffer[from.min(to)..from.max(to)]).count() as u64;
        self.counted = (to, if to >= from { line + between } else { line - between });
        self.counted.1
    }

    /// Gives bad rows the lines and texts of their `records`, which are then no longer kept.
    pub fn locate(&mut self, bad: Vec<BadRow>, records: &[Range<u64>]) -> Vec<(u64, Vec<u8>, BadRow)> {
        self.release();
        let located = |bad: BadRow| {
            let record = records[bad.fault.row].clone();
            (self.line_at(record.start), self.text(record).to_vec(), bad)
        };
        bad.into_iter().map(located).collect()
    }

    pub fn error_at(&mut self, place: u64, message: String) -> Error {
        (self.explain)(self.line_at(place), message)
    }

    pub fn error(&mut self, message: String) -> Error {
        self.error_at(self.position(), message)
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        if self.record_start.is_some_and(|start| self.is_overlong(start)) {
            return Err(io::Error::other(too_long("the record")));
        }
        let kept_from = self.kept_from.into_iter().chain(self.record_start).min();
        let dropped = kept_from.map_or(self.used, |start| start.saturating_sub(self.offset) as usize);
        if dropped > 0 {
            self.counted = (0, self.line_at(self.offset + dropped as u64));
            self.buffer.copy_within(dropped..self.filled, 0);
            (self.offset, self.used, self.filled) =
                (self.offset + dropped as u64, self.used - dropped, self.filled - dropped);
        }
        let end = self.filled + (self.position() as usize).clamp(READ_BYTES.start, READ_BYTES.end);
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        self.filled += loop {
            match self.source.read(&mut self.buffer[self.filled..end]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                count => break count?,
            }
        };
        Ok(())
    }
}

impl Read for Feed<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(into).inspect(|&count| self.used += count)
    }
}

impl BufRead for Feed<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.used == self.filled {
            self.refill()?;
        }
        Ok(&self.buffer[self.used..self.filled])
    }

    #[inline]
    fn consume(&mut self, bytes: usize) {
        self.used += bytes;
    }
}
