//! Statistics from the exact sums Σw, Σwx and Σwx².
//!
//! Every number is taken as an integer count of its type's least unit: 10^-scale, or 2^-1074 for a float. Nothing is
//! rounded until a statistic is read, so neither cancellation nor the order of the rows can affect it.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, Decimal128Array, Float64Array};
use num_bigint::{BigInt, Sign};
use serde::{Deserialize, Serialize};
use tutti_record::decimal::QUOTIENT_SCALE;
use tutti_record::keys::canonical;
use tutti_record::{Column, Error, MAX_DECIMAL_DIGITS, Result, Type};

use super::float_sum::{FloatSum, LEAST_EXPONENT, Term};
use super::states::Accumulator;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Statistic {
    Sum,
    Mean,
    SumOfWeights,
    SumOfSquares,
    CorrectedSumOfSquares,
    Variance,
    StdDev,
    StdError,
    PercentVariation,
}

pub fn summary_fields() -> Vec<Column> {
    let counts = ["count", "missing"].map(|name| Column::new(name, Type::Int64));
    let floats =
        ["weight", "minimum", "maximum", "mean", "css"].map(|name| Column::new(name, Type::Float64).nullable(true));
    [&counts[..], &floats].concat()
}

pub fn summary_type() -> Type {
    Type::Subrecord(summary_fields())
}

#[derive(Clone, Default)]
struct Moments {
    count: i64,
    /// Σw, Σwx and Σwx².
    sums: [FloatSum; 3],
}

impl Moments {
    fn add(&mut self, count: i64, weight: Term, value: Term) {
        self.count = self.count.saturating_add(count);
        let factors = [weight, value, value];
        self.sums.iter_mut().enumerate().for_each(|(power, sum)| sum.add_product(&factors[..=power]));
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.count.to_le_bytes().to_vec();
        for sum in self.sums.iter().map(FloatSum::to_bytes) {
            bytes.extend((sum.len() as u32).to_le_bytes().into_iter().chain(sum));
        }
        bytes
    }

    /// Adds what `to_bytes` wrote.
    fn merge(&mut self, bytes: &[u8]) -> Option<()> {
        let (count, mut rest) = bytes.split_first_chunk()?;
        self.count = self.count.saturating_add(i64::from_le_bytes(*count));
        for sum in &mut self.sums {
            let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
            sum.merge(&rest.split_off(..4 + length)?[4..]);
        }
        Some(())
    }
}

/// The count of values in each of some states.
pub fn counts(states: &ArrayRef) -> impl Iterator<Item = i64> {
    let count = |state: Option<&[u8]>| state?.first_chunk().copied().map(i64::from_le_bytes);
    states.as_binary::<i32>().iter().map(move |state| count(state).unwrap_or(0))
}

pub struct MomentSums {
    groups: Vec<Moments>,
    /// Of the values, and of the weights if there are any.
    types: Vec<Type>,
}

impl MomentSums {
    pub fn new(arguments: &[Column]) -> Self {
        Self { groups: Vec::new(), types: arguments.iter().map(|column| column.ty.clone()).collect() }
    }

    fn add_summaries(&mut self, groups: &[u32], summaries: &ArrayRef) -> Result<()> {
        let fields = summaries.as_struct().columns();
        let (counts, one) = (fields[0].as_primitive::<Int64Type>(), Term::of(1.0));
        let [weights, means, squares] = [2, 5, 6].map(|field| terms(&fields[field], &Type::Float64));
        for (row, ((weight, mean), squares)) in weights?.into_iter().zip(means?).zip(squares?).enumerate() {
            let moments = &mut self.groups[groups[row] as usize];
            if let Some(weight) = weight.filter(|_| summaries.is_valid(row)) {
                moments.add(counts.value(row), weight, mean.unwrap_or(Term::of(0.0)));
                squares.inspect(|&squares| moments.sums[2].add_product(&[squares, one, one]));
            }
        }
        Ok(())
    }
}

fn terms(values: &ArrayRef, ty: &Type) -> Result<Vec<Option<Term>>> {
    let Some((_, scale)) = ty.exact_digits() else {
        let floats = canonical(values, &Type::Float64)?;
        return Ok(floats.as_primitive::<Float64Type>().iter().map(|value| value.map(Term::of)).collect());
    };
    let exact = canonical(values, &Type::Decimal { precision: MAX_DECIMAL_DIGITS, scale })?;
    Ok(exact.as_primitive::<Decimal128Type>().iter().map(|value| value.map(Term::integer)).collect())
}

