//! A sum of floats that loses nothing until it is read, and so does not depend on the order of its terms.
//!
//! The sum is an integer count of the least float, 2^-1074, held as base-2^32 digits. Only the digits that the terms
//! have touched are stored, which for real data is a handful.

const DIGIT_BITS: usize = 32;
const FRACTION_BITS: usize = 52;

#[derive(Clone, Debug, Default)]
pub struct FloatSum {
    /// Signed, least first. Each term adds less than 2^32 to a digit, so an `i128` cannot overflow.
    digits: Vec<i128>,
    /// How many zero digits lie below `digits[0]`.
    first: usize,
    /// The sum of the infinite and NaN terms.
    non_finite: f64,
}

impl FloatSum {
    #[inline]
    pub fn add(&mut self, term: f64) {
        if !term.is_finite() {
            self.non_finite += term;
        } else if term != 0.0 {
            let (exponent, fraction) =
                ((term.to_bits() >> FRACTION_BITS) as usize & 0x7FF, term.to_bits() & ((1 << FRACTION_BITS) - 1));
            let (position, mantissa) =
                if exponent == 0 { (0, fraction) } else { (exponent - 1, fraction | 1 << FRACTION_BITS) };
            let shifted = i128::from(mantissa) << (position % DIGIT_BITS);
            let signed = if term < 0.0 { -shifted } else { shifted };
            let digits = self.digits_at(position / DIGIT_BITS, 3);
            digits[0] += signed & 0xFFFF_FFFF;
            digits[1] += (signed >> DIGIT_BITS) & 0xFFFF_FFFF;
            digits[2] += signed >> (2 * DIGIT_BITS);
        }
    }

    #[inline]
    fn digits_at(&mut self, first: usize, count: usize) -> &mut [i128] {
        if self.digits.is_empty() {
            self.first = first;
        } else if first < self.first {
            self.digits.splice(0..0, std::iter::repeat_n(0, self.first - first));
            self.first = first;
        }
        let start = first - self.first;
        if self.digits.len() < start + count {
            self.digits.resize(start + count, 0);
        }
        &mut self.digits[start..start + count]
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let head = [self.non_finite.to_bits().into(), self.first as i128];
        head.iter().chain(&self.digits).flat_map(|word| word.to_le_bytes()).collect()
    }

    /// Adds a sum that `to_bytes` wrote.
    pub fn merge(&mut self, bytes: &[u8]) {
        let [non_finite, first, digits @ ..] = bytes.as_chunks().0 else { return };
        self.non_finite += f64::from_bits(i128::from_le_bytes(*non_finite) as u64);
        if !digits.is_empty() {
            let own = self.digits_at(usize::from(first[0]), digits.len());
            own.iter_mut().zip(digits).for_each(|(own, other)| *own = own.wrapping_add(i128::from_le_bytes(*other)));
        }
    }

    /// The nearest float, with ties to even. `None` if finite terms overflow.
    pub fn value(&self) -> Option<f64> {
        if self.non_finite != 0.0 {
            return Some(if self.non_finite.is_nan() { f64::NAN } else { self.non_finite });
        }
        let (sign, digits) =
            self.magnitude(1).map_or_else(|| (-1.0, self.magnitude(-1).unwrap_or_default()), |digits| (1.0, digits));
        let Some(top) = digits.iter().rposition(|&digit| digit != 0) else { return Some(0.0) };
        // The top three digits hold more bits than a float, so one sticky bit can stand for all the rest.
        let low = top.saturating_sub(2);
        let leading = digits[low..=top].iter().rev().fold(0, |bits, &digit| bits << DIGIT_BITS | u128::from(digit));
        let rounded = (leading | u128::from(digits[..low].iter().any(|&digit| digit != 0))) as f64;
        // Two exact steps, because the whole factor may lie outside the range of floats.
        let exponent = ((self.first + low) * DIGIT_BITS) as i64 - 1074;
        let power_of_two = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << FRACTION_BITS);
        Some(sign * rounded * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2))
            .filter(|sum| sum.is_finite())
    }

    /// The plain digits of `sign` times the sum, or `None` if that is negative.
    fn magnitude(&self, sign: i128) -> Option<Vec<u32>> {
        let mut carry = 0;
        let carried = self.digits.iter().chain(&[0; 4]).map(|digit| {
            let total = sign * digit + carry;
            carry = total >> DIGIT_BITS;
            total as u32
        });
        let digits = carried.collect();
        (carry == 0).then_some(digits)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::FloatSum;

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
            merged.merge(&sum(left.iter().map(|&term| term as f64)).to_bytes());
            prop_assert_eq!(merged.value(), Some(exact.iter().sum::<i128>() as f64));
        }
    }

    #[test]
    fn extremes_cancel_and_subnormals_survive() {
        assert_eq!(sum([f64::MAX, f64::MAX, 5e-324, -f64::MAX, -f64::MAX]).value(), Some(5e-324));
        assert_eq!(sum([f64::MAX, f64::MAX]).value(), None);
        assert_eq!(sum([1.0, f64::NEG_INFINITY]).value(), Some(f64::NEG_INFINITY));
    }
}
