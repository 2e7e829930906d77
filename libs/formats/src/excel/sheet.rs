//! A sheet's rows, as the cells that have something in them.

use std::io::Read;
use std::ops::Range;

use tutti_record::{Error, Result};

use super::number::Shown;
use super::package::{cell_tokens, damaged};
use super::strings::{Strings, plain_text, read_content, unescape};
use crate::cells::{MAX_RECORD_BYTES, push_part, too_long};
use crate::xml::tokens::{Token, Tokens, local};

const MAX_COLUMNS: usize = 16_384;

#[derive(Clone, Default)]
pub struct Row {
    /// Counting from 1.
    pub number: u64,
    /// From left to right.
    pub cells: Vec<Cell>,
    pub bytes: Vec<u8>,
}

#[derive(Clone)]
pub struct Cell {
    pub column: usize,
    pub kind: Kind,
    pub text: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Number(Shown),
    Bool,
    Error,
    /// A formula whose value was never worked out.
    Unknown,
}

/// `A`, `B` ... `AA`.
pub fn column_letters(column: usize) -> String {
    let own = char::from(b'A' + (column % 26) as u8);
    format!("{}{own}", if column < 26 { String::new() } else { column_letters(column / 26 - 1) })
}

/// From the letters that `place` starts with.
pub fn column_number(place: &[u8]) -> Option<usize> {
    let letters = place.iter().take_while(|byte| byte.is_ascii_alphabetic()).take(4);
    letters.fold(0, |column, letter| column * 26 + usize::from(letter & 31)).checked_sub(1)
}

fn number(digits: &[u8]) -> Option<usize> {
    let digits = Some(digits).filter(|digits| (1..=12).contains(&digits.len()))?;
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + usize::from(digit - b'0')))
}

pub struct Sheet<'a> {
    pub name: String,
    pub starts_in_1904: bool,
    tokens: Tokens<'a>,
    buffer: Vec<u8>,
    strings: Strings<'a>,
    styles: Vec<Shown>,
    last_row: u64,
}

/// What a cell's tag says.
struct Head {
    column: usize,
    /// `None` for a shared string.
    kind: Option<Kind>,
}

fn head(tag: &[u8], styles: &[Shown], next_column: usize) -> Result<Head> {
    let (mut column, mut style, mut kind) = (next_column, 0, &b"n"[..]);
    for (key, value) in attributes(tag) {
        match key {
            b"r" => column = column_number(value).unwrap_or(MAX_COLUMNS),
            b"s" => style = number(value).unwrap_or(0),
            b"t" => kind = value,
            _ => {}
        }
    }
    let kind = match kind {
        b"n" => Some(Kind::Number(styles.get(style).copied().unwrap_or(Shown::Number))),
        b"s" => None,
        b"b" => Some(Kind::Bool),
        b"e" => Some(Kind::Error),
        _ => Some(Kind::Text),
    };
    (next_column..MAX_COLUMNS)
        .contains(&column)
        .then_some(Head { column, kind })
        .ok_or_else(|| damaged("a cell has no valid place"))
}

impl<'a> Sheet<'a> {
    pub fn new(
        name: String,
        cells: Box<dyn Read + 'a>,
        strings: Strings<'a>,
        styles: Vec<Shown>,
        starts_in_1904: bool,
    ) -> Self {
        Self { name, starts_in_1904, tokens: cell_tokens(cells), buffer: Vec::new(), strings, styles, last_row: 0 }
    }

