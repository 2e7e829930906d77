//! Exact decimal arithmetic.
//!
//! Every operation computes the exact result, in 256 bits if need be, and rounds it once. Operands and results have
//! at most 38 digits; `None` means that the result has more.

use std::cmp::Ordering;
use std::fmt::{self, Display, Write};

use arrow_buffer::i256;
use serde::{Deserialize, Serialize};

use crate::MAX_DECIMAL_DIGITS;
use crate::text::{Unreadable, write};

/// A quotient or a mean has at least this many digits after the point.
pub const QUOTIENT_SCALE: u8 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rounding {
    Ceil,
    Floor,
    TruncZero,
    /// To the nearest; ties go away from zero.
    #[default]
    RoundInf,
}

impl Rounding {
    pub const NAMES: [(&str, Self); 4] =
        [("ceil", Self::Ceil), ("floor", Self::Floor), ("trunc_zero", Self::TruncZero), ("round_inf", Self::RoundInf)];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim())).map(|(_, rounding)| *rounding)
    }

    /// What to add to a truncated result that dropped something.
    #[inline]
    fn step(self, negative: bool, half_or_more: bool) -> i128 {
        let away = match self {
            Self::Ceil => !negative,
            Self::Floor => negative,
            Self::TruncZero => false,
            Self::RoundInf => half_or_more,
        };
        if negative { -i128::from(away) } else { away.into() }
    }

    /// The divisor is not zero.
    #[inline]
    fn divide(self, dividend: i128, divisor: i128) -> i128 {
        let (top, bottom) = (dividend.unsigned_abs(), divisor.unsigned_abs());
        // Dividing 64-bit numbers is several times quicker.
        let whole = if (top | bottom) >> 64 == 0 { (top as u64 / bottom as u64).into() } else { top / bottom };
        let (rest, negative) = (top - whole * bottom, (dividend < 0) != (divisor < 0));
        let whole = if negative { (whole as i128).wrapping_neg() } else { whole as i128 };
        if rest == 0 { whole } else { whole + self.step(negative, rest >= bottom - rest) }
    }

    /// `dividend * 10^shift / divisor`.
    #[cold]
    fn divide_wide(self, dividend: i256, divisor: i256, shift: i32) -> Option<i128> {
        let unit = i256::from_i128(10).checked_pow(shift.unsigned_abs())?;
        let (top, bottom) =
            if shift >= 0 { (dividend.checked_mul(unit)?, divisor) } else { (dividend, divisor.checked_mul(unit)?) };
        let (whole, rest) = (top.checked_div(bottom)?.to_i128()?, top.checked_rem(bottom)?.wrapping_abs());
        let step = self.step(top.is_negative() != bottom.is_negative(), rest >= bottom.wrapping_abs() - rest);
        whole.checked_add(if rest == i256::ZERO { 0 } else { step })
    }
}

/// Ten to the power of `digits`, which is at most 38.
#[inline]
pub fn power_of_ten(digits: u8) -> i128 {
    static POWERS: [i128; 39] = {
        let (mut powers, mut index) = ([1; 39], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    POWERS[usize::from(digits.min(MAX_DECIMAL_DIGITS))]
}

#[inline]
fn product(left: i128, right: i128) -> Option<i128> {
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => Some(i128::from(left) * i128::from(right)),
        _ => left.checked_mul(right),
    }
}

/// `unscaled` divided by ten to the `scale`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Decimal {
    pub unscaled: i128,
    pub scale: u8,
}

impl Decimal {
    #[inline]
    pub fn new(unscaled: i128, scale: u8) -> Self {
        Self { unscaled, scale }
    }

    #[inline]
    fn checked(unscaled: Option<i128>, scale: u8) -> Option<Self> {
        Some(Self::new(unscaled?, scale)).filter(|value| value.fits(MAX_DECIMAL_DIGITS))
    }

    #[inline]
    pub fn fits(self, precision: u8) -> bool {
        self.unscaled.unsigned_abs() < power_of_ten(precision).unsigned_abs()
    }

    /// The least precision that holds this value at its scale.
    pub fn digits(self) -> u8 {
        (self.unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1).max(self.scale)
    }

    #[inline]
    pub fn rescale(self, scale: u8, rounding: Rounding) -> Option<Self> {
        let unscaled = match scale.cmp(&self.scale) {
            Ordering::Equal => Some(self.unscaled),
            Ordering::Greater => product(self.unscaled, power_of_ten(scale - self.scale)),
            Ordering::Less => Some(rounding.divide(self.unscaled, power_of_ten(self.scale - scale))),
        };
        Self::checked(unscaled, scale)
    }

    /// Both values at the greater of their scales.
    #[inline]
    fn aligned(self, other: Self) -> Option<(i128, i128)> {
        Some(match self.scale.cmp(&other.scale) {
            Ordering::Equal => (self.unscaled, other.unscaled),
            Ordering::Less => (product(self.unscaled, power_of_ten(other.scale - self.scale))?, other.unscaled),
            Ordering::Greater => (self.unscaled, product(other.unscaled, power_of_ten(self.scale - other.scale))?),
        })
    }

    fn widened(self, scale: u8) -> i256 {
        i256::from_i128(self.unscaled).wrapping_mul(i256::from_i128(power_of_ten(scale - self.scale)))
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        self.aligned(other).map_or_else(|| self.widened(scale).cmp(&other.widened(scale)), |(a, b)| a.cmp(&b))
    }

    #[inline]
    pub fn negated(self) -> Self {
        Self::new(self.unscaled.wrapping_neg(), self.scale)
    }

