//! Records taken apart one at a time, for what the quick scanner does not know: a delimiter of several bytes, and
//! blanks around fields. Such text is rewritten in a form that the [`Decoder`](super::Decoder) reads.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2};

use super::quotes::push_undoubled;
use super::{Dialect, LineEnd, Surveyed};

/// Between rewritten fields.
const UNIT_SEPARATOR: u8 = 0x1F;

#[derive(Clone, Debug)]
pub struct Splitter {
    /// Its delimiter is the last byte of the whole one.
    pub dialect: Dialect,
    pub delimiter: Vec<u8>,
    /// Whether blanks around a field, outside any quotes, are padding.
    pub trims: bool,
}

#[derive(Clone, Debug)]
pub struct Cell {
    /// With any padding.
    pub whole: Range<usize>,
    /// With any quotes.
    pub text: Range<usize>,
    pub quoting: Quoting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Bare,
    Quoted,
    /// Text follows the closing quote.
    Broken,
}

impl Cell {
    pub fn is_padded(&self) -> bool {
        self.text != self.whole && !self.text.is_empty()
    }

    pub fn is_indented(&self) -> bool {
        self.text.start > self.whole.start
    }

    /// Without its quotes, but with those inside still doubled.
    pub fn inner<'a>(&self, record: &'a [u8]) -> &'a [u8] {
        let quoted = usize::from(self.quoting == Quoting::Quoted);
        &record[self.text.start + quoted..self.text.end - quoted]
    }
}

impl Splitter {
    /// `delimiter` is not empty.
    pub fn new(dialect: &Dialect, delimiter: &[u8]) -> Self {
        let dialect = Dialect { delimiter: delimiter.last().copied().unwrap_or(b','), ..dialect.clone() };
        Self { dialect, delimiter: delimiter.to_vec(), trims: false }
    }

    pub fn trimming(&self) -> Self {
        Self { trims: true, ..self.clone() }
    }

    /// Whether the quick scanner finds the same fields.
    pub fn is_plain(&self) -> bool {
        self.delimiter.len() == 1 && !self.trims
    }

    /// Replaces `cells` with those of the first record, and returns its length. `None` if it does not end.
    pub fn record(&self, text: &[u8], cells: &mut Vec<Cell>) -> Option<usize> {
        cells.clear();
        let is_padding = |at: usize| self.trims && matches!(text.get(at), Some(b' ' | b'\t'));
        let mut start = 0;
        loop {
            let mut first = start;
            while is_padding(first) && !self.is_delimiter(&text[first..]) {
                first += 1;
            }
            let quote = self.dialect.quote.filter(|quote| text.get(first) == Some(quote));
            let closed = quote.map_or(Some(first), |quote| after_closing(text, first + 1, quote))?;
            let (separator, ends_record) = self.separator(text, closed)?;
            let has_return = ends_record && separator > closed && text[separator - 1..=separator] == *b"\r\n";
            let end = separator - usize::from(has_return);
            let mut last = end;
            while last > closed && is_padding(last - 1) {
                last -= 1;
            }
            let quoting = match quote {
                None => Quoting::Bare,
                Some(_) if last == closed => Quoting::Quoted,
                Some(_) => Quoting::Broken,
            };
            cells.push(Cell { whole: start..end, text: first..last, quoting });
            if ends_record {
                return Some(separator + 1);
            }
            start = separator + self.delimiter.len();
        }
    }

    #[inline]
    fn is_delimiter(&self, text: &[u8]) -> bool {
        text.len() >= self.delimiter.len() && self.delimiter.iter().zip(text).all(|(own, byte)| own == byte)
    }

    /// The next delimiter or line end, and whether it is the latter.
    #[inline]
    fn separator(&self, text: &[u8], mut at: usize) -> Option<(usize, bool)> {
        let (first, line_end) = (*self.delimiter.first()?, self.dialect.line_end.last_byte());
        loop {
            at += memchr2(first, line_end, &text[at..])?;
            if text[at] == line_end || self.is_delimiter(&text[at..]) {
                return Some((at, text[at] == line_end));
            }
            at += 1;
        }
    }

    pub fn value(&self, record: &[u8], cell: &Cell) -> Vec<u8> {
        let (mut value, inner) = (Vec::new(), cell.inner(record));
        match self.dialect.quote.filter(|_| cell.quoting == Quoting::Quoted) {
            Some(quote) => push_undoubled(&mut value, inner, 0..inner.len(), quote),
            None => value.extend_from_slice(inner),
        }
        value
    }

