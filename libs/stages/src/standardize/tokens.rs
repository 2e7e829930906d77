//! Text cut into tokens, each with the key that it is looked up by.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use unicode_normalization::char::is_combining_mark;

use crate::folding::{fold, is_invisible};

const APOSTROPHES: [char; 4] = ['\'', '’', '‘', '`'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A comma, a semicolon or the end of a line, or the gap that a rule leaves.
    Break,
    Letter,
    Word,
    Digits,
    /// Digits with other characters.
    Mixed,
    /// Letters with other characters than hyphens, dots and apostrophes.
    Odd,
    /// No letter or digit.
    Mark,
}

#[derive(Clone)]
pub struct Token {
    pub span: Range<usize>,
    pub key: Range<usize>,
    pub kind: Kind,
}

#[derive(Default)]
pub struct Tokens {
    pub all: Vec<Token>,
    /// With a blank between each two, so that the key of a phrase is a part of it too.
    pub keys: String,
}

/// The character as a keyboard has it, so that no rule need know of wide digits or hyphens that do not break.
pub fn plainly(character: char) -> Option<char> {
    match character {
        '\u{2010}'..='\u{2012}' | '\u{2212}' => Some('-'),
        '\u{FF01}'..='\u{FF5E}' => char::from_u32(u32::from(character) - 0xFEE0),
        '\u{200B}' => Some(' '),
        _ if !character.is_ascii() && character.is_whitespace() => Some(' '),
        _ => (!is_invisible(character)).then_some(character),
    }
}

/// Appends `text` in capitals, without accents, dots or apostrophes.
pub fn push_key(key: &mut String, text: &str) {
    if text.is_ascii() {
        let kept = text.bytes().filter(|byte| !matches!(byte, b'.' | b'\'' | b'`'));
        return key.extend(kept.map(|byte| char::from(byte.to_ascii_uppercase())));
    }
    key.extend(fold(text).chars().filter(|it| *it != '.' && !APOSTROPHES.contains(it)).flat_map(char::to_uppercase));
}

fn kind_of(key: &str) -> Kind {
    let (mut letters, mut digits, mut hyphens, mut others) = (0, 0, 0, 0);
    for character in key.chars() {
        match character {
            '0'..='9' => digits += 1,
            '-' => hyphens += 1,
            _ if character.is_alphanumeric() || is_combining_mark(character) => letters += 1,
            _ => others += 1,
        }
    }
    match (letters, digits, hyphens, others) {
        (0, 0, ..) => Kind::Mark,
        (0, _, 0, 0) => Kind::Digits,
        (1, 0, 0, 0) => Kind::Letter,
        (_, 0, _, 0) => Kind::Word,
        (_, 0, ..) => Kind::Odd,
        _ => Kind::Mixed,
    }
}

impl Tokens {
    /// Each of the `separators` is a token by itself. Returns `false` if there are more than `most` tokens.
    pub fn cut(&mut self, text: &str, separators: &str, most: usize) -> bool {
        self.all.clear();
        self.keys.clear();
        let mut start = 0;
        for (at, character) in text.char_indices().filter(|(_, character)| !character.is_ascii_alphanumeric()) {
            let is_break = matches!(character, ',' | ';' | '\n' | '\r');
            let is_blank = character.is_whitespace();
            if is_break || is_blank || separators.contains(character) {
                self.push(text, start..at, false);
                start = at + character.len_utf8();
                if is_break || !is_blank {
                    self.push(text, at..start, is_break);
                }
            }
            if self.all.len() > most {
                return false;
            }
        }
        self.push(text, start..text.len(), false);
        self.all.len() <= most
    }

    fn push(&mut self, text: &str, span: Range<usize>, is_break: bool) {
        let follows_break = self.all.last().is_none_or(|last| last.kind == Kind::Break);
        if text[span.clone()].bytes().all(|byte| byte == b'.') || (is_break && follows_break) {
            return;
        }
        if !self.all.is_empty() {
            self.keys.push(' ');
        }
        let start = self.keys.len();
        push_key(&mut self.keys, if is_break { "," } else { &text[span.clone()] });
        let kind = if is_break { Kind::Break } else { kind_of(&self.keys[start..]) };
        self.all.push(Token { span, key: start..self.keys.len(), kind });
    }

    pub fn key(&self, tokens: Range<usize>) -> &str {
        &self.keys[self.all[tokens.start].key.start..self.all[tokens.end - 1].key.end]
    }
}
