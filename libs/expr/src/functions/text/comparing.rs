//! Comparing strings, and testing what they are made of.

use std::cmp::Ordering;

use rphonetic::{Encoder, Soundex};

use crate::adapter::{Call, Chars, Fault, Function, Prepare, Prepared, scalar, writer};

pub const FUNCTIONS: &[Function] = &[
    Function::new("Compare(left, right, [justification])", || {
        vec![
            scalar(|left: &str, right: &str| in_order(left, right) as i32),
            scalar(|left: &str, right: &str, justification: Prepared<Justification>| {
                justification.0(left, right) as i32
            }),
        ]
    })
    .aliases(&["StrCmp", "StringCompare"])
    .help("-1, 0 or 1 as `left` sorts before, with or after `right`. With `R`, runs of digits count by their value.")
    .examples(&[("Compare('AB99', 'AB100', 'L')", "1"), ("Compare('AB99', 'AB100', 'R')", "-1")]),
    Function::new("CompareNoCase(left, right)", || {
        vec![scalar(|left: &str, right: &str| in_any_case(left, right) as i8)]
    })
    .help("The same, ignoring case.")
    .examples(&[("CompareNoCase('Éclair', 'éCLAIR')", "0")]),
    Function::new("CompareNum(left, right, count)", || {
        vec![scalar(|left: Chars, right: Chars, count: i64| {
            in_order(left.slice(0, count), right.slice(0, count)) as i8
        })]
    })
    .help("Compares the first `count` characters.")
    .examples(&[("CompareNum('Chocolate', 'Choccy Treat', 4)", "0")]),
    Function::new("CompareNumNoCase(left, right, count)", || {
        vec![scalar(|left: Chars, right: Chars, count: i64| {
            in_any_case(left.slice(0, count), right.slice(0, count)) as i8
        })]
    })
    .help("The same, ignoring case.")
    .examples(&[("CompareNumNoCase('chocolate', 'Choccy Treat', 5)", "1")]),
    Function::new("Alpha(text)", || {
        vec![scalar(|text: &str| !text.is_empty() && text.chars().all(char::is_alphabetic))]
    })
    .help("Whether the text is one or more letters.")
    .examples(&[("Alpha('café')", "true"), ("Alpha('red roses')", "false")]),
    Function::new("AlNum(text)", || {
        vec![scalar(|text: &str| !text.is_empty() && text.chars().all(char::is_alphanumeric))]
    })
    .help("Whether the text is one or more letters and digits.")
    .examples(&[("AlNum('12redroses')", "true")]),
    Function::new("Soundex(text, [unused])", || {
        vec![writer(|out: &mut String, text: &str, _: Option<i64>| {
            // The library panics on other letters.
            out.push_str(&Soundex::default().encode(&text.replace(|c: char| !c.is_ascii_alphabetic(), "")));
        })]
    })
    .help("The American Soundex code of the letters A to Z in the text; empty if it has none.")
    .examples(&[("Soundex('Griffin')", "G615"), ("Soundex('Müller')", "M460")]),
];

/// Most strings differ in their first byte, which spares the call to compare them.
#[inline]
fn in_order(left: &str, right: &str) -> Ordering {
    left.as_bytes().first().cmp(&right.as_bytes().first()).then_with(|| left.cmp(right))
}

#[inline]
fn in_any_case(left: &str, right: &str) -> Ordering {
    fn lowered(text: &str) -> impl Iterator<Item = char> {
        text.chars().flat_map(char::to_lowercase)
    }
    for (one, other) in left.bytes().zip(right.bytes()) {
        if !(one | other).is_ascii() {
            return lowered(left).cmp(lowered(right));
        } else if !one.eq_ignore_ascii_case(&other) {
            return one.to_ascii_lowercase().cmp(&other.to_ascii_lowercase());
        }
    }
    left.len().cmp(&right.len())
}

struct Justification(fn(&str, &str) -> Ordering);

impl Prepare for Justification {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        match text {
            "L" | "l" => Ok(Self(in_order)),
            "R" | "r" => Ok(Self(by_value)),
            _ => Err(Fault::row("the justification must be L or R")),
        }
    }
}

fn by_value(left: &str, right: &str) -> Ordering {
    /// A run of digits sorts where a digit would, then by how many digits matter, then by those.
    fn keys(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        text.as_bytes().chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit()).map(|run| {
            let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
            if run[0].is_ascii_digit() { (b'0', digits.len(), digits) } else { (run[0], 0, run) }
        })
    }
    keys(left).cmp(keys(right))
}
