//! One value from its plain text. Blanks around it are ignored; nothing is ever rounded or cut.

use crate::calendar::{self, MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND};
use crate::{Length, MAX_DECIMAL_DIGITS, Type};

/// Why some text is not a value of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Empty,
    Malformed,
    OutOfRange,
    TooPrecise,
    TooLong,
    NotUtf8,
}

impl Unreadable {
    /// A sentence about `text`, which was meant to be a `ty`.
    pub fn describe(self, text: &[u8], ty: &Type) -> String {
        let text = super::excerpt(text);
        match self {
            Self::Empty => format!("the value is empty, but the column is {ty}, not nullable"),
            Self::Malformed => format!("{text} is not a valid {ty}"),
            Self::OutOfRange => format!("{text} is out of range for {ty}"),
            Self::TooPrecise => format!("{text} has more digits after the point than {ty} holds"),
            Self::TooLong => format!("{text} is too long for {ty}"),
            Self::NotUtf8 => format!("{text} is not valid UTF-8"),
        }
    }

    /// What to change so that such text is accepted.
    pub fn advice(self, ty: &Type) -> String {
        match (self, ty) {
            (Self::Empty, _) => format!("declare the column `nullable {ty}`"),
            (Self::Malformed, ty) if let Some(example) = example_of(ty) => {
                format!("write {example}, or read a string and convert it")
            }
            (Self::Malformed, Type::Bool) => "write `true` or `false`".into(),
            (Self::Malformed, ty) if ty.is_integer() => {
                "write whole numbers as -1234, declare a `decimal[12,2]` for fractions, or read a string and convert it"
                    .into()
            }
            (Self::Malformed, _) => "write numbers as -1234.5, or read a string and convert it".into(),
            (Self::TooPrecise, Type::Time { microseconds: false } | Type::Timestamp { microseconds: false }) => {
                format!("declare the column `{ty}[microseconds]`")
            }
            (Self::NotUtf8, _) => "save the file as UTF-8, or declare the column `raw`".into(),
            (Self::OutOfRange | Self::TooPrecise | Self::TooLong, _) => "declare a wider type".into(),
        }
    }
}

fn example_of(ty: &Type) -> Option<&'static str> {
    match ty {
        Type::Date => Some("dates as 2024-12-31"),
        Type::Time { .. } => Some("times as 23:59:59"),
        Type::Timestamp { .. } => Some("timestamps as 2024-12-31 23:59:59"),
        _ => None,
    }
}

/// What to do about a date or time that a job or a command line spells, and that cannot be read.
pub fn advice_for_constant(ty: &Type) -> Option<String> {
    example_of(ty).map(|example| format!("write {example}, with each part in its range"))
}

type Read<T> = Result<T, Unreadable>;

fn trimmed(text: &[u8]) -> Read<&[u8]> {
    Some(text.trim_ascii()).filter(|text| !text.is_empty()).ok_or(Unreadable::Empty)
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn split_at_byte(text: &[u8], is_mark: impl Fn(u8) -> bool) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|&byte| is_mark(byte)) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

