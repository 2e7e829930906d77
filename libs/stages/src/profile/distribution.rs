//! The range, moments and spread of some numbers or moments.
//!
//! Sums are exact. Numbers are counted in buckets by the leading bits of their floats: as many bits as leave no more
//! than [`BUCKETS`] buckets in use, which depends only on the set of numbers. While all bits are kept, nothing is an
//! estimate.

use std::cmp::Ordering;
use std::collections::HashMap;

use hashbrown::DefaultHashBuilder;
use num_bigint::BigInt;
use serde::{Deserialize, Serialize};
use tutti_record::decimal::Decimal;

use crate::aggregator::float_sum::{FloatSum, LEAST_EXPONENT, Term, times_power_of_two};
use crate::infer::Quantity;

const BUCKETS: usize = 4096;
const BARS: f64 = 24.0;

#[derive(Default, Serialize, Deserialize)]
pub struct Distribution {
    pub count: u64,
    pub zeros: u64,
    pub negatives: u64,
    /// The least and the greatest.
    pub ends: Option<[End; 2]>,
    /// How the least and the greatest are spelled, if they are infinite.
    pub infinities: [Option<Vec<u8>>; 2],
    sum: FloatSum,
    squares: FloatSum,
    /// Whether some number has more digits than a float keeps apart.
    is_rounded: bool,
    dropped_bits: u32,
    buckets: HashMap<u64, Bucket, DefaultHashBuilder>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct End {
    number: f64,
    exact: Option<(i128, u8)>,
    pub text: Vec<u8>,
}

impl End {
    fn order(&self, other: &Self) -> Ordering {
        let exactly = || match [self, other].map(|end| end.exact.map(|(digits, scale)| Decimal::new(digits, scale))) {
            [Some(own), Some(other)] => own.compare(other),
            [own, other] => own.is_some().cmp(&other.is_some()),
        };
        self.number.total_cmp(&other.number).then_with(exactly).then_with(|| self.text.cmp(&other.text))
    }
}

/// Its numbers are taken to lie evenly from `low` to `high`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Bucket {
    count: u64,
    low: f64,
    high: f64,
}

impl Bucket {
    fn at(self, rank: u64) -> f64 {
        self.low + (self.high - self.low) * (rank as f64 / (self.count - 1).max(1) as f64)
    }

    /// How many of its numbers are less than `limit`.
    fn below(self, limit: f64) -> u64 {
        match limit {
            _ if limit <= self.low => 0,
            _ if limit > self.high => self.count,
            _ => ((limit - self.low) / (self.high - self.low) * (self.count - 1) as f64).ceil() as u64,
        }
    }
}

impl Distribution {
    /// Passes over NaN, and over infinities but for the range.
    pub fn add(&mut self, quantity: Quantity, text: &[u8], count: u64) {
        let (number, exact) = match quantity {
            Quantity::Exact(exact) => (exact.to_float(), Some((exact.unscaled, exact.scale))),
            Quantity::Float(number) if number.is_finite() => (number + 0.0, None),
            Quantity::Float(number) if number.is_nan() => return,
            Quantity::Float(number) => return self.reach_infinity(usize::from(number > 0.0), Some(text.to_vec())),
        };
        self.count += count;
        self.zeros += count * u64::from(number == 0.0);
        self.negatives += count * u64::from(number < 0.0);
        self.is_rounded |= exact.is_some_and(|(digits, scale)| match scale {
            0 => number as i128 != digits,
            _ => digits.unsigned_abs() >= 10_u128.pow(f64::DIGITS),
        });
        if self.ends.as_ref().is_none_or(|[least, greatest]| number <= least.number || number >= greatest.number) {
            self.reach(End { number, exact, text: text.to_vec() });
        }
        let (term, times) = (Term::of(number), Term::integer(count.into()));
        self.sum.add_product([times, term]);
        self.squares.add_product([times, term, term]);
        self.fill(Bucket { count, low: number, high: number });
    }

    fn reach_infinity(&mut self, end: usize, text: Option<Vec<u8>>) {
        self.infinities[end] = self.infinities[end].take().max(text);
    }

    fn reach(&mut self, end: End) {
        match &mut self.ends {
            None => self.ends = Some([end.clone(), end]),
            Some([least, _]) if end.order(least).is_lt() => *least = end,
            Some([_, greatest]) if end.order(greatest).is_gt() => *greatest = end,
            Some(_) => {}
        }
    }

