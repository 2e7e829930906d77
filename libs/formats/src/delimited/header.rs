//! What stands before a file's first row, and how its header maps to a job's columns.

use std::borrow::Cow;

use tutti_record::text::{excerpt, mark_length, without_mark};
use tutti_record::{Error, Result, Schema, suggest_near};

use super::split::{Cell, Quoting};
use super::{Dialect, LineEnd, Splitter, survey};

pub(super) const USUAL_DELIMITERS: [u8; 4] = [b';', b'\t', b'|', b','];
const SET_ENCODING: &str = "set `encoding`, such as `encoding: windows-1252`";

pub struct Preamble {
    /// Where the first row starts.
    pub bytes: usize,
    pub lines: u64,
    /// With the line end that the file has.
    pub dialect: Dialect,
    /// `None` if none was asked for, or the file has nothing in it.
    pub header: Option<Header>,
}

pub struct Header {
    /// Without the blanks around them.
    pub names: Vec<String>,
    pub line: u64,
    /// Whether every name is UTF-8.
    readable: bool,
    /// Which names have blanks around them.
    pub(super) padded: Vec<bool>,
}

/// Reads past a byte order mark, `skip_lines` lines and any header. `None` means that more of the file is needed.
pub fn read_preamble(
    head: &[u8],
    at_end: bool,
    dialect: &Dialect,
    skip_lines: u64,
    header: bool,
) -> Result<Option<Preamble>> {
    Splitter::new(dialect, &[dialect.delimiter]).preamble(head, at_end, skip_lines, header)
}

impl Splitter {
    /// As [`read_preamble`].
    pub fn preamble(&self, head: &[u8], at_end: bool, skip_lines: u64, header: bool) -> Result<Option<Preamble>> {
        refuse_other_formats(head)?;
        let Some(line_end) = find_line_end(head, &self.dialect).or(at_end.then_some(LineEnd::Lf)) else {
            return Ok(None);
        };
        let mut splitter = self.trimming();
        splitter.dialect.line_end = line_end;
        let mut text = Cow::Borrowed(head);
        if at_end && head.last() != Some(&line_end.last_byte()) {
            text.to_mut().push(line_end.last_byte());
        }
        let bytes = mark_length(&text);
        let mut preamble = Preamble { bytes, lines: 0, dialect: splitter.dialect.clone(), header: None };
        while preamble.lines < skip_lines || (header && preamble.header.is_none()) {
            let rest = &text[preamble.bytes..];
            let Some(mut record) = memchr::memchr(line_end.last_byte(), rest).map(|end| &rest[..=end]) else {
                if at_end {
                    break;
                }
                return Ok(None);
            };
            if preamble.lines >= skip_lines && !record.trim_ascii().is_empty() {
                let mut cells = Vec::new();
                record = match splitter.record(rest, &mut cells) {
                    Some(length) => &rest[..length],
                    None if at_end => return Err(Error::failed("a quote in the header is never closed")),
                    None => return Ok(None),
                };
                preamble.header = Some(Header::new(record, &cells, &splitter, preamble.lines + 1)?);
            }
            preamble.bytes += record.len();
            preamble.lines += memchr::memchr_iter(line_end.last_byte(), record).count() as u64;
        }
        preamble.bytes = preamble.bytes.min(head.len());
        Ok(Some(preamble))
    }
}

fn refuse_other_formats(head: &[u8]) -> Result<()> {
    let (what, help) = match head {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => ("UTF-16 or UTF-32 text, not UTF-8", "save it as UTF-8"),
        [1..0x80, 0, 1..0x80, 0, ..] => ("UTF-16 text, not UTF-8", "set `encoding: utf-16le`"),
        [0, 1..0x80, 0, 1..0x80, ..] => ("UTF-16 text, not UTF-8", "set `encoding: utf-16be`"),
        [0x1F, 0x8B, ..] => ("compressed", "set `compression: gzip`, or end its name with .gz"),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => ("compressed", "set `compression: zstd`, or end its name with .zst"),
        [b'P', b'A', b'R', b'1', 0x15, ..] => ("Parquet", "set `format: parquet`"),
        [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            ("a spreadsheet or an archive", "for a spreadsheet set `format: excel`; unpack an archive first")
        }
        _ => return Ok(()),
    };
    Err(Error::failed(format!("the file is {what}")).help(help))
}

/// How the first record ends.
fn find_line_end(head: &[u8], dialect: &Dialect) -> Option<LineEnd> {
    let text = without_mark(head);
    if memchr::memchr(b'\r', text).is_none() {
        return memchr::memchr(b'\n', text).map(|_| LineEnd::Lf);
    }
    let first_end = |line_end| survey(text, 1, &Dialect { line_end, ..dialect.clone() }).map(|record| record.bytes);
    match (first_end(LineEnd::Cr), first_end(LineEnd::Lf)) {
        (Some(cr), Some(lf)) if cr < lf && text[cr..lf - 1].iter().all(|&byte| byte == b'\r') => Some(LineEnd::CrLf),
        (Some(cr), lf) if cr < lf.unwrap_or(text.len()) && mostly_ends_in_returns(text, dialect) => Some(LineEnd::Cr),
        (_, Some(_)) => Some(LineEnd::Lf),
        // A quote that a skipped title leaves open hides every line end.
        _ => text.contains(&b'\n').then_some(LineEnd::Lf),
    }
}

