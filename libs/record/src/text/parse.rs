//! A column from fields of plain text.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use super::read::{self, Unreadable};
use super::words;
use crate::{Error, Length, MAX_DECIMAL_DIGITS, MAX_NARROW_DECIMAL_DIGITS, Result, Type};

pub struct Parsed {
    /// One value for each field. An unreadable field leaves zero or the empty string.
    pub array: ArrayRef,
    /// The unreadable rows, in order.
    pub failures: Vec<(usize, Unreadable)>,
}

type Failures = Vec<(usize, Unreadable)>;

/// Reads `fields`, which are ranges of `data`. Rows that `nulls` marks never fail, whatever their text.
pub fn parse_column(
    data: &[u8],
    fields: impl ExactSizeIterator<Item = Range<usize>> + Clone,
    nulls: Option<NullBuffer>,
    ty: &Type,
) -> Result<Parsed> {
    let mut reader = Reader { data, fields, nulls, ty, failures: Vec::new() };
    let array = match *ty {
        Type::Bool => {
            let values = reader.values(|_| None, read::boolean);
            Arc::new(BooleanArray::new(BooleanBuffer::from(values), reader.nulls.clone()))
        }
        Type::Int8 => reader.integers::<Int8Type>(),
        Type::Int16 => reader.integers::<Int16Type>(),
        Type::Int32 => reader.integers::<Int32Type>(),
        Type::Int64 => reader.integers::<Int64Type>(),
        Type::UInt8 => reader.integers::<UInt8Type>(),
        Type::UInt16 => reader.integers::<UInt16Type>(),
        Type::UInt32 => reader.integers::<UInt32Type>(),
        Type::UInt64 => reader.integers::<UInt64Type>(),
        Type::Float32 => reader.primitives::<Float32Type>(|_| None, read::float),
        Type::Float64 => reader.primitives::<Float64Type>(|field| words::float(data, field), read::float),
        Type::Decimal { precision, scale } if precision <= MAX_NARROW_DECIMAL_DIGITS => {
            reader.decimals::<Decimal64Type>(precision, scale)
        }
        Type::Decimal { precision, scale } => {
            reader.decimals::<Decimal128Type>(precision.min(MAX_DECIMAL_DIGITS), scale)
        }
        Type::Date => {
            let fast = |field: Range<usize>| if field.len() == 10 { words::date(data, field.start) } else { None };
            reader.primitives::<Date32Type>(fast, read::date)
        }
        Type::Time { microseconds } => {
            let fast = |field| words::time(data, field, microseconds);
            reader.primitives::<Time64MicrosecondType>(fast, |text| read::time(text, microseconds))
        }
        Type::Timestamp { microseconds } => {
            let fast = |field| words::timestamp(data, field, microseconds);
            reader.primitives::<TimestampMicrosecondType>(fast, |text| read::timestamp(text, microseconds))
        }
        Type::String(length) => reader.strings(length)?,
        Type::Raw(length) => {
            let (offsets, bytes) = reader.checked_bytes(0, |text| read::padding(text.len(), length))?;
            Arc::new(BinaryArray::try_new(offsets, bytes.into(), reader.nulls.clone())?)
        }
        _ => return Err(Error::invalid(format!("a value of type {ty} cannot be read from plain text"))),
    };
    Ok(Parsed { array, failures: reader.failures })
}

/// One value from a job or the command line, as an array of one row.
pub fn parse_value(text: &str, ty: &Type) -> Result<ArrayRef> {
    let parsed = parse_column(text.as_bytes(), std::iter::once(0..text.len()), None, ty)?;
    let Some(&(_, why)) = parsed.failures.first() else { return Ok(parsed.array) };
    let mut error = Error::invalid(match why {
        Unreadable::Empty => Unreadable::Malformed.describe(b"", ty),
        _ => why.describe(text.as_bytes(), ty),
    });
    error.help = read::advice_for_constant(ty).filter(|_| why != Unreadable::TooPrecise);
    Err(error)
}

/// The same values, if all are UTF-8. Arrow's own check is several times slower on text that is not ASCII.
pub fn as_strings(values: &BinaryArray) -> Option<StringArray> {
    let (offsets, bytes, nulls) = values.clone().into_parts();
    if !bytes.is_ascii() {
        let text = simdutf8::basic::from_utf8(&bytes).ok()?;
        offsets.iter().all(|&offset| text.is_char_boundary(offset as usize)).then_some(())?;
    }
    // SAFETY: the parts are those of a valid array, its bytes are UTF-8, and each offset is on a character boundary.
    Some(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) })
}

struct Reader<'a, F> {
    data: &'a [u8],
    fields: F,
    nulls: Option<NullBuffer>,
    ty: &'a Type,
    failures: Failures,
}

