//! Keys: how rows are ordered, which rows are equal, and which partition they belong to.
//!
//! Everywhere, `-0.0` equals `0.0` and all NaNs are one value, which sorts last.

mod collation;
mod hash;
mod maps;
mod order;
mod slots;
mod sorting;
mod table;
#[cfg(test)]
mod tests;
mod words;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_cast::CastOptions;
use arrow_schema::DataType;

pub use collation::{Collation, TO_EBCDIC};
pub use hash::{hash_rows, partition_of};
pub use order::{KeyEncoder, SortKey};
pub use sorting::{Sortable, sort};
pub use table::KeyTable;

use crate::{Error, Length, MAX_DECIMAL_DIGITS, Result, Type};

/// The type in which keys of two types are compared, or `None` if comparing them could be inexact or meaningless.
pub fn common_type(left: &Type, right: &Type) -> Option<Type> {
    match (left, right) {
        _ if left.is_nested() || right.is_nested() => None,
        _ if left == right => Some(left.clone()),
        // Padding would keep equal values apart.
        (Type::String(Length::Fixed(_)) | Type::Raw(Length::Fixed(_)), _)
        | (_, Type::String(Length::Fixed(_)) | Type::Raw(Length::Fixed(_))) => None,
        (Type::String(_), Type::String(_)) => Some(Type::STRING),
        (Type::Raw(_), Type::Raw(_)) => Some(Type::RAW),
        (Type::Time { .. }, Type::Time { .. }) => Some(Type::Time { microseconds: true }),
        (Type::Timestamp { .. }, Type::Timestamp { .. }) => Some(Type::Timestamp { microseconds: true }),
        _ if left.is_float() && right.is_float() => Some(Type::Float64),
        _ if left.is_integer() && right.is_integer() && ![left, right].contains(&&Type::UInt64) => Some(Type::Int64),
        _ => {
            let (left, right) = (left.exact_digits()?, right.exact_digits()?);
            let scale = left.1.max(right.1);
            let precision = ((left.0 - left.1).max(right.0 - right.1) + scale).min(MAX_DECIMAL_DIGITS);
            Some(Type::Decimal { precision, scale })
        }
    }
}

/// A key column as values of `ty`, which is its own type or a `common_type`, with one spelling for equal values.
pub fn canonical(column: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let layout = ty.arrow();
    if *column.data_type() == layout {
        return Ok(canonical_floats(column));
    }
    let widened = arrow_cast::cast_with_options(column, &layout, &CastOptions { safe: false, ..Default::default() })
        .map_err(|cause| Error::failed(format!("a key does not fit {ty}, in which it is compared: {cause}")))?;
    Ok(canonical_floats(&widened))
}

/// A type that holds the values of both.
pub fn shared_type(one: &Type, other: &Type) -> Option<Type> {
    if one == other { Some(one.clone()) } else { common_type(one, other) }
}

/// Values as a `shared_type` of their own.
pub fn widened(values: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    if *values.data_type() == ty.arrow() { Ok(values.clone()) } else { canonical(values, ty) }
}

fn canonical_floats(column: &ArrayRef) -> ArrayRef {
    // Adding zero turns -0.0 into 0.0 and changes nothing else.
    match column.data_type() {
        DataType::Float32 => {
            let canonical = |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 };
            Arc::new(column.as_primitive::<Float32Type>().unary::<_, Float32Type>(canonical))
        }
        DataType::Float64 => {
            let canonical = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            Arc::new(column.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical))
        }
        _ => column.clone(),
    }
}

/// A key column seen as plain integers or byte strings.
enum Values<'a> {
    /// Sign-extended, unless the type is unsigned. Floats are the bits of their 64-bit form.
    Words(std::borrow::Cow<'a, [i64]>),
    Wide(&'a [i128]),
    Bytes {
        offsets: &'a [i32],
        bytes: &'a [u8],
    },
}

impl<'a> Values<'a> {
    fn of(column: &'a dyn Array) -> Result<Self> {
        use arrow_array::types::*;
        fn widened<T: ArrowPrimitiveType>(column: &dyn Array, widen: impl Fn(T::Native) -> i64) -> Values<'static> {
            Values::Words(column.as_primitive::<T>().values().iter().map(|&value| widen(value)).collect())
        }
        fn borrowed<T: ArrowPrimitiveType<Native = i64>>(column: &dyn Array) -> Values<'_> {
            Values::Words(column.as_primitive::<T>().values()[..].into())
        }
        Ok(match column.data_type() {
            DataType::Boolean => Self::Words(column.as_boolean().values().iter().map(i64::from).collect()),
            DataType::Int8 => widened::<Int8Type>(column, i64::from),
            DataType::Int16 => widened::<Int16Type>(column, i64::from),
            DataType::Int32 => widened::<Int32Type>(column, i64::from),
            DataType::UInt8 => widened::<UInt8Type>(column, i64::from),
            DataType::UInt16 => widened::<UInt16Type>(column, i64::from),
            DataType::UInt32 => widened::<UInt32Type>(column, i64::from),
            DataType::UInt64 => widened::<UInt64Type>(column, |value| value as i64),
            DataType::Float32 => widened::<Float32Type>(column, |value| f64::from(value).to_bits() as i64),
            DataType::Float64 => widened::<Float64Type>(column, |value| value.to_bits() as i64),
            DataType::Date32 => widened::<Date32Type>(column, i64::from),
            DataType::Int64 => borrowed::<Int64Type>(column),
            DataType::Decimal64(..) => borrowed::<Decimal64Type>(column),
            DataType::Time64(_) => borrowed::<Time64MicrosecondType>(column),
            DataType::Timestamp(..) => borrowed::<TimestampMicrosecondType>(column),
            DataType::Decimal128(..) => Self::Wide(column.as_primitive::<Decimal128Type>().values()),
            DataType::Utf8 | DataType::Binary => {
                let (offsets, bytes) = crate::gather::offsets_and_bytes(column);
                Self::Bytes { offsets, bytes }
            }
            other => return Err(Error::internal(format!("{other} cannot be a key"))),
        })
    }
}
