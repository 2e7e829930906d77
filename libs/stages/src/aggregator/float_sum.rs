//! A sum of floats that loses nothing until it is read, and so does not depend on the order of its terms.
//!
//! The sum is an integer count of the least float, 2^-1074, held as base-2^64 digits. Only the digits that the terms
//! have touched are stored, which for real data is a handful.

use num_bigint::BigInt;
use smallvec::SmallVec;

/// The least float is 2 to the minus this.
pub const LEAST_EXPONENT: usize = 1074;
const DIGIT_BITS: usize = 64;
const FRACTION_BITS: usize = 52;

#[derive(Clone, Copy)]
pub enum Term {
    /// `mantissa << position` units.
    Finite {
        mantissa: i128,
        position: usize,
    },
    NotFinite,
}

impl Term {
    #[inline(always)]
    pub fn of(float: f64) -> Self {
        let (exponent, fraction) =
            ((float.to_bits() >> FRACTION_BITS) as usize & 0x7FF, float.to_bits() & ((1 << FRACTION_BITS) - 1));
        let (position, size) = match exponent {
            0x7FF => return Self::NotFinite,
            0 => (0, i128::from(fraction)),
            _ => (exponent - 1, i128::from(fraction | 1 << FRACTION_BITS)),
        };
        Self::Finite { mantissa: if float < 0.0 { -size } else { size }, position }
    }

    pub fn integer(mantissa: i128) -> Self {
        Self::Finite { mantissa, position: 0 }
    }

    pub fn is_negative(self) -> bool {
        matches!(self, Self::Finite { mantissa: ..0, .. })
    }
}

/// `None` if that is not finite.
pub fn times_power_of_two(value: f64, exponent: i64) -> Option<f64> {
    // Two exact steps, because the whole factor may lie outside the range of floats.
    let exponent = exponent.clamp(-2044, 2046);
    let power_of_two = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << FRACTION_BITS);
    Some(value * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)).filter(|value| value.is_finite())
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct FloatSum {
    /// Signed, least first. Each term adds less than 2^64 to a digit, so an `i128` cannot overflow.
    digits: SmallVec<[i128; 4]>,
    /// How many zero digits lie below `digits[0]`.
    first: usize,
    /// The sum of the infinite and NaN terms.
    non_finite: f64,
}

/// The memory of some groups. What they have `outside` their places is judged from a few, as every batch asks.
pub fn bytes_of<T>(groups: &Vec<T>, outside: impl Fn(&T) -> usize) -> usize {
    const SAMPLES: usize = 64;
    let step = groups.len().div_ceil(SAMPLES).max(1);
    groups.capacity() * size_of::<T>() + step * groups.iter().step_by(step).map(outside).sum::<usize>()
}

impl FloatSum {
    /// Terms of very different sizes need more digits than fit in place.
    pub fn bytes_outside(&self) -> usize {
        if self.digits.spilled() { self.digits.capacity() * size_of::<i128>() } else { 0 }
    }

    #[inline]
    pub fn add(&mut self, term: f64) {
        match Term::of(term) {
            Term::Finite { mantissa, position } => self.add_word(mantissa, position),
            Term::NotFinite => self.non_finite += term,
        }
    }

    /// Adds `word << position` units. The word has at most 64 bits and a sign.
    #[inline(always)]
    fn add_word(&mut self, word: i128, position: usize) {
        if word != 0 {
            let (shifted, digits) = (word << (position % DIGIT_BITS), self.digits_at(position / DIGIT_BITS, 2));
            digits[0] += i128::from(shifted as u64);
            digits[1] += shifted >> DIGIT_BITS;
        }
    }

    /// Adds the product of some terms, in the product of their units. Only `to_integer` can then read the sum.
    #[inline(always)]
    pub fn add_product<const N: usize>(&mut self, factors: [Term; N]) {
        let (mut mantissas, mut shift) = ([1; N], 0);
        for (factor, own) in factors.into_iter().zip(&mut mantissas) {
            let Term::Finite { mantissa, position } = factor else { return self.non_finite = f64::NAN };
            (*own, shift) = (mantissa, shift + position);
        }
        let times = |a: i128, b: i128| Some(i128::from(i64::try_from(a).ok()?) * i128::from(i64::try_from(b).ok()?));
        let Some(product) = mantissas[1..].iter().copied().try_fold(mantissas[0], times) else {
            return self.add_long_product(&mantissas, shift);
        };
        self.add_word((product as u64).into(), shift);
        self.add_word(product >> DIGIT_BITS, shift + DIGIT_BITS);
    }

