//! Which separators are outside quotes.
//!
//! Every scan starts at the start of a record, so its first quote state is known.

use super::simd::{Level, Masks, Pass, Simd};
use super::{Dialect, LineEnd};

/// Carries the quote state from word to word.
struct Quoting {
    lines_end_in_return: bool,
    /// All ones inside a quoted field.
    inside: u64,
    /// 1 if the last byte was a separator or a closing quote, after which a quote opens (or reopens) a field.
    may_open: u64,
}

struct Word {
    line_ends: u64,
    record_ends: u64,
    separators: u64,
    opening: u64,
    closing: u64,
}

impl Quoting {
    fn new(dialect: &Dialect) -> Self {
        Self { lines_end_in_return: dialect.line_end == LineEnd::Cr, inside: 0, may_open: 1 }
    }

    #[inline(always)]
    fn next(&mut self, simd: impl Simd, masks: Masks) -> Word {
        let line_ends = if self.lines_end_in_return { masks.returns } else { masks.line_feeds };
        let (breaks, mut quotes) = (masks.delimiters | line_ends, masks.quotes);
        loop {
            let inside = simd.running_parity(quotes) ^ self.inside;
            let (opening, boundaries) = (quotes & inside, (breaks | quotes) & !inside);
            let stray = opening & !(boundaries << 1 | self.may_open);
            if stray == 0 {
                (self.inside, self.may_open) = (((inside as i64) >> 63) as u64, boundaries >> 63);
                let (record_ends, separators, closing) = (line_ends & !inside, breaks & !inside, quotes & !inside);
                return Word { line_ends, record_ends, separators, opening, closing };
            }
            // Everything before the first stray quote was judged rightly. Judge the rest again without it.
            quotes ^= stray & stray.wrapping_neg();
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Surveyed {
    /// Just past the line end.
    pub bytes: usize,
    /// Line ends inside quotes count too.
    pub lines: u64,
}

/// The shortest run of whole records at the start of `text` that has at least `at_least` bytes, and at least one.
pub fn survey(text: &[u8], at_least: usize, dialect: &Dialect) -> Option<Surveyed> {
    survey_at(Level::best(), text, at_least, dialect)
}

pub(super) fn survey_at(level: Level, text: &[u8], at_least: usize, dialect: &Dialect) -> Option<Surveyed> {
    let pass =
        Survey { quoting: Quoting::new(dialect), earliest_end: at_least.saturating_sub(1), lines: 0, found: None };
    level.run(text, dialect, pass).found
}

struct Survey {
    quoting: Quoting,
    earliest_end: usize,
    lines: u64,
    found: Option<Surveyed>,
}

impl Pass for Survey {
    #[inline(always)]
    fn word(&mut self, simd: impl Simd, base: usize, masks: Masks) -> bool {
        let word = self.quoting.next(simd, masks);
        if base + 64 > self.earliest_end {
            let ends = word.record_ends & (u64::MAX << self.earliest_end.saturating_sub(base));
            if ends != 0 {
                let lines = self.lines + u64::from((word.line_ends & (ends ^ (ends - 1))).count_ones());
                self.found = Some(Surveyed { bytes: base + ends.trailing_zeros() as usize + 1, lines });
                return false;
            }
        }
        self.lines += u64::from(word.line_ends.count_ones());
        true
    }
}

/// The fields of some records at the start of a text.
#[derive(Default)]
pub(crate) struct Index {
    /// Never shrinks; only `..=fields` means anything.
    starts: Vec<u32>,
    fields: usize,
    pub records: usize,
    pub has_quotes: bool,
    pub has_doubled_quotes: bool,
    /// Where text follows a closing quote.
    pub misplaced: Vec<u32>,
}

impl Index {
    /// Field `i` is `starts()[i]..starts()[i + 1] - 1`, with any quotes and a carriage return before a line feed.
    pub fn starts(&self) -> &[u32] {
        &self.starts[..=self.fields]
    }

    /// Indexes whole records until there are about `max_records` or `max_bytes`. `text` is under 4 GiB.
    pub fn build(&mut self, level: Level, text: &[u8], dialect: &Dialect, max_records: usize, max_bytes: usize) {
        self.misplaced.clear();
        if self.starts.is_empty() {
            self.starts.push(0);
        }
        let pass = Indexing {
            quoting: Quoting::new(dialect),
            starts: std::mem::take(&mut self.starts),
            misplaced: &mut self.misplaced,
            fields: 0,
            records: 0,
            max_records,
            max_bytes,
            quotes: 0,
            doubled: 0,
            after_closing: 0,
            after_closing_return: 0,
        };
        let pass = level.run(text, dialect, pass);
        (self.has_quotes, self.has_doubled_quotes) = (pass.quotes != 0, pass.doubled != 0);
        (self.starts, self.records) = (pass.starts, pass.records);
        let ends_record = |&start: &u32| start == 0 || text[start as usize - 1] != dialect.delimiter;
        self.fields = self.starts[..=pass.fields].iter().rposition(ends_record).unwrap_or(0);
    }
}

struct Indexing<'a> {
    quoting: Quoting,
    starts: Vec<u32>,
    misplaced: &'a mut Vec<u32>,
    fields: usize,
    records: usize,
    max_records: usize,
    max_bytes: usize,
    quotes: u64,
    doubled: u64,
    after_closing: u64,
    after_closing_return: u64,
}

impl Pass for Indexing<'_> {
    #[inline(always)]
    fn word(&mut self, simd: impl Simd, base: usize, masks: Masks) -> bool {
        let word = self.quoting.next(simd, masks);
        if self.starts.len() < self.fields + 65 {
            self.starts = grown(std::mem::take(&mut self.starts));
        }
        if let Some(out) = self.starts[self.fields + 1..].first_chunk_mut() {
            simd.positions(word.separators, base as u32 + 1, out);
        }
        self.fields += word.separators.count_ones() as usize;
        self.records += word.record_ends.count_ones() as usize;

        let after_closing = word.closing << 1 | self.after_closing;
        let closing_return = after_closing & masks.returns & !word.separators;
        let misplaced = (after_closing & !(word.separators | word.opening | closing_return))
            | ((closing_return << 1 | self.after_closing_return) & !word.record_ends);
        (self.after_closing, self.after_closing_return) = (word.closing >> 63, closing_return >> 63);
        self.quotes |= word.opening;
        self.doubled |= after_closing & word.opening;
        if misplaced != 0 {
            note_positions(self.misplaced, base, misplaced);
        }
        self.records == 0 || (self.records < self.max_records && base < self.max_bytes)
    }
}

#[cold]
fn grown(mut starts: Vec<u32>) -> Vec<u32> {
    starts.resize(2 * starts.len() + 64, 0);
    starts
}

#[inline(never)]
fn note_positions(positions: &mut Vec<u32>, base: usize, mut bits: u64) {
    while bits != 0 {
        positions.push(base as u32 + bits.trailing_zeros());
        bits &= bits - 1;
    }
}

/// Appends the number of every value that a writer must put inside quotes. The values lie between the `offsets`.
pub(super) fn find_awkward(level: Level, bytes: &[u8], offsets: &[i32], dialect: &Dialect, rows: &mut Vec<u32>) {
    let (Some(&first), Some(&last)) = (offsets.first(), offsets.last()) else { return };
    let pass = Awkward { offsets, first: first as usize, row: 0, judged: 0, rows };
    level.run(&bytes[first as usize..last as usize], dialect, pass);
}

struct Awkward<'a> {
    offsets: &'a [i32],
    first: usize,
    /// The value after the last that was found, and where it starts in the text.
    row: usize,
    judged: usize,
    rows: &'a mut Vec<u32>,
}

impl Pass for Awkward<'_> {
    #[inline(always)]
    fn word(&mut self, _: impl Simd, base: usize, masks: Masks) -> bool {
        let special = masks.delimiters | masks.quotes | masks.line_feeds | masks.returns;
        loop {
            let fresh = special & u64::MAX.unbounded_shl(self.judged.saturating_sub(base) as u32);
            if fresh == 0 {
                return true;
            }
            let position = (self.first + base + fresh.trailing_zeros() as usize) as i32;
            self.row += 1 + self.offsets[self.row + 1..].iter().position(|&end| end > position).unwrap_or(0);
            self.judged = self.offsets[self.row] as usize - self.first;
            self.rows.push(self.row as u32 - 1);
        }
    }
}
