//! Strings as ranges of a shared buffer, so that choosing rows, trimming and cutting copy no text.
//!
//! Invariant: if `utf8` is set, every span is valid UTF-8. Only this module can set it.

use std::sync::Arc;

use arrow_array::types::ByteArrayType;
use arrow_array::{Array, ArrayRef, BinaryArray, GenericByteArray, StringArray};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use tutti_record::gather::copy_exactly;
use tutti_record::{Error, Result};

use super::simd;

/// The longest string that an expression may build.
pub const MAX_VALUE_BYTES: usize = 64 << 20;
/// The most text that an expression may build for one batch of rows.
pub const MAX_COLUMN_BYTES: usize = 512 << 20;
/// Copying a fixed stride and stepping back is far quicker than a call to copy the exact length.
const SHORT: usize = 16;
const LONG: usize = 48;

pub fn too_long() -> Error {
    let (value, column) = (MAX_VALUE_BYTES >> 20, MAX_COLUMN_BYTES >> 20);
    Error::failed(format!("a string grew past the limit of {value} MiB, or {column} MiB for one batch of rows"))
}

#[derive(Clone, Debug)]
pub struct Spans {
    bytes: Buffer,
    starts: ScalarBuffer<i32>,
    ends: ScalarBuffer<i32>,
    utf8: bool,
}

/// Borrowed spans. One span stands for every row.
#[derive(Clone, Copy, Default)]
pub struct SpanView<'a> {
    bytes: &'a [u8],
    starts: &'a [i32],
    ends: &'a [i32],
    mask: usize,
    utf8: bool,
}

impl<'a> SpanView<'a> {
    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        Self { bytes, starts: &[0], ends: &[i32::MAX], mask: 0, utf8: false }
    }

    pub fn of_text(text: &'a str) -> Self {
        Self { utf8: true, ..Self::of_bytes(text.as_bytes()) }
    }

    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &'a [u8] {
        let (start, end) = (self.starts[row & self.mask] as usize, self.ends[row & self.mask] as usize);
        &self.bytes[start..end.min(self.bytes.len())]
    }

    /// Empty unless the spans are text.
    #[inline(always)]
    pub fn text(&self, row: usize) -> &'a str {
        // SAFETY: by the module's invariant.
        if self.utf8 { unsafe { std::str::from_utf8_unchecked(self.bytes(row)) } } else { "" }
    }

    /// The row's bytes and all that follow them in the buffer.
    #[inline(always)]
    pub fn ahead(&self, row: usize) -> &'a [u8] {
        &self.bytes[self.starts[row & self.mask] as usize..]
    }

    /// The whole buffer, which may hold more than the spans.
    pub fn buffer(&self) -> &'a [u8] {
        self.bytes
    }
}

impl Spans {
    pub fn single(value: &[u8]) -> Self {
        let (bytes, end) = ([value, &[0; 64]].concat(), value.len() as i32);
        Self { bytes: bytes.into(), starts: vec![0].into(), ends: vec![end].into(), utf8: false }.checked()
    }

    /// Spans of `bytes`, which are text if they prove to be.
    pub fn new(bytes: Buffer, starts: Vec<i32>, ends: Vec<i32>) -> Self {
        Self { bytes, starts: starts.into(), ends: ends.into(), utf8: false }.checked()
    }

    fn checked(mut self) -> Self {
        let bounds = || self.starts.iter().chain(self.ends.iter());
        self.utf8 = simd::is_ascii(&self.bytes)
            || match simdutf8::basic::from_utf8(&self.bytes) {
                Ok(text) => bounds().all(|&at| text.is_char_boundary(at as usize)),
                Err(_) => (0..self.len()).all(|row| std::str::from_utf8(self.view().bytes(row)).is_ok()),
            };
        self
    }

    pub fn from_arrow<T: ByteArrayType<Offset = i32>>(array: &GenericByteArray<T>) -> Self {
        let (mut offsets, rows) = (array.offsets().inner().clone(), array.len());
        let (first, last) = (offsets[0], offsets[rows]);
        if first != 0 {
            offsets = offsets.iter().map(|offset| offset - first).collect();
        }
        let bytes = array.values().slice_with_length(first as usize, (last - first) as usize);
        Self {
            bytes,
            starts: offsets.slice(0, rows),
            ends: offsets.slice(1, rows),
            utf8: T::DATA_TYPE == DataType::Utf8,
        }
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    #[inline]
    pub fn view(&self) -> SpanView<'_> {
        let mask = if self.len() == 1 { 0 } else { usize::MAX };
        SpanView { bytes: &self.bytes, starts: &self.starts, ends: &self.ends, mask, utf8: self.utf8 }
    }

