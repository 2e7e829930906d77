//! What stands before a file's first row, and how its header maps to a job's columns.

use tutti_record::text::excerpt;
use tutti_record::{Error, Result, Schema, suggest};

use super::decode::{unquoted, without_return};
use super::scan::{Index, push_undoubled};
use super::simd::Level;
use super::{Dialect, LineEnd, survey};

const USUAL_DELIMITERS: [u8; 4] = [b';', b'\t', b'|', b','];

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
}

/// Reads past a byte order mark, `skip_lines` lines and any header. `None` means that more of the file is needed.
pub fn read_preamble(
    head: &[u8],
    at_end: bool,
    dialect: &Dialect,
    skip_lines: u64,
    header: bool,
) -> Result<Option<Preamble>> {
    refuse_other_formats(head)?;
    let Some(line_end) = find_line_end(head, dialect).or(at_end.then_some(LineEnd::Lf)) else { return Ok(None) };
    let dialect = Dialect { line_end, ..dialect.clone() };
    let mut text = head.to_vec();
    if at_end && text.last() != Some(&line_end.last_byte()) {
        text.push(line_end.last_byte());
    }
    let bytes = if text.starts_with("\u{FEFF}".as_bytes()) { 3 } else { 0 };
    let mut preamble = Preamble { bytes, lines: 0, dialect: dialect.clone(), header: None };
    while preamble.lines < skip_lines || (header && preamble.header.is_none()) {
        let rest = &text[preamble.bytes..];
        let Some(line) = memchr::memchr(line_end.last_byte(), rest).map(|end| &rest[..=end]) else {
            if at_end {
                break;
            }
            return Ok(None);
        };
        let (mut bytes, mut lines) = (line.len(), 1);
        if preamble.lines >= skip_lines && !line.trim_ascii().is_empty() {
            let record = match survey(rest, 1, &dialect) {
                Some(record) => record,
                None if at_end => return Err(Error::failed("a quote in the header is never closed")),
                None => return Ok(None),
            };
            preamble.header = Some(Header::split(&rest[..record.bytes], &dialect, preamble.lines + 1)?);
            (bytes, lines) = (record.bytes, record.lines);
        }
        preamble.bytes += bytes;
        preamble.lines += lines;
    }
    preamble.bytes = preamble.bytes.min(head.len());
    Ok(Some(preamble))
}

/// The delimiter that a file states, for when the job does not: in a first line such as `sep=;`, which is then to be
/// skipped, or by a header that has exactly one of the usual ones outside its quotes.
pub fn stated_delimiter(head: &[u8], dialect: &Dialect, skip_lines: u64) -> Option<(u8, u64)> {
    let text = head.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(head);
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = text
        && USUAL_DELIMITERS.contains(delimiter)
    {
        return Some((*delimiter, skip_lines.max(1)));
    }
    let splits = |&delimiter: &u8| {
        let preamble = read_preamble(head, true, &Dialect { delimiter, ..dialect.clone() }, skip_lines, true);
        let names =
            preamble.ok().flatten().and_then(|preamble| preamble.header).map(|header| header.names).unwrap_or_default();
        // A name with half a pair of quotes was cut by a delimiter that belongs inside them.
        names.len() > 1
            && names.iter().all(|name| name.bytes().filter(|&byte| Some(byte) == dialect.quote).count() % 2 == 0)
    };
    match USUAL_DELIMITERS.into_iter().filter(splits).collect::<Vec<_>>()[..] {
        [only] if Some(only) != dialect.quote => Some((only, skip_lines)),
        _ => None,
    }
}

fn refuse_other_formats(head: &[u8]) -> Result<()> {
    let (what, help) = match head {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [1..0x80, 0, 1..0x80, 0, ..] | [0, 1..0x80, 0, 1..0x80, ..] => {
            ("UTF-16 text, not UTF-8", "save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`")
        }
        [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] => ("compressed", "unpack it first, or into a pipe"),
        [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => ("a spreadsheet or an archive", "save it as CSV"),
        _ => return Ok(()),
    };
    Err(Error::failed(format!("the file is {what}")).help(help))
}

/// How the first record ends.
fn find_line_end(head: &[u8], dialect: &Dialect) -> Option<LineEnd> {
    let text = head.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(head);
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
    fn split(record: &[u8], dialect: &Dialect, line: u64) -> Result<Self> {
        let mut index = Index::default();
        index.build(Level::best(), record, dialect, 1, 0);
        if !index.misplaced.is_empty() {
            let error =
                Error::failed(format!("text follows a closing quote in the header, {}", excerpt(record.trim_ascii())));
            return Err(error
                .help(other_delimiter(record, dialect).unwrap_or_else(|| "double the quotes inside a name".into())));
        }
        let mut header = Self { names: Vec::new(), line, readable: true };
        for field in index.starts().windows(2) {
            let whole = without_return(record, field[0] as usize..field[1] as usize - 1);
            let (inner, mut name) = (unquoted(record, whole.clone(), dialect.quote), Vec::new());
            match dialect.quote.filter(|_| inner != whole) {
                Some(quote) => push_undoubled(&mut name, &record[inner], quote),
                None => name.extend_from_slice(&record[inner]),
            }
            header.readable &= str::from_utf8(&name).is_ok();
            header.names.push(String::from_utf8_lossy(&name).trim().to_owned());
        }
        Ok(header)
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
            return Err(Error::failed("the header is not valid UTF-8").help("save the file as UTF-8"));
        }
        let mut seen = std::collections::HashSet::new();
        for (name, number) in self.names.iter().zip(1..) {
            if name.is_empty() || !seen.insert(name) {
                let fault = if name.is_empty() { "has no name".into() } else { format!("repeats the name `{name}`") };
                return Err(Error::failed(format!("field {number} of the header, on line {}, {fault}", self.line))
                    .help("declare the `columns` that you need, or use `skip_lines` if this line is not the header"));
            }
        }
        Ok(())
    }

    /// The position of each column. A name matches exactly or, failing that, whatever its case.
    pub fn positions(&self, columns: &Schema, dialect: &Dialect) -> Result<Vec<usize>> {
        let mut by_folded_name = std::collections::HashMap::<_, Vec<usize>>::new();
        for (position, name) in self.names.iter().enumerate() {
            by_folded_name.entry(name.to_lowercase()).or_default().push(position);
        }
        let position = |name: &str| {
            let alike = by_folded_name.get(&name.to_lowercase()).map_or(&[][..], Vec::as_slice);
            let exact: Vec<usize> = alike.iter().copied().filter(|&at| self.names[at] == name).collect();
            match (&exact[..], alike) {
                ([only], _) => Ok(*only),
                ([], [only]) if columns.get(&self.names[*only]).is_none() => Ok(*only),
                ([], [] | [_]) => Err(self.missing(name, columns, dialect)),
                _ => Err(Error::failed(format!("the header has more than one column `{name}`"))
                    .help("use `header: false` and `skip_lines: 1` to take the columns by position")),
            }
        };
        columns.names().map(position).collect()
    }

    fn missing(&self, name: &str, columns: &Schema, dialect: &Dialect) -> Error {
        let unclaimed = self.names.iter().filter(|name| columns.get(name).is_none());
        let near = suggest(name, unclaimed).filter(|help| help.ends_with('?'));
        let help =
            self.delimiter_advice(dialect).or((!self.readable).then(|| "save the file as UTF-8".into())).or(near);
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