impl Accumulator for MomentSums {
    fn grow(&mut self, groups: usize) {
        self.groups.resize(groups, Moments::default());
    }
    fn add(&mut self, groups: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        if self.types[0].is_nested() {
            return self.add_summaries(groups, &arguments[0]);
        }
        let weights = match arguments.get(1) {
            Some(weights) => terms(weights, &self.types[1])?,
            None => vec![Some(Term::integer(1)); groups.len()],
        };
        for ((&group, value), weight) in groups.iter().zip(terms(&arguments[0], &self.types[0])?).zip(weights) {
            if let Some((value, weight)) = value.zip(weight) {
                if weight.is_negative() {
                    return Err(Error::failed("a weight is negative").help("filter such rows out, or correct `weight`"));
                }
                self.groups[group as usize].add(1, weight, value);
            }
        }
        Ok(())
    }
    fn merge(&mut self, groups: &[u32], states: &ArrayRef) -> Result<()> {
        for (&group, state) in groups.iter().zip(states.as_binary::<i32>()) {
            state.and_then(|state| self.groups[group as usize].merge(state));
        }
        Ok(())
    }
    fn states(&self, groups: Range<usize>) -> Result<ArrayRef> {
        Ok(Arc::new(BinaryArray::from_iter_values(self.groups[groups].iter().map(Moments::to_bytes))))
    }
    fn bytes(&self) -> usize {
        const USUAL_DIGIT_BYTES: usize = 3 * 128;
        self.groups.capacity() * size_of::<Moments>() + self.groups.len() * USUAL_DIGIT_BYTES
    }
}

/// What is needed to read the sums.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reading {
    /// `None` for floats.
    value_scale: Option<u8>,
    weight_scale: Option<u8>,
    population: bool,
}

/// `numerator / denominator`, or the root of its size with its sign. The denominator is not zero.
struct Exact {
    numerator: BigInt,
    denominator: BigInt,
    is_squared: bool,
}

impl Reading {
    pub fn new(values: &Type, weights: Option<&Type>, population: bool) -> Self {
        let scale = |ty: &Type| ty.exact_digits().map(|(_, scale)| scale);
        let weight_scale = if values.is_nested() { None } else { weights.map_or(Some(0), scale) };
        Self { value_scale: scale(values), weight_scale, population }
    }

    /// The places of a statistic, or `None` if it is a float.
    pub fn scale_of(self, statistic: Statistic) -> Option<u8> {
        let (value, weight) = (self.value_scale?, self.weight_scale?);
        let scale = match statistic {
            Statistic::SumOfWeights => weight,
            Statistic::Sum => value + weight,
            Statistic::SumOfSquares => 2 * value + weight,
            _ => value.max(QUOTIENT_SCALE),
        };
        Some(scale.min(MAX_DECIMAL_DIGITS))
    }

    fn exact(self, statistic: Statistic, count: i64, [weights, sum, squares]: [BigInt; 3]) -> Option<Exact> {
        // Floats are counted here in the largest units that they allow, which spares thousands of zero bits.
        let zeros = |sum: &BigInt| sum.trailing_zeros().map_or(usize::MAX, |zeros| zeros as usize);
        let spare = |scale: Option<u8>, zeros: usize| if scale.is_some() { 0 } else { zeros.min(LEAST_EXPONENT) };
        let w = spare(self.weight_scale, zeros(&weights).min(zeros(&sum)).min(zeros(&squares)));
        let x = spare(self.value_scale, (zeros(&sum) - w).min((zeros(&squares) - w) / 2));
        let (weights, sum, squares) = (weights >> w, sum >> (w + x), squares >> (w + 2 * x));
        let units =
            |scale: Option<u8>, spared| scale.map_or_else(|| BigInt::from(1) << (LEAST_EXPONENT - spared), ten_to);
        let (x, w) = (units(self.value_scale, x), units(self.weight_scale, w));
        let freedom = count - i64::from(!self.population);
        // Σw times the corrected sum of squares.
        let spread = || &squares * &weights - &sum * &sum;
        let variance_divisor = || &weights * &w * &x * &x * freedom;
        let (numerator, denominator, is_squared) = match statistic {
            Statistic::SumOfWeights => (weights, w, false),
            Statistic::Sum => (sum, w * x, false),
            Statistic::Mean => (sum, weights * x, false),
            Statistic::SumOfSquares => (squares, w * &x * &x, false),
            Statistic::CorrectedSumOfSquares => (spread(), &weights * &w * &x * &x, false),
            Statistic::Variance => (spread(), variance_divisor(), false),
            Statistic::StdDev => (spread(), variance_divisor(), true),
            Statistic::StdError => (spread() * &w, variance_divisor() * &weights, true),
            Statistic::PercentVariation => {
                let signed_square = &sum * BigInt::from(sum.magnitude().clone());
                (spread() * &weights * 10_000, signed_square * &w * freedom, true)
            }
        };
        (denominator.sign() != Sign::NoSign).then_some(Exact { numerator, denominator, is_squared })
    }