    pub fn buffer(&self) -> &Buffer {
        &self.bytes
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = std::ops::Range<usize>> + Clone {
        self.starts.iter().zip(self.ends.iter()).map(|(&start, &end)| start as usize..end as usize)
    }

    /// The bytes in all the spans.
    fn total(&self) -> usize {
        self.starts.iter().zip(&self.ends).map(|(start, end)| (end - start) as u32 as usize).sum()
    }

    /// Whether a pass over the whole buffer costs about as much as a pass over the spans.
    pub fn is_dense(&self) -> bool {
        self.bytes.len() <= 256 + 64 * self.len() || self.bytes.len() <= 2 * self.total()
    }

    /// Whether the buffer is quickly seen to be all ASCII.
    pub fn is_ascii(&self) -> bool {
        self.is_dense() && simd::is_ascii(&self.bytes)
    }

    /// In bytes.
    pub fn lengths(&self) -> Vec<i64> {
        simd::collect(self.starts[..].iter().zip(&self.ends[..]).map(|(start, end)| i64::from(end - start)))
    }

    /// The same spans, if they are text.
    pub fn as_text(&self) -> Option<Self> {
        self.is_dense().then(|| self.clone().checked()).filter(|spans| spans.utf8)
    }

    /// Empty where `keep` is 0.
    pub fn emptied(&self, keep: &[i64]) -> Self {
        let bounds = self.starts[..].iter().zip(&self.ends[..]).zip(keep);
        let ends = simd::collect(bounds.map(|((&start, &end), &keep)| if keep == 0 { start } else { end }));
        Self { ends: ends.into(), ..self.clone() }
    }

    pub fn gather(&self, rows: &[u32]) -> Self {
        let (mut starts, mut ends) = (vec![0; rows.len()], vec![0; rows.len()]);
        let from = (&self.starts[..], &self.ends[..self.len()]);
        for ((start, end), &row) in starts.iter_mut().zip(&mut ends).zip(rows) {
            (*start, *end) = (from.0[row as usize], from.1[row as usize]);
        }
        Self { bytes: self.bytes.clone(), starts: starts.into(), ends: ends.into(), utf8: self.utf8 }
    }

    /// Replaces each byte, if the buffer is all ASCII. The result is ASCII too.
    #[inline]
    pub fn map_ascii(&self, map: impl Fn(u8) -> u8) -> Option<Self> {
        if !self.is_ascii() {
            return None;
        }
        let mut bytes = Vec::with_capacity(self.bytes.len() + LONG);
        bytes.extend(self.bytes.iter().map(|&byte| map(byte) & 0x7F));
        bytes.extend([0; LONG]);
        Some(Self { bytes: bytes.into(), ..self.clone() })
    }

    /// The same spans, all in one buffer.
    pub fn pool(parts: &[&Self]) -> Result<Vec<Self>> {
        let (mut bytes, mut placed) = (Vec::new(), Vec::new());
        for &part in parts {
            let part = if part.is_dense() { part.clone() } else { Self::concatenate(&[part], part.len())? };
            let base = bytes.len() as i32;
            if bytes.len() + part.bytes.len() > MAX_COLUMN_BYTES {
                return Err(too_long());
            }
            bytes.extend_from_slice(&part.bytes);
            let shifted = |bounds: &[i32]| bounds.iter().map(|at| at + base).collect::<Vec<_>>().into();
            placed.push((shifted(&part.starts), shifted(&part.ends), part.utf8));
        }
        let bytes = Buffer::from(bytes);
        Ok(placed.into_iter().map(|(starts, ends, utf8)| Self { bytes: bytes.clone(), starts, ends, utf8 }).collect())
    }

    /// The first part's span where `choose` is 1, and otherwise the second's.
    pub fn select(choose: &[i64], parts: [&Self; 2]) -> Result<Self> {
        let parts = Self::pool(&parts)?;
        let (yes, no) = (&parts[0], &parts[1]);
        let (starts, ends) = (select(choose, &yes.starts, &no.starts), select(choose, &yes.ends, &no.ends));
        Ok(Self { bytes: yes.bytes.clone(), starts, ends, utf8: yes.utf8 && no.utf8 })
    }

    /// Puts each part's spans at its rows.
    pub fn merge(parts: &[&Self], places: &[&[u32]], rows: usize) -> Result<Self> {
        let parts = Self::pool(parts)?;
        Ok(Self {
            bytes: parts.first().map(|part| part.bytes.clone()).unwrap_or_default(),
            starts: merge(parts.iter().map(|part| &part.starts[..]), places, rows),
            ends: merge(parts.iter().map(|part| &part.ends[..]), places, rows),
            utf8: parts.iter().all(|part| part.utf8),
        })
    }

    /// Joins the parts of each row. The result's spans lie back to back.
    pub fn concatenate(parts: &[&Self], rows: usize) -> Result<Self> {
        let total: usize = parts.iter().map(|part| part.total() * if part.len() == 1 { rows } else { 1 }).sum();
        if total > MAX_COLUMN_BYTES {
            return Err(too_long());
        }
        let views: Vec<SpanView> = parts.iter().map(|part| part.view()).collect();
        let (mut bytes, mut offsets) = (vec![0; total + LONG], vec![0; rows + 1]);
        let is_short = total <= rows * parts.len() * SHORT / 2;
        match parts {
            [part] if part.len() == rows && is_short => part.copy::<SHORT>(&mut bytes, &mut offsets[1..]),
            [part] if part.len() == rows => part.copy::<LONG>(&mut bytes, &mut offsets[1..]),
            _ => match (&views[..], is_short) {
                (&[a, b], true) => join::<SHORT>([a, b], &mut bytes, &mut offsets[1..]),
                (&[a, b, c], true) => join::<SHORT>([a, b, c], &mut bytes, &mut offsets[1..]),
                (_, true) => join::<SHORT>(views, &mut bytes, &mut offsets[1..]),
                (_, false) => join::<LONG>(views, &mut bytes, &mut offsets[1..]),
            },
        }
        if parts.len() > 1
            && total > MAX_VALUE_BYTES
            && offsets.windows(2).any(|w| w[1] - w[0] > MAX_VALUE_BYTES as i32)
        {
            return Err(too_long());
        }
        let (offsets, utf8) = (ScalarBuffer::from(offsets), parts.iter().all(|part| part.utf8));
        Ok(Self { bytes: bytes.into(), starts: offsets.slice(0, rows), ends: offsets.slice(1, rows), utf8 })
    }

    #[inline(never)]
    fn copy<const STRIDE: usize>(&self, bytes: &mut [u8], ends: &mut [i32]) {
        let (source, mut at) = (&self.bytes[..], 0);
        for ((&start, &end), to) in self.starts.iter().zip(&self.ends).zip(ends) {
            at = copy::<STRIDE>(source, start, end, bytes, at);
            *to = at as i32;
        }
    }

    pub fn to_arrow(&self, rows: usize, nulls: Option<NullBuffer>, as_text: bool) -> Result<ArrayRef> {
        let is_packed = self.len() == rows && (rows == 0 || self.starts[1..] == self.ends[..rows - 1]);
        let packed = if is_packed { self.clone() } else { Self::concatenate(&[self], rows)? };
        let offsets = [packed.starts.get(..1).unwrap_or(&[0]), &packed.ends].concat();
        let bytes = packed.bytes.slice_with_length(0, offsets[rows] as usize);
        let rise = offsets.iter().zip(&offsets[1..]).fold(offsets[0] >= 0, |rise, (start, end)| rise & (start <= end));
        if !rise {
            return Err(Error::internal("a span ends before it starts"));
        }
        // SAFETY: there is at least one offset, and they rise from zero or more, as just checked.
        let offsets = unsafe { OffsetBuffer::new_unchecked(offsets.into()) };
        Ok(if !as_text {
            Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?)
        } else if packed.utf8 && nulls.as_ref().is_none_or(|nulls| nulls.len() == rows) {
            // SAFETY: the offsets rise and end within `bytes`, each pair of them is a span, and the mask fits.
            Arc::new(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) })
        } else {
            Arc::new(StringArray::try_new(offsets, bytes, nulls)?)
        })
    }
}