    #[inline]
    fn fill(&mut self, more: Bucket) {
        let bucket = self.buckets.entry(more.low.to_bits() >> self.dropped_bits).or_insert(Bucket { count: 0, ..more });
        *bucket = Bucket {
            count: bucket.count + more.count,
            low: bucket.low.min(more.low),
            high: bucket.high.max(more.high),
        };
        if self.buckets.len() > BUCKETS {
            self.coarsen(self.dropped_bits + 1);
        }
    }

    #[cold]
    fn coarsen(&mut self, dropped_bits: u32) {
        let finer: Vec<_> = self.buckets.drain().map(|(_, bucket)| bucket).collect();
        self.dropped_bits = dropped_bits;
        finer.into_iter().for_each(|bucket| self.fill(bucket));
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.zeros += other.zeros;
        self.negatives += other.negatives;
        self.is_rounded |= other.is_rounded;
        other.ends.into_iter().flatten().for_each(|end| self.reach(end));
        other.infinities.into_iter().enumerate().for_each(|(end, text)| self.reach_infinity(end, text));
        self.sum.merge(&other.sum);
        self.squares.merge(&other.squares);
        if other.dropped_bits > self.dropped_bits {
            self.coarsen(other.dropped_bits);
        }
        other.buckets.into_values().for_each(|bucket| self.fill(bucket));
    }

    /// The digits of an end that no float holds, if `number` is its nearest one.
    pub fn exact_end(&self, number: f64) -> Option<i128> {
        let end = self.ends.iter().flatten().find(|end| end.number == number)?;
        end.exact.filter(|&(digits, scale)| scale == 0 && number as i128 != digits).map(|(digits, _)| digits)
    }

    /// Whether the quartiles and the histogram are.
    pub fn is_estimate(&self) -> bool {
        self.is_rounded || self.dropped_bits > 0
    }

    pub fn mean(&self) -> Option<f64> {
        let (leading, exponent) = leading_bits(&self.sum.to_integer()?)?;
        times_power_of_two(leading / self.count as f64, exponent - LEAST_EXPONENT as i64)
    }

    /// Of a sample.
    pub fn deviation(&self) -> Option<f64> {
        let (sum, count) = (self.sum.to_integer()?, self.count as f64);
        let (leading, exponent) = leading_bits(&(self.squares.to_integer()? * self.count - &sum * &sum))?;
        times_power_of_two((leading / (count * (count - 1.0))).sqrt(), exponent / 2 - LEAST_EXPONENT as i64)
    }

    /// For each of a quarter, a half and three quarters, the least number that as many do not exceed.
    pub fn quartiles(&self) -> [Option<f64>; 3] {
        let mut buckets: Vec<_> = self.buckets.values().collect();
        buckets.sort_by(|a, b| a.low.total_cmp(&b.low));
        [1, 2, 3].map(|quarters| {
            let mut rank = (self.count * quarters).div_ceil(4).checked_sub(1)?;
            let bucket =
                buckets.iter().find(|bucket| rank.checked_sub(bucket.count).map(|rest| rank = rest).is_none())?;
            Some(bucket.at(rank))
        })
    }

    /// Bars of one width, as the least number and the count of each. The numbers are multiples of `step`, unless it is 0.
    pub fn histogram(&self, step: f64) -> Vec<(f64, u64)> {
        let Some([low, high]) = self.ends.as_ref().map(|ends| ends.each_ref().map(|end| end.number)) else {
            return Vec::new();
        };
        let (width, bars) = if step > 0.0 {
            let steps = ((high - low) / step).round() + 1.0;
            let steps_in_bar = (steps / BARS).ceil();
            (steps_in_bar * step, (steps / steps_in_bar).ceil())
        } else {
            (high / BARS - low / BARS, if low < high { BARS } else { 1.0 })
        };
        // In halves, since the whole range may be too wide for a float.
        let start = |bar: usize| (low / 2.0 + bar as f64 * (width / 2.0)) * 2.0;
        let bars = bars.clamp(1.0, BARS) as usize;
        let below = |bar: usize| match bar {
            0 => 0,
            _ if bar == bars => self.count,
            _ => self.buckets.values().map(|bucket| bucket.below(start(bar) - step / 2.0)).sum(),
        };
        (0..bars).map(|bar| (start(bar), below(bar + 1).saturating_sub(below(bar)))).collect()
    }
}

/// A float, and the even power of two that it must be multiplied by.
fn leading_bits(number: &BigInt) -> Option<(f64, i64)> {
    let exponent = number.bits().saturating_sub(120) / 2 * 2;
    Some((i128::try_from(number >> exponent).ok()? as f64, exponent as i64))
}
