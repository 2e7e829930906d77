//! The codes that work on characters, fields and bases.

use std::fmt::Write;

use super::cursor::Cursor;

pub enum Characters {
    Keep(fn(char) -> bool),
    Map(fn(&str) -> String),
    /// A whole number in another base. `reversed` swaps the directions.
    Base {
        base: u32,
        reversed: bool,
    },
    /// Each character as `digits` digits.
    Codes {
        base: u32,
        digits: usize,
        reversed: bool,
    },
    Group {
        skip: usize,
        delimiter: char,
        count: usize,
    },
    Length,
    LengthIn(usize, usize),
}

impl Characters {
    pub fn parse(code: &str) -> Option<Self> {
        Some(match code {
            "MCA" => Self::Keep(char::is_alphabetic),
            "MC/A" => Self::Keep(|c| !c.is_alphabetic()),
            "MCN" => Self::Keep(|c| c.is_ascii_digit()),
            "MC/N" => Self::Keep(|c| !c.is_ascii_digit()),
            "MCM" => Self::Keep(|c| !c.is_ascii()),
            "MC/M" => Self::Keep(|c| c.is_ascii()),
            "MCU" => Self::Map(str::to_uppercase),
            "MCL" => Self::Map(str::to_lowercase),
            "MCT" => Self::Map(title_case),
            "MCP" => Self::Map(|text| text.replace(char::is_control, ".")),
            "MB" => Self::Base { base: 2, reversed: false },
            "MO" => Self::Base { base: 8, reversed: false },
            "MX" | "MCD" | "MCDX" => Self::Base { base: 16, reversed: false },
            "MCX" | "MCXD" => Self::Base { base: 16, reversed: true },
            "MB0C" => Self::Codes { base: 2, digits: 8, reversed: false },
            "MO0C" => Self::Codes { base: 8, digits: 3, reversed: false },
            "MX0C" | "MY" => Self::Codes { base: 16, digits: 2, reversed: code == "MY" },
            "MU0C" => Self::Codes { base: 16, digits: 4, reversed: false },
            "L" | "L0" => Self::Length,
            _ => return Self::parse_with_numbers(Cursor(code)),
        })
    }

    fn parse_with_numbers(mut code: Cursor) -> Option<Self> {
        let parsed = if code.eat("G") {
            let skip = code.number().unwrap_or(0);
            Self::Group { skip, delimiter: code.next_if(|_| true)?, count: code.number()? }
        } else {
            let first = code.eat("L").then(|| code.number())??;
            if code.eat(",") { Self::LengthIn(first, code.number()?) } else { Self::LengthIn(0, first) }
        };
        code.finish(parsed)
    }

    pub fn convert(&self, out: &mut String, text: &str, inward: bool) -> Option<()> {
        match *self {
            Self::Length => write!(out, "{}", text.chars().count()).ok()?,
            _ if text.is_empty() => {}
            Self::Keep(is_kept) => out.extend(text.chars().filter(|&c| is_kept(c))),
            Self::Map(map) => out.push_str(&map(text)),
            Self::Base { base, reversed } if inward != reversed => {
                write!(out, "{}", u64::from_str_radix(text.trim(), base).ok()?).ok()?;
            }
            Self::Base { base, .. } => write_in_base(out, text.trim().parse().ok()?, base, 1)?,
            Self::Codes { base, digits, reversed } if inward != reversed => {
                for chunk in text.as_bytes().chunks(digits) {
                    let chunk = std::str::from_utf8(chunk).ok().filter(|chunk| chunk.len() == digits)?;
                    out.push(char::from_u32(u32::from_str_radix(chunk, base).ok()?)?);
                }
            }
            Self::Codes { base, digits, .. } => {
                for c in text.chars() {
                    let code = Some(u64::from(c)).filter(|&code| code < u64::from(base).pow(digits as u32))?;
                    write_in_base(out, code, base, digits)?;
                }
            }
            Self::Group { skip, delimiter, count } => {
                for (index, field) in text.split(delimiter).skip(skip).take(count).enumerate() {
                    out.extend((index > 0).then_some(delimiter));
                    out.push_str(field);
                }
            }
            Self::LengthIn(least, most) => out.extend((least..=most).contains(&text.chars().count()).then_some(text)),
        }
        Some(())
    }
}

fn write_in_base(out: &mut String, number: u64, base: u32, digits: usize) -> Option<()> {
    match base {
        2 => write!(out, "{number:0digits$b}"),
        8 => write!(out, "{number:0digits$o}"),
        _ => write!(out, "{number:0digits$X}"),
    }
    .ok()
}

fn title_case(text: &str) -> String {
    let word = |word: &str| {
        let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
        first.to_uppercase() + &rest.to_lowercase()
    };
    text.split_inclusive([' ', '\t']).map(word).collect()
}
