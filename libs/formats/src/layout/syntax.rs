//! The tokens of DataStage's schema language.

use tutti_record::text::without_mark;
use tutti_record::{Error, Result};

/// How deep subrecords, groups of properties and COBOL levels may nest.
pub(super) const MAX_DEPTH: usize = 50;

pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: without_mark(text), at: 0 }
    }

    /// What is left, from the next token on.
    pub fn rest(&mut self) -> &'a str {
        loop {
            let rest = self.text[self.at..].trim_start();
            let comment = match rest.strip_prefix("/*") {
                Some(inside) => inside.find("*/").map_or(rest.len(), |end| end + 4),
                None if rest.starts_with("//") => rest.find(['\n', '\r']).unwrap_or(rest.len()),
                None => 0,
            };
            self.at = self.text.len() - rest.len() + comment;
            if comment == 0 {
                return rest;
            }
        }
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        let before = &self.text[..self.at];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        match before.matches('\n').count() {
            0 if !self.text.contains('\n') => Error::invalid(format!("column {column}: {message}")),
            lines => Error::invalid(format!("line {}, column {column}: {message}", lines + 1)),
        }
    }

    pub fn expected(&mut self, what: &str) -> Error {
        let found: String = self.rest().chars().take_while(|c| !c.is_whitespace()).take(20).collect();
        let found = if found.is_empty() { "the end".into() } else { format!("`{}`", found.escape_debug()) };
        self.error(format!("expected {what}, but found {found}"))
    }

    pub fn is_at(&mut self, mark: char) -> bool {
        self.rest().starts_with(mark)
    }

    pub fn eat(&mut self, mark: char) -> bool {
        let found = self.is_at(mark);
        self.at += if found { mark.len_utf8() } else { 0 };
        found
    }

    pub fn expect(&mut self, mark: char) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    pub fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !belongs(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    pub fn name(&mut self, what: &str) -> Result<&'a str> {
        Some(self.take_while(is_of_name)).filter(|name| !name.is_empty()).ok_or_else(|| self.expected(what))
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let before = self.at;
        let found = self.take_while(is_of_name).eq_ignore_ascii_case(word);
        self.at = if found { self.at } else { before };
        found
    }

    /// The text between quotes, with its escapes as they stand, if a quote comes next.
    pub fn quoted(&mut self) -> Result<Option<&'a str>> {
        let rest = self.rest();
        let Some(&quote @ (b'\'' | b'"')) = rest.as_bytes().first() else { return Ok(None) };
        let mut end = 1;
        while let Some(&byte) = rest.as_bytes().get(end) {
            if byte == quote {
                self.at += end + 1;
                return Ok(Some(&rest[1..end]));
            }
            end += 1 + usize::from(byte == b'\\');
        }
        Err(self.error("this quote is never closed"))
    }
}

fn is_of_name(c: char) -> bool {
    c.is_alphanumeric() || "_$#".contains(c)
}

/// Undoes C's escapes, and says whether any gave a byte by its number.
pub(super) fn unescape(text: &str) -> (Vec<u8>, bool) {
    let (mut bytes, mut rest, mut numbered) = (Vec::new(), text.as_bytes(), false);
    while let Some((&byte, after)) = rest.split_first() {
        let number = |digits: &[u8], radix: u32, most: usize| {
            let values = digits.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
            values.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
        };
        let (value, used) = match after {
            _ if byte != b'\\' => (byte, 0),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (value, count) = number(&after[1..], 16, 2);
                numbered = true;
                (value as u8, count + 1)
            }
            [b'0'..=b'3', ..] => {
                let (value, count) = number(after, 8, 3);
                numbered = true;
                (value as u8, count)
            }
            [letter, ..] => match b"ntrabfv\\'\"".iter().position(|known| known == letter) {
                Some(index) => (b"\n\t\r\x07\x08\x0c\x0b\\'\""[index], 1),
                None => (byte, 0),
            },
            [] => (byte, 0),
        };
        bytes.push(value);
        rest = &after[used..];
    }
    (bytes, numbered)
}
