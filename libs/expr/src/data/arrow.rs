//! Vectors to and from Arrow arrays. Where the widths agree, nothing is copied.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BooleanArray, PrimitiveArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use tutti_record::{Error, Result, Type};

use super::{Data, Spans, Vector, simd};

impl Vector {
    pub fn from_arrow(array: &ArrayRef) -> Self {
        fn same<T: ArrowPrimitiveType>(array: &ArrayRef) -> ScalarBuffer<T::Native> {
            array.as_primitive::<T>().values().clone()
        }
        fn widened<T: ArrowPrimitiveType<Native: Into<W>>, W: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<W> {
            simd::collect(array.as_primitive::<T>().values().iter().map(|&value| value.into())).into()
        }
        use arrow_buffer::ArrowNativeType;
        let data = match array.data_type() {
            DataType::Boolean => Data::Int(simd::unpack(array.as_boolean().values(), true).into()),
            DataType::Int8 => Data::Int(widened::<Int8Type, _>(array)),
            DataType::Int16 => Data::Int(widened::<Int16Type, _>(array)),
            DataType::Int32 => Data::Int(widened::<Int32Type, _>(array)),
            DataType::UInt8 => Data::Int(widened::<UInt8Type, _>(array)),
            DataType::UInt16 => Data::Int(widened::<UInt16Type, _>(array)),
            DataType::UInt32 => Data::Int(widened::<UInt32Type, _>(array)),
            DataType::Date32 => Data::Int(widened::<Date32Type, _>(array)),
            DataType::Int64 => Data::Int(same::<Int64Type>(array)),
            DataType::Decimal64(..) => Data::Int(same::<Decimal64Type>(array)),
            DataType::Time64(_) => Data::Int(same::<Time64MicrosecondType>(array)),
            DataType::Timestamp(..) => Data::Int(same::<TimestampMicrosecondType>(array)),
            DataType::UInt64 => Data::Wide(widened::<UInt64Type, _>(array)),
            DataType::Decimal128(..) => Data::Wide(same::<Decimal128Type>(array)),
            DataType::Float32 => Data::Float(widened::<Float32Type, _>(array)),
            DataType::Float64 => Data::Float(same::<Float64Type>(array)),
            DataType::Utf8 => Data::Bytes(Spans::from_arrow(array.as_string::<i32>())),
            DataType::Binary => Data::Bytes(Spans::from_arrow(array.as_binary::<i32>())),
            _ => Data::Nested(array.clone()),
        };
        Self { data, nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0) }
    }

    pub fn to_arrow(&self, ty: &Type, rows: usize) -> Result<ArrayRef> {
        let nulls = Self::any_null([self], rows);
        if let Data::Bytes(spans) = &self.data {
            return spans.to_arrow(rows, nulls, matches!(ty, Type::String(_)));
        }
        fn array<T: ArrowPrimitiveType>(
            values: ScalarBuffer<T::Native>,
            nulls: Option<NullBuffer>,
            ty: &Type,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values, nulls).with_data_type(ty.arrow()))
        }
        macro_rules! narrowed {
            ($arrow:ty, $values:ident) => {
                array::<$arrow>(simd::collect($values.iter().map(|&value| value as _)).into(), nulls, ty)
            };
        }
        Ok(match (self.expanded(rows)?.data, ty) {
            (Data::Int(values), Type::Bool) => Arc::new(BooleanArray::new(simd::pack(&values), nulls)),
            (Data::Int(values), Type::Int8) => narrowed!(Int8Type, values),
            (Data::Int(values), Type::Int16) => narrowed!(Int16Type, values),
            (Data::Int(values), Type::Int32) => narrowed!(Int32Type, values),
            (Data::Int(values), Type::UInt8) => narrowed!(UInt8Type, values),
            (Data::Int(values), Type::UInt16) => narrowed!(UInt16Type, values),
            (Data::Int(values), Type::UInt32) => narrowed!(UInt32Type, values),
            (Data::Int(values), Type::Date) => narrowed!(Date32Type, values),
            (Data::Int(values), Type::Int64) => array::<Int64Type>(values, nulls, ty),
            (Data::Int(values), Type::Decimal { precision: ..=18, .. }) => array::<Decimal64Type>(values, nulls, ty),
            (Data::Int(values), Type::Time { .. }) => array::<Time64MicrosecondType>(values, nulls, ty),
            (Data::Int(values), Type::Timestamp { .. }) => array::<TimestampMicrosecondType>(values, nulls, ty),
            (Data::Wide(values), Type::UInt64) => narrowed!(UInt64Type, values),
            (Data::Wide(values), Type::Decimal { precision: 19.., .. }) => array::<Decimal128Type>(values, nulls, ty),
            (Data::Float(values), Type::Float32) => narrowed!(Float32Type, values),
            (Data::Float(values), Type::Float64) => array::<Float64Type>(values, nulls, ty),
            (Data::Nested(array), _) => array,
            _ => return Err(Error::internal(format!("a value of type {ty} is in the wrong lane"))),
        })
    }
}
