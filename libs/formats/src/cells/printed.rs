//! A column of any type, ready to be written a value at a time.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UnionArray};
use arrow_buffer::NullBuffer;
use tutti_record::gather::offsets_and_bytes;
use tutti_record::text::{Cells, format_column};
use tutti_record::{Column, Result, Type};

use super::push_part;

pub struct Printed<'a> {
    pub ty: &'a Type,
    pub form: Form<'a>,
    nulls: Option<NullBuffer>,
}

pub enum Form<'a> {
    /// Strings or raw values, with their offsets.
    Bytes(&'a [i32], &'a [u8]),
    /// Numbers, dates, times or booleans.
    Plain(Cells),
    Items(&'a [i32], Box<Printed<'a>>),
    Fields(Vec<(&'a str, Printed<'a>)>),
    Cases(&'a UnionArray, Vec<(&'a str, Printed<'a>)>),
}

impl<'a> Printed<'a> {
    /// `spare` has the buffers of columns that were [recycled](Self::recycle).
    pub fn new(array: &'a ArrayRef, ty: &'a Type, spare: &mut Vec<Cells>) -> Result<Self> {
        let mut parts = |columns: &'a [Column], part: &dyn Fn(usize) -> &'a ArrayRef| {
            let printed =
                |(nth, column): (usize, &'a Column)| Ok((&*column.name, Self::new(part(nth), &column.ty, spare)?));
            columns.iter().enumerate().map(printed).collect::<Result<_>>()
        };
        let form = match ty {
            Type::String(_) | Type::Raw(_) => {
                let (offsets, bytes) = offsets_and_bytes(array);
                Form::Bytes(offsets, bytes)
            }
            Type::Subrecord(fields) => Form::Fields(parts(fields, &|nth| array.as_struct().column(nth))?),
            Type::Tagged(cases) => {
                Form::Cases(array.as_union(), parts(cases, &|nth| array.as_union().child(nth as i8))?)
            }
            Type::Vector { element, .. } => {
                let list = array.as_list::<i32>();
                Form::Items(list.value_offsets(), Box::new(Self::new(list.values(), &element.ty, spare)?))
            }
            _ => {
                let mut cells = spare.pop().unwrap_or_default();
                format_column(array, ty, &mut cells)?;
                Form::Plain(cells)
            }
        };
        Ok(Self { ty, form, nulls: array.nulls().cloned() })
    }

    pub fn recycle(self, spare: &mut Vec<Cells>) {
        if let Form::Plain(cells) = self.form {
            spare.push(cells);
        }
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The offsets and bytes of a scalar column.
    #[inline(always)]
    pub fn texts(&self) -> (&[i32], &[u8]) {
        match &self.form {
            Form::Bytes(offsets, bytes) => (offsets, bytes),
            Form::Plain(cells) => (cells.offsets(), cells.bytes()),
            _ => (&[], &[]),
        }
    }

    #[inline(always)]
    pub fn text(&self, row: usize) -> &[u8] {
        let (offsets, bytes) = self.texts();
        &bytes[offsets[row] as usize..offsets[row + 1] as usize]
    }

    /// Appends a scalar that needs no escaping: raw bytes in base64, and a timestamp as ISO 8601 has it.
    #[inline(always)]
    pub fn push_scalar(&self, row: usize, out: &mut Vec<u8>) {
        let ((offsets, bytes), start) = (self.texts(), out.len());
        if let Type::Raw(_) = self.ty {
            return base64_simd::STANDARD.encode_append(self.text(row), out);
        }
        push_part(out, bytes, offsets[row] as usize..offsets[row + 1] as usize);
        if let Type::Timestamp { .. } = self.ty {
            out[start + "2024-12-31".len()] = b'T';
        }
    }
}
