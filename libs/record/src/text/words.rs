//! Eight digits at a time in a 64-bit word. The first character is the lowest byte.
//!
//! The readers accept only the commonest spellings, and give `None` to mean "ask the scalar reader".

use std::ops::Range;

use crate::calendar::{self, MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND};

pub(super) const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);

#[inline(always)]
fn word_at(data: &[u8], start: usize) -> Option<u64> {
    data.get(start..start.wrapping_add(8))?.try_into().ok().map(u64::from_le_bytes)
}

/// Whether every byte is 0 to 9.
#[inline(always)]
fn all_digits(values: u64) -> bool {
    (values | values.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 == 0
}

/// Neighbouring digits merged into numbers below 100, which land in the even bytes.
#[inline(always)]
fn pairs(values: u64) -> u64 {
    (values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF
}

/// The number in the last `count` (1 to 8) characters of `word`.
#[inline(always)]
fn last_digits(word: u64, count: usize) -> Option<u64> {
    let values = (word ^ ZEROS) & (u64::MAX << (64 - 8 * count));
    let quads = (pairs(values).wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    all_digits(values).then_some(quads.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// One to sixteen digits.
#[inline(always)]
fn unsigned(data: &[u8], start: usize, end: usize) -> Option<u64> {
    let last = word_at(data, end.wrapping_sub(8))?;
    match end.wrapping_sub(start) {
        count @ 1..=8 => last_digits(last, count),
        count @ 9..=16 => {
            Some(last_digits(word_at(data, end.wrapping_sub(16))?, count - 8)? * 100_000_000 + last_digits(last, 8)?)
        }
        _ => None,
    }
}

const POWERS_OF_TEN: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// A number with no point, or with exactly `scale` digits after one, times ten to the `scale`.
#[inline(always)]
pub(super) fn exact(data: &[u8], field: Range<usize>, scale: usize) -> Option<i64> {
    let negative = *data.get(field.start)? == b'-';
    let (start, end) = (field.start + usize::from(negative), field.end);
    let count = end.wrapping_sub(start);
    let magnitude = if scale == 0 {
        unsigned(data, start, end)?
    } else if scale > 8 {
        return None;
    } else if count <= scale + 1 || *data.get(end.wrapping_sub(scale + 1))? != b'.' {
        unsigned(data, start, end)?.checked_mul(POWERS_OF_TEN[scale])?
    } else if count <= 9 {
        // Closing the gap that the point leaves makes it one number.
        let fraction_mask = u64::MAX << (64 - 8 * scale);
        let (before, last) = (word_at(data, end.wrapping_sub(9))?, word_at(data, end.wrapping_sub(8))?);
        last_digits((last & fraction_mask) | (before & !fraction_mask), count - 1)?
    } else {
        let whole = unsigned(data, start, end - scale - 1)?.checked_mul(POWERS_OF_TEN[scale])?;
        whole.checked_add(unsigned(data, end - scale, end)?)?
    };
    let magnitude = i64::try_from(magnitude).ok()?;
    Some(if negative { -magnitude } else { magnitude })
}

/// Up to sixteen digits, after any minus. `None` means that only a general reader can tell.
#[inline(always)]
pub fn short_integer(data: &[u8], field: Range<usize>) -> Option<i64> {
    exact(data, field, 0)
}

/// A number with at most seven digits after any point. It and its divisor are exact as floats, so the quotient is
/// rounded rightly.
#[inline(always)]
pub(super) fn float(data: &[u8], field: Range<usize>) -> Option<f64> {
    // Every digit has this bit, and the point lacks it. `exact` checks what was found.
    let others = !word_at(data, field.end.wrapping_sub(8))? & 0x1010_1010_1010_1010;
    let scale = (others.leading_zeros() / 8 % 8) as usize;
    let unscaled = exact(data, field, scale)?;
    // Zero is left to the scalar reader, which keeps its sign.
    (unscaled != 0 && unscaled.unsigned_abs() < 1 << 53).then(|| unscaled as f64 / POWERS_OF_TEN[scale] as i64 as f64)
}

/// `YYYY-MM-DD` at `start`.
#[inline(always)]
pub(super) fn date(data: &[u8], start: usize) -> Option<i32> {
    const DASHES: u64 = u64::from_le_bytes(*b"\0\0\0\0\xFF\0\0\xFF");
    let head = word_at(data, start)? ^ u64::from_le_bytes(*b"0000-00-");
    let tail = word_at(data, start + 2)? ^ ZEROS;
    let values = (head & 0xFFFF_FFFF) | ((head >> 8) & 0xFFFF << 32) | (tail & 0xFFFF << 48);
    if head & DASHES != 0 || !all_digits(values) {
        return None;
    }
    let [century, _, year, _, month, _, day, _] = pairs(values).to_le_bytes().map(u32::from);
    calendar::day_number(century * 100 + year, month, day)
}

/// `hh:mm:ss` at `start`, in seconds.
#[inline(always)]
fn clock(data: &[u8], start: usize) -> Option<i64> {
    const COLONS: u64 = u64::from_le_bytes(*b"\0\0\xFF\0\0\xFF\0\0");
    let values = word_at(data, start)? ^ u64::from_le_bytes(*b"00:00:00");
    let [_, hour, _, _, minute, _, _, second] = values.wrapping_mul(10 << 8 | 1).to_le_bytes().map(i64::from);
    let valid = values & COLONS == 0 && all_digits(values) && hour < 24 && minute < 60 && second < 60;
    valid.then_some(hour * 3600 + minute * 60 + second)
}

/// `hh:mm:ss`, with up to six places if they are allowed, in microseconds.
#[inline(always)]
pub(super) fn time(data: &[u8], field: Range<usize>, microseconds: bool) -> Option<i64> {
    let fraction = match field.len() {
        8 => 0,
        length @ 10..=15 if microseconds && data[field.start + 8] == b'.' => {
            last_digits(word_at(data, field.end - 8)?, length - 9)? * POWERS_OF_TEN[15 - length]
        }
        _ => return None,
    };
    Some(clock(data, field.start)? * MICROSECONDS_PER_SECOND + fraction as i64)
}

/// A date, a blank or `T`, and a time.
#[inline(always)]
pub(super) fn timestamp(data: &[u8], field: Range<usize>, microseconds: bool) -> Option<i64> {
    let since_midnight = time(data, field.start + 11..field.end, microseconds)?;
    let day = date(data, field.start).filter(|_| matches!(data[field.start + 10], b' ' | b'T'))?;
    Some(i64::from(day) * MICROSECONDS_PER_DAY + since_midnight)
}

/// The eight digits of a number below 10^8, as values 0 to 9; or-ing `ZEROS` makes them text.
#[inline(always)]
pub(super) fn spell(number: u64) -> u64 {
    let quads = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((quads * 10_486) >> 20) & 0x7F_0000_007F;
    let pairs = hundreds | ((quads - hundreds * 100) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((pairs - tens * 10) << 8)
}