    /// The records that are not blank lines, each with its text.
    pub fn records<'a>(&'a self, mut text: &'a [u8]) -> impl Iterator<Item = (&'a [u8], Vec<Cell>)> {
        let mut cells = Vec::new();
        let records =
            std::iter::from_fn(move || Some((text.split_off(..self.record(text, &mut cells)?)?, cells.clone())));
        records.filter(|(record, _)| !record.trim_ascii().is_empty())
    }

    /// As [`survey`](super::survey).
    pub fn survey(&self, text: &[u8], at_least: usize) -> Option<Surveyed> {
        let (line_end, earliest) = (self.dialect.line_end.last_byte(), at_least.saturating_sub(1));
        let plain_end = earliest + memchr(line_end, text.get(earliest..)?)? + 1;
        let (mut bytes, mut cells) = (0, Vec::new());
        while bytes <= earliest {
            // Lines without a quote are records, so only the others need taking apart.
            match self.dialect.quote.and_then(|quote| memchr(quote, &text[bytes..plain_end])) {
                None => bytes = plain_end,
                Some(quote) => {
                    bytes += memchr::memrchr(line_end, &text[bytes..bytes + quote]).map_or(0, |end| end + 1);
                    bytes += self.record(&text[bytes..], &mut cells)?;
                }
            }
        }
        Some(Surveyed { bytes, lines: memchr_iter(line_end, &text[..bytes]).count() as u64 })
    }

    /// The dialect of what [`Rewritten`] holds.
    pub fn rewritten_dialect(&self) -> Dialect {
        let quote = self.dialect.quote.or(Some(b'"'));
        Dialect { delimiter: UNIT_SEPARATOR, quote, line_end: LineEnd::Lf, ..self.dialect.clone() }
    }

    /// Appends `text`, whole records with the first byte of the delimiter between their fields, with all of it there.
    /// Any field that holds that byte or a quote is quoted.
    pub fn widen(&self, text: &[u8], out: &mut Vec<u8>) {
        let (first, mut done, mut is_quoted) = (self.delimiter[0], 0, false);
        for at in memchr::memchr2_iter(first, self.dialect.quote.unwrap_or(first), text) {
            if text[at] != first {
                is_quoted = !is_quoted;
            } else if !is_quoted {
                out.extend_from_slice(&text[done..at]);
                out.extend_from_slice(&self.delimiter);
                done = at + 1;
            }
        }
        out.extend_from_slice(&text[done..]);
    }
}

fn after_closing(text: &[u8], mut at: usize, quote: u8) -> Option<usize> {
    loop {
        at += memchr(quote, &text[at..])? + 1;
        if text.get(at) != Some(&quote) {
            return Some(at);
        }
        at += 1;
    }
}

/// Some records without their padding, and with a delimiter of one byte.
#[derive(Default)]
pub struct Rewritten {
    pub text: Vec<u8>,
    /// For each record, where it starts here, and its original bytes without the line end.
    records: Vec<(usize, Range<usize>)>,
    /// Of the original text.
    used: usize,
    cells: Vec<Cell>,
}

impl Rewritten {
    /// Rewrites up to `max_records` from the start of `text`, and no more than a decoder takes at once.
    pub fn fill(&mut self, splitter: &Splitter, text: &[u8], max_records: usize) {
        let quote = splitter.dialect.quote.unwrap_or(b'"');
        self.text.clear();
        self.records.clear();
        self.used = 0;
        while self.records.len() < max_records
            && self.text.len() < super::decode::CHUNK_BYTES
            && let Some(length) = splitter.record(&text[self.used..], &mut self.cells)
        {
            let record = &text[self.used..][..length];
            let end = self.cells.last().map_or(0, |cell| cell.whole.end);
            self.records.push((self.text.len(), self.used..self.used + end));
            self.used += length;
            if self.cells.len() == 1 && record.ends_with(b"\n") && record.trim_ascii().is_empty() {
                self.text.extend_from_slice(record);
                continue;
            }
            let is_odd = |text: &[u8]| memchr::memchr3(UNIT_SEPARATOR, b'\r', b'\n', text).is_some();
            let may_be_odd = is_odd(&record[..end]);
            for cell in &self.cells {
                let field = &record[cell.text.clone()];
                match cell.quoting {
                    Quoting::Broken => self.text.extend([quote, quote, b'x']),
                    Quoting::Bare if field.first() == Some(&quote) || (may_be_odd && is_odd(field)) => {
                        let doubled =
                            field.iter().flat_map(|&byte| std::iter::repeat_n(byte, 1 + usize::from(byte == quote)));
                        self.text.extend([quote].into_iter().chain(doubled).chain([quote]));
                    }
                    _ => self.text.extend_from_slice(field),
                }
                self.text.push(UNIT_SEPARATOR);
            }
            self.text.pop();
            self.text.push(b'\n');
        }
    }

    /// The original bytes of the record that starts at `start` here. After the last record, they are empty.
    pub fn original(&self, start: usize) -> Range<usize> {
        let record = self.records.partition_point(|(own, _)| *own < start);
        self.records.get(record).map_or(self.used..self.used, |(_, original)| original.clone())
    }
}
