//! Removing white space and other characters.

use std::borrow::Cow;

use crate::adapter::{Call, Chars, Fault, Function, Prepare, Prepared, between, scalar, writer};
use crate::functions::support::{classic, keep_bytes};

pub const FUNCTIONS: &[Function] = &[
    Function::new("Trim(text, [character], [option])", || vec![scalar(trim), writer(trim_character).text()])
        .help(
            "Removes blanks and tabs, or the character, from both ends, and reduces each run inside to one. Options: \
             `R` does just that; `L`, `T` and `B` remove only leading, trailing or both; `A` removes all. `F`, `E` \
             and `D` are `L`, `T` and `R` for blanks and tabs, whatever the character.",
        )
        .examples(&[
            ("Trim('  a   b ')", "a b"),
            ("Trim('..Remove..redundant..dots....', '.')", "Remove.redundant.dots"),
            ("Trim('00120', '0', 'L')", "120"),
            ("Trim('1.234.567', '.', 'A')", "1234567"),
        ]),
    Function::new("TrimLeadingTrailing(text)", || vec![scalar(trim_ends)])
        .help("Removes blanks and tabs from both ends.")
        .examples(&[("TrimLeadingTrailing('  a   b ')", "a   b")]),
    Function::new("TrimF(text)", || vec![scalar(trim_front)])
        .help("Removes blanks and tabs from the front.")
        .examples(&[("TrimF('  a ') || '.'", "a .")]),
    Function::new("TrimB(text)", || vec![scalar(trim_back)])
        .help("Removes blanks and tabs from the back.")
        .examples(&[("'.' || TrimB(' a  ')", ". a")]),
    Function::new("CompactWhiteSpace(text)", || vec![writer(compact).text()])
        .help("Replaces each run of white space with one blank.")
        .examples(&[("CompactWhiteSpace('too   many' || Char(10) || ' spaces')", "too many spaces")]),
    Function::new("StripWhiteSpace(text)", || {
        vec![writer(|out: &mut Vec<u8>, text: Chars| keep(out, text, |c| !is_space(c))).text()]
    })
    .help("Removes all white space, inside too.")
    .examples(&[("StripWhiteSpace(' too   many ')", "toomany")]),
    Function::new("RmUnprint(text)", || {
        let is_printable = |c: char| !c.is_control() && c != char::REPLACEMENT_CHARACTER;
        vec![writer(move |out: &mut Vec<u8>, text: Chars| keep(out, text, is_printable)).text()]
    })
    .help("Removes control characters, and the mark that stands for undecodable bytes.")
    .examples(&[("RmUnprint(Char(0) || 'Test' || Char(9))", "Test")]),
];

const BLANKS: [char; 2] = [' ', '\t'];

#[inline]
fn is_blank(byte: u8) -> bool {
    (byte == b' ') | (byte == b'\t')
}

/// `char::is_whitespace`, with no branch for ASCII.
#[inline(always)]
fn is_space(c: char) -> bool {
    if c.is_ascii() { (c == ' ') | ('\t'..='\r').contains(&c) } else { c.is_whitespace() }
}

#[inline]
fn trim_ends(text: &str) -> &str {
    // One blank at an end is common and unpredictable, so it is dropped without a branch.
    let bytes = text.as_bytes();
    let [first, .., last] = *bytes else { return text.trim_matches(BLANKS) };
    let (start, end) = (usize::from(is_blank(first)), bytes.len() - usize::from(is_blank(last)));
    if is_blank(bytes[start]) | is_blank(bytes[end - 1]) {
        trim_back(trim_front(text))
    } else {
        between(text, start, end)
    }
}

#[inline]
fn trim_front(text: &str) -> &str {
    between(text, text.bytes().take_while(|&byte| is_blank(byte)).count(), text.len())
}

#[inline]
fn trim_back(text: &str) -> &str {
    between(text, 0, text.len() - text.bytes().rev().take_while(|&byte| is_blank(byte)).count())
}

#[inline]
fn trim(text: &str) -> Cow<'_, str> {
    let text = trim_ends(text);
    let bytes = text.as_bytes();
    let has_run = bytes.iter().zip(bytes.iter().skip(1)).fold(false, |seen, (&a, &b)| seen | is_blank(a) & is_blank(b));
    if has_run { squeezed(text, |c| BLANKS.contains(&c)) } else { text.into() }
}

/// Keeps the first character of each run.
fn squeezed(text: &str, is_in_run: impl Fn(char) -> bool) -> Cow<'_, str> {
    let (mut kept, mut was_in_run) = (String::with_capacity(text.len()), false);
    kept.extend(text.chars().filter(|&c| !(std::mem::replace(&mut was_in_run, is_in_run(c)) && was_in_run)));
    kept.into()
}

/// `None` removes nothing.
struct Character(Option<char>);

impl Prepare for Character {
    fn prepare(text: &str, call: Call) -> Result<Self, Fault> {
        if text.chars().count() != 1 && !classic(call.table()) {
            return Err(Fault::row("this must be one character"));
        }
        Ok(Self(text.chars().next()))
    }
}

#[derive(Clone, Copy)]
struct Place(u8);

impl Prepare for Place {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        match text.to_ascii_uppercase().as_bytes() {
            &[letter] if b"ABDEFLRT".contains(&letter) => Ok(Self(letter)),
            _ => Err(Fault::row("the option must be one of A, B, D, E, F, L, R and T")),
        }
    }
}

#[inline]
fn trim_character(out: &mut Vec<u8>, chars: Chars, character: Prepared<Character>, place: Option<Prepared<Place>>) {
    let text = chars.text;
    let kept = match (place.map_or(b'R', |place| place.0), character.0) {
        (b'D', _) => trim(text),
        (b'F', _) => trim_front(text).into(),
        (b'E', _) => trim_back(text).into(),
        (_, None) => text.into(),
        (b'L', Some(unwanted)) => text.trim_start_matches([unwanted]).into(),
        (b'T', Some(unwanted)) => text.trim_end_matches([unwanted]).into(),
        (b'B', Some(unwanted)) => text.trim_matches([unwanted]).into(),
        (b'A', Some(unwanted)) => return keep(out, chars, |c| c != unwanted),
        (_, Some(unwanted)) => squeezed(text.trim_matches([unwanted]), |c| c == unwanted),
    };
    out.extend_from_slice(kept.as_bytes());
}

#[inline]
pub fn keep(out: &mut Vec<u8>, text: Chars, mut is_kept: impl FnMut(char) -> bool) {
    if text.is_ascii {
        keep_bytes(out, text.text.as_bytes(), |byte| (byte, is_kept(char::from(byte & 0x7F))));
    } else {
        out.extend_from_slice(text.text.chars().filter(|&c| is_kept(c)).collect::<String>().as_bytes());
    }
}

#[inline]
fn compact(out: &mut Vec<u8>, text: Chars) {
    if !text.is_ascii {
        return out.extend_from_slice(squeezed(&text.text.replace(char::is_whitespace, " "), |c| c == ' ').as_bytes());
    }
    let mut was_space = false;
    keep_bytes(out, text.text.as_bytes(), |byte| {
        let is_space = is_space(char::from(byte & 0x7F));
        (if is_space { b' ' } else { byte }, !(std::mem::replace(&mut was_space, is_space) & is_space))
    });
}
