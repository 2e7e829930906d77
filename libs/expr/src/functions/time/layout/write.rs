//! Writing text in a layout.

use tutti_record::calendar::year_month_day;
use tutti_record::decimal::power_of_ten;

use super::{Field, Item, Layout};
use crate::adapter::{Date, Time};
use crate::functions::time::calendar::{iso_week, parts_of, weekday, year_day};

impl Field {
    #[inline(never)]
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

/// Returns where the digits end.
#[inline(always)]
fn put_digits(room: &mut [u8], at: usize, mut value: u32, digits: usize) -> usize {
    match digits {
        2 => room[at..at + 2].copy_from_slice(&pair(value)),
        4 => room[at..at + 4].copy_from_slice([pair(value / 100), pair(value % 100)].as_flattened()),
        _ => room[at..at + digits]
            .iter_mut()
            .rev()
            .for_each(|digit| (*digit, value) = (b'0' + (value % 10) as u8, value / 10)),
    }
    at + digits
}

impl Layout {
    /// Appends UTF-8.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, date: Date, time: Time) {
        let ((year, month, day), [hour, minute, second, microsecond]) = (year_month_day(date.0), parts_of(time));
        let value = |field: Field| match field {
            Field::Year => year,
            Field::Month => month,
            Field::Day => day,
            Field::Hour => hour,
            Field::Minute => minute,
            Field::Second => second,
            _ => field.of(date, time),
        };
        let mut end = out.len();
        out.resize(end + self.most_bytes, 0);
        let room = &mut out[..];
        for item in &self.items {
            end = match *item {
                Item::Literal(byte) => {
                    room[end] = byte;
                    end + 1
                }
                Item::Number { field, digits, writes_fewer: false, .. } => {
                    put_digits(room, end, value(field), digits.into())
                }
                Item::Number { field, .. } => {
                    put_digits(room, end, value(field), value(field).max(1).ilog10() as usize + 1)
                }
                Item::Name { field, ref names } => {
                    let name = names[value(field) as usize - 1].as_bytes();
                    room[end..end + name.len()].copy_from_slice(name);
                    end + name.len()
                }
                Item::Fraction { mark, digits, .. } => {
                    room[end] = mark.unwrap_or(0);
                    let fraction = microsecond / 10_u32.pow(6 - u32::from(digits));
                    put_digits(room, end + usize::from(mark.is_some()), fraction, digits.into())
                }
            };
        }
        out.truncate(end);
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
