//! What the start of a file shows about the rest: its delimiter, where its header is, and how its values are written.

use tutti_record::text::without_mark;
use tutti_record::{Column, Result, Schema, Type};

use super::convert::is_text;
use super::header::USUAL_DELIMITERS;
use super::spelling::is_number;
use super::split::{Cell, Quoting};
use super::{Header, MarkCount, Preamble, Splitter};

const MAX_TITLE_LINES: u64 = 50;
const SAMPLED_ROWS: usize = 100;
/// Enough to show how a file is padded, and little beside even a small file.
const PADDING_ROWS: usize = 12;

/// What a job says about its files.
pub struct Expected<'a> {
    pub splitter: Splitter,
    /// Whether the file may show another delimiter.
    pub finds_delimiter: bool,
    pub finds_header: bool,
    pub skip_lines: u64,
    pub header: bool,
    /// Empty if they are to come from the header.
    pub columns: &'a Schema,
}

pub struct Opening {
    pub preamble: Preamble,
    pub splitter: Splitter,
    /// Whether a title was found above the header.
    pub has_title: bool,
}

impl Expected<'_> {
    /// `None` means that more of the file is needed.
    pub fn opening(&self, head: &[u8], at_end: bool) -> Result<Option<Opening>> {
        let stated = self.stated_delimiter(head);
        let skip_lines = self.skip_lines.max(stated.is_some().into());
        let first = self.opening_at(head, at_end, stated, skip_lines);
        if !self.header || !self.finds_header || matches!(&first, Ok(Some(first)) if self.fits(first, head)) {
            return first;
        }
        let mut later =
            (1..=MAX_TITLE_LINES).filter_map(|more| self.opening_at(head, at_end, stated, skip_lines + more).ok()?);
        match later.find(|later| self.is_under_title(later, head, skip_lines)) {
            Some(later) => Ok(Some(Opening { has_title: true, ..later })),
            None => first,
        }
    }

    /// What a first line such as `sep=;` tells a spreadsheet.
    fn stated_delimiter(&self, head: &[u8]) -> Option<u8> {
        let delimiter = match *without_mark(head) {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..]
            | [b'"', b's', b'e', b'p', b'=', delimiter, b'"', b'\r' | b'\n', ..] => delimiter,
            _ => return None,
        };
        let is_possible = match self.finds_delimiter {
            true => {
                (delimiter.is_ascii_punctuation() || delimiter == b'\t')
                    && Some(delimiter) != self.splitter.dialect.quote
            }
            false => self.finds_header && self.splitter.delimiter == [delimiter],
        };
        is_possible.then_some(delimiter)
    }

    fn opening_at(&self, head: &[u8], at_end: bool, stated: Option<u8>, skip_lines: u64) -> Result<Option<Opening>> {
        let shown = stated.or_else(|| self.finds_delimiter.then(|| self.shown_delimiter(head, skip_lines))?);
        let mut splitter =
            shown.map_or_else(|| self.splitter.clone(), |shown| Splitter::new(&self.splitter.dialect, &[shown]));
        Ok(splitter.preamble(head, at_end, skip_lines, self.header)?.map(|preamble| {
            splitter.dialect.line_end = preamble.dialect.line_end;
            Opening { preamble, splitter, has_title: false }
        }))
    }

    /// The only one of the usual delimiters that splits the header, or that gives a first record its columns.
    fn shown_delimiter(&self, head: &[u8], skip_lines: u64) -> Option<u8> {
        let dialect = &self.splitter.dialect;
        let splits = |&delimiter: &u8| {
            let preamble = Splitter::new(dialect, &[delimiter]).preamble(head, true, skip_lines, true);
            let names = preamble.ok().flatten().and_then(|it| it.header).map(|it| it.names).unwrap_or_default();
            // A name with half a pair of quotes was cut by a delimiter that belongs inside them.
            let is_whole = |name: &String| name.bytes().filter(|&byte| Some(byte) == dialect.quote).count() % 2 == 0;
            names.len() > 1 && if self.header { names.iter().all(is_whole) } else { names.len() == self.columns.len() }
        };
        let present = USUAL_DELIMITERS.into_iter().filter(|&delimiter| memchr::memchr(delimiter, head).is_some());
        match present.filter(splits).collect::<Vec<_>>()[..] {
            [only] if Some(only) != dialect.quote => Some(only),
            _ => None,
        }
    }

    fn fits(&self, opening: &Opening, head: &[u8]) -> bool {
        let Some(header) = &opening.preamble.header else { return true };
        if !self.columns.is_empty() {
            return header.positions(self.columns, &opening.preamble.dialect).is_ok();
        }
        let width = header.named().len();
        let is_mostly_named = 2 * width > header.names.len();
        header.check_names().is_ok() && is_mostly_named && (width > 2 || (width == 2 && opening.has_even_rows(head)))
    }

    /// Whether this is the header, and nothing above it could be a row.
    fn is_under_title(&self, opening: &Opening, head: &[u8], skip_lines: u64) -> bool {
        let Some(header) = opening.preamble.header.as_ref().filter(|_| self.fits(opening, head)) else { return false };
        let (splitter, line_end) = (opening.splitter.trimming(), opening.preamble.dialect.line_end.last_byte());
        let lines = without_mark(head).split_inclusive(|&byte| byte == line_end);
        let values = |line| {
            let cells = splitter.records(line).next().map(|(_, cells)| cells).unwrap_or_default();
            cells.iter().map(|cell| cell.inner(line)).collect()
        };
        let above: Vec<Vec<&[u8]>> =
            lines.take(header.line as usize - 1).skip(skip_lines as usize).map(values).collect();
        let filled = |values: &[&[u8]]| values.iter().filter(|value| !value.is_empty()).count();
        if !self.columns.is_empty() {
            return !above.iter().any(|values| self.could_be_row(values, filled(values), header, opening));
        }
        let has_numbers = || {
            let mut rows = splitter.records(&head[opening.preamble.bytes..]).take(SAMPLED_ROWS);
            rows.any(|(record, cells)| cells.iter().any(|cell| is_numeric(cell.inner(record))))
        };
        let stands_apart = above.last().is_some_and(|last| filled(last) == 0);
        above.iter().all(|values| filled(values) < header.named().len().min(3))
            && !header.names.iter().any(|name| is_numeric(name.as_bytes()))
            && opening.has_even_rows(head)
            && (stands_apart || has_numbers())
    }

    fn could_be_row(&self, values: &[&[u8]], filled: usize, header: &Header, opening: &Opening) -> bool {
        let positions = header.positions(self.columns, &opening.preamble.dialect).unwrap_or_default();
        let has_its_digits = |(column, position): (&Column, usize)| match values[position] {
            _ if is_text(&column.ty) || column.ty == Type::Bool => true,
            [] => column.nullable,
            value => value.iter().any(u8::is_ascii_digit),
        };
        values.len() == header.names.len()
            && 2 * filled > values.len()
            && self.columns.iter().zip(positions).all(has_its_digits)
    }
}

