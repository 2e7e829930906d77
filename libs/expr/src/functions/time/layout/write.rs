//! Writing text in a layout.

use tutti_record::calendar::year_month_day;
use tutti_record::decimal::power_of_ten;

use super::{Field, Item, Layout};
use crate::adapter::{Date, Time};
use crate::functions::time::calendar::{iso_week, parts_of, weekday, year_day};

impl Field {
    #[inline]
    pub(super) fn of(self, date: Date, time: Time) -> u32 {
        match self {
            Self::Year => year_month_day(date.0).0,
            Self::ShortYear => year_month_day(date.0).0 % 100,
            Self::Month => year_month_day(date.0).1,
            Self::Day => year_month_day(date.0).2,
            Self::YearDay => year_day(date),
            Self::SundayWeekday => (weekday(date) + 1) % 7 + 1,
            Self::Weekday => weekday(date) + 1,
            Self::Week => iso_week(date),
            Self::Hour => parts_of(time)[0],
            Self::ClockHour => (parts_of(time)[0] + 11) % 12 + 1,
            Self::Half => parts_of(time)[0] / 12 + 1,
            Self::Minute => parts_of(time)[1],
            Self::Second => parts_of(time)[2],
            Self::Microsecond => parts_of(time)[3],
        }
    }
}

#[inline(always)]
fn pair(value: u32) -> [u8; 2] {
    [b'0' + (value / 10 % 10) as u8, b'0' + (value % 10) as u8]
}

#[inline(always)]
fn push_digits(out: &mut Vec<u8>, value: u32, digits: u32) {
    match digits {
        2 => out.extend_from_slice(&pair(value)),
        4 => out.extend_from_slice([pair(value / 100), pair(value % 100)].as_flattened()),
        _ => out.extend((0..digits).rev().map(|place| b'0' + (value / 10_u32.pow(place) % 10) as u8)),
    }
}

impl Layout {
    /// Appends UTF-8.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, date: Date, time: Time) {
        for item in &self.items {
            match *item {
                Item::Literal(byte) => out.push(byte),
                Item::Number { field, digits, writes_fewer, .. } => {
                    let value = field.of(date, time);
                    push_digits(out, value, if writes_fewer { value.max(1).ilog10() + 1 } else { digits.into() });
                }
                Item::Name { field, ref names } => {
                    let name = names.get(field.of(date, time) as usize - 1);
                    out.extend_from_slice(name.map_or(&[], String::as_bytes));
                }
                Item::Fraction { mark, digits, .. } => {
                    out.extend(mark);
                    push_digits(out, parts_of(time)[3] / 10_u32.pow(6 - u32::from(digits)), digits.into());
                }
            }
        }
    }

    /// What it writes, as a number. The layout has at most 38 [`Layout::digits`].
    #[inline]
    pub fn number(&self, date: Date, time: Time) -> i128 {
        self.items.iter().fold(0, |number, item| {
            let (digits, value) = match *item {
                Item::Literal(digit) => (1, u32::from(digit & 15)),
                Item::Number { field, digits, .. } => (digits, field.of(date, time)),
                Item::Fraction { digits, .. } => (digits, parts_of(time)[3] / 10_u32.pow(6 - u32::from(digits))),
                Item::Name { .. } => (0, 0),
            };
            number.wrapping_mul(power_of_ten(digits)).wrapping_add(value.into())
        })
    }
}