    fn add_long_product(&mut self, mantissas: &[i128], shift: usize) {
        let Some((&last, others)) = mantissas.split_last() else { return };
        let halves = |number: i128| [(i128::from(number as u64), 0), (number >> DIGIT_BITS, DIGIT_BITS)];
        let Some(first) = others.iter().copied().try_fold(1, i128::checked_mul) else {
            let product: BigInt = mantissas.iter().product();
            let (sign, words) = (mantissas.iter().map(|own| own.signum()).product::<i128>(), product.iter_u64_digits());
            return (0..)
                .zip(words)
                .for_each(|(at, word)| self.add_word(sign * i128::from(word), shift + DIGIT_BITS * at));
        };
        for ((a, a_shift), (b, b_shift)) in halves(first).into_iter().flat_map(|a| halves(last).map(|b| (a, b))) {
            let (sign, size) = (a.signum() * b.signum(), a.unsigned_abs() * b.unsigned_abs());
            self.add_word(sign * i128::from(size as u64), shift + a_shift + b_shift);
            self.add_word(sign * (size >> DIGIT_BITS) as i128, shift + a_shift + b_shift + DIGIT_BITS);
        }
    }

    /// The number of units; `None` if a term was not finite.
    pub fn to_integer(&self) -> Option<BigInt> {
        let mut bytes = SmallVec::<[u8; 512]>::from_elem(0, self.first * size_of::<u64>());
        self.carried(1).iter().for_each(|digit| bytes.extend_from_slice(&digit.to_le_bytes()));
        (self.non_finite == 0.0).then(|| BigInt::from_signed_bytes_le(&bytes))
    }

    #[inline(always)]
    fn digits_at(&mut self, first: usize, count: usize) -> &mut [i128] {
        if first < self.first || first + count > self.first + self.digits.len() {
            self.widen(first, count);
        }
        &mut self.digits[first - self.first..][..count]
    }

