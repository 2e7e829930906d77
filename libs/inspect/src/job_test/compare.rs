//! Comparing two files of rows, and saying how they differ. Memory holds a hash of each row, and the rows shown.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use tutti_record::text::mark_length;
use tutti_record::{IoContext, Length, Result, Schema, Type, counted};
use xxhash_rust::xxh3::xxh3_128;

use super::spec::Expected;

/// How many differing rows of each side are searched for ones that resemble each other.
const MAX_PAIRED: usize = 2000;
const MAX_SHOWN_BYTES: usize = 300;

pub struct Layout {
    has_header: bool,
    /// Empty if the rows are just lines.
    columns: Vec<Compared>,
}

struct Compared {
    name: String,
    /// Where it stands in the actual rows. The expected rows have only the compared columns.
    position: usize,
    is_padded: bool,
    nullable: bool,
    digits: Option<u8>,
}

pub struct Outcome {
    pub is_same: bool,
    pub lines: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Expected,
    Actual,
}

/// A row's number, from 1, and its text.
type Row = (usize, Vec<u8>);

impl Layout {
    pub fn lines(has_header: bool) -> Self {
        Self { has_header, columns: Vec::new() }
    }

    pub fn table(actual: &Schema, compared: &Schema, digits: Option<u8>) -> Self {
        let columns = compared.iter().map(|column| Compared {
            name: column.name.clone(),
            position: actual.position(&column.name).unwrap_or_default(),
            is_padded: matches!(column.ty, Type::String(Length::Fixed(_))),
            nullable: column.nullable,
            digits: digits.filter(|_| matches!(column.ty, Type::Float32 | Type::Float64)),
        });
        Self { has_header: true, columns: columns.collect() }
    }

    /// Shows `visit` each row in the form that is compared, and returns the header.
    fn scan(&self, path: &Path, side: Side, mut visit: impl FnMut(&[u8])) -> Result<Vec<u8>> {
        let mut read = || {
            let (mut file, is_table) = (BufReader::new(File::open(path)?), !self.columns.is_empty());
            let mark = mark_length(file.fill_buf()?);
            file.consume(mark);
            let (mut header, mut record, mut row) = (Vec::new(), Vec::new(), Vec::new());
            if self.has_header {
                next_record(&mut file, is_table, &mut header)?;
            }
            while next_record(&mut file, is_table, &mut record)? {
                if is_table {
                    self.normalise(&record, side, &mut row);
                }
                visit(if is_table { &row } else { &record });
            }
            io::Result::Ok(if is_table { Vec::new() } else { header })
        };
        read().cannot(|| format!("read {}", path.display()))
    }

    fn normalise(&self, record: &[u8], side: Side, row: &mut Vec<u8>) {
        let fields = fields(record);
        row.clear();
        for (number, column) in self.columns.iter().enumerate() {
            let field = fields.get(if side == Side::Actual { column.position } else { number }).copied();
            let field = field.unwrap_or_default();
            let float = || std::str::from_utf8(field).ok()?.parse::<f64>().ok();
            row.extend((number > 0).then_some(b','));
            if let Some((digits, value)) = column.digits.and_then(|digits| Some((digits, float()?))) {
                let rounded = format!("{value:.*e}", usize::from(digits.max(1)) - 1).parse().unwrap_or(value);
                row.extend(format!("{}", rounded + 0.0).bytes());
            } else if column.is_padded && !(column.nullable && field.is_empty()) {
                let (text, quote) = field.strip_suffix(b"\"").map_or((field, &b""[..]), |text| (text, b"\""));
                let kept = text.iter().rposition(|byte| ![b' ', 0].contains(byte)).map_or(0, |last| last + 1);
                row.extend(if kept == 0 { [&b"\""[..], b"\""] } else { [&text[..kept], quote] }.concat());
            } else {
                row.extend(field);
            }
        }
    }

    /// The columns in which two rows differ, unless they are too unlike to be one row.
    fn changes(&self, wanted: &[u8], got: &[u8]) -> Option<Vec<String>> {
        let (wanted, got) = (fields(wanted), fields(got));
        let differing = (0..self.columns.len()).filter(|&at| wanted.get(at) != got.get(at));
        let value =
            |field: Option<&&[u8]>| field.filter(|text| !text.is_empty()).map_or("nothing".into(), |text| shown(text));
        let change = |at: usize| {
            format!("{}: expected {}, got {}", self.columns[at].name, value(wanted.get(at)), value(got.get(at)))
        };
        let changes: Vec<String> = differing.map(change).collect();
        (!changes.is_empty() && changes.len() * 2 <= self.columns.len()).then_some(changes)
    }
}

/// Reads a line without its end, or with `is_quoted` as many lines as a quoted field spans.
pub fn next_record(file: &mut impl BufRead, is_quoted: bool, record: &mut Vec<u8>) -> io::Result<bool> {
    record.clear();
    let (mut is_open, mut scanned) = (false, 0);
    while file.read_until(b'\n', record)? > 0 {
        is_open ^= is_quoted && record[scanned..].iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        scanned = record.len();
        if !is_open {
            break;
        }
    }
    let is_read = !record.is_empty();
    for end in *b"\n\r" {
        record.pop_if(|last| *last == end);
    }
    Ok(is_read)
}

/// Of a record in the plain form, with their quotes.
fn fields(record: &[u8]) -> Vec<&[u8]> {
    let mut is_open = false;
    let ends_field = |&byte: &u8| {
        is_open ^= byte == b'"';
        byte == b',' && !is_open
    };
    record.split(ends_field).collect()
}