impl<F: ExactSizeIterator<Item = Range<usize>> + Clone> Reader<'_, F> {
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(never)]
    fn slowly<T: Default>(
        &mut self,
        row: usize,
        field: Range<usize>,
        read: &impl Fn(&[u8]) -> Result<T, Unreadable>,
    ) -> T {
        if self.is_null(row) {
            return T::default();
        }
        read(&self.data[field]).unwrap_or_else(|why| {
            self.failures.push((row, why));
            T::default()
        })
    }

    #[inline(never)]
    fn values<T: Default + Clone>(
        &mut self,
        fast: impl Fn(Range<usize>) -> Option<T>,
        slow: impl Fn(&[u8]) -> Result<T, Unreadable>,
    ) -> Vec<T> {
        let mut values = vec![T::default(); self.fields.len()];
        for (row, (value, field)) in values.iter_mut().zip(self.fields.clone()).enumerate() {
            *value = match fast(field.clone()) {
                Some(value) => value,
                None => self.slowly(row, field, &slow),
            };
        }
        values
    }

    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        fast: impl Fn(Range<usize>) -> Option<T::Native>,
        slow: impl Fn(&[u8]) -> Result<T::Native, Unreadable>,
    ) -> ArrayRef {
        let values = self.values(fast, slow);
        Arc::new(PrimitiveArray::<T>::new(values.into(), self.nulls.clone()).with_data_type(self.ty.arrow()))
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i64> + TryFrom<i128>>>(&mut self) -> ArrayRef {
        let data = self.data;
        self.primitives::<T>(
            |field| words::exact(data, field, 0)?.try_into().ok(),
            |text| match read::exact(text, 0) {
                Err(Unreadable::TooPrecise) => Err(Unreadable::Malformed),
                value => value?.try_into().map_err(|_| Unreadable::OutOfRange),
            },
        )
    }

    fn decimals<T: ArrowPrimitiveType<Native: From<i64> + TryFrom<i128>>>(
        &mut self,
        precision: u8,
        scale: u8,
    ) -> ArrayRef {
        let (data, limit) = (self.data, 10_u128.pow(precision.into()));
        let narrow_limit = u64::try_from(limit).unwrap_or(u64::MAX);
        let fitted =
            move |value: Option<i64>| value.filter(|value| value.unsigned_abs() < narrow_limit).map(Into::into);
        let slow = |text: &[u8]| {
            let value = Some(read::exact(text, scale)?).filter(|value| value.unsigned_abs() < limit);
            value.and_then(|value| value.try_into().ok()).ok_or(Unreadable::OutOfRange)
        };
        // Most decimals are money, and a constant scale turns the shifts and tests into constants.
        if scale == 2 {
            return self.primitives::<T>(move |field| fitted(words::exact(data, field, 2)), slow);
        }
        self.primitives::<T>(move |field| fitted(words::exact(data, field, scale.into())), slow)
    }

    fn strings(&mut self, length: Length) -> Result<ArrayRef> {
        let surely_fits = match length {
            Length::Unbounded => true,
            Length::Max(max) => self.fields.clone().all(|field| field.len() <= max as usize),
            Length::Fixed(_) => false,
        };
        if surely_fits && let Some(array) = self.valid_strings() {
            return Ok(Arc::new(array));
        }
        let (offsets, bytes) = self.checked_bytes(b' ', |text| {
            let text = simdutf8::basic::from_utf8(text).map_err(|_| Unreadable::NotUtf8)?;
            read::padding(text.chars().count(), length)
        })?;
        Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), self.nulls.clone())?))
    }

    /// Copies every field, and then checks them all at once. `None` if any is not UTF-8.
    #[inline(never)]
    fn valid_strings(&self) -> Option<StringArray> {
        // Copying a fixed stride and stepping back is far quicker than a call to copy the exact length.
        const STRIDE: usize = 48;
        let mut offsets = vec![0; self.fields.len() + 1];
        let mut total = 0;
        for (offset, field) in offsets[1..].iter_mut().zip(self.fields.clone()) {
            total += field.end - field.start;
            *offset = total as i32;
        }
        i32::try_from(total).ok()?;
        let mut bytes = vec![0; total + STRIDE];
        for (&offset, field) in offsets.iter().zip(self.fields.clone()) {
            let (at, count) = (offset as usize, field.end - field.start);
            match self.data.get(field.start..field.start + STRIDE) {
                Some(stride) if count <= STRIDE => bytes[at..at + STRIDE].copy_from_slice(stride),
                _ => bytes[at..at + count].copy_from_slice(&self.data[field]),
            }
        }
        bytes.truncate(total);
        // SAFETY: the offsets are running totals of the copied lengths, so they rise from zero.
        let offsets = unsafe { OffsetBuffer::new_unchecked(offsets.into()) };
        as_strings(&BinaryArray::try_new(offsets, bytes.into(), self.nulls.clone()).ok()?)
    }

    /// Copies the fields that `padding` accepts, with as many `pad` bytes as it asks for.
    fn checked_bytes(
        &mut self,
        pad: u8,
        padding: impl Fn(&[u8]) -> Result<usize, Unreadable>,
    ) -> Result<(OffsetBuffer<i32>, Vec<u8>)> {
        let (mut offsets, mut bytes) = (vec![0], Vec::new());
        for (row, field) in self.fields.clone().enumerate() {
            if let Some(padding) = self.slowly(row, field.clone(), &|text| padding(text).map(Some)) {
                bytes.extend_from_slice(&self.data[field]);
                bytes.resize(bytes.len() + padding, pad);
            }
            let end = i32::try_from(bytes.len()).map_err(|_| Error::failed("a column of one batch exceeds 2 GiB"))?;
            offsets.push(end);
        }
        Ok((OffsetBuffer::new(offsets.into()), bytes))
    }
}