    /// Fills `row` with the next that is not empty. False at the end.
    pub fn next_row(&mut self, row: &mut Row) -> Result<bool> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let read = self.read_row(row, &mut buffer);
        self.buffer = buffer;
        read.map_err(|error| error.context(format!("sheet `{}`, row {}", self.name, self.last_row.max(1))))
    }

    fn read_row(&mut self, row: &mut Row, buffer: &mut Vec<u8>) -> Result<bool> {
        row.cells.clear();
        row.bytes.clear();
        let (mut next_column, mut row_depth) = (0, 0);
        loop {
            while row_depth > 0 && self.add_plain_cell(&mut next_column, row)? {}
            match self.tokens.next(buffer)? {
                Token::Start(tag) if row_depth > 0 && local(tag.name().0) == "c" => {
                    let (head, start) =
                        (head(tag.attributes_raw().as_bytes(), &self.styles, next_column)?, row.bytes.len());
                    let content = read_content(&mut self.tokens, buffer, &mut row.bytes)?;
                    next_column = head.column + 1;
                    self.add_cell(head, start, content, row)?;
                }
                Token::Start(tag) if self.tokens.depth == 3 && local(tag.name().0) == "row" => {
                    let stated = attributes(tag.attributes_raw().as_bytes())
                        .find(|(key, _)| *key == b"r")
                        .and_then(|(_, value)| number(value));
                    self.last_row = stated.map_or(self.last_row + 1, |number| number as u64);
                    (row.number, next_column, row_depth, self.tokens.record_start) =
                        (self.last_row, 0, self.tokens.depth, Some(self.tokens.start));
                }
                Token::End if self.tokens.depth < row_depth => {
                    (row_depth, self.tokens.record_start) = (0, None);
                    if row
                        .cells
                        .iter()
                        .any(|cell| cell.kind == Kind::Unknown || !row.bytes[cell.text.clone()].trim_ascii().is_empty())
                    {
                        return Ok(true);
                    }
                    row.cells.clear();
                    row.bytes.clear();
                }
                // Reading the strings to their end checks them.
                Token::Finish => return self.strings.reach(usize::MAX).map(|()| false),
                _ => {}
            }
        }
    }

    /// Nearly every cell is spelled `<c ...><v>1</v></c>`, and needs no parser.
    fn add_plain_cell(&mut self, next_column: &mut usize, row: &mut Row) -> Result<bool> {
        let (text, start) = (self.tokens.unparsed(), row.bytes.len());
        let tag = text
            .strip_prefix(b"<c ")
            .and_then(|rest| Some(&rest[..rest.iter().take(64).position(|&byte| byte == b'>')?]));
        let Some(tag) = tag.filter(|tag| tag.ends_with(b"\"")) else { return Ok(false) };
        let Some((value, length)) = plain_text(text, 3 + tag.len(), b"><v>", b"</v></c>") else { return Ok(false) };
        let head = head(tag, &self.styles, *next_column)?;
        push_part(&mut row.bytes, text, value);
        self.tokens.feed().advance(length);
        *next_column = head.column + 1;
        self.add_cell(head, start, (false, true), row).map(|()| true)
    }

    /// The cell's content is in `row.bytes` from `start`.
    fn add_cell(
        &mut self,
        Head { column, mut kind }: Head,
        start: usize,
        (has_formula, has_value): (bool, bool),
        row: &mut Row,
    ) -> Result<()> {
        match kind {
            _ if row.bytes.len() == start => {
                kind = (has_formula && !(has_value && kind == Some(Kind::Text))).then_some(Kind::Unknown)
            }
            Some(Kind::Text) => unescape(&mut row.bytes, start),
            Some(Kind::Bool) => {
                let is_true = matches!(&row.bytes[start..], b"1" | b"true");
                row.bytes.splice(start.., if is_true { "true" } else { "false" }.bytes());
            }
            Some(_) => {}
            None => {
                let index = number(&row.bytes[start..]).unwrap_or(usize::MAX);
                row.bytes.truncate(start);
                self.strings.push_to(index, &mut row.bytes)?;
                kind = (row.bytes.len() > start).then_some(Kind::Text);
            }
        }
        row.cells.extend(kind.map(|kind| Cell { column, kind, text: start..row.bytes.len() }));
        if row.bytes.len() > MAX_RECORD_BYTES { Err(Error::failed(too_long("the row"))) } else { Ok(()) }
    }
}

/// Those of rows and cells have nothing to unescape, and there are millions of them.
fn attributes(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (key, value) = rest.split_at(rest.iter().position(|&byte| byte == b'=')?);
        let (quote, value) = value[1..].trim_ascii_start().split_first()?;
        let end = value.iter().position(|byte| byte == quote)?;
        rest = &value[end + 1..];
        Some((key.trim_ascii(), &value[..end]))
    })
}
