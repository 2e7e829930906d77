//! Statistics from the exact sums Σw, Σwx and Σwx².
//!
//! Every number is taken as an integer count of its type's least unit: 10^-scale, or 2^-1074 for a float. Nothing is
//! rounded until a statistic is read, so neither cancellation nor the order of the rows can affect it.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Decimal128Array, Float64Array};
use num_bigint::{BigInt, Sign};
use serde::{Deserialize, Serialize};
use tutti_record::decimal::QUOTIENT_SCALE;
use tutti_record::gather::prefetch_whole;
use tutti_record::keys::canonical;
use tutti_record::{Column, Error, MAX_DECIMAL_DIGITS, Result, Type};

use super::float_sum::{FloatSum, LEAST_EXPONENT, Term, bytes_of};
use super::states::{AHEAD, Accumulator, written};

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
    /// Σw, unless every weight is 1.
    weights: Option<Box<FloatSum>>,
    /// Σwx and Σwx².
    sums: [FloatSum; 2],
}

impl Moments {
    #[inline]
    fn add(&mut self, value: Term) {
        self.count += 1;
        self.sums[0].add_product([value]);
        self.sums[1].add_product([value, value]);
    }

    fn add_weighted(&mut self, count: i64, weight: Term, value: Term) {
        self.count = self.count.saturating_add(count);
        self.weights.get_or_insert_default().add_product([weight]);
        self.sums[0].add_product([weight, value]);
        self.sums[1].add_product([weight, value, value]);
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.count.to_le_bytes());
        self.sums.iter().chain(self.weights.as_deref()).for_each(|sum| sum.write(bytes));
    }

    fn add_written(&mut self, bytes: &[u8]) -> Option<()> {
        let (count, rest) = bytes.split_first_chunk()?;
        self.count = self.count.saturating_add(i64::from_le_bytes(*count));
        let rest = self.sums.iter_mut().try_fold(rest, |rest, sum| sum.add_written(rest))?;
        if !rest.is_empty() {
            self.weights.get_or_insert_default().add_written(rest)?;
        }
        Some(())
    }

    fn bytes_outside(&self) -> usize {
        let weights = self.weights.as_ref().map_or(0, |weights| size_of::<FloatSum>() + weights.bytes_outside());
        weights + self.sums.iter().map(FloatSum::bytes_outside).sum::<usize>()
    }

    /// Σw, Σwx and Σwx², of those that are finite.
    fn integers(&self) -> [Option<BigInt>; 3] {
        let weights = self.weights.as_ref().map_or_else(|| Some(self.count.into()), |weights| weights.to_integer());
        [weights, self.sums[0].to_integer(), self.sums[1].to_integer()]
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

    #[inline(always)]
    fn expect(&self, group: Option<&u32>) {
        prefetch_whole(group.and_then(|&group| self.groups.get(group as usize)));
    }

    fn add_summaries(&mut self, groups: &[u32], summaries: &ArrayRef) -> Result<()> {
        let fields = summaries.as_struct().columns();
        let (counts, one) = (fields[0].as_primitive::<Int64Type>(), Term::of(1.0));
        let [weights, means, squares] = [2, 5, 6].map(|field| terms(&fields[field], &Type::Float64));
        for (row, ((weight, mean), squares)) in weights?.into_iter().zip(means?).zip(squares?).enumerate() {
            let moments = &mut self.groups[groups[row] as usize];
            if let Some(weight) = weight.filter(|_| summaries.is_valid(row)) {
                moments.add_weighted(counts.value(row), weight, mean.unwrap_or(Term::of(0.0)));
                squares.inspect(|&squares| moments.sums[1].add_product([squares, one, one]));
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
        let values = groups.iter().zip(terms(&arguments[0], &self.types[0])?);
        let Some(weights) = arguments.get(1) else {
            for (row, (&group, value)) in values.enumerate() {
                self.expect(groups.get(row + AHEAD));
                value.into_iter().for_each(|value| self.groups[group as usize].add(value));
            }
            return Ok(());
        };
        for ((&group, value), weight) in values.zip(terms(weights, &self.types[1])?) {
            if let Some((value, weight)) = value.zip(weight) {
                if weight.is_negative() {
                    return Err(Error::failed("a weight is negative").help("filter such rows out, or correct `weight`"));
                }
                self.groups[group as usize].add_weighted(1, weight, value);
            }
        }
        Ok(())
    }
    fn merge(&mut self, groups: &[u32], states: &ArrayRef) -> Result<()> {
        for (row, (&group, state)) in groups.iter().zip(states.as_binary::<i32>()).enumerate() {
            self.expect(groups.get(row + AHEAD));
            state.and_then(|state| self.groups[group as usize].add_written(state));
        }
        Ok(())
    }
    fn states(&self, groups: Range<usize>) -> Result<ArrayRef> {
        Ok(written(self.groups[groups].iter().map(Some), Moments::write))
    }
    fn bytes(&self) -> usize {
        bytes_of(&self.groups, Moments::bytes_outside)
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
            moments.add_written(state?).filter(|()| moments.count > 0)?;
            match moments.integers() {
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
