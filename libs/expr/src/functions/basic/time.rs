//! The `MT` code.

use std::fmt::Write;

use tutti_record::decimal::{Decimal, Rounding};

use super::cursor::Cursor;

#[derive(Default)]
pub struct TimeCode {
    /// What follows a time on the twelve-hour clock.
    halves: Option<[&'static str; 2]>,
    suppress_zero: bool,
    seconds: bool,
    separator: Option<char>,
}

impl TimeCode {
    pub fn parse(code: &str) -> Option<Self> {
        let (mut code, mut parsed) = (Cursor(code), Self::default());
        while let Some(option) = code.next_if(|c| "HPZS".contains(c)) {
            match option {
                'H' => parsed.halves = parsed.halves.or(Some(["am", "pm"])),
                'P' => parsed.halves = Some(["AM", "PM"]),
                'Z' => parsed.suppress_zero = true,
                _ => parsed.seconds = true,
            }
        }
        parsed.separator = code.next_if(|c| !c.is_ascii_digit());
        code.finish(parsed)
    }

    pub fn write(&self, out: &mut String, stored: &str) -> Option<()> {
        let seconds = Decimal::parse(stored, 0, Rounding::Floor).ok()?.unscaled.rem_euclid(86_400) as usize;
        let (hour, separator) = (seconds / 3600, self.separator.unwrap_or(':'));
        let shown = if self.halves.is_some() { (hour + 11) % 12 + 1 } else { hour };
        let digits = if self.suppress_zero { 1 } else { 2 };
        write!(out, "{shown:0digits$}{separator}{:02}", seconds / 60 % 60).ok()?;
        if self.seconds {
            write!(out, "{separator}{:02}", seconds % 60).ok()?;
        }
        out.extend(self.halves.map(|halves| halves[hour / 12]));
        Some(())
    }
}

/// The seconds of `9`, `9:30pm` or `21.30.05`, whatever the code's options.
pub fn read(text: &str) -> Option<u32> {
    let text = text.trim();
    let clock = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let mut parts = clock.trim_end().split(|c: char| !c.is_ascii_digit());
    let mut next = |limit: u32| parts.next().map_or(Some(0), |part| part.parse().ok().filter(|value| *value < limit));
    let (hour, minute, second) = (next(24)?, next(60)?, next(60)?);
    let hour = match (text[clock.len()..].to_ascii_uppercase().as_str(), hour) {
        ("", _) => hour,
        ("A" | "AM", 1..=12) => hour % 12,
        ("P" | "PM", 1..=12) => hour % 12 + 12,
        _ => return None,
    };
    parts.next().is_none().then_some(hour * 3600 + minute * 60 + second)
}
