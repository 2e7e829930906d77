//! Strings as lists of delimited fields.

use unicode_width::UnicodeWidthChar;

use super::searching::{apart, count_apart};
use crate::adapter::{Call, Fault, Function, Window, between, scalar, writer};
use crate::functions::support::{classic, first_character, repeat};

/// What separates the fields of a BASIC dynamic array.
const FIELD_MARK: &str = "\u{FE}";

pub const FUNCTIONS: &[Function] = &[
    Function::new("Field(text, delimiter, first, [count])", || vec![scalar(field)])
        .help(
            "Field number `first`, counted from 1, or `count` fields from it; empty if there is none. Also written \
             `text[delimiter, first, count]`. DataStage's rules use only the delimiter's first character.",
        )
        .examples(&[("Field('a, b, c', ', ', 2)", "b"), ("Field('a/b/c/d', '/', 2, 2)", "b/c")])
        .datastage_examples(&[("'.' : Field('a, b, c', ', ', 2)", ". b")]),
    Function::new("Dcount(text, delimiter)", || {
        vec![scalar(|text: Window, delimiter: &str| match text.text {
            "" => 0,
            text if delimiter.is_empty() => text.chars().count() as i32 + 1,
            _ => count_apart(text, delimiter) as i32 + 1,
        })]
    })
    .help("How many fields the text has. The empty string has none.")
    .examples(&[("Dcount('88.9.B.7', '.')", "4"), ("Dcount('', '.')", "0")]),
    Function::new("FieldStore(text, delimiter, first, count, new)", || vec![writer(store).text()])
        .help(
            "Replaces `count` fields from the `first` with as many of `new`, adding empty fields where either is \
             short. A `count` of 0 inserts all of `new`; a negative one removes that many fields and inserts it.",
        )
        .examples(&[
            ("FieldStore('racecar|level', '|', 2, 2, 'noon')", "racecar|noon|"),
            ("FieldStore('1#2#3', '#', 2, 0, 'A#B')", "1#A#B#2#3"),
            ("FieldStore('1#2#3#4', '#', 2, -2, 'A')", "1#A#4"),
        ]),
    Function::new("Fold(text, width)", || {
        vec![writer(|out: &mut String, text: &str, width: i64| fold(out, text, width, |_| 1))]
    })
    .help("Breaks the text into pieces of at most `width` characters, at blanks if it can, with `Char(254)` between.")
    .examples(&[("Change(Fold('THIS IS A FOLDED STRING.', 5), Char(254), '/')", "THIS/IS A/FOLDE/D/STRIN/G.")]),
    Function::new("FoldDP(text, width, [map])", || {
        vec![writer(|out: &mut String, text: &str, width: i64, _: Option<&str>| fold(out, text, width, columns))]
    })
    .help("The same, measured as by `LenDP`.")
    .examples(&[("Change(FoldDP('日本語ab', 4), Char(254), '/')", "日本/語ab")]),
];

#[derive(Clone, Copy)]
struct Delimiter<'a>(&'a str);

impl<'d> Delimiter<'d> {
    #[inline]
    fn new(text: &'d str, call: Call) -> Self {
        Self(if classic(call.table()) { first_character(text) } else { text })
    }

    /// The first `count` fields, at least one, and what follows their last delimiter if there is one.
    #[inline(always)]
    fn split<'a>(self, text: Window<'a>, count: u64) -> (&'a str, Option<Window<'a>>) {
        match apart(text, self.0).nth(count.saturating_sub(1) as usize) {
            Some(at) => (between(text.text, 0, at), Some(text.after(at + self.0.len()))),
            None => (text.text, None),
        }
    }

    /// Appends exactly `count` fields of `text`, and returns the others.
    fn copy<'a>(self, out: &mut Vec<u8>, text: Window<'a>, count: u64) -> Result<Option<Window<'a>>, Fault> {
        let (fields, rest) = self.split(text, count);
        out.extend_from_slice(fields.as_bytes());
        let missing = count.saturating_sub(count_apart(fields.into(), self.0) as u64 + 1);
        repeat(out, self.0, missing as i64).map(|()| rest)
    }
}

#[inline]
fn field<'a>(text: Window<'a>, delimiter: &str, first: i64, count: Option<i64>, call: Call) -> &'a str {
    let delimiter = Delimiter::new(delimiter, call);
    let rest = if first > 1 { delimiter.split(text, first as u64 - 1).1 } else { Some(text) };
    rest.map_or("", |rest| delimiter.split(rest, count.unwrap_or(1).max(1) as u64).0)
}

fn store(
    out: &mut Vec<u8>,
    text: Window,
    delimiter: &str,
    first: i64,
    count: i64,
    new: Window,
    call: Call,
) -> Result<(), Fault> {
    let (delimiter, mut rest) = (Delimiter::new(delimiter, call), Some(text));
    if first > 1 {
        rest = delimiter.copy(out, text, first as u64 - 1)?;
        out.extend_from_slice(delimiter.0.as_bytes());
    }
    if count > 0 {
        delimiter.copy(out, new, count as u64)?;
    } else {
        new.copy_all(out);
    }
    if count != 0 {
        rest = rest.and_then(|rest| delimiter.split(rest, count.unsigned_abs()).1);
    }
    if let Some(rest) = rest {
        out.extend_from_slice(delimiter.0.as_bytes());
        rest.copy_all(out);
    }
    Ok(())
}

pub fn columns(c: char) -> usize {
    c.width().unwrap_or(1)
}

/// Pieces that are at most `width` wide, except that each has a character. A blank that ends one is dropped.
pub fn lines(text: &str, width: usize, at_blanks: bool, measure: fn(char) -> usize) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let (text, mut used) = (rest.take()?, 0);
        let overflows = |&(at, c): &(usize, char)| {
            used += measure(c);
            used > width && at > 0
        };
        let Some((end, next)) = text.char_indices().find(overflows) else { return Some(text) };
        let blank = text[..end + next.len_utf8()].rfind(' ').filter(|&at| at_blanks && at > 0);
        rest = Some(&text[blank.map_or(end, |at| at + 1)..]).filter(|rest| !rest.is_empty());
        Some(&text[..blank.unwrap_or(end)])
    })
}

fn fold(out: &mut String, text: &str, width: i64, measure: fn(char) -> usize) -> Result<(), Fault> {
    if width < 1 {
        return Err(Fault::invalid("the width must be at least 1"));
    }
    for (index, line) in lines(text, width as usize, true, measure).enumerate() {
        out.extend([if index > 0 { FIELD_MARK } else { "" }, line]);
    }
    Ok(())
}
