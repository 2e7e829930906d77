//! What is kept for each group while rows arrive.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp, Decimal128Array, Int64Array, PrimitiveArray, downcast_integer,
    downcast_primitive,
};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use tutti_record::gather::{prefetch, prefetch_whole};
use tutti_record::keys::canonical;
use tutti_record::{Column, Error, MAX_DECIMAL_DIGITS, Result, Type};

use super::byte_extremes::ByteExtremes;
use super::edges::Edge;
use super::float_sum::{FloatSum, bytes_of};
use super::moments::MomentSums;

/// How many rows early a group is fetched.
pub const AHEAD: usize = 12;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum State {
    /// Of rows, or of a column's values that are not null.
    Count(Option<Column>),
    /// Like `Count`, once the rows have been grouped by this column too.
    Distinct(Column),
    ExactSum(Column),
    FloatSum(Column),
    Extreme {
        of: Column,
        greatest: bool,
    },
    Edge(Edge),
    Moments {
        of: Column,
        weight: Option<Column>,
    },
}

impl State {
    pub fn arguments(&self) -> Vec<Column> {
        match self {
            Self::Count(of) => of.iter().cloned().collect(),
            Self::Distinct(of) | Self::ExactSum(of) | Self::FloatSum(of) | Self::Extreme { of, .. } => vec![of.clone()],
            Self::Edge(edge) => edge.arguments(),
            Self::Moments { of, weight } => std::iter::once(of).chain(weight).cloned().collect(),
        }
    }

    /// The type in which the state travels.
    pub fn ty(&self) -> Type {
        match self {
            Self::Count(_) | Self::Distinct(_) => Type::Int64,
            Self::ExactSum(column) => {
                Type::Decimal { precision: MAX_DECIMAL_DIGITS, scale: column.ty.exact_digits().unwrap_or_default().1 }
            }
            Self::FloatSum(_) | Self::Edge(_) | Self::Moments { .. } => Type::RAW,
            Self::Extreme { of, .. } => of.ty.clone(),
        }
    }

    pub fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        let ty = self.ty();
        Ok(match *self {
            Self::Count(_) | Self::Distinct(_) => Box::new(Counts(Vec::new())),
            Self::ExactSum(_) => Box::new(ExactSums { sums: Vec::new(), seen: Vec::new(), ty }),
            Self::FloatSum(_) => Box::new(FloatSums(Vec::new())),
            Self::Edge(ref edge) => edge.accumulator()?,
            Self::Moments { .. } => Box::new(MomentSums::new(&self.arguments())),
            Self::Extreme { greatest, .. } => {
                let wins = if greatest { Ordering::Greater } else { Ordering::Less };
                macro_rules! extremes {
                    ($arrow:ty) => {
                        Box::new(Extremes::<$arrow> { best: Vec::new(), wins, ty })
                    };
                }
                downcast_primitive! {
                    ty.arrow() => (extremes),
                    _ => Box::new(ByteExtremes::new(wins, ty))
                }
            }
        })
    }
}

/// One state of every group. `groups` gives each row's group, and all are below the last `grow`.
pub trait Accumulator {
    fn grow(&mut self, groups: usize);
    fn add(&mut self, groups: &[u32], arguments: &[ArrayRef]) -> Result<()>;
    fn merge(&mut self, groups: &[u32], states: &ArrayRef) -> Result<()> {
        self.add(groups, std::slice::from_ref(states))
    }
    fn states(&self, groups: Range<usize>) -> Result<ArrayRef>;
    fn bytes(&self) -> usize;
}

/// Brings small states into the cache before a batch changes them. The processor would wait for each in turn.
#[inline(always)]
pub fn fetch<T>(states: &[T], groups: &[u32]) {
    const CACHED_BYTES: usize = 256 << 10;
    if size_of_val(states) > CACHED_BYTES {
        groups.iter().for_each(|&group| prefetch(states.get(group as usize)));
    }
}

#[inline(always)]
fn each_value<T: ArrowPrimitiveType>(groups: &[u32], values: &dyn Array, mut visit: impl FnMut(usize, T::Native)) {
    let natives = values.as_primitive::<T>().values();
    match values.nulls() {
        None => groups.iter().zip(natives).for_each(|(&group, &value)| visit(group as usize, value)),
        Some(nulls) => nulls.valid_indices().for_each(|row| visit(groups[row] as usize, natives[row])),
    }
}

/// States as raw values.
pub fn written<'a, T: 'a>(states: impl Iterator<Item = Option<&'a T>>, write: impl Fn(&T, &mut Vec<u8>)) -> ArrayRef {
    let (mut all, mut one) = (BinaryBuilder::new(), Vec::new());
    for state in states {
        one.clear();
        all.append_option(state.map(|state| write(state, &mut one)).map(|()| &one));
    }
    Arc::new(all.finish())
}

struct Counts(Vec<i64>);

