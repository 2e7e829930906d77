//! A column as all the bytes of a field but its delimiter: encoded, padded, quoted or prefixed, and with its nulls.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use tutti_record::text::{Unreadable, excerpt_of, parse_value};
use tutti_record::{Error, Length, Result, Type};

use super::dress::{Dresser, Fault, NULL, breaks_line};
use super::texts::{Buffer, Texts};
use super::values::Values;
use crate::layout::field::{Fallback, Field, Measure};
use crate::layout::{Charset, Framing, Layout, Notes};

#[derive(Default)]
pub struct Cells {
    values: Values,
    dressed: Buffer,
    /// If not, the values are as they should be, but for any quotes.
    is_dressed: bool,
    pub nulls: Option<NullBuffer>,
    /// The value of the field's `default`.
    fallback: Option<Vec<u8>>,
}

impl Cells {
    pub fn new(field: &Field, layout: &Layout) -> Result<Self> {
        let mut cells = Self::default();
        if let Some(Fallback::Plain(text)) = &field.default {
            let value = parse_value(text, &field.ty)?;
            let is_held = cells.values.write(field, &value, &field.ty, layout.bends, &mut Notes::default())?.is_empty();
            let value = cells.values.texts().get(0).to_vec();
            if !is_held || Dresser::new(field, layout).value(&value, &mut Vec::new()).is_err() {
                return Err(Error::invalid(format!("the `default` of `{}` does not fit the field", field.name)));
            }
            cells.fallback = Some(value);
        }
        Ok(cells)
    }

    pub fn texts(&self) -> Texts<'_> {
        if self.is_dressed { self.dressed.texts() } else { self.values.texts() }
    }

    /// What is still to go around each of the texts.
    pub fn quotes(&self, field: &Field) -> Option<[u8; 2]> {
        field.quote.filter(|_| !self.is_dressed)
    }

    pub fn holds_null(&self, field: &Field) -> bool {
        field.nulls.are_written() || self.fallback.is_some()
    }

    /// For a field that no column gives.
    pub fn generate(&mut self, field: &Field, layout: &Layout, count: usize) {
        let (mut dresser, value) = (Dresser::new(field, layout), self.fallback.as_deref());
        let fill = |_, out: &mut Vec<u8>| match value {
            None if field.nulls.are_written() => dresser.null(out),
            value => dresser.value(value.unwrap_or_default(), out),
        };
        self.dressed.fill(0..count, &mut Vec::new(), fill);
        (self.is_dressed, self.nulls) = (true, None);
    }

    /// Returns the values that cannot be written, why, and what to do. A null that cannot is left empty.
    pub fn write(
        &mut self,
        field: &Field,
        layout: &Layout,
        array: &ArrayRef,
        ty: &Type,
        notes: &mut Notes,
    ) -> Result<Vec<(usize, String, &'static str)>> {
        let failures = self.values.write(field, array, ty, layout.bends, notes)?;
        let texts = self.values.texts();
        if texts.len().saturating_mul(field.width().unwrap_or(0)) > 1 << 30 {
            return Err(Error::failed(format!("`{}` would take over 1 GiB for one batch of rows", field.name)));
        }
        self.nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        self.is_dressed = self.nulls.is_some() || !failures.is_empty() || !are_ready(field, layout, texts, ty);
        if !self.is_dressed {
            return Ok(Vec::new());
        }
        if let Some(width) = only_padded(field, layout, texts, ty)
            .filter(|_| failures.is_empty() && (self.nulls.is_none() || field.nulls.blanks))
        {
            self.dressed.pad(texts, self.nulls.as_ref(), width, field.padding.on_left);
            if let Charset::Ebcdic(page) = field.charset {
                page.encode_ascii(&mut self.dressed.bytes);
            }
            return Ok(Vec::new());
        }
        let (mut dresser, mut faults) = (Dresser::new(field, layout), Vec::new());
        self.dressed.fill(0..array.len(), &mut faults, |index, out| {
            let (start, is_null) = (out.len(), self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)));
            let fault = match failures.binary_search_by_key(&index, |(index, _)| *index) {
                _ if is_null && field.nulls.are_written() => return dresser.null(out),
                _ if is_null && self.fallback.is_none() => return Ok(()),
                _ if is_null => NULL,
                Ok(failure) => fault_of(failures[failure].1),
                Err(_) => match dresser.value(texts.get(index), out) {
                    Ok(()) => return Ok(()),
                    Err(fault) => fault,
                },
            };
            out.truncate(start);
            match (&self.fallback, &field.default) {
                (Some(value), _) => dresser.value(value, out)?,
                (_, Some(Fallback::Null)) if field.nulls.are_written() => dresser.null(out)?,
                _ => return Err(fault),
            }
            notes.add(&field.name, "defaulted", shown(array, ty, index).trim_matches('"').as_bytes());
            Ok(())
        });
        notes.absorb(dresser.notes);
        if i32::try_from(self.dressed.bytes.len()).is_err() {
            return Err(Error::failed("the bytes of one batch exceed 2 GiB"));
        }
        Ok(faults
            .into_iter()
            .map(|(index, (why, advice))| (index, format!("{} {why}", shown(array, ty, index)), advice))
            .collect())
    }
}

