//! Whole columns of narrow decimals at once. Each function declines if any value is too large for it, or does not fit.

use std::slice::from_ref;

use tutti_record::Type;
use tutti_record::decimal::power_of_ten;

use crate::adapter::{Lanewise, Rounding};
use crate::data::simd::{self, floor_div, is_small, nearest};
use crate::data::{Data, Lane, Vector, range_of, scale_of};

fn unit(digits: u8) -> Option<i64> {
    (digits <= 14).then(|| power_of_ten(digits) as i64)
}

/// Flags whether an unscaled value is within the range of `ty`.
fn fitting(ty: &Type) -> Option<impl Fn(i64, bool) -> (i64, bool) + Copy + use<>> {
    let (least, most) = range_of(ty)?;
    let (least, most) = (least.max(i64::MIN.into()) as i64, most.min(i64::MAX.into()) as i64);
    Some(move |value, is_good| (value, is_good & (least <= value) & (value <= most)))
}

pub fn in_lane_of(ty: &Type, vector: Vector) -> Vector {
    if Lane::of(ty) != Lane::Wide {
        return vector;
    }
    Data::Wide(simd::collect(vector.ints().iter().map(|&value| i128::from(value))).into()).into()
}

/// From scale `from` to the type `to`. Without a rounding, the scale may not fall.
pub fn rescaled(vector: &Vector, from: u8, to: &Type, rounding: Option<Rounding>) -> Option<Vector> {
    let (fits, unit) = (fitting(to)?, unit(from.abs_diff(scale_of(to)))?);
    let result = if from <= scale_of(to) {
        let limit = (i64::MAX / unit) as u64;
        (move |value: i64| fits(value.wrapping_mul(unit), value.unsigned_abs() <= limit)).over(from_ref(vector))
    } else {
        // What to add to a positive value, and to a negative one, before rounding down.
        let (positive, negative) = match rounding? {
            Rounding::Floor => (0, 0),
            Rounding::Ceil => (unit - 1, unit - 1),
            Rounding::TruncZero => (0, unit - 1),
            Rounding::RoundInf => (unit / 2, unit / 2 - 1),
        };
        let round = move |value: i64| {
            let raised = value.wrapping_add(if value < 0 { negative } else { positive });
            fits(floor_div(raised, unit), is_small(raised))
        };
        round.over(from_ref(vector))
    };
    Some(in_lane_of(to, result?))
}

pub fn to_floats(vector: &Vector, scale: u8) -> Option<Vector> {
    let unit = unit(scale)? as f64;
    if scale == 0 {
        return (|value: i64| value as f64).over(from_ref(vector));
    }
    (move |value: i64| (simd::to_float(value) / unit, is_small(value))).over(from_ref(vector))
}

/// Rounds to the nearest, and declines if a value is so near a tie that its printed digits must decide.
pub fn from_floats(vector: &Vector, to: &Type) -> Option<Vector> {
    let (fits, unit) = (fitting(to)?, unit(scale_of(to))? as f64);
    let round = move |value: f64| {
        let (scaled, whole) = (value * unit, nearest(value * unit));
        fits(whole, (scaled.abs() < 1e14) & ((scaled - simd::to_float(whole)).abs() < 0.5 - scaled.abs() * 1e-15))
    };
    Some(in_lane_of(to, round.over(from_ref(vector))?))
}

/// Towards minus infinity, with a flag for whether it is small enough.
#[inline(always)]
pub fn floor(number: f64) -> (i64, bool) {
    let whole = nearest(number);
    (whole.wrapping_sub((simd::to_float(whole) > number).into()), number.abs() < 1e14)
}

#[inline(always)]
pub fn ceil(number: f64) -> (i64, bool) {
    let (whole, is_good) = floor(-number);
    (whole.wrapping_neg(), is_good)
}

/// Towards zero.
#[inline(always)]
pub fn quotient(dividend: i64, divisor: i64) -> (i64, bool) {
    let size = floor_div(dividend.wrapping_abs(), divisor.wrapping_abs());
    (
        if dividend ^ divisor < 0 { size.wrapping_neg() } else { size },
        is_small(dividend) & is_small(divisor) & (divisor != 0),
    )
}

#[inline(always)]
pub fn remainder(dividend: i64, divisor: i64) -> (i64, bool) {
    let (whole, is_good) = quotient(dividend, divisor);
    (dividend.wrapping_sub(whole.wrapping_mul(divisor)), is_good)
}
