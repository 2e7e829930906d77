//! Values while they are being computed.
//!
//! Every type travels in one of five lanes, so that each loop is compiled a few times and not once for each type.
//! Neither a [`Value`] nor a [`Vector`] knows its type; the expression that yields it does.

mod arrow;
pub mod simd;
mod spans;
mod vector;

use std::rc::Rc;

use arrow_array::ArrayRef;
pub use spans::{MAX_COLUMN_BYTES, MAX_VALUE_BYTES, SpanView, Spans, too_long};
use tutti_record::decimal::{Decimal, power_of_ten};
use tutti_record::text::{excerpt, format_value};
use tutti_record::{MAX_NARROW_DECIMAL_DIGITS, Type};
pub use vector::{Data, Vector, zip};

/// What DataStage leaves in a date that it could not compute. Times and timestamps have `i64::MIN`.
pub const INVALID_DATE: i64 = i32::MIN as i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Booleans, integers, narrow decimals, dates and times.
    Int,
    /// Wide decimals and `uint64`.
    Wide,
    Float,
    Bytes,
    Nested,
}

impl Lane {
    #[inline]
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::UInt64 => Self::Wide,
            Type::Decimal { precision, .. } if *precision > MAX_NARROW_DECIMAL_DIGITS => Self::Wide,
            Type::Float32 | Type::Float64 => Self::Float,
            Type::String(_) | Type::Raw(_) => Self::Bytes,
            Type::Vector { .. } | Type::Subrecord(_) | Type::Tagged(_) => Self::Nested,
            _ => Self::Int,
        }
    }
}

#[inline]
pub fn scale_of(ty: &Type) -> u8 {
    if let Type::Decimal { scale, .. } = ty { *scale } else { 0 }
}

/// The least and greatest unscaled value of a boolean, integer or decimal type.
pub fn range_of(ty: &Type) -> Option<(i128, i128)> {
    match *ty {
        Type::Bool => Some((0, 1)),
        Type::Decimal { precision, .. } => Some((1 - power_of_ten(precision), power_of_ten(precision) - 1)),
        _ => ty.integer_range(),
    }
}

/// The value that marks a date, time or timestamp as invalid.
pub fn invalid_of(ty: &Type) -> Option<i64> {
    match ty {
        Type::Date => Some(INVALID_DATE),
        Type::Time { .. } | Type::Timestamp { .. } => Some(i64::MIN),
        _ => None,
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Int(i64),
    Wide(i128),
    Float(f64),
    Text(Rc<str>),
    Raw(Rc<[u8]>),
    /// An array of one row.
    Nested(ArrayRef),
}

impl Value {
    /// An unscaled number that fits `ty`, in that type's lane.
    #[inline]
    pub fn exact(unscaled: i128, ty: &Type) -> Self {
        if Lane::of(ty) == Lane::Wide { Self::Wide(unscaled) } else { Self::Int(unscaled as i64) }
    }

    #[inline]
    pub fn unscaled(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Wide(value) => Some(value),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Raw(bytes) => bytes,
            _ => &[],
        }
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Int(1))
    }

    /// The plain text of a value of type `ty`; `None` for null. An invalid date or time is asterisks.
    pub fn plain(&self, ty: &Type) -> Option<String> {
        match (self, ty) {
            (Self::Int(value), _) if invalid_of(ty) == Some(*value) => {
                Self::Int(0).plain(ty).map(|text| "*".repeat(text.len()))
            }
            (Self::Int(_) | Self::Wide(_), Type::Decimal { scale, .. }) => {
                Some(Decimal::new(self.unscaled()?, *scale).to_string())
            }
            _ => format_value(&Vector::constant(self, ty).to_arrow(ty, 1).ok()?, ty, 0).ok()?,
        }
    }

    /// As a message shows it.
    pub fn shown(&self, ty: &Type) -> String {
        match self {
            Self::Text(_) | Self::Raw(_) => excerpt(self.bytes()),
            _ => self.plain(ty).unwrap_or_else(|| "null".into()),
        }
    }
}