    fn widen(&mut self, first: usize, count: usize) {
        if self.digits.is_empty() {
            self.first = first;
        }
        while first < self.first {
            self.digits.insert(0, 0);
            self.first -= 1;
        }
        while self.first + self.digits.len() < first + count {
            self.digits.push(0);
        }
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.non_finite.to_le_bytes());
        bytes.extend([self.first as u8, self.digits.len() as u8]);
        self.digits.iter().for_each(|digit| bytes.extend(digit.to_le_bytes()));
    }

    /// Adds the sum that `write` put at the start of `bytes`, and returns the rest.
    pub fn add_written<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let (non_finite, rest) = bytes.split_first_chunk()?;
        let (&[first, count], rest) = rest.split_first_chunk()?;
        let (digits, rest) = rest.split_at_checked(usize::from(count) * size_of::<i128>())?;
        let digits = digits.as_chunks().0.iter().map(|&digit| i128::from_le_bytes(digit));
        self.add_digits(f64::from_le_bytes(*non_finite), first.into(), digits);
        Some(rest)
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_digits(other.non_finite, other.first, other.digits.iter().copied());
    }

    fn add_digits(&mut self, non_finite: f64, first: usize, digits: impl ExactSizeIterator<Item = i128>) {
        self.non_finite += non_finite;
        if digits.len() > 0 {
            let own = self.digits_at(first, digits.len());
            own.iter_mut().zip(digits).for_each(|(own, other)| *own = own.wrapping_add(other));
        }
    }

    /// The nearest float, with ties to even. `None` if finite terms overflow.
    pub fn value(&self) -> Option<f64> {
        if self.non_finite != 0.0 {
            return Some(if self.non_finite.is_nan() { f64::NAN } else { self.non_finite });
        }
        let digits = self.carried(1);
        let is_negative = digits.last().is_some_and(|top| top.cast_signed() < 0);
        let (sign, digits) = if is_negative { (-1.0, self.carried(-1)) } else { (1.0, digits) };
        let Some(top) = digits.iter().rposition(|&digit| digit != 0) else { return Some(0.0) };
        // The top two digits hold more bits than a float, so one sticky bit can stand for all the rest.
        let low = top.saturating_sub(1);
        let leading = digits[low..=top].iter().rev().fold(0, |bits, &digit| bits << DIGIT_BITS | u128::from(digit));
        let rounded = (leading | u128::from(digits[..low].iter().any(|&digit| digit != 0))) as f64;
        times_power_of_two(sign * rounded, ((self.first + low) * DIGIT_BITS) as i64 - LEAST_EXPONENT as i64)
    }

    /// The plain digits of `sign` times the sum, in two's complement.
    fn carried(&self, sign: i128) -> SmallVec<[u64; 8]> {
        let mut carry = 0;
        let carried = self.digits.iter().chain(&[0]).map(|digit| {
            let total = sign * digit + carry;
            carry = total >> DIGIT_BITS;
            total as u64
        });
        carried.collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{BigInt, FloatSum, Term};

    fn sum(terms: impl IntoIterator<Item = f64>) -> FloatSum {
        let mut sum = FloatSum::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn two_terms_round_as_the_hardware_does(a: u64, b: u64, near in -60..60_i64) {
            let b = b & !(0x7FF << 52) | (((a >> 52 & 0x7FF) as i64 + near).clamp(0, 0x7FE) as u64) << 52;
            let (a, b) = (f64::from_bits(a), f64::from_bits(b));
            prop_assume!(a.is_finite());
            prop_assert_eq!(sum([a, b]).value(), Some(a + b).filter(|sum| sum.is_finite()));
        }

        #[test]
        fn merged_parts_give_the_exact_sum_rounded_once(terms in prop::collection::vec((any::<i32>(), 0..80_u32), 0..60), cut in 0..60_usize) {
            let exact: Vec<i128> = terms.iter().map(|&(mantissa, shift)| i128::from(mantissa) << shift).collect();
            let (left, right) = exact.split_at(cut.min(exact.len()));
            let mut merged = sum(right.iter().map(|&term| term as f64));
            let mut written = Vec::new();
            sum(left.iter().map(|&term| term as f64)).write(&mut written);
            prop_assert_eq!(merged.add_written(&written), Some(&[][..]));
            prop_assert_eq!(merged.value(), Some(exact.iter().sum::<i128>() as f64));
        }

        #[test]
        fn products_of_any_size_are_exact(terms in prop::collection::vec(any::<[(i128, u8, u16); 3]>(), 0..20)) {
            let (mut sums, mut expected) = (<[FloatSum; 3]>::default(), <[BigInt; 3]>::default());
            for factors in terms {
                let factors = factors.map(|(bits, fewer, position)| (bits >> (fewer % 128), usize::from(position % 2046)));
                let [a, b, c] = factors.map(|(mantissa, position)| Term::Finite { mantissa, position });
                sums[0].add_product([a]);
                sums[1].add_product([a, b]);
                sums[2].add_product([a, b, c]);
                for (last, expected) in expected.iter_mut().enumerate() {
                    *expected += factors[..=last].iter().map(|&(mantissa, position)| BigInt::from(mantissa) << position).product::<BigInt>();
                }
            }
            prop_assert_eq!(sums.each_ref().map(FloatSum::to_integer), expected.map(Some));
        }
    }

    #[test]
    fn the_digits_of_terms_far_apart_count_as_memory() {
        let bytes = |terms: [f64; 2]| super::bytes_of(&vec![sum(terms); 1000], FloatSum::bytes_outside);
        assert_eq!(bytes([1.0, 2.5]), 1000 * size_of::<FloatSum>());
        assert!((500_000..1_200_000).contains(&bytes([1e-300, 1e300])));
    }

    #[test]
    fn extremes_cancel_and_subnormals_survive() {
        assert_eq!(sum([f64::MAX, f64::MAX, 5e-324, -f64::MAX, -f64::MAX]).value(), Some(5e-324));
        assert_eq!(sum([f64::MAX, f64::MAX]).value(), None);
        assert_eq!(sum([1.0, f64::NEG_INFINITY]).value(), Some(f64::NEG_INFINITY));
    }
}
