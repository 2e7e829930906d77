//! The `.dsx` format: nested `BEGIN` and `END` lines around `Key "value"` lines.

use std::borrow::Cow;
use std::io::{BufRead, Read};
use std::path::Path;
use std::rc::Rc;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use tutti_record::text::without_mark;
use tutti_record::{Error, IoContext, Result};

use super::record::{GENERATED, Record, unescape};
use super::{DAMAGED, MAX_OBJECT_BYTES, assemble, glimpse, refuse_bare_returns, refuse_utf16};
use crate::{Entry, Export, Kind};

const LONG_VALUE: &[u8] = b"=+=+=+=";
const MAX_LINE_BYTES: u64 = 32 << 20;
const MAX_DEPTH: usize = 16;

pub fn recognises(_: &Path, start: &[u8]) -> bool {
    let text = glimpse(start);
    let mut lines =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("COMMENT"));
    lines.next().is_some_and(|line| line.starts_with("BEGIN HEADER") || line.starts_with("BEGIN DS"))
}

pub fn open(path: &Path) -> Result<Export> {
    refuse_utf16(path)?;
    refuse_bare_returns(path)?;
    let (path, mut export): (Rc<Path>, _) = (path.into(), Export::default());
    let mut lexer = Lexer::at(&path, Position { byte: 0, line: 0, encoding: WINDOWS_1252 })?;
    loop {
        let name = match lexer.next(Keep::Nothing)? {
            None => return Ok(export),
            Some(Line::Begin(name)) => name,
            Some(_) => return Err(lexer.error("expected `BEGIN`")),
        };
        let start = lexer.position;
        match name.as_str() {
            "HEADER" => {
                let header = lexer.block(&name, Keep::All, 0)?;
                lexer.position.encoding = encoding(header.get("CharacterSet"))
                    .ok_or_else(|| lexer.error(format!("unknown character set `{}`", header.get("CharacterSet"))))?;
            }
            "DSPARAMETERSETS" => {
                let sets = lexer.block(&name, Keep::All, 0)?;
                export.parameter_sets.extend(sets.members.iter().map(|(_, set)| assemble::parameter_set(set)));
            }
            "DSJOB" | "DSSHAREDCONTAINER" => {
                let (outline, path) = (lexer.block(&name, Keep::Outline, 0)?, path.clone());
                let kind = if name == "DSJOB" { assemble::kind(&outline) } else { Kind::Container };
                export.push(Entry::new(outline.get("Identifier").to_owned(), kind, move || {
                    let object = Lexer::at(&path, start)?.block(&name, Keep::All, 0)?;
                    assemble::design(&object, kind)
                        .map_err(|error| error.context(format!("{}, line {}", path.display(), start.line)))
                }));
            }
            _ => drop(lexer.block(&name, Keep::Nothing, 0)?),
        }
    }
}

/// The header names a Windows code page, or else a language that means ASCII or Latin-1.
fn encoding(name: &str) -> Option<&'static Encoding> {
    let name = name.to_ascii_uppercase();
    let label = match name.trim_start_matches(['C', 'P', 'M', 'S']) {
        "" | "ENGLISH" | "437" | "850" => "windows-1252",
        "UNICODE" | "65001" => "utf-8",
        "932" | "JAPANESE" => "shift_jis",
        "936" => "gbk",
        "949" | "KOREAN" => "euc-kr",
        "950" => "big5",
        page if page.parse::<u16>().is_ok() => &format!("windows-{page}"),
        _ => &name,
    };
    Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible())
}

#[derive(Clone, Copy)]
struct Position {
    byte: u64,
    /// Of the last line read.
    line: u64,
    encoding: &'static Encoding,
}

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    All,
    /// Only what names a job and tells its kind.
    Outline,
    Nothing,
}

enum Line {
    Begin(String),
    End(String),
    /// Unless it is not kept.
    Field(Option<(String, String)>),
}

struct Lexer {
    path: Rc<Path>,
    input: Box<dyn BufRead>,
    position: Position,
    /// Where the outermost block that is being read starts.
    object: u64,
    line: Vec<u8>,
}

impl Lexer {
    fn at(path: &Rc<Path>, position: Position) -> Result<Self> {
        let input = Box::new(super::open(path, position.byte)?);
        Ok(Self { path: path.clone(), input, position, object: position.byte, line: Vec::new() })
    }

    fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}, line {}: {message}", self.path.display(), self.position.line)).help(DAMAGED)
    }

    /// Reads up to the `END` of the block that has just begun.
    fn block(&mut self, name: &str, keep: Keep, depth: usize) -> Result<Record> {
        let (mut record, first_line) = (Record::default(), self.position.line);
        if depth == 0 {
            self.object = self.position.byte;
        } else if depth > MAX_DEPTH {
            return Err(self.error(format!("blocks nest more than {MAX_DEPTH} deep")));
        }
        loop {
            match self.next(keep)? {
                Some(Line::Field(field)) => record.fields.extend(field),
                Some(Line::Begin(inner)) => {
                    let inner_keep = if keep == Keep::Outline && depth > 0 { Keep::Nothing } else { keep };
                    let member = self.block(&inner, inner_keep, depth + 1)?;
                    // A member belongs to the collection that the line before it names.
                    let collection = record.fields.last().map(|(key, _)| key.clone()).unwrap_or_default();
                    if keep == Keep::All || !member.get("JobType").is_empty() {
                        record.members.push((collection, member));
                    }
                }
                Some(Line::End(ended)) if ended == name => return Ok(record),
                Some(Line::End(_)) => return Err(self.error(format!("expected the `END {name}` of line {first_line}"))),
                None => return Err(self.error(format!("the file ends inside the `{name}` of line {first_line}"))),
            }
        }
    }

    fn next(&mut self, keep: Keep) -> Result<Option<Line>> {
        while self.read_line(keep)? {
            let line = without_mark(&self.line[..]).trim_ascii();
            let (key, value) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
            let (value, name) = (value.trim_ascii(), |bytes| String::from_utf8_lossy(bytes).into_owned());
            let is_kept = match keep {
                Keep::All => !GENERATED.iter().any(|generated| generated.as_bytes() == key),
                Keep::Outline => key == b"Identifier" || key == b"JobType",
                Keep::Nothing => false,
            };
            return Ok(Some(match (key, value) {
                (b"" | b"COMMENT" | b"\x1A", _) => continue,
                (b"BEGIN", [_, ..]) if value.len() < 64 => Line::Begin(name(value)),
                (b"END", [_, ..]) => Line::End(name(value)),
                (_, LONG_VALUE) => {
                    let key = name(key);
                    Line::Field(self.long_value(keep, is_kept)?.map(|text| (key.clone(), unescape(&key, &text))))
                }
                (_, [b'"', _, ..]) if value.ends_with(b"\"") && !is_kept => Line::Field(None),
                (_, [b'"', inside @ .., b'"']) => {
                    let key = name(key);
                    let value = unescape(&key, &self.decode(inside)?);
                    Line::Field(Some((key, value)))
                }
                (_, [b'"', ..]) => return Err(self.error("this value has no closing quote")),
                _ => return Err(self.error("expected `BEGIN`, `END` or a name and a quoted value")),
            }));
        }
        Ok(None)
    }

    fn long_value(&mut self, keep: Keep, is_kept: bool) -> Result<Option<String>> {
        let (mut text, first_line) = (String::new(), self.position.line);
        while self.read_line(keep)? {
            let line = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
            if line.trim_ascii_end() == LONG_VALUE {
                text.pop();
                return Ok(is_kept.then_some(text));
            } else if is_kept {
                text.extend([self.decode(line)?.trim_end_matches('\r'), "\n"]);
            }
        }
        Err(self.error(format!("the file ends inside the value that starts on line {first_line}")))
    }

    fn read_line(&mut self, keep: Keep) -> Result<bool> {
        self.line.clear();
        let read = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
        let length = read.cannot(|| format!("read {}", self.path.display()))? as u64;
        self.position.byte += length;
        self.position.line += u64::from(length > 0);
        if length == MAX_LINE_BYTES {
            return Err(self.error(format!("this line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)));
        } else if keep == Keep::All && self.position.byte - self.object > MAX_OBJECT_BYTES {
            return Err(self.error(format!("this object is larger than the limit of {} MiB", MAX_OBJECT_BYTES >> 20)));
        }
        Ok(length > 0)
    }

    fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
        let declared = self.position.encoding;
        decode(bytes, declared).ok_or_else(|| self.error(format!("this is not {}", declared.name())))
    }
}

/// Version control and editors turn exports into UTF-8 and leave the header as it was. Text in a single-byte code page
/// is next to never valid UTF-8, so that is tried first.
pub fn decode<'a>(bytes: &'a [u8], declared: &'static Encoding) -> Option<Cow<'a, str>> {
    let encodings = if declared.is_single_byte() { [UTF_8, declared] } else { [declared, UTF_8] };
    encodings.into_iter().find_map(|encoding| encoding.decode_without_bom_handling_and_without_replacement(bytes))
}