fn shown(text: &[u8]) -> String {
    let more = if text.len() > MAX_SHOWN_BYTES { " ..." } else { "" };
    format!("{}{more}", String::from_utf8_lossy(&text[..text.len().min(MAX_SHOWN_BYTES)]))
}

pub fn compare(wanted: &Path, got: &Path, layout: &Layout, expected: &Expected, show: usize) -> Result<Outcome> {
    let (name, files) = (&expected.stage, [(wanted, Side::Expected), (got, Side::Actual)]);
    let (mut hashes, mut headers) = ([Vec::new(), Vec::new()], Vec::new());
    for ((path, side), hashes) in files.into_iter().zip(&mut hashes) {
        headers.push(layout.scan(path, side, |row| hashes.push(xxh3_128(row)))?);
    }
    let counts = hashes.each_ref().map(Vec::len);
    let verdict = |is_same, text: String| Outcome { is_same, lines: vec![format!("{name}: {text}")] };
    if expected.count_only {
        return Ok(verdict(
            counts[0] == counts[1],
            format!("{}, and {} expected", counted(counts[1], "row"), counts[0]),
        ));
    }
    let first_moved = hashes[0].iter().zip(&hashes[1]).position(|(wanted, got)| wanted != got);
    let mut surplus = surplus(hashes);
    let missing = surplus[0].values().sum::<usize>();
    let mut outcome = match (missing, surplus[1].values().sum(), first_moved.filter(|_| expected.ordered)) {
        (0, 0, None) => verdict(true, format!("{} as expected", counted(counts[1], "row"))),
        (0, 0, Some(at)) => verdict(false, format!("the rows are right, but their order differs from row {}", at + 1)),
        (_, unexpected, _) => {
            let (path, all) = (&expected.path, counted(counts[0], "row"));
            verdict(
                false,
                format!(
                    "{missing} of the {all} in {path} missing (-), and {} unexpected (+)",
                    counted(unexpected, "row")
                ),
            )
        }
    };
    if headers[0] != headers[1] {
        outcome.is_same = false;
        outcome.lines.push(format!("{name}: the header differs"));
        outcome.lines.extend(["-", "+"].iter().zip(&headers).map(|(sign, header)| format!("{sign} {}", shown(header))));
    }
    let total: usize = surplus.iter().flat_map(HashMap::values).sum();
    let mut differing = [Vec::new(), Vec::new()];
    for (((path, side), surplus), differing) in files.into_iter().zip(&mut surplus).zip(&mut differing) {
        let mut number = 0;
        let keep = |row: &[u8]| {
            number += 1;
            let is_wanted = differing.len() < MAX_PAIRED.max(show);
            if is_wanted && let Some(left @ 1..) = surplus.get_mut(&xxh3_128(row)) {
                *left -= 1;
                differing.push((number, row.to_vec()));
            }
        };
        if total > 0 {
            layout.scan(path, side, keep)?;
        }
    }
    outcome.lines.extend(differences(differing, total, layout, show));
    Ok(outcome)
}

/// For each side, how many more times it has each row than the other.
fn surplus(mut hashes: [Vec<u128>; 2]) -> [HashMap<u128, usize>; 2] {
    hashes.iter_mut().for_each(|hashes| hashes.sort_unstable());
    let ([mut wanted, mut got], mut surplus) = (hashes, [HashMap::new(), HashMap::new()]);
    loop {
        let (side, hash) = match wanted.last().cmp(&got.last()) {
            std::cmp::Ordering::Greater => (0, wanted.pop()),
            std::cmp::Ordering::Less => (1, got.pop()),
            std::cmp::Ordering::Equal if wanted.pop().and(got.pop()).is_some() => continue,
            std::cmp::Ordering::Equal => return surplus,
        };
        *surplus[side].entry(hash.unwrap_or_default()).or_default() += 1;
    }
}

/// Each missing row, followed by the unexpected row that is most like it.
fn differences([missing, mut unexpected]: [Vec<Row>; 2], total: usize, layout: &Layout, show: usize) -> Vec<String> {
    let names: Vec<&str> = layout.columns.iter().map(|column| column.name.as_str()).collect();
    let mut lines = Vec::from_iter((total > 0 && !names.is_empty()).then(|| format!("  {}", names.join(","))));
    let likeness = |wanted: &[u8], got: &[u8]| match layout.changes(wanted, got) {
        Some(changes) => Some((layout.columns.len() - changes.len(), changes)),
        None if layout.columns.is_empty() => {
            let start = wanted.iter().zip(got).take_while(|(wanted, got)| wanted == got).count();
            let end = wanted.iter().rev().zip(got.iter().rev()).take_while(|(wanted, got)| wanted == got).count();
            (2 * (start + end) >= wanted.len()).then_some((start + end, Vec::new()))
        }
        None => None,
    };
    let mut count = 0;
    // Half of the room is kept for rows that were not expected at all.
    for (number, wanted) in missing.iter().take(show - unexpected.len().min(show / 2)) {
        lines.push(format!("- {}   (row {number})", shown(wanted)));
        let alike = unexpected.iter().enumerate().filter_map(|(at, (_, got))| Some((at, likeness(wanted, got)?)));
        if let Some((at, (_, changes))) = alike.rev().max_by_key(|(_, (likeness, _))| *likeness) {
            lines.push(format!("+ {}", shown(&unexpected.remove(at).1)));
            lines.extend(changes.iter().map(|change| format!("    {change}")));
            count += 1;
        }
        count += 1;
    }
    for (_, got) in unexpected.iter().take(show.saturating_sub(count)) {
        lines.push(format!("+ {}", shown(got)));
        count += 1;
    }
    lines.extend((total > count).then(|| format!("  and {} more; `--show N` shows them", total - count)));
    lines
}
