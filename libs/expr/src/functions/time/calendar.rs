//! Calendar arithmetic on plain numbers, shared by the functions and the formats.

use tutti_record::calendar::{MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND, day_number, month_start, year_month_day};

use crate::adapter::{Date, Fault, Time, Timestamp};
use crate::data::simd::floor_div;

/// Monday is 0.
#[inline(always)]
pub fn weekday(date: Date) -> u32 {
    // A multiple of seven makes every day of the calendar positive; 1970-01-01 was a Thursday.
    date.0.wrapping_add(7 * 110_000 + 3) as u32 % 7
}

/// The first of January is 1.
#[inline(always)]
pub fn year_day(date: Date) -> u32 {
    let new_year = month_start(12 * year_month_day(date.0).0);
    date.0.wrapping_sub(new_year).wrapping_add(1) as u32
}

/// A week belongs to the year that its Thursday is in.
#[inline(always)]
pub fn iso_week(date: Date) -> u32 {
    year_day(Date(date.0.wrapping_add(3 - weekday(date) as i32))).wrapping_add(6) / 7
}

#[inline(always)]
pub fn date_of(year: i64, month: i64, day: i64) -> Result<Date, Fault> {
    let is_small = (year | month | day) as u64 <= u16::MAX.into();
    let found = if is_small { day_number(year as u32, month as u32, day as u32) } else { None };
    found.map(Date).ok_or_else(|| Fault::invalid("there is no such date"))
}

#[inline(always)]
pub fn time_of(hour: i64, minute: i64, second: i64, microsecond: i64) -> Result<Time, Fault> {
    let below = |value: i64, limit: i64| (0..limit).contains(&value);
    if below(hour, 24) && below(minute, 60) && below(second, 60) && below(microsecond, MICROSECONDS_PER_SECOND) {
        Ok(Time((hour * 3600 + minute * 60 + second) * MICROSECONDS_PER_SECOND + microsecond))
    } else {
        Err(Fault::invalid("there is no such time"))
    }
}

/// The hour, minute, second and microsecond.
#[inline(always)]
pub fn parts_of(time: Time) -> [u32; 4] {
    let seconds = floor_div(time.0, MICROSECONDS_PER_SECOND) as u32;
    [seconds / 3600, seconds / 60 % 60, seconds % 60, (time.0 as u32).wrapping_sub(seconds.wrapping_mul(1_000_000))]
}

#[inline(always)]
pub fn join(date: Date, time: Time) -> Timestamp {
    // A date far outside the calendar stays outside it.
    Timestamp((i64::from(date.0.clamp(-1 << 24, 1 << 24)) * MICROSECONDS_PER_DAY).wrapping_add(time.0))
}

#[inline(always)]
pub fn split(timestamp: Timestamp) -> (Date, Time) {
    // A day is a multiple of 2^13 microseconds, and dropping those bits makes the numbers small.
    let day = floor_div(timestamp.0 >> 13, MICROSECONDS_PER_DAY >> 13);
    (Date(day as i32), Time(timestamp.0.wrapping_sub(day.wrapping_mul(MICROSECONDS_PER_DAY))))
}
