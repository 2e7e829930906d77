//! Reading text in a layout.

use tutti_record::calendar::{day_number, is_leap_year};

use super::{FIELDS, Field, Item, Layout};
use crate::adapter::{Date, Time};
use crate::functions::time::calendar::time_of;

/// Why text is not in a layout.
pub type Mismatch = &'static str;

const UNLIKE: Mismatch = "the text does not have that format";

/// Takes from `least` to `most` digits; returns their value and count.
#[inline(always)]
fn digits(text: &mut &[u8], least: u8, most: u8) -> Option<(u32, u8)> {
    let (mut value, mut count) = (0, 0);
    while count < most
        && let [digit @ b'0'..=b'9', rest @ ..] = *text
    {
        (value, count, *text) = (value * 10 + u32::from(digit - b'0'), count + 1, rest);
    }
    (count >= least).then_some((value, count))
}

#[inline(always)]
fn two_digits(text: &mut &[u8]) -> Option<u32> {
    let [tens @ b'0'..=b'9', ones @ b'0'..=b'9', rest @ ..] = *text else { return None };
    *text = rest;
    Some(u32::from(tens - b'0') * 10 + u32::from(ones - b'0'))
}

fn skip_blanks(text: &mut &[u8], most: usize) {
    *text = &text[text.iter().take(most).take_while(|&&byte| byte == b' ').count()..];
}

fn name(text: &mut &[u8], names: &[String]) -> Option<u32> {
    if names.iter().any(|name| name.starts_with(' ')) {
        skip_blanks(text, usize::MAX);
    }
    let is_next = |name: &[u8]| text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    let index = names.iter().position(|name| is_next(name.as_bytes().trim_ascii()))?;
    let name = names[index].trim_ascii_start();
    *text = &text[name.trim_ascii_end().len()..];
    skip_blanks(text, name.len() - name.trim_ascii_end().len());
    Some(index as u32 + 1)
}

fn microseconds(text: &mut &[u8], mark: Option<u8>, most: u8, reads_fewer: bool) -> Option<u32> {
    if mark.is_some() {
        if text.first() != mark.as_ref() {
            return Some(0);
        }
        *text = &text[1..];
    }
    let (value, count) = digits(text, if reads_fewer { 1 } else { most }, most)?;
    Some(value * 10_u32.pow(6 - u32::from(if mark.is_some() { count } else { most })))
}

impl Layout {
    /// Refuses a layout that cannot be read or, if `strict`, one that would have to be guessed at.
    pub fn check_readable(&self, strict: bool) -> Result<(), String> {
        let both = |one, other| self.has(one) && self.has(other);
        let repeats = self.fields().count() != self.fields.count_ones() as usize;
        if repeats || both(Field::Year, Field::ShortYear) || both(Field::Hour, Field::ClockHour) {
            Err("the format gives one part twice; %mm is the month and %nn the minute".into())
        } else if strict && self.has(Field::ShortYear) && self.century.is_none() {
            Err("%yy does not say which century is meant; write the first year, as in %2000yy or %1950yy".into())
        } else if strict && self.has(Field::ClockHour) && !self.has(Field::Half) {
            Err("%HH counts 12 hours, so it needs %aa; %hh counts 24".into())
        } else {
            Ok(())
        }
    }

    /// A layout without a whole date gives 1970-01-01, and parts of the time that it lacks are zero.
    /// Unless `strict`, text after the end is ignored, and so are tags that add nothing.
    #[inline]
    pub fn read(&self, mut text: &[u8], strict: bool) -> Result<(Date, Time), Mismatch> {
        let values = self.scan(&mut text).ok_or(UNLIKE)?;
        if strict && !text.is_empty() && !text.trim_ascii().is_empty() {
            return Err("there is more text than the format reads");
        }
        let date = if self.has_whole_date() { self.date(&values).ok_or("there is no such date")? } else { Date(0) };
        let time = self.time(&values).ok_or("there is no such time")?;
        if strict && self.has_checks() && !self.agrees(&values, date, time) {
            return Err("the parts of the text contradict each other");
        }
        Ok((date, time))
    }

    #[inline(always)]
    fn scan(&self, text: &mut &[u8]) -> Option<[u32; FIELDS]> {
        let mut values = [0; FIELDS];
        for item in &self.items {
            match *item {
                Item::Literal(byte) => *text = text.strip_prefix(&[byte])?,
                Item::Number { field, digits: 2, reads_fewer: false, .. } => values[field as usize] = two_digits(text)?,
                Item::Number { field, digits: 4, reads_fewer: false, .. } => {
                    values[field as usize] = two_digits(text)? * 100 + two_digits(text)?;
                }
                Item::Number { field, digits: most, reads_fewer, .. } => {
                    skip_blanks(text, if reads_fewer { most.into() } else { 0 });
                    values[field as usize] = digits(text, if reads_fewer { 1 } else { most }, most)?.0;
                }
                Item::Name { field, ref names } => values[field as usize] = name(text, names)?,
                Item::Fraction { mark, digits, reads_fewer } => {
                    values[Field::Microsecond as usize] = microseconds(text, mark, digits, reads_fewer)?;
                }
            }
        }
        Some(values)
    }

    #[inline(always)]
    fn date(&self, values: &[u32; FIELDS]) -> Option<Date> {
        let value = |field: Field| values[field as usize];
        let year = if self.has(Field::Year) {
            value(Field::Year)
        } else {
            let first = self.century.unwrap_or(1900);
            first + (value(Field::ShortYear) + 100 - first % 100) % 100
        };
        if self.has(Field::Month) && self.has(Field::Day) {
            return day_number(year, value(Field::Month), value(Field::Day)).map(Date);
        }
        let day = Some(value(Field::YearDay)).filter(|day| (1..=365 + u32::from(is_leap_year(year))).contains(day))?;
        Some(Date(day_number(year, 1, 1)? + day as i32 - 1))
    }

    #[inline(always)]
    fn time(&self, values: &[u32; FIELDS]) -> Option<Time> {
        let value = |field: Field| i64::from(values[field as usize]);
        let hour = match (value(Field::ClockHour), value(Field::Half)) {
            _ if !self.has(Field::ClockHour) => value(Field::Hour),
            (hour @ 1..=12, 0) => hour,
            (hour @ 1..=12, half) => hour % 12 + 12 * (half - 1),
            _ => return None,
        };
        time_of(hour, value(Field::Minute), value(Field::Second), value(Field::Microsecond)).ok()
    }

    #[inline]
    fn has_checks(&self) -> bool {
        use Field::*;
        [SundayWeekday, Weekday, Week, YearDay, Half].iter().any(|&field| self.has(field))
    }

    fn agrees(&self, values: &[u32; FIELDS], date: Date, time: Time) -> bool {
        let checked = |field: &Field| !field.is_of_date() || self.has_whole_date();
        self.fields().filter(checked).all(|field| values[field as usize] == field.of(date, time))
    }
}
