//! One value as plain text. Each function writes at the start of `out` and returns the length.
//!
//! They store whole words, so they may leave rubbish after the text, within `Slot`.

use super::words::{ZEROS, spell};
use crate::calendar::{self, MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND};

/// Room for any number, date or time.
pub type Slot = [u8; 64];

/// The two digits of each number below 100, as values 0 to 9, the first in the low byte.
const PAIRS: [u16; 128] = {
    let (mut pairs, mut number) = ([0; 128], 0);
    while number < 100 {
        pairs[number as usize] = (number / 10) | (number % 10) << 8;
        number += 1;
    }
    pairs
};

const EIGHT_DIGITS: u64 = 100_000_000;

#[inline(always)]
fn store(out: &mut [u8], at: usize, word: u64) {
    out[at..at + 8].copy_from_slice(&word.to_le_bytes());
}

#[inline(always)]
fn short_unsigned(out: &mut Slot, at: usize, number: u64) -> usize {
    let digits = spell(number);
    let leading_zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    store(out, at, (digits | ZEROS) >> (8 * leading_zeros));
    at + 8 - leading_zeros
}

#[inline(always)]
fn unsigned(out: &mut Slot, at: usize, number: u64) -> usize {
    if number < EIGHT_DIGITS {
        short_unsigned(out, at, number)
    } else if number < EIGHT_DIGITS * EIGHT_DIGITS {
        let at = short_unsigned(out, at, number / EIGHT_DIGITS);
        store(out, at, spell(number % EIGHT_DIGITS) | ZEROS);
        at + 8
    } else {
        copy(out, at, itoa::Buffer::new().format(number))
    }
}

fn copy(out: &mut Slot, at: usize, text: &str) -> usize {
    out[at..at + text.len()].copy_from_slice(text.as_bytes());
    at + text.len()
}

#[inline(always)]
pub fn integer(out: &mut Slot, value: i64) -> usize {
    out[0] = b'-';
    unsigned(out, usize::from(value < 0), value.unsigned_abs())
}

/// `unscaled` divided by ten to the `scale` (at most 38), with every digit of the scale.
#[inline(always)]
pub fn decimal(out: &mut Slot, unscaled: i128, scale: u8) -> usize {
    out[0] = b'-';
    let (at, scale) = (usize::from(unscaled < 0), usize::from(scale));
    match u64::try_from(unscaled.unsigned_abs()) {
        Ok(magnitude) if scale == 0 => unsigned(out, at, magnitude),
        Ok(magnitude) if scale < 8 => {
            // The last eight digits hold the whole fraction, so only constants are divided by.
            let (high, low) = (magnitude / EIGHT_DIGITS, spell(magnitude % EIGHT_DIGITS));
            let whole_digits = 8 - scale;
            let point = if high == 0 {
                let leading_zeros = (low | 1 << (8 * (whole_digits - 1))).trailing_zeros() as usize / 8;
                store(out, at, (low | ZEROS) >> (8 * leading_zeros));
                at + whole_digits - leading_zeros
            } else {
                let at = unsigned(out, at, high);
                store(out, at, low | ZEROS);
                at + whole_digits
            };
            store(out, point, ((low | ZEROS) >> (8 * whole_digits)) << 8 | u64::from(b'.'));
            point + 1 + scale
        }
        _ => long_decimal(out, at, unscaled.unsigned_abs(), scale),
    }
}

fn long_decimal(out: &mut Slot, at: usize, magnitude: u128, scale: usize) -> usize {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(magnitude);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    let point = copy(out, at, if whole.is_empty() { "0" } else { whole });
    if scale == 0 {
        return point;
    }
    out[point] = b'.';
    out[point + 1..point + 1 + scale].fill(b'0');
    copy(out, point + 1 + scale - fraction.len(), fraction)
}

/// The shortest text that reads back as the same value.
pub fn float(out: &mut Slot, value: impl zmij::Float) -> usize {
    copy(out, 0, zmij::Buffer::new().format(value))
}

pub fn boolean(out: &mut Slot, value: bool) -> usize {
    copy(out, 0, if value { "true" } else { "false" })
}

#[inline(always)]
pub fn date(out: &mut Slot, day_number: i32) -> usize {
    if day_number == i32::MIN {
        return invalid(out, 10);
    }
    let (year, month, day) = calendar::year_month_day(day_number);
    let pair = |number: u32| u64::from(PAIRS[number as usize % PAIRS.len()]);
    store(out, 0, pair(year / 100) | pair(year % 100) << 16 | pair(month) << 40 | u64::from_le_bytes(*b"0000-00-"));
    store(out, 8, pair(day) | ZEROS);
    10
}

#[inline(always)]
fn clock(out: &mut Slot, at: usize, since_midnight: i64, microseconds: bool) -> usize {
    let since_midnight = since_midnight.rem_euclid(MICROSECONDS_PER_DAY);
    let seconds = (since_midnight / MICROSECONDS_PER_SECOND) as u64;
    let digits = spell(seconds / 3600 * 1_000_000 + seconds / 60 % 60 * 1000 + seconds % 60);
    store(out, at, digits | u64::from_le_bytes(*b"00:00:00"));
    if !microseconds {
        return at + 8;
    }
    let fraction = spell((since_midnight % MICROSECONDS_PER_SECOND) as u64) >> 8;
    store(out, at + 8, fraction | u64::from_le_bytes(*b".000000\0"));
    at + 15
}

#[inline(always)]
pub fn time(out: &mut Slot, since_midnight: i64, microseconds: bool) -> usize {
    let length = clock(out, 0, since_midnight, microseconds);
    if since_midnight == i64::MIN { invalid(out, length) } else { length }
}

#[inline(always)]
pub fn timestamp(out: &mut Slot, since_epoch: i64, microseconds: bool) -> usize {
    let at = date(out, since_epoch.div_euclid(MICROSECONDS_PER_DAY) as i32);
    out[at] = b' ';
    let length = clock(out, at + 1, since_epoch, microseconds);
    if since_epoch == i64::MIN { invalid(out, length) } else { length }
}

/// DataStage's rules let a failed conversion go on as the least integer, which is no date or time, and show it so.
#[cold]
fn invalid(out: &mut Slot, length: usize) -> usize {
    out[..length].fill(b'*');
    length
}