#[inline(always)]
fn copy<const STRIDE: usize>(source: &[u8], start: i32, end: i32, bytes: &mut [u8], at: usize) -> usize {
    let (start, end) = (start as u32 as usize, end as u32 as usize);
    match source.get(start..start + STRIDE) {
        Some(stride) if end - start <= STRIDE => bytes[at..at + STRIDE].copy_from_slice(stride),
        _ => copy_exactly(&source[start..end], &mut bytes[at..]),
    }
    at + (end - start)
}

/// Given an array, the inner loop unrolls.
#[inline(never)]
fn join<'a, const STRIDE: usize>(parts: impl AsRef<[SpanView<'a>]>, bytes: &mut [u8], ends: &mut [i32]) {
    let mut at = 0;
    for (row, end) in ends.iter_mut().enumerate() {
        for part in parts.as_ref() {
            at = copy::<STRIDE>(part.bytes, part.starts[row & part.mask], part.ends[row & part.mask], bytes, at);
        }
        *end = at as i32;
    }
}

pub(super) fn select<T: arrow_buffer::ArrowNativeType>(choose: &[i64], yes: &[T], no: &[T]) -> ScalarBuffer<T> {
    use std::hint::select_unpredictable as pick;
    let values: Vec<T> = match (yes, no) {
        (&[yes], &[no]) => simd::collect(choose.iter().map(move |&c| pick(c == 1, yes, no))),
        (&[yes], no) => simd::collect(choose.iter().zip(no).map(move |(&c, &no)| pick(c == 1, yes, no))),
        (yes, &[no]) => simd::collect(choose.iter().zip(yes).map(move |(&c, &yes)| pick(c == 1, yes, no))),
        _ => simd::collect(choose.iter().zip(yes.iter().zip(no)).map(move |(&c, (&yes, &no))| pick(c == 1, yes, no))),
    };
    values.into()
}

