//! The bytes of many values, back to back.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use tutti_record::gather::offsets_and_bytes;

#[derive(Clone, Copy)]
pub struct Texts<'a> {
    pub offsets: &'a [i32],
    pub bytes: &'a [u8],
}

impl<'a> Texts<'a> {
    /// Of a string or raw column.
    pub fn of(array: &'a ArrayRef) -> Self {
        let (offsets, bytes) = offsets_and_bytes(array);
        Self { offsets, bytes }
    }

    pub fn len(self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    #[inline(always)]
    pub fn place(self, index: usize) -> Range<usize> {
        self.offsets[index] as usize..self.offsets[index + 1] as usize
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> &'a [u8] {
        &self.bytes[self.place(index)]
    }

    pub fn all(self) -> &'a [u8] {
        &self.bytes[self.offsets[0] as usize..self.offsets[self.len()] as usize]
    }

    pub fn lengths(self) -> impl Iterator<Item = usize> {
        self.offsets.windows(2).map(|pair| (pair[1] - pair[0]) as usize)
    }
}

#[derive(Default)]
pub struct Buffer {
    pub offsets: Vec<i32>,
    pub bytes: Vec<u8>,
}

impl Buffer {
    pub fn texts(&self) -> Texts<'_> {
        Texts { offsets: &self.offsets, bytes: &self.bytes }
    }

    /// A value that fails is left empty.
    #[inline(always)]
    pub fn fill<T, E>(
        &mut self,
        values: impl Iterator<Item = T>,
        failures: &mut Vec<(usize, E)>,
        mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), E>,
    ) {
        self.bytes.clear();
        self.offsets.clear();
        self.offsets.push(0);
        self.offsets.extend(values.enumerate().map(|(index, value)| {
            let start = self.bytes.len();
            if let Err(why) = write(value, &mut self.bytes) {
                failures.push((index, why));
                self.bytes.truncate(start);
            }
            self.bytes.len() as i32
        }));
    }

    /// Brings each of `texts` to `width` with blanks. A null is all blanks.
    pub fn pad(&mut self, texts: Texts, nulls: Option<&NullBuffer>, width: usize, on_left: bool) {
        self.fill_evenly(0..texts.len(), (width, b' '), &mut Vec::<(_, ())>::new(), |index, out| {
            let value = if nulls.is_some_and(|nulls| nulls.is_null(index)) { &[] } else { texts.get(index) };
            out[if on_left { width - value.len() } else { 0 }..][..value.len()].copy_from_slice(value);
            Ok(())
        });
    }

    /// The same as `fill` for values of one size, which `write` finds filled with `filler`.
    #[inline(always)]
    pub fn fill_evenly<T, E>(
        &mut self,
        values: impl ExactSizeIterator<Item = T>,
        (size, filler): (usize, u8),
        failures: &mut Vec<(usize, E)>,
        mut write: impl FnMut(T, &mut [u8]) -> Result<(), E>,
    ) {
        self.bytes.clear();
        self.bytes.resize(values.len() * size, filler);
        self.offsets.clear();
        self.offsets.extend((0..values.len() + 1).map(|index| (index * size) as i32));
        for (index, (value, out)) in values.zip(self.bytes.chunks_exact_mut(size)).enumerate() {
            if let Err(why) = write(value, out) {
                failures.push((index, why));
            }
        }
    }
}