/// One return inside a line of an otherwise ordinary file is data.
fn mostly_ends_in_returns(text: &[u8], dialect: &Dialect) -> bool {
    let unquoted = || text.split(|&byte| Some(byte) == dialect.quote).step_by(2).flatten();
    let count = |end: u8| unquoted().filter(|&&byte| byte == end).count();
    count(b'\r') > 2 * count(b'\n')
}

impl Header {
    fn new(record: &[u8], cells: &[Cell], splitter: &Splitter, line: u64) -> Result<Self> {
        let dialect = &splitter.dialect;
        if cells.iter().any(|cell| cell.quoting == Quoting::Broken) {
            let error =
                Error::failed(format!("text follows a closing quote in the header, {}", excerpt(record.trim_ascii())));
            return Err(error
                .help(other_delimiter(record, dialect).unwrap_or_else(|| "double the quotes inside a name".into())));
        }
        let padded = cells.iter().map(Cell::is_padded).collect();
        let mut header = Self { names: Vec::new(), line, readable: true, padded };
        for name in cells.iter().map(|cell| splitter.value(record, cell)) {
            header.readable &= str::from_utf8(&name).is_ok();
            header.names.push(String::from_utf8_lossy(&name).trim().to_owned());
        }
        Ok(header)
    }

    /// Without the empty names that delimiters at the end of the line leave.
    pub fn named(&self) -> &[String] {
        &self.names[..self.names.iter().rposition(|name| !name.is_empty()).map_or(self.names.len(), |last| last + 1)]
    }

    /// Advice, if the header looks like one that another delimiter would split.
    pub fn delimiter_advice(&self, dialect: &Dialect) -> Option<String> {
        match &self.names[..] {
            [only] if only.starts_with("sep=") => Some("add `skip_lines: 1`, and set `delimiter`".into()),
            [only] => other_delimiter(only.as_bytes(), dialect),
            _ => None,
        }
    }

    /// Checks that the names can serve as a schema.
    pub fn check_names(&self) -> Result<()> {
        if !self.readable {
            return Err(Error::failed("the header is not valid UTF-8").help(SET_ENCODING));
        }
        let mut seen = std::collections::HashSet::new();
        for (name, number) in self.named().iter().zip(1..) {
            if name.is_empty() || !seen.insert(name) {
                let fault = if name.is_empty() { "has no name".into() } else { format!("repeats the name `{name}`") };
                return Err(Error::failed(format!("field {number} of the header, on line {}, {fault}", self.line))
                    .help("declare the `columns` that you need, or use `skip_lines` if this line is not the header"));
            }
        }
        Ok(())
    }

    /// The position of each column. A name matches exactly; failing that, whatever its case; and failing that, whatever
    /// stands between its words, so that `Order Id` is `order_id`.
    pub fn positions(&self, columns: &Schema, dialect: &Dialect) -> Result<Vec<usize>> {
        if self.names.iter().eq(columns.names()) {
            return Ok((0..columns.len()).collect());
        }
        let letters = |name: &str| name.to_lowercase().replace([' ', '_', '-', '.', '\u{A0}', '\n', '\r'], "");
        let mut by_letters = std::collections::HashMap::<_, Vec<usize>>::new();
        for (position, name) in self.names.iter().enumerate() {
            by_letters.entry(letters(name)).or_default().push(position);
        }
        let mut taken = vec![false; self.names.len()];
        let position = |name: &str| {
            let alike = by_letters.get(&letters(name)).map_or(&[][..], Vec::as_slice);
            let among =
                |test: &dyn Fn(&str) -> bool| alike.iter().copied().filter(|&at| test(&self.names[at])).collect();
            let is_free = |own: &str| !own.is_empty() && columns.get(own).is_none();
            let tiers: [Vec<usize>; 3] = [
                among(&|own| own == name),
                among(&|own| is_free(own) && own.to_lowercase() == name.to_lowercase()),
                among(&is_free),
            ];
            match tiers.iter().find(|tier| !tier.is_empty()).map(Vec::as_slice) {
                Some(&[only]) if !std::mem::replace(&mut taken[only], true) => Ok(only),
                None | Some([_]) => Err(self.missing(name, columns, dialect)),
                Some(_) => Err(Error::failed(format!("the header has more than one column `{name}`"))
                    .help("use `header: false` and `skip_lines: 1` to take the columns by position")),
            }
        };
        columns.names().map(position).collect()
    }

    fn missing(&self, name: &str, columns: &Schema, dialect: &Dialect) -> Error {
        let unclaimed = self.names.iter().filter(|name| columns.get(name).is_none());
        let near = suggest_near(name, unclaimed);
        let help = self.delimiter_advice(dialect).or((!self.readable).then(|| SET_ENCODING.into())).or(near);
        let names = excerpt(self.names.join(&char::from(dialect.delimiter).to_string()).as_bytes());
        Error::failed(format!("the header has no column `{name}`; line {} is {names}", self.line)).help(help.unwrap_or_else(|| {
            "columns are found by name. If lines stand above the header, use `skip_lines`; to take columns by position, \
             use `header: false`"
                .into()
        }))
    }
}

fn other_delimiter(text: &[u8], dialect: &Dialect) -> Option<String> {
    let count = |delimiter: u8| memchr::memchr_iter(delimiter, text).count();
    let others = USUAL_DELIMITERS.into_iter().filter(|&other| other != dialect.delimiter && count(other) > 0);
    let likeliest = others.max_by_key(|&other| count(other))?;
    Some(format!("the file seems to need `delimiter: \"{}\"`", likeliest.escape_ascii()))
}
