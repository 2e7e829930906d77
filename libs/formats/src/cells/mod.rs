//! What the formats with typed or nested values share: columns built a value at a time, and columns as text.
//!
//! A bad value never stops a column. It leaves a stand-in and a [`Fault`], which each nested level passes up to the
//! row that holds it, and [`settle`] then takes those rows out.

mod builder;
mod printed;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, ListArray, RecordBatch, StructArray, UnionArray, make_array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use tutti_record::{Column, ColumnType, Error, Length, Result, Schema, Type, batch};

pub use builder::{Builder, Inner};
pub use printed::{Form, Printed};

/// A record may be this long.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// Arrays, objects and elements may nest this deep.
pub const MAX_DEPTH: usize = 128;
/// The nesting of a type that is taken from a file.
pub const MAX_TYPE_DEPTH: usize = 16;

#[derive(Clone, Debug)]
pub struct Fault {
    pub row: usize,
    pub reason: String,
    pub advice: String,
    /// As the file has it, where that is known.
    pub value: Option<String>,
}

impl Fault {
    pub fn new(row: usize, reason: String, advice: impl Into<String>) -> Self {
        Self { row, reason, advice: advice.into(), value: None }
    }

    /// `what` is such as "the value is null".
    pub fn no_value(row: usize, what: &str, ty: &Type) -> Self {
        Self::new(
            row,
            format!("{what}, but the column is {ty}, not nullable"),
            format!("declare the column `nullable {ty}`"),
        )
    }

    fn within(self, row: usize, part: impl std::fmt::Display) -> Self {
        Self { row, reason: format!("{part}: {}", self.reason), ..self }
    }
}

pub struct Converted {
    pub array: ArrayRef,
    pub faults: Vec<Fault>,
}

impl Converted {
    pub fn vector(ty: &Type, offsets: Vec<i32>, nulls: Option<NullBuffer>, items: Self) -> Result<Self> {
        let (DataType::List(field), Type::Vector { length, .. }) = (ty.arrow(), ty) else { return Err(misfit(ty)) };
        let of_row = |fault: Fault| {
            let row = offsets.partition_point(|&offset| offset as usize <= fault.row) - 1;
            let item = fault.row - offsets[row] as usize + 1;
            fault.within(row, format_args!("item {item}"))
        };
        let mut faults: Vec<Fault> = items.faults.into_iter().map(of_row).collect();
        let allowed = match *length {
            Length::Unbounded => 0..=u32::MAX,
            Length::Max(most) => 0..=most,
            Length::Fixed(count) => count..=count,
        };
        for (row, count) in offsets.windows(2).map(|ends| (ends[1] - ends[0]) as u32).enumerate() {
            if !allowed.contains(&count) && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                faults.push(Fault::new(row, format!("{count} items do not fit {ty}"), "declare no length"));
            }
        }
        let array = ListArray::try_new(field, OffsetBuffer::new(offsets.into()), items.array, nulls)?;
        Ok(Self { array: Arc::new(array), faults })
    }

    pub fn subrecord(fields: &[Column], rows: usize, nulls: Option<NullBuffer>, parts: Vec<Self>) -> Result<Self> {
        let (mut arrays, mut faults) = (Vec::new(), Vec::new());
        for (field, part) in fields.iter().zip(parts) {
            arrays.push(part.array);
            let of_field = |fault: Fault| (fault.row, fault);
            faults.extend(
                part.faults
                    .into_iter()
                    .map(of_field)
                    .map(|(row, fault)| fault.within(row, format_args!("`{}`", field.name))),
            );
        }
        let array = StructArray::try_new_with_length(fields.iter().map(Column::arrow).collect(), arrays, nulls, rows)?;
        Ok(Self { array: Arc::new(array), faults })
    }

    /// Each of `parts` has a value for every row, of which only those of the case in `ids` count.
    pub fn tagged(ty: &Type, ids: Vec<i8>, parts: Vec<Self>) -> Result<Self> {
        let DataType::Union(cases, _) = ty.arrow() else { return Err(misfit(ty)) };
        let (mut arrays, mut faults, mut counts) = (Vec::new(), Vec::new(), [0; 128]);
        for (id, part) in (0..=i8::MAX).zip(parts) {
            let own: BooleanArray = ids.iter().map(|&case| case == id).collect::<Vec<_>>().into();
            arrays.push(arrow_select::filter::filter(&part.array, &own)?);
            faults.extend(part.faults.into_iter().filter(|fault| ids[fault.row] == id));
        }
        let offset = |&id: &i8| {
            counts[id as usize] += 1;
            counts[id as usize] - 1
        };
        let offsets = ids.iter().map(offset).collect();
        Ok(Self { array: Arc::new(UnionArray::try_new(cases, ids.into(), Some(offsets), arrays)?), faults })
    }

    /// In a column that is not nullable, a null is only a stand-in.
    pub fn declared_as(mut self, of: &ColumnType) -> Result<Self> {
        if !of.nullable && self.array.nulls().is_some() {
            self.array = make_array(self.array.to_data().into_builder().nulls(None).build()?);
        }
        Ok(self)
    }
}

fn misfit(ty: &Type) -> Error {
    Error::internal(format!("a {ty} was built as something else"))
}

/// The first thing wrong with a row.
#[derive(Debug)]
pub struct BadRow {
    /// `None` if the record's structure is at fault.
    pub column: Option<String>,
    pub fault: Fault,
}

/// The good rows, and the bad ones in order. `malformed` are the faults of whole records.
pub fn settle(
    schema: &Schema,
    columns: Vec<Converted>,
    rows: usize,
    malformed: Vec<Fault>,
) -> Result<(RecordBatch, Vec<BadRow>)> {
    let mut bad: Vec<BadRow> = malformed.into_iter().map(|fault| BadRow { column: None, fault }).collect();
    let mut arrays = Vec::new();
    for (column, Converted { array, faults }) in schema.iter().zip(columns) {
        arrays.push(array);
        bad.extend(faults.into_iter().map(|fault| BadRow { column: Some(column.name.clone()), fault }));
    }
    let batch = batch::new(schema, arrays, rows)?;
    if bad.is_empty() {
        return Ok((batch, bad));
    }
    bad.sort_by_key(|bad| bad.fault.row);
    bad.dedup_by_key(|bad| bad.fault.row);
    let mut good = vec![true; rows];
    bad.iter().for_each(|bad| good[bad.fault.row] = false);
    Ok((arrow_select::filter::filter_record_batch(&batch, &good.into())?, bad))
}

/// Rows from a format that finds its own way through a file.
pub struct Rows {
    pub batch: RecordBatch,
    /// Each with its line or row in the file, and its text.
    pub bad: Vec<(u64, Vec<u8>, BadRow)>,
}

/// Copying a fixed stride and stepping back is far quicker than a call to copy the exact length.
#[inline(always)]
pub fn push_part(out: &mut Vec<u8>, source: &[u8], part: Range<usize>) {
    const STRIDE: usize = 32;
    match source[part.start..].first_chunk::<STRIDE>() {
        Some(stride) if part.len() <= STRIDE => {
            let end = out.len() + part.len();
            out.extend_from_slice(stride);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&source[part]),
    }
}

pub fn too_long(what: &str) -> String {
    format!("{what} is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20)
}
