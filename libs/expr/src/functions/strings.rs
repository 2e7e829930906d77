//! String functions.

use crate::adapter::{Chars, Function, scalar, writer};

pub const FUNCTIONS: &[Function] = &[
    Function::new("UpCase(text)", || vec![writer(up_case).ascii_map(|byte| byte.to_ascii_uppercase())])
        .help("In upper case.")
        .examples(&[("UpCase('café')", "CAFÉ")]),
    Function::new("DownCase(text)", || vec![writer(down_case).ascii_map(|byte| byte.to_ascii_lowercase())])
        .help("In lower case.")
        .examples(&[("DownCase('CAFÉ')", "café")]),
    Function::new("Left(text, count)", || vec![scalar(left)])
        .help("The first `count` characters.")
        .examples(&[("Left('chocolate', 4)", "choc")]),
    Function::new("Right(text, count)", || vec![scalar(right)])
        .help("The last `count` characters; also written `text[count]`.")
        .examples(&[("Right('chocolate', 4)", "late")]),
    Function::new("Trim(text)", || vec![writer(trim)])
        .help("Removes blanks and tabs from both ends, and reduces each run of them inside to one.")
        .examples(&[("Trim('  a   b ')", "a b")]),
    Function::new("TrimLeadingTrailing(text)", || vec![scalar(trim_ends)])
        .help("Removes blanks and tabs from both ends.")
        .examples(&[("TrimLeadingTrailing('  a   b ')", "a   b")]),
];

fn up_case(out: &mut String, text: &str) {
    out.extend(text.chars().flat_map(char::to_uppercase));
}

fn down_case(out: &mut String, text: &str) {
    out.extend(text.chars().flat_map(char::to_lowercase));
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
fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

#[inline]
fn trim_ends(text: &str) -> &str {
    // One blank at an end is common and unpredictable, so it is dropped without a branch.
    let bytes = text.as_bytes();
    let [first, .., last] = *bytes else { return text.trim_matches([' ', '\t']) };
    let (start, end) = (usize::from(is_blank(first)), bytes.len() - usize::from(is_blank(last)));
    if is_blank(bytes[start]) | is_blank(bytes[end - 1]) { text.trim_matches([' ', '\t']) } else { &text[start..end] }
}

fn trim(out: &mut String, text: &str) {
    let (text, mut start) = (trim_ends(text), 0);
    for (at, pair) in text.as_bytes().windows(2).enumerate() {
        if is_blank(pair[0]) && is_blank(pair[1]) {
            out.push_str(&text[start..at + 1]);
            start = at + 2;
        }
    }
    out.push_str(&text[start..]);
}