    /// A statistic of each of some complete states, as `ty`: a decimal of 38 digits, or a float.
    pub fn statistics(self, statistic: Statistic, states: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
        // The inner `None` is for sums that an infinity or NaN has spoiled.
        let read = |state: Option<&[u8]>| {
            let mut moments = Moments::default();
            moments.merge(state?).filter(|()| moments.count > 0)?;
            match moments.sums.each_ref().map(FloatSum::to_integer) {
                [Some(weights), ..] if statistic == Statistic::SumOfWeights => {
                    self.exact(statistic, moments.count, [weights, BigInt::ZERO, BigInt::ZERO]).map(Some)
                }
                [Some(weights), Some(sum), Some(squares)] => {
                    self.exact(statistic, moments.count, [weights, sum, squares]).map(Some)
                }
                _ => Some(None),
            }
        };
        let too_large = || Error::failed(format!("a result is too large for {ty}"));
        let states = states.as_binary::<i32>().iter().map(read);
        if let &Type::Decimal { scale, .. } = ty {
            let values = states
                .map(|exact| exact.flatten().map(|exact| exact.to_decimal(scale).ok_or_else(too_large)).transpose());
            return Ok(Arc::new(values.collect::<Result<Decimal128Array>>()?.with_data_type(ty.arrow())));
        }
        let float = |exact: Option<Exact>| exact.map_or(Some(f64::NAN), |exact| exact.to_float()).ok_or_else(too_large);
        Ok(Arc::new(states.map(|exact| exact.map(float).transpose()).collect::<Result<Float64Array>>()?))
    }
}

fn ten_to(power: u8) -> BigInt {
    BigInt::from(10).pow(power.into())
}

impl Exact {
    /// The size times `up / down`, rounded down, and whether that lost anything.
    fn scaled(&self, up: BigInt, down: BigInt) -> (BigInt, bool) {
        let power = if self.is_squared { 2 } else { 1 };
        let size = |number: &BigInt, factor: BigInt| BigInt::from(number.magnitude().clone()) * factor.pow(power);
        let (numerator, denominator) = (size(&self.numerator, up), size(&self.denominator, down));
        let floor = (&numerator / &denominator).nth_root(power);
        let is_inexact = floor.pow(power) * denominator != numerator;
        (floor, is_inexact)
    }

    fn sign(&self) -> i8 {
        if self.numerator.sign() * self.denominator.sign() == Sign::Minus { -1 } else { 1 }
    }

    /// Rounded half away from zero.
    fn to_decimal(&self, scale: u8) -> Option<i128> {
        let rounded: BigInt = (self.scaled(ten_to(scale) * 2, 1.into()).0 + 1) / 2;
        let size = i128::try_from(rounded).ok().filter(|&size| size < 10_i128.pow(MAX_DECIMAL_DIGITS.into()))?;
        Some(size * i128::from(self.sign()))
    }

    fn to_float(&self) -> Option<f64> {
        /// Enough more than a float's that one sticky bit can stand for all the rest.
        const BITS: i64 = 70;
        let size =
            (self.numerator.bits() as i64 - self.denominator.bits() as i64) / if self.is_squared { 2 } else { 1 };
        let two_to = |power: i64| BigInt::from(1) << power.max(0);
        let (leading, is_inexact) = self.scaled(two_to(BITS - size), two_to(size - BITS));
        let leading = u128::try_from(leading).ok()? | u128::from(is_inexact);
        super::float_sum::times_power_of_two(f64::from(self.sign()) * leading as f64, size - BITS)
    }
}
