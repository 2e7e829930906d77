//! Measuring, cutting, padding and quoting strings, and their characters' codes.

use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use unicode_width::UnicodeWidthStr;

use super::casing::{down_case, up_case};
use super::searching::apart;
use crate::adapter::{Call, Chars, Fault, Form, Function, Window, lengths, scalar, writer};
use crate::data::{Vector, simd};
use crate::functions::support::{first_character, repeat};

pub const FUNCTIONS: &[Function] = &[
    Function::new("Len(text)", || {
        let of_spans = |arguments: &[Vector], call: Call| {
            arguments[0].spans().ok()?.is_ascii().then(|| byte_lengths(arguments, call))?
        };
        vec![scalar(|text: Chars| text.count() as i32).shortcut(of_spans).on_arrays(|arrays| {
            let text = arrays[0].as_string_opt::<i32>()?;
            let [start, end] = [0, text.len()].map(|row| text.value_offsets()[row] as usize);
            simd::is_ascii(&text.value_data()[start..end]).then(|| lengths::<i32>(arrays))?
        })]
    })
    .help("How many characters the text has.")
    .examples(&[("Len('café')", "4")]),
    Function::new("SizeOf(text)", || {
        vec![scalar(|text: &str| text.len() as u32).shortcut(byte_lengths).on_arrays(lengths::<u32>)]
    })
    .help("How many bytes it has in UTF-8.")
    .examples(&[("SizeOf('café')", "5")]),
    Function::new("LenDP(text, [map])", || vec![scalar(|text: Chars, _: Option<&str>| display_width(text) as i32)])
        .help("How many columns it takes on a terminal. Widths are Unicode's, whatever the map.")
        .examples(&[("LenDP('日本a')", "5")]),
    Function::new("UpCase(text)", || vec![writer(up_case).ascii_map(|byte| byte.to_ascii_uppercase())])
        .help("In upper case.")
        .examples(&[("UpCase('café')", "CAFÉ")]),
    Function::new("DownCase(text)", || vec![writer(down_case).ascii_map(|byte| byte.to_ascii_lowercase())])
        .help("In lower case.")
        .examples(&[("DownCase('CAFÉ')", "café")]),
    Function::new("Left(text, count)", || vec![scalar(left)])
        .aliases(&["StringNumCopy"])
        .help("The first `count` characters.")
        .examples(&[("Left('chocolate', 4)", "choc")]),
    Function::new("Right(text, count)", || vec![scalar(right)])
        .help("The last `count` characters; also written `text[count]`.")
        .examples(&[("Right('chocolate', 4)", "late")]),
    Function::new("Substrings(text, skip, count)", || vec![scalar(after)])
        .help("At most `count` characters, after the first `skip`.")
        .examples(&[("Substrings('racecar', 4, 6)", "car")]),
    Function::new("StringNumConcatenate(text, more, count)", || {
        vec![writer(|out: &mut String, text: &str, more: Chars, count: i64| out.extend([text, more.slice(0, count)]))]
    })
    .help("The text, and then the first `count` characters of `more`.")
    .examples(&[("StringNumConcatenate('hello', 'racecar', 4)", "hellorace")]),
    Function::new("Reverse(text)", || vec![writer(reverse).text()])
        .help("The characters in reverse order.")
        .examples(&[("Reverse('Hello wörld')", "dlröw olleH")]),
    Function::new("Str(text, times)", || vec![writer(repeat).text()])
        .help("The text repeated. It is not a conversion.")
        .examples(&[("Str('ab', 3)", "ababab")]),
    Function::new("Space(count)", || vec![writer(|out: &mut Vec<u8>, count: i64| repeat(out, " ", count)).text()])
        .help("That many blanks.")
        .examples(&[("'a' || Space(3) || 'b'", "a   b")]),
    Function::new("PadString(text, pad, count)", || {
        let append = |out: &mut Vec<u8>, text: Window, pad: &str, count: i64| {
            text.copy_all(out);
            repeat(out, first_character(pad), count)
        };
        vec![writer(append).text()]
    })
    .help("The text and `count` more of the pad character. To reach a length, use `PadRight`.")
    .examples(&[("PadString('AB175', '0', 5)", "AB17500000")]),
    Function::new("PadLeft(text, length, [pad])", || vec![writer(pad::<true>).text()])
        .help("The text after as many pad characters, by default blanks, as make up `length`. It is never cut.")
        .examples(&[("PadLeft(42, 5, '0')", "00042")]),
    Function::new("PadRight(text, length, [pad])", || vec![writer(pad::<false>).text()])
        .help("The same with the padding at the end.")
        .examples(&[("PadRight('ab', 4, '.')", "ab..")]),
    Function::new("DQuote(text)", || quoted(b'"'))
        .help("The text between double quotes. Quotes inside it are left alone.")
        .examples(&[("DQuote('a')", "\"a\"")]),
    Function::new("SQuote(text)", || quoted(b'\''))
        .help("The text between single quotes.")
        .examples(&[("SQuote('a')", "'a'")]),
    Function::new("DQuoteEscape(text)", || escaped("\""))
        .help("Puts a backslash before each double quote.")
        .examples(&[("DQuoteEscape('a \"b\"')", "a \\\"b\\\"")]),
    Function::new("SQuoteEscape(text)", || escaped("'"))
        .help("Puts a backslash before each single quote.")
        .examples(&[("SQuoteEscape(\"it's\")", "it\\'s")]),
    Function::new("Char(code, [allow_8_bits])", || {
        vec![writer(|out: &mut String, code: i64, _: Option<i64>| character(out, code))]
    })
    .aliases(&["UniChar"])
    .help("The character with that Unicode code. `allow_8_bits` changes nothing.")
    .examples(&[("Char(65)", "A"), ("UniChar(241)", "ñ")]),
    Function::new("Seq(text)", || vec![scalar(code_of).shortcut(first_bytes)])
        .aliases(&["UniSeq"])
        .help("The Unicode code of the first character, or 0 if there is none.")
        .examples(&[("Seq('A')", "65"), ("UniSeq('û')", "251")]),
    Function::new("SeqAt(text, index)", || {
        vec![scalar(|text: Chars, index: i64| if index < 0 { 0 } else { code_of(text.slice(index, 1)) })]
    })
    .help("The same for the character at `index`, counted from 0.")
    .examples(&[("SeqAt('horse', 1)", "111")]),
];

