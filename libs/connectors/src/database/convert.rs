//! Values between our types and a database's, by way of their plain text, so that every loss is noticed.

use std::ops::Range;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use serde::{Deserialize, Serialize};
use tutti_record::decimal::{Decimal, Rounding};
use tutti_record::gather::as_raw;
use tutti_record::text::{Cells, Parsed, Unreadable, format_column, parse_column, write};
use tutti_record::{Length, Result, Type};

use super::nested;

/// What may happen to a value that does not fit its column. By default nothing: its row fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leniency {
    /// Digits after the point are rounded away, and a time is cut off a date.
    pub rounds: bool,
    pub cuts_strings: bool,
    pub empty_is_null: bool,
    pub trims_blanks: bool,
}

/// The plain text of a column. A raw value is its own text, and that of a nested one is JSON.
pub fn as_text(array: &ArrayRef, ty: &Type) -> Result<BinaryArray> {
    match ty {
        Type::String(_) | Type::Raw(_) => Ok(as_raw(array)),
        _ if ty.is_nested() => nested::as_json(array, ty),
        _ => {
            let mut cells = Cells::default();
            format_column(array, ty, &mut cells)?;
            let offsets = OffsetBuffer::new(cells.offsets().to_vec().into());
            let bytes = &cells.bytes()[..offsets.last() as usize];
            Ok(BinaryArray::try_new(offsets, bytes.into(), array.nulls().cloned())?)
        }
    }
}

/// Fields of text, some of them null.
pub(super) struct Fields<'a, R> {
    pub data: &'a [u8],
    pub ranges: R,
    pub nulls: Option<NullBuffer>,
}

pub(super) fn fields(text: &BinaryArray) -> Fields<'_, impl ExactSizeIterator<Item = Range<usize>> + Clone> {
    let ranges = text.value_offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
    Fields { data: text.value_data(), ranges, nulls: text.nulls().cloned() }
}

/// A column of values, and what went wrong or was bent in making it.
pub(super) struct Converted {
    pub array: ArrayRef,
    /// Rows, in order, with what is wrong and what to do about it.
    pub failures: Vec<(usize, String, String)>,
    pub bent: usize,
}

impl<R: ExactSizeIterator<Item = Range<usize>> + Clone> Fields<'_, R> {
    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let is_valid = |row| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        self.ranges.clone().enumerate().map(move |(row, range)| is_valid(row).then(|| &self.data[range]))
    }

    pub fn parse(&self, ty: &Type, leniency: Leniency) -> Result<Converted> {
        if ty.is_nested() {
            return nested::from_json(self.iter(), ty);
        }
        let Parsed { array, failures } = parse_column(self.data, self.ranges.clone(), self.nulls.clone(), ty)?;
        if failures.is_empty() {
            return Ok(Converted { array, failures: Vec::new(), bent: 0 });
        }
        let (mut mended, mut bent, mut failed) = (BinaryBuilder::new(), 0, failures.iter().peekable());
        for (row, text) in self.iter().enumerate() {
            let Some(((_, why), text)) = failed.next_if(|(own, _)| *own == row).zip(text) else {
                mended.append_option(text);
                continue;
            };
            let text = respelled(text, ty);
            let changed = str::from_utf8(text).ok().and_then(|text| bend(text, *why, ty, leniency));
            bent += usize::from(changed.as_ref().is_some_and(|changed| changed != text));
            mended.append_value(changed.as_deref().unwrap_or(text));
        }
        let mended = mended.finish();
        let Fields { data, ranges, nulls } = fields(&mended);
        let Parsed { array, failures } = parse_column(data, ranges, nulls, ty)?;
        let explain = |(row, why): (usize, Unreadable)| (row, why.describe(mended.value(row), ty), why.advice(ty));
        Ok(Converted { array, failures: failures.into_iter().map(explain).collect(), bent })
    }
}

/// The same value, as `ty` is spelled.
fn respelled<'a>(text: &'a [u8], ty: &Type) -> &'a [u8] {
    match (text, ty) {
        (b"true", _) if ty.exact_digits().is_some() => b"1",
        (b"false", _) if ty.exact_digits().is_some() => b"0",
        (_, Type::Timestamp { .. } | Type::Date) => {
            [&b"Z"[..], b"+00:00", b"+00"].iter().find_map(|utc| text.strip_suffix(*utc)).unwrap_or(text)
        }
        _ => text,
    }
}

fn bend(text: &str, why: Unreadable, ty: &Type, leniency: Leniency) -> Option<Vec<u8>> {
    let kept = match (ty, why) {
        (&Type::String(Length::Max(length) | Length::Fixed(length)), Unreadable::TooLong) if leniency.cuts_strings => {
            &text[..text.char_indices().nth(length as usize)?.0]
        }
        _ if !leniency.rounds => return None,
        (Type::Date, _) => text.split_once([' ', 'T'])?.0,
        (Type::Time { .. } | Type::Timestamp { .. }, Unreadable::TooPrecise) => {
            let has_fraction = matches!(ty, Type::Time { microseconds: true } | Type::Timestamp { microseconds: true });
            text.get(..text.rfind('.')? + if has_fraction { 7 } else { 0 })?
        }
        _ => {
            let (scale, mut slot) = (ty.exact_digits()?.1, [0; 64]);
            let rounded = Decimal::parse(text, scale, Rounding::RoundInf).ok()?;
            let length = write::decimal(&mut slot, rounded.unscaled, scale);
            return Some(slot[..length].to_vec());
        }
    };
    Some(kept.into())
}

impl Leniency {
    /// Strings as Oracle would have them.
    pub(super) fn strings<'a>(self, values: impl Iterator<Item = Option<&'a [u8]>>, pad: u8) -> BinaryArray {
        let tidy = |mut text: &'a [u8]| {
            while let [rest @ .., last] = text
                && ((self.trims_blanks && *last == b' ') || (pad == 0 && *last == 0))
            {
                text = rest;
            }
            Some(text).filter(|text| !(self.empty_is_null && text.is_empty()))
        };
        values.map(|text| text.and_then(tidy)).collect()
    }
}