/// One to nine digits.
fn digits(text: &[u8]) -> Read<u32> {
    if !(1..=9).contains(&text.len()) || !text.iter().all(u8::is_ascii_digit) {
        return Err(Unreadable::Malformed);
    }
    Ok(text.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
}

/// The number times ten to the `scale`, of at most 38 digits. A scale of zero reads an integer.
pub fn exact(text: &[u8], scale: u8) -> Read<i128> {
    let (negative, number) = split_sign(trimmed(text)?);
    let (number, exponent) = split_at_byte(number, |byte| byte == b'e' || byte == b'E');
    let exponent = match exponent.map(split_sign) {
        // Spreadsheets round long identifiers into this form, so an integer must be spelled out.
        Some(_) if scale == 0 => return Err(Unreadable::Malformed),
        Some((negative, size)) => i64::from(digits(size)?) * if negative { -1 } else { 1 },
        None => 0,
    };
    let (whole, fraction) = split_at_byte(number, |byte| byte == b'.');
    let fraction = fraction.unwrap_or_default();
    let all_digits = || whole.iter().chain(fraction);
    // `1.000` is a thousand to much of the world, so it is no integer.
    let may_be_thousands = scale == 0 && fraction.len() == 3 && (1..=3).contains(&whole.len()) && whole[0] != b'0';
    if whole.len() + fraction.len() == 0 || !all_digits().all(u8::is_ascii_digit) || may_be_thousands {
        return Err(Unreadable::Malformed);
    }
    let kept = whole.len() as i64 + exponent + i64::from(scale);
    let mut value: i128 = 0;
    for (place, digit) in (0..).zip(all_digits()) {
        if place < kept {
            let next = value.checked_mul(10).and_then(|value| value.checked_add((digit - b'0').into()));
            value = next.ok_or(Unreadable::OutOfRange)?;
        } else if *digit != b'0' {
            return Err(Unreadable::TooPrecise);
        }
    }
    if value != 0 {
        let zeros = (kept - (whole.len() + fraction.len()) as i64).clamp(0, 64) as u32;
        value = 10_i128.checked_pow(zeros).and_then(|unit| value.checked_mul(unit)).ok_or(Unreadable::OutOfRange)?;
    }
    if value >= 10_i128.pow(MAX_DECIMAL_DIGITS.into()) {
        return Err(Unreadable::OutOfRange);
    }
    Ok(if negative { -value } else { value })
}

pub fn float<F: fast_float2::FastFloat + Into<f64>>(text: &[u8]) -> Read<F> {
    let text = trimmed(text)?;
    let value: F = fast_float2::parse(text).map_err(|_| Unreadable::Malformed)?;
    let overflowed = value.into().is_infinite() && text.iter().any(u8::is_ascii_digit);
    if overflowed { Err(Unreadable::OutOfRange) } else { Ok(value) }
}

pub fn boolean(text: &[u8]) -> Read<bool> {
    let text = trimmed(text)?;
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if is_one_of(["true", "1", "t", "yes", "y"]) {
        Ok(true)
    } else if is_one_of(["false", "0", "f", "no", "n"]) {
        Ok(false)
    } else {
        Err(Unreadable::Malformed)
    }
}

/// A date with the year first, which is never ambiguous: `2024-02-09`, `2024/2/9`.
fn date_only(text: &[u8]) -> Read<i32> {
    let Some((year, [mark @ (b'-' | b'/' | b'.'), rest @ ..])) = text.split_at_checked(4) else {
        return Err(Unreadable::Malformed);
    };
    let (month, day) = split_at_byte(rest, |byte| byte == *mark);
    let day = day.filter(|day| day.len() <= 2 && month.len() <= 2).ok_or(Unreadable::Malformed)?;
    calendar::day_number(digits(year)?, digits(month)?, digits(day)?).ok_or(Unreadable::Malformed)
}

/// Days since 1970-01-01. A time of midnight may follow, as spreadsheets and databases write it.
pub fn date(text: &[u8]) -> Read<i32> {
    match timestamp(text, true)? {
        midnight if midnight % MICROSECONDS_PER_DAY == 0 => Ok((midnight / MICROSECONDS_PER_DAY) as i32),
        _ => Err(Unreadable::Malformed),
    }
}

/// Microseconds since midnight, from `13:45`, `13:45:00` or `13:45:00.25`.
pub fn time(text: &[u8], microseconds: bool) -> Read<i64> {
    let (clock, fraction) = split_at_byte(trimmed(text)?, |byte| byte == b'.');
    let (hour, rest) = split_at_byte(clock, |byte| byte == b':');
    let (minute, second): (&[u8], &[u8]) = match rest {
        Some(minute @ [_, _]) if fraction.is_none() => (minute, b"0"),
        Some(rest @ [_, _, b':', _, _]) => (&rest[..2], &rest[3..]),
        _ => return Err(Unreadable::Malformed),
    };
    let (hour, minute, second) = (digits(hour)?, digits(minute)?, digits(second)?);
    if hour > 23 || minute > 59 || second > 59 {
        return Err(Unreadable::Malformed);
    }
    let nanoseconds = match fraction {
        Some(fraction) => digits(fraction)? * 10_u32.pow(9 - fraction.len() as u32),
        None => 0,
    };
    if !nanoseconds.is_multiple_of(if microseconds { 1000 } else { 1_000_000_000 }) {
        return Err(Unreadable::TooPrecise);
    }
    Ok(i64::from(hour * 3600 + minute * 60 + second) * MICROSECONDS_PER_SECOND + i64::from(nanoseconds / 1000))
}

/// Microseconds since 1970-01-01: a date, and optionally a blank or `T` and a time.
pub fn timestamp(text: &[u8], microseconds: bool) -> Read<i64> {
    let (day, clock) = split_at_byte(trimmed(text)?, |byte| byte == b' ' || byte == b'T');
    let midnight = i64::from(date_only(day)?) * MICROSECONDS_PER_DAY;
    match clock {
        Some([]) => Err(Unreadable::Malformed),
        Some(clock) => Ok(midnight + time(clock, microseconds)?),
        None => Ok(midnight),
    }
}

/// How many pad characters a value of `units` characters or bytes needs.
pub fn padding(units: usize, length: Length) -> Read<usize> {
    match length {
        Length::Unbounded => Ok(0),
        Length::Max(max) => (max as usize).checked_sub(units).map(|_| 0).ok_or(Unreadable::TooLong),
        Length::Fixed(fixed) => (fixed as usize).checked_sub(units).ok_or(Unreadable::TooLong),
    }
}
