//! A column as plain text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};

use super::write::{self, Slot};
use crate::{Column, Error, MAX_NARROW_DECIMAL_DIGITS, Result, Schema, Type, batch};

/// The text of a column's values, back to back. Reusing one avoids allocation.
#[derive(Default)]
pub struct Cells {
    /// Never shrinks; the part after the last offset is rubbish.
    bytes: Vec<u8>,
    offsets: Vec<i32>,
}

impl Cells {
    /// Row `i` is `bytes()[offsets()[i]..offsets()[i + 1]]`. The text of a null is unspecified.
    pub fn offsets(&self) -> &[i32] {
        &self.offsets
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    fn fill<T>(&mut self, values: impl ExactSizeIterator<Item = T>, write: impl Fn(&mut Slot, T) -> usize) {
        let room = (values.len() + 1) * size_of::<Slot>();
        if self.bytes.len() < room {
            self.bytes = vec![0; room];
        }
        self.offsets.resize(values.len() + 1, 0);
        let (bytes, mut end) = (&mut self.bytes[..], 0);
        for (value, offset) in values.zip(&mut self.offsets[1..]) {
            if let Some(slot) = bytes[end..].first_chunk_mut() {
                end += write(slot, value);
            }
            *offset = end as i32;
        }
    }
}

/// Writes every value of a column of numbers, dates, times or booleans. Strings and raw values are their own text.
pub fn format_column(array: &dyn Array, ty: &Type, cells: &mut Cells) -> Result<()> {
    fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> impl ExactSizeIterator<Item = T::Native> {
        array.as_primitive::<T>().values().iter().copied()
    }
    fn integers<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array, cells: &mut Cells) {
        cells.fill(values::<T>(array), |out, value| write::integer(out, value.into()));
    }
    match *ty {
        Type::Bool => cells.fill(array.as_boolean().values().iter(), write::boolean),
        Type::Int8 => integers::<Int8Type>(array, cells),
        Type::Int16 => integers::<Int16Type>(array, cells),
        Type::Int32 => integers::<Int32Type>(array, cells),
        Type::Int64 => integers::<Int64Type>(array, cells),
        Type::UInt8 => integers::<UInt8Type>(array, cells),
        Type::UInt16 => integers::<UInt16Type>(array, cells),
        Type::UInt32 => integers::<UInt32Type>(array, cells),
        Type::UInt64 => cells.fill(values::<UInt64Type>(array), |out, value| write::decimal(out, value.into(), 0)),
        Type::Float32 => cells.fill(values::<Float32Type>(array), write::float),
        Type::Float64 => cells.fill(values::<Float64Type>(array), write::float),
        Type::Decimal { precision, scale } if precision <= MAX_NARROW_DECIMAL_DIGITS => {
            cells.fill(values::<Decimal64Type>(array), |out, value| write::decimal(out, value.into(), scale));
        }
        Type::Decimal { scale, .. } => {
            cells.fill(values::<Decimal128Type>(array), |out, value| write::decimal(out, value, scale));
        }
        Type::Date => cells.fill(values::<Date32Type>(array), write::date),
        Type::Time { microseconds } => {
            cells.fill(values::<Time64MicrosecondType>(array), |out, value| write::time(out, value, microseconds));
        }
        Type::Timestamp { microseconds } => {
            let values = values::<TimestampMicrosecondType>(array);
            cells.fill(values, |out, value| write::timestamp(out, value, microseconds));
        }
        _ => return Err(Error::internal(format!("{ty} is not formatted by column"))),
    }
    Ok(())
}

/// One value, for a message or a log. `None` is null.
pub fn format_value(array: &dyn Array, ty: &Type, row: usize) -> Result<Option<String>> {
    if array.is_null(row) {
        return Ok(None);
    }
    Ok(Some(match ty {
        Type::String(_) => array.as_string::<i32>().value(row).to_owned(),
        Type::Raw(_) => array.as_binary::<i32>().value(row).escape_ascii().to_string(),
        _ if ty.is_nested() => arrow_cast::display::array_value_to_string(array, row)?,
        _ => {
            let mut cells = Cells::default();
            format_column(&array.slice(row, 1), ty, &mut cells)?;
            String::from_utf8_lossy(&cells.bytes[..cells.offsets[1] as usize]).into_owned()
        }
    }))
}

/// One value as an error message shows it.
pub fn excerpt_of(array: &dyn Array, ty: &Type, row: usize) -> Result<String> {
    Ok(format_value(array, ty, row)?.map_or("null".into(), |text| super::excerpt(text.as_bytes())))
}

/// Turns nested columns into strings, for people to read among the plain ones.
pub struct Flattener {
    nested: Schema,
    pub flat: Schema,
}

impl Flattener {
    pub fn new(schema: &Schema) -> Self {
        let flat = |column: &Column| match column.ty.is_nested() {
            true => Column { ty: Type::STRING, ..column.clone() },
            false => column.clone(),
        };
        Self { nested: schema.clone(), flat: schema.iter().map(flat).collect() }
    }

    pub fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let flat = |(column, array): (&Column, &ArrayRef)| -> Result<ArrayRef> {
            let texts = (0..array.len()).map(|row| format_value(array, &column.ty, row));
            Ok(if column.ty.is_nested() { Arc::new(texts.collect::<Result<StringArray>>()?) } else { array.clone() })
        };
        let columns = self.nested.iter().zip(rows.columns()).map(flat);
        batch::new(&self.flat, columns.collect::<Result<_>>()?, rows.num_rows())
    }
}