fn shown(array: &ArrayRef, ty: &Type, index: usize) -> String {
    excerpt_of(array, ty, index).unwrap_or_default()
}

fn fault_of(why: Unreadable) -> Fault {
    match why {
        Unreadable::OutOfRange => ("is out of its field's range", "give the field more digits, or a sign"),
        Unreadable::TooPrecise => {
            ("has more detail than its field holds", "round it first, or give the field `round` or a fuller format")
        }
        _ => ("is not a value of its field's type", "convert it first, or declare the field's type under `columns`"),
    }
}

/// Whether values need nothing done to them.
fn are_ready(field: &Field, layout: &Layout, texts: Texts, ty: &Type) -> bool {
    let is_encoded =
        field.is_binary() || field.charset == Charset::Utf8 || field.charset.extends_ascii() && texts.all().is_ascii();
    let may_mislead = !layout.bends
        && (field.is_string()
            || field.width().is_none()
            || !field.nulls.texts.is_empty()
            || breaks_line(layout, texts.all()));
    let has_size = || match field.measure {
        Measure::Delimited | Measure::Reference(_) => field.max_width.is_none(),
        Measure::Width(width) => texts.lengths().all(|length| length == width),
        Measure::Prefix(_) => false,
    };
    fits_type(field, texts, ty) && is_encoded && !may_mislead && has_size()
}

fn fits_type(field: &Field, texts: Texts, ty: &Type) -> bool {
    match field.ty {
        _ if field.ty == *ty => true,
        Type::String(Length::Max(most)) | Type::Raw(Length::Max(most)) => {
            texts.lengths().all(|length| length <= most as usize)
        }
        Type::String(Length::Fixed(_)) | Type::Raw(Length::Fixed(_)) => false,
        _ => true,
    }
}

/// The width, if the values are ASCII that needs nothing but blanks to fill it.
fn only_padded(field: &Field, layout: &Layout, texts: Texts, ty: &Type) -> Option<usize> {
    let is_simple = !field.is_binary()
        && field.quote.is_none()
        && (field.charset.extends_ascii()
            || field.charset.is_ebcdic() && !matches!(layout.framing, Framing::Delimited(_)))
        && field.padding.bytes == [field.padding.blank]
        && (layout.bends || field.nulls.texts.is_empty())
        && fits_type(field, texts, ty);
    let is_harmless = |all: &[u8]| {
        all.is_ascii() && (layout.bends || !breaks_line(layout, all) && memchr::memchr(b'\r', all).is_none())
    };
    field.width().filter(|width| is_simple && texts.lengths().fold(0, usize::max) <= *width && is_harmless(texts.all()))
}