#[inline]
pub fn display_width(text: Chars) -> usize {
    if text.is_ascii { text.text.len() } else { text.text.width() }
}

#[inline]
fn left(text: Chars<'_>, count: i64) -> &str {
    text.slice(0, count)
}

#[inline]
fn right(text: Chars<'_>, count: i64) -> &str {
    text.slice((text.count() as i64).saturating_sub(count), i64::MAX)
}

#[inline]
fn after(text: Chars<'_>, skip: i64, count: i64) -> &str {
    text.slice(skip, count)
}

#[inline]
fn reverse(out: &mut Vec<u8>, text: Window) {
    const BLOCK: usize = 64;
    let length = text.text.len();
    match text.block::<BLOCK>().filter(|block| length <= BLOCK && block.is_ascii()) {
        Some(block) => {
            let (mut reversed, end) = ([0; 2 * BLOCK], out.len() + length);
            for (to, from) in reversed.as_chunks_mut::<8>().0.iter_mut().zip(block.as_chunks().0.iter().rev()) {
                *to = u64::from_le_bytes(*from).to_be_bytes();
            }
            out.extend_from_slice(&reversed[BLOCK - length..][..BLOCK]);
            out.truncate(end);
        }
        None if text.text.is_ascii() => out.extend(text.text.bytes().rev()),
        None => text.text.chars().rev().for_each(|c| out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes())),
    }
}

#[inline]
fn pad<const LEFT: bool>(out: &mut Vec<u8>, text: Chars, length: i64, pad: Option<&str>) -> Result<(), Fault> {
    let pad = pad.unwrap_or(" ");
    if pad.is_empty() || first_character(pad).len() != pad.len() {
        return Err(Fault::row("the pad must be one character"));
    }
    if !LEFT {
        out.extend_from_slice(text.text.as_bytes());
    }
    repeat(out, pad, length.saturating_sub(text.count() as i64))?;
    if LEFT {
        out.extend_from_slice(text.text.as_bytes());
    }
    Ok(())
}

fn quoted(quote: u8) -> Vec<Form> {
    let wrap = move |out: &mut Vec<u8>, text: Window| {
        out.push(quote);
        text.copy_all(out);
        out.push(quote);
    };
    vec![writer(wrap).text()]
}

fn escaped(quote: &'static str) -> Vec<Form> {
    let escape = move |out: &mut Vec<u8>, text: Window| {
        let mut start = 0;
        for at in apart(text, quote) {
            text.copy(out, start, at);
            out.push(b'\\');
            start = at;
        }
        text.copy(out, start, text.text.len());
    };
    vec![writer(escape).text()]
}

#[inline]
fn character(out: &mut String, code: i64) -> Result<(), Fault> {
    let character = u32::try_from(code).ok().and_then(char::from_u32);
    character.map(|character| out.push(character)).ok_or_else(|| Fault::invalid("no character has that code"))
}

#[inline]
fn code_of(text: &str) -> i32 {
    text.chars().next().map_or(0, |first| first as i32)
}

pub fn byte_lengths(arguments: &[Vector], _: Call) -> Option<Vector> {
    Some(arguments[0].spans().ok()?.lengths().into())
}

fn first_bytes(arguments: &[Vector], _: Call) -> Option<Vector> {
    let spans = arguments[0].spans().ok()?;
    let bytes = &spans.buffer()[..];
    let first = |span: Range<usize>| bytes.get(span.start).map_or(0, |byte| byte * u8::from(!span.is_empty()));
    simd::collect_if(spans.ranges().map(first).map(|byte| (i64::from(byte), byte.is_ascii()))).map(Vector::from)
}
