//! Dates with the month's name or the year last, and times of a twelve-hour clock.

use serde::{Deserialize, Serialize};
use tutti_record::Type;
use tutti_record::calendar::{MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND, MONTHS, WEEKDAYS, day_number};
use tutti_record::text::{read, write};

use super::{Doubt, Spelling};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// As in `3rd of May 2026 at 9:00`, and the `T` before a time.
const FILLERS: [&str; 7] = ["st", "nd", "rd", "th", "of", "at", "t"];

#[derive(Clone, Copy)]
enum Part {
    /// With its count of digits.
    Number(u32, usize),
    Month(u32),
}

impl Spelling {
    pub(super) fn respell_moment(&self, text: &[u8], ty: &Type, plain: &mut Vec<u8>) -> Result<(), Doubt> {
        let (day, clock) = match &self.format {
            Some(format) => format.read(text, true).map(|(day, clock)| (day.0, clock.0)).map_err(Doubt::Format)?,
            None => {
                let hour = memchr::memchr(b':', text).map_or(text.len(), |colon| {
                    text[..colon].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |before| before + 1)
                });
                let day = match ty {
                    Type::Time { .. } => (hour == 0).then_some(0).ok_or(Doubt::Unknown)?,
                    _ => self.day(&text[..hour])?,
                };
                (day, if hour < text.len() { clock(&text[hour..])? } else { 0 })
            }
        };
        let (mut slot, has_fraction): (write::Slot, _) = ([0; _], clock % MICROSECONDS_PER_SECOND != 0);
        let length = match ty {
            Type::Time { .. } => write::time(&mut slot, clock, has_fraction),
            Type::Date if clock == 0 => write::date(&mut slot, day),
            _ => write::timestamp(&mut slot, i64::from(day) * MICROSECONDS_PER_DAY + clock, has_fraction),
        };
        plain.extend_from_slice(&slot[..length]);
        Ok(())
    }

    fn day(&self, text: &[u8]) -> Result<i32, Doubt> {
        use Part::{Month, Number};
        let (parts, count) = parts(text).ok_or(Doubt::Unknown)?;
        let dotted = (self.dotted_dates && text.contains(&b'.')).then_some(DateOrder::DayFirst);
        let (year, month, day) = match parts[..count] {
            // Read with the year last, these would be from before 1300.
            [Number(all @ 19_000_000..21_000_000, 8)] => (all / 10_000, all / 100 % 100, all % 100),
            [Number(_, 5)] | [Number(_, 5), Number(..)] => return Err(Doubt::Serial),
            [Number(year, 4), Number(month, ..=2) | Month(month), Number(day, ..=2)]
            | [Number(day, ..=2), Month(month), Number(year, 4)]
            | [Month(month), Number(day, ..=2), Number(year, 4)] => (year, month, day),
            [Number(first, ..=2), Number(second, ..=2), Number(year, 4)] => {
                let (month, day) = match self.date_order.or(dotted) {
                    Some(DateOrder::DayFirst) => (second, first),
                    Some(DateOrder::MonthFirst) => (first, second),
                    None if first.min(second) == 0 || first == second || first.max(second) > 12 => {
                        (first.min(second), first.max(second))
                    }
                    None => return Err(Doubt::DayOrMonth),
                };
                if month > 12 && day_number(year, day, month).is_some() {
                    return Err(Doubt::OtherOrder);
                }
                (year, month, day)
            }
            [Number(_, ..=2) | Month(_), Number(_, ..=2) | Month(_), Number(_, 2)] => return Err(Doubt::Century),
            _ => return Err(Doubt::Unknown),
        };
        day_number(year, month, day).ok_or(Doubt::Unknown)
    }
}

/// The place of a name, which may be cut to three letters or more, in a list.
fn place_among(names: &[&str], word: &[u8]) -> Option<u32> {
    let is_meant = |name: &str| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.iter().position(|name| word.len() >= 3 && is_meant(name)).map(|place| place as u32 + 1)
}

/// Up to three numbers and names of months, and how many there are.
fn parts(text: &[u8]) -> Option<([Part; 3], usize)> {
    let (mut parts, mut count) = ([Part::Month(0); 3], 0);
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    for word in text.chunk_by(|one, other| kind(one) == kind(other)) {
        let part = match kind(&word[0]) {
            (true, _) => Part::Number(str::from_utf8(word).ok()?.parse().ok()?, word.len()),
            (_, true) if count > 0 && FILLERS.iter().any(|filler| word.eq_ignore_ascii_case(filler.as_bytes())) => {
                continue;
            }
            (_, true) if count == 0 && place_among(&WEEKDAYS, word).is_some() => continue,
            (_, true) => Part::Month(place_among(&MONTHS, word)?),
            _ if word.iter().all(|byte| b" -/.,".contains(byte)) => continue,
            _ => return None,
        };
        *parts.get_mut(count)? = part;
        count += 1;
    }
    Some((parts, count))
}

/// Microseconds since midnight.
fn clock(text: &[u8]) -> Result<i64, Doubt> {
    const HOUR: i64 = MICROSECONDS_PER_DAY / 24;
    let length = text.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.' | b',')).count();
    let digits: Vec<u8> = text[..length].iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
    let time = read::time(&digits, true).map_err(|_| Doubt::Unknown)?;
    let is_on_dial = (HOUR..13 * HOUR).contains(&time);
    let rest = String::from_utf8_lossy(&text[length..]).to_ascii_lowercase();
    match rest.trim_start() {
        "" => Ok(time),
        "am" | "a.m." if is_on_dial => Ok(time % (12 * HOUR)),
        "pm" | "p.m." if is_on_dial => Ok(time % (12 * HOUR) + 12 * HOUR),
        zone if zone == "z" || ["+", "-", "utc", "gmt"].iter().any(|start| zone.starts_with(start)) => Err(Doubt::Zone),
        _ => Err(Doubt::Unknown),
    }
}
