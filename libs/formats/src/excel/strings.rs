//! The text of cells, and the table of strings that they share.

use std::io::Read;
use std::ops::Range;

use tutti_record::{Error, Result};

use super::package::{cell_tokens, damaged};
use crate::cells::push_part;
use crate::xml::tokens::{Token, Tokens, local};

const MAX_SHARED_BYTES: usize = 1 << 30;

/// The strings that cells refer to by number. They are read as far as they are needed.
pub struct Strings<'a> {
    rest: Option<Tokens<'a>>,
    buffer: Vec<u8>,
    bytes: Vec<u8>,
    offsets: Vec<u32>,
}

impl<'a> Strings<'a> {
    pub fn new(part: Option<Box<dyn Read + 'a>>) -> Self {
        Self { rest: part.map(cell_tokens), buffer: Vec::new(), bytes: Vec::new(), offsets: vec![0] }
    }

    pub fn push_to(&mut self, number: usize, out: &mut Vec<u8>) -> Result<()> {
        self.reach(number)?;
        let ends = self.offsets.get(number..).and_then(<[u32]>::first_chunk::<2>);
        let &[from, to] = ends.ok_or_else(|| damaged("a cell refers to a string that it lacks"))?;
        push_part(out, &self.bytes, from as usize..to as usize);
        Ok(())
    }

    /// Reads until there is a string of that number, or no more.
    pub fn reach(&mut self, number: usize) -> Result<()> {
        while let Some(tokens) = self.rest.as_mut().filter(|_| number >= self.offsets.len() - 1) {
            let start = self.bytes.len();
            match next_string(tokens, &mut self.buffer, &mut self.bytes) {
                Ok(true) => {
                    unescape(&mut self.bytes, start);
                    self.offsets.push(self.bytes.len() as u32);
                }
                Ok(false) => self.rest = None,
                Err(error) => return Err(damaged(format!("in its strings, {}", error.message))),
            }
            if self.bytes.len() + 4 * self.offsets.len() > MAX_SHARED_BYTES {
                return Err(Error::failed(format!(
                    "the workbook's strings exceed the limit of {} MiB",
                    MAX_SHARED_BYTES >> 20
                )));
            }
        }
        Ok(())
    }
}

/// Appends the next string. False at the end.
fn next_string(tokens: &mut Tokens, buffer: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<bool> {
    let text = tokens.unparsed();
    let plain = |opening: &[u8]| plain_text(text, 0, opening, b"</t></si>");
    if let Some((value, length)) = plain(b"<si><t>").or_else(|| plain(b"<si><t xml:space=\"preserve\">")) {
        push_part(out, text, value);
        tokens.feed().advance(length);
        return Ok(true);
    }
    tokens.record_start = None;
    loop {
        match tokens.next(buffer)? {
            Token::Start(tag) if local(tag.name().0) == "si" => {
                tokens.record_start = Some(tokens.start);
                return read_content(tokens, buffer, out).map(|_| true);
            }
            Token::Finish => return Ok(false),
            _ => {}
        }
    }
}

/// If `text` goes on from `at` with these tags, and nothing between them needs decoding: where that is, and the end.
#[inline(always)]
pub fn plain_text(text: &[u8], at: usize, opening: &[u8], closing: &[u8]) -> Option<(Range<usize>, usize)> {
    let (rest, start) = (text[at..].strip_prefix(opening)?, at + opening.len());
    let length = memchr::memchr3(b'<', b'&', b'\r', rest)?;
    rest[length..].starts_with(closing).then_some((start..start + length, start + length + closing.len()))
}

/// Appends the value or the runs of text in the element that has just started, and says whether it has a formula
/// and whether a value.
pub fn read_content(tokens: &mut Tokens, buffer: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<(bool, bool)> {
    let (depth, mut is_wanted, mut has_formula, mut has_value, mut phonetic_depth) =
        (tokens.depth, false, false, false, None);
    while tokens.depth >= depth {
        match tokens.next(buffer)? {
            Token::Start(tag) => {
                let name = local(tag.name().0);
                phonetic_depth = phonetic_depth.or((name == "rPh").then_some(tokens.depth));
                is_wanted = matches!(name, "v" | "t") && phonetic_depth.is_none();
                (has_formula, has_value) = (has_formula || name == "f", has_value || is_wanted);
            }
            Token::Text(text) if is_wanted => out.extend_from_slice(text.as_bytes()),
            Token::End => (is_wanted, phonetic_depth) = (false, phonetic_depth.filter(|&own| own <= tokens.depth)),
            _ => {}
        }
    }
    Ok((has_formula, has_value))
}

/// Excel spells a control character as `_x000D_`.
pub fn unescape(bytes: &mut Vec<u8>, start: usize) {
    if !bytes[start..].contains(&b'_') {
        return;
    }
    let (escaped, mut at) = (bytes.split_off(start), 0);
    while at < escaped.len() {
        let digits = escaped[at..].get(..7).and_then(|seven| seven.strip_prefix(b"_x")?.strip_suffix(b"_"));
        let number = digits.and_then(|digits| {
            digits.iter().try_fold(0, |number, &digit| Some(number << 4 | char::from(digit).to_digit(16)?))
        });
        match number.and_then(char::from_u32) {
            Some(character) => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            None => bytes.push(escaped[at]),
        }
        at += if number.and_then(char::from_u32).is_some() { 7 } else { 1 };
    }
}