    #[inline]
    pub fn plus(self, other: Self, scale: u8, rounding: Rounding) -> Option<Self> {
        let exact = self.scale.max(other.scale);
        if let Some(sum) = self.aligned(other).and_then(|(left, right)| left.checked_add(right)) {
            return Self::new(sum, exact).rescale(scale, rounding);
        }
        let sum = self.widened(exact).checked_add(other.widened(exact))?;
        Self::checked(rounding.divide_wide(sum, i256::ONE, i32::from(scale) - i32::from(exact)), scale)
    }

    #[inline]
    pub fn times(self, other: Self, scale: u8, rounding: Rounding) -> Option<Self> {
        let exact = self.scale + other.scale;
        if let Some(product) = product(self.unscaled, other.unscaled).filter(|_| exact <= MAX_DECIMAL_DIGITS) {
            return Self::new(product, exact).rescale(scale, rounding);
        }
        let product = i256::from_i128(self.unscaled).checked_mul(i256::from_i128(other.unscaled))?;
        Self::checked(rounding.divide_wide(product, i256::ONE, i32::from(scale) - i32::from(exact)), scale)
    }

    /// `None` for a divisor of zero too.
    #[inline]
    pub fn over(self, divisor: Self, scale: u8, rounding: Rounding) -> Option<Self> {
        let shift = i32::from(scale) + i32::from(divisor.scale) - i32::from(self.scale);
        let dividend = (0..=38).contains(&shift).then(|| product(self.unscaled, power_of_ten(shift as u8))).flatten();
        let unscaled = match dividend {
            _ if divisor.unscaled == 0 => None,
            Some(dividend) => Some(rounding.divide(dividend, divisor.unscaled)),
            None => rounding.divide_wide(i256::from_i128(self.unscaled), i256::from_i128(divisor.unscaled), shift),
        };
        Self::checked(unscaled, scale)
    }

    /// Reads `-12.345` or `1.2e3`, with any blanks around it, and rounds it to `scale`.
    pub fn parse(text: &str, scale: u8, rounding: Rounding) -> Result<Self, Unreadable> {
        let text = text.trim_ascii();
        let (negative, number) = (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text));
        let (number, exponent) = match number.bytes().position(|byte| byte | 0x20 == b'e') {
            Some(at) => (&number[..at], number[at + 1..].parse::<i32>().map_err(|_| Unreadable::Malformed)?),
            None => (number, 0),
        };
        let point = number.bytes().position(|byte| byte == b'.');
        let (whole, fraction) = point.map_or((number, ""), |at| (&number[..at], &number[at + 1..]));
        let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| digit.wrapping_sub(b'0'));
        if whole.len() + fraction.len() == 0 || digits().any(|digit| digit > 9) {
            return Err(Unreadable::Malformed);
        }
        let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
        let (mut value, mut inexact, mut half_or_more) = (0_i128, false, false);
        for (place, digit) in (0..).zip(digits()) {
            if place >= kept {
                inexact |= digit != 0;
                half_or_more |= place == kept && digit >= 5;
            } else if value < power_of_ten(MAX_DECIMAL_DIGITS - 1) {
                value = value * 10 + i128::from(digit);
            } else {
                return Err(Unreadable::OutOfRange);
            }
        }
        let zeros = (kept - (whole.len() + fraction.len()) as i64).clamp(0, MAX_DECIMAL_DIGITS.into()) as u8;
        let value = product(if negative { -value } else { value }, power_of_ten(zeros));
        let step = if inexact { rounding.step(negative, half_or_more) } else { 0 };
        Self::checked(value.map(|value| value + step), scale).ok_or(Unreadable::OutOfRange)
    }

    /// Rounds the float as it is printed, so that 1.005 is a tie although its bits fall just short of one.
    #[inline]
    pub fn from_float(value: f64, scale: u8, rounding: Rounding) -> Option<Self> {
        if rounding == Rounding::RoundInf && scale <= 18 {
            let scaled = value * power_of_ten(scale) as i64 as f64;
            let nearest = (scaled + 0.5_f64.copysign(scaled)) as i64;
            // Far from a tie, the error of the multiplication cannot change the answer.
            if scaled.abs() < 1e12 && (scaled - nearest as f64).abs() < 0.499 {
                return Some(Self::new(nearest.into(), scale));
            }
        }
        Self::parse(zmij::Buffer::new().format(value), scale, rounding).ok()
    }

    /// The nearest float.
    #[inline]
    pub fn to_float(self) -> f64 {
        // Both numbers are exact as floats, so the division rounds once.
        if self.unscaled.unsigned_abs() < 1 << 53 && self.scale <= 18 {
            return self.unscaled as i64 as f64 / power_of_ten(self.scale) as i64 as f64;
        }
        let mut slot = [0; 64];
        let length = write::decimal(&mut slot, self.unscaled, self.scale);
        fast_float2::parse(&slot[..length]).unwrap_or(f64::NAN)
    }

    /// Appends DataStage's shape: a blank or `-`, then all `precision` digits, always with a point.
    pub fn write_padded(self, out: &mut String, precision: u8) {
        let mut buffer = itoa::Buffer::new();
        let digits = if self.unscaled == 0 { "" } else { buffer.format(self.unscaled.unsigned_abs()) };
        let scale = usize::from(self.scale);
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        let zeros = |count: usize| std::iter::repeat_n('0', count);
        out.push(if self.unscaled < 0 { '-' } else { ' ' });
        out.extend(zeros(usize::from(precision).saturating_sub(scale + whole.len())));
        out.extend([whole, "."]);
        out.extend(zeros(scale - fraction.len()));
        out.push_str(fraction);
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut slot = [0; 64];
        let length = write::decimal(&mut slot, self.unscaled, self.scale);
        slot[..length].iter().try_for_each(|&byte| f.write_char(byte.into()))
    }
}