/// Whether it looks like a number, date or time.
fn is_numeric(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit) && value.iter().all(|byte| matches!(byte, b'+'..=b':'))
}

/// In these, `columns` has an entry for each field of a record.
impl Opening {
    fn has_even_rows(&self, head: &[u8]) -> bool {
        let (splitter, width) = (self.splitter.trimming(), self.preamble.header.as_ref().map(|it| it.names.len()));
        splitter.records(&head[self.preamble.bytes..]).take(SAMPLED_ROWS).all(|(_, cells)| Some(cells.len()) == width)
    }

    /// Shows `visit` the first records that have `width` fields.
    fn sample(&self, head: &[u8], count: usize, width: usize, mut visit: impl FnMut(&[u8], &[Cell])) {
        let (splitter, rows) = (self.splitter.trimming(), &head[self.preamble.bytes..]);
        let ended = [rows, &[splitter.dialect.line_end.last_byte()]].concat();
        let records = splitter.records(&ended).filter(|(_, cells)| cells.len() == width);
        records.take(count).for_each(|(record, cells)| visit(record, &cells));
    }

    /// Whether a quarter of the first rows have blanks that cannot be part of a value. Blanks around mere text may be.
    /// Unless the columns `are_declared`, any field may be a number.
    pub fn is_padded(&self, head: &[u8], columns: &[Option<&Column>], are_declared: bool) -> bool {
        let padded_names = self.preamble.header.as_ref().map_or(&[][..], |header| &header.padded);
        let (mut sampled, mut padded) = (0, 0);
        self.sample(head, PADDING_ROWS, columns.len(), |record, cells| {
            let shows_padding = |(at, cell): (usize, &Cell)| {
                cell.is_padded()
                    && (cell.quoting == Quoting::Quoted
                        || padded_names.get(at) == Some(&true)
                        || columns[at].is_some_and(|column| !is_text(&column.ty))
                        || (!are_declared && cell.is_indented() && is_numeric(cell.inner(record))))
            };
            let all_indented = cells.len() > 2 && cells[1..].iter().all(Cell::is_indented);
            sampled += 1;
            padded += usize::from(all_indented || cells.iter().enumerate().any(shows_padding));
        });
        padded > 0 && 4 * padded >= sampled
    }

    /// Whether the header and the first rows have every field in quotes, needed or not. Such a file has no other way to
    /// write a null than `""`. PostgreSQL, which has one, leaves its header bare.
    pub fn quotes_everything(&self, head: &[u8], width: usize) -> bool {
        let Some(quote) = self.splitter.dialect.quote else { return false };
        let ends_quoted = |text: &[u8]| text.trim_ascii_end().ends_with(&[quote]);
        let starts_quoted = head[self.preamble.bytes..].starts_with(&[quote]);
        if !starts_quoted || (self.preamble.header.is_some() && !ends_quoted(&head[..self.preamble.bytes])) {
            return false;
        }
        let (mut are_all_quoted, mut is_needless) = (true, false);
        self.sample(head, SAMPLED_ROWS, width, |record, cells| {
            let is_plain = |value: &[u8]| !value.is_empty() && value.iter().all(u8::is_ascii_alphanumeric);
            are_all_quoted &= cells.iter().all(|cell| cell.quoting == Quoting::Quoted);
            is_needless |= cells.iter().any(|cell| is_plain(cell.inner(record)));
        });
        are_all_quoted && is_needless
    }

    pub fn count_marks(&self, head: &[u8], columns: &[Option<&Column>]) -> MarkCount {
        let mut marks = MarkCount::default();
        // Between commas, only a quoted number can have one.
        let may_have_commas = match (&self.splitter.delimiter[..], self.splitter.dialect.quote) {
            (b",", quote) => quote.is_some_and(|quote| memchr::memchr(quote, head).is_some()),
            _ => memchr::memchr(b',', head).is_some(),
        };
        self.sample(head, if may_have_commas { SAMPLED_ROWS } else { PADDING_ROWS }, columns.len(), |record, cells| {
            let numbers = cells.iter().zip(columns).filter(|(_, column)| column.is_some_and(|it| is_number(&it.ty)));
            numbers.for_each(|(cell, _)| marks.add(cell.inner(record)));
        });
        marks
    }
}