impl Accumulator for Counts {
    fn grow(&mut self, groups: usize) {
        self.0.resize(groups, 0);
    }
    fn add(&mut self, groups: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        let values = &arguments[0];
        let counts = &mut self.0[..];
        fetch(counts, groups);
        match values.nulls() {
            None => groups.iter().for_each(|&group| counts[group as usize] += 1),
            Some(nulls) => nulls.valid_indices().for_each(|row| counts[groups[row] as usize] += 1),
        }
        Ok(())
    }
    fn merge(&mut self, groups: &[u32], states: &ArrayRef) -> Result<()> {
        each_value::<Int64Type>(groups, states, |group, count| self.0[group] += count);
        Ok(())
    }
    fn states(&self, groups: Range<usize>) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(self.0[groups].to_vec())))
    }
    fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<i64>()
    }
}

struct ExactSums {
    sums: Vec<i128>,
    seen: Vec<bool>,
    ty: Type,
}

impl ExactSums {
    fn sum<T: ArrowPrimitiveType<Native: Into<i128>>>(&mut self, groups: &[u32], values: &dyn Array) -> Result<()> {
        let (sums, seen, mut overflowed) = (&mut self.sums[..], &mut self.seen[..], false);
        fetch(sums, groups);
        fetch(seen, groups);
        each_value::<T>(groups, values, |group, value| {
            let (sum, overflow) = sums[group].overflowing_add(value.into());
            (sums[group], seen[group], overflowed) = (sum, true, overflowed | overflow);
        });
        if overflowed { Err(too_large(&self.ty)) } else { Ok(()) }
    }
}

impl Accumulator for ExactSums {
    fn grow(&mut self, groups: usize) {
        self.sums.resize(groups, 0);
        self.seen.resize(groups, false);
    }
    fn add(&mut self, groups: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        let values = &arguments[0];
        macro_rules! sum {
            ($arrow:ty) => {
                self.sum::<$arrow>(groups, values)
            };
        }
        downcast_integer! {
            values.data_type() => (sum),
            DataType::Decimal64(..) => sum!(Decimal64Type),
            _ => sum!(Decimal128Type),
        }
    }
    fn states(&self, groups: Range<usize>) -> Result<ArrayRef> {
        let nulls = NullBuffer::from(&self.seen[groups.clone()]);
        Ok(Arc::new(
            Decimal128Array::new(self.sums[groups].to_vec().into(), Some(nulls)).with_data_type(self.ty.arrow()),
        ))
    }
    fn bytes(&self) -> usize {
        self.sums.capacity() * (size_of::<i128>() + 1)
    }
}

struct FloatSums(Vec<Option<FloatSum>>);

impl FloatSums {
    fn sum<T: ArrowPrimitiveType<Native: Into<f64>>>(&mut self, groups: &[u32], values: &dyn Array) {
        for (row, (&group, term)) in groups.iter().zip(values.as_primitive::<T>()).enumerate() {
            prefetch_whole(groups.get(row + AHEAD).and_then(|&later| self.0.get(later as usize)));
            term.inspect(|&term| self.0[group as usize].get_or_insert_default().add(term.into()));
        }
    }
}

impl Accumulator for FloatSums {
    fn grow(&mut self, groups: usize) {
        self.0.resize(groups, None);
    }
    fn add(&mut self, groups: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        let values = &arguments[0];
        match values.data_type() {
            DataType::Float32 => self.sum::<Float32Type>(groups, values),
            _ => self.sum::<Float64Type>(groups, values),
        }
        Ok(())
    }
    fn merge(&mut self, groups: &[u32], states: &ArrayRef) -> Result<()> {
        for (&group, state) in groups.iter().zip(states.as_binary::<i32>()) {
            state.and_then(|state| self.0[group as usize].get_or_insert_default().add_written(state));
        }
        Ok(())
    }
    fn states(&self, groups: Range<usize>) -> Result<ArrayRef> {
        Ok(written(self.0[groups].iter().map(Option::as_ref), FloatSum::write))
    }
    fn bytes(&self) -> usize {
        bytes_of(&self.0, |sum| sum.as_ref().map_or(0, FloatSum::bytes_outside))
    }
}

struct Extremes<T: ArrowPrimitiveType> {
    best: Vec<Option<T::Native>>,
    wins: Ordering,
    ty: Type,
}

impl<T: ArrowPrimitiveType> Accumulator for Extremes<T> {
    fn grow(&mut self, groups: usize) {
        self.best.resize(groups, None);
    }
    fn add(&mut self, groups: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        let values = &arguments[0];
        let (best, wins) = (&mut self.best[..], self.wins);
        fetch(best, groups);
        each_value::<T>(groups, &canonical(values, &self.ty)?, |group, value| {
            if best[group].is_none_or(|best| value.compare(best) == wins) {
                best[group] = Some(value);
            }
        });
        Ok(())
    }
    fn states(&self, groups: Range<usize>) -> Result<ArrayRef> {
        Ok(Arc::new(self.best[groups].iter().collect::<PrimitiveArray<T>>().with_data_type(self.ty.arrow())))
    }
    fn bytes(&self) -> usize {
        self.best.capacity() * size_of::<Option<T::Native>>()
    }
}

pub fn too_large(ty: &Type) -> Error {
    let error = Error::failed(format!("a result is too large for {ty}"));
    if ty.is_integer() { error.help("declare the summed column as `decimal[38,0]`") } else { error }
}