pub(super) fn merge<'a, T: arrow_buffer::ArrowNativeType>(
    parts: impl Iterator<Item = &'a [T]>,
    places: &[&[u32]],
    rows: usize,
) -> ScalarBuffer<T> {
    let mut merged = vec![T::default(); rows];
    for (part, places) in parts.zip(places) {
        match part {
            &[value] => places.iter().for_each(|&row| merged[row as usize] = value),
            _ => places.iter().zip(part).for_each(|(&row, &value)| merged[row as usize] = value),
        }
    }
    merged.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Spans of any bytes, cut anywhere, with the values that they stand for.
    fn any_spans(random: &mut fastrand::Rng, rows: usize) -> (Spans, Vec<Vec<u8>>) {
        let pieces: [&[u8]; 5] = [b"a", b"0123456789abcdefg", "é".as_bytes(), "😀".as_bytes(), b"\xFF"];
        let kinds = random.usize(1..=pieces.len());
        let bytes: Vec<u8> = (0..random.usize(..12)).flat_map(|_| pieces[random.usize(..kinds)]).copied().collect();
        let starts: Vec<i32> = (0..rows).map(|_| random.i32(0..=bytes.len() as i32)).collect();
        let ends: Vec<i32> = starts.iter().map(|&start| random.i32(start..=bytes.len() as i32)).collect();
        let values =
            starts.iter().zip(&ends).map(|(&start, &end)| bytes[start as usize..end as usize].to_vec()).collect();
        (Spans::new(bytes.into(), starts, ends), values)
    }

    #[test]
    fn only_text_is_ever_taken_for_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let rows = random.usize(2..5);
            let ((one, ones), (other, others)) = (any_spans(&mut random, rows), any_spans(&mut random, rows));
            let choose: Vec<i64> = (0..rows).map(|_| random.i64(0..2)).collect();
            let each = |value: &dyn Fn(usize) -> Vec<u8>| (0..rows).map(value).collect::<Vec<_>>();
            let results = [
                (one.gather(&Vec::from_iter((0..rows as u32).rev())), each(&|row| ones[rows - 1 - row].clone())),
                (one.emptied(&choose), each(&|row| ones[row].repeat(choose[row] as usize))),
                (
                    Spans::select(&choose, [&one, &other]).unwrap(),
                    each(&|row| [&others, &ones][choose[row] as usize][row].clone()),
                ),
                (
                    Spans::concatenate(&[&one, &other], rows).unwrap(),
                    each(&|row| [&ones[row][..], &others[row]].concat()),
                ),
            ];
            for (spans, values) in results {
                let texts: Option<Vec<&str>> = values.iter().map(|value| str::from_utf8(value).ok()).collect();
                assert!(!spans.utf8 || texts.is_some(), "{values:?}");
                let Some(texts) = texts else {
                    assert!(spans.to_arrow(rows, None, true).is_err());
                    continue;
                };
                assert!(!spans.utf8 || (0..rows).all(|row| spans.view().text(row) == texts[row]));
                let array = spans.to_arrow(rows, None, true).unwrap().to_data();
                array.validate_full().unwrap();
                assert_eq!(StringArray::from(array), StringArray::from(texts));
            }
        }
    }
}
