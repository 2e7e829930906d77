//! A hash table that numbers distinct keys 0, 1, 2... in order of first appearance.
//!
//! A key that fits 16 bytes is packed into one integer, and a longer one is kept as bytes. Which of the two depends
//! only on the key, so equal keys always meet in the same map. Here null equals null.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};

use super::Values;
use super::maps::Strings;
use super::slots::Slots;
use super::words::Words;
use crate::gather::copy_exactly;
use crate::{Column, Error, Result};

/// Hashes have 32 bits, and some slots must stay free.
const MAX_KEYS: usize = 1 << 31;
const PACKED_BYTES: usize = 16;
/// A string of up to this many bytes is copied at this fixed length, which needs no call.
const STRIDE: usize = 64;

pub struct KeyTable {
    /// For each column, whether it may hold nulls and the bytes that its fixed-width values need.
    layout: Vec<(bool, usize)>,
    words: Words,
    packed: Slots<(u64, u64)>,
    long: Strings,
    len: u32,
}

/// The keys of one batch, ready to look up.
struct Keys<'a> {
    columns: &'a [ArrayRef],
    values: Vec<Values<'a>>,
}

impl KeyTable {
    /// What `find` gives for a key that is not in the table.
    pub const MISSING: u32 = u32::MAX;

    pub fn new(keys: &[Column]) -> Self {
        let width = |key: &Column| if key.ty.is_float() { 8 } else { key.ty.arrow().primitive_width().unwrap_or(1) };
        let layout = keys.iter().map(|key| (key.nullable, width(key))).collect();
        Self { layout, words: Words::new(), packed: Slots::default(), long: Strings::default(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn allocated_bytes(&self) -> usize {
        self.words.allocated_bytes() + self.packed.allocated_bytes() + self.long.allocated_bytes()
    }

    /// Announces keys that will be inserted, so that the table need not grow by steps. The columns must be `canonical`.
    pub fn expect(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.single_word(&Keys::new(columns)?).into_iter().for_each(|words| self.words.expect(words));
        Ok(())
    }

    /// The number of each row's key, adding those that are new. The columns must be `canonical`.
    pub fn insert(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        if self.len() + rows >= MAX_KEYS {
            return Err(Error::failed("one partition holds more than 2 billion distinct keys").help("use more nodes"));
        }
        let keys = Keys::new(columns)?;
        if let Some(words) = self.single_word(&keys) {
            return Ok(self.words.insert(words, &mut self.len));
        }
        let split = keys.split(&self.layout, rows);
        let (mut ids, long) = (self.find_split(&split), split.long());
        let mut longs_before = 0;
        for (row, id) in ids.iter_mut().enumerate().filter(|(_, id)| **id == Self::MISSING) {
            longs_before += split.long_rows[longs_before..].iter().take_while(|long| long.0 < row).count();
            *id = match split.long_rows.get(longs_before) {
                Some(&(own, _)) if own == row => self.long.number(long[longs_before], &mut self.len),
                _ => self.packed.number(split.short[row - longs_before], &mut self.len),
            };
        }
        Ok(ids)
    }

    /// The number of each row's key, or `MISSING`. The columns must be `canonical`.
    pub fn find(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let keys = Keys::new(columns)?;
        if let Some(words) = self.single_word(&keys) {
            return Ok(self.words.find(words));
        }
        Ok(self.find_split(&keys.split(&self.layout, rows)))
    }

    fn find_split(&self, split: &Split) -> Vec<u32> {
        split.join(self.packed.find_all(&split.short), self.long.find_all(&split.long()))
    }

    fn single_word<'k>(&self, keys: &'k Keys) -> Option<&'k [i64]> {
        match (&self.layout[..], &keys.values[..]) {
            ([(false, _)], [Values::Words(words)]) => Some(words),
            _ => None,
        }
    }
}

/// Values shifted in from the right. Each ends in its length or has a fixed one, so distinct keys stay distinct.
#[derive(Clone, Copy, Default)]
struct Packed {
    bits: u128,
    bytes: usize,
}

impl Packed {
    #[inline(always)]
    fn push(&mut self, value: u128, bytes: usize) {
        self.bits = self.bits.wrapping_shl(8 * bytes as u32) | value;
        self.bytes += bytes;
    }

    #[inline(always)]
    fn fits(&self) -> bool {
        self.bytes <= PACKED_BYTES
    }
}

/// A batch's keys, sorted into the two kinds.
struct Split<'a> {
    short: Vec<(u64, u64)>,
    /// The long keys, and each one's row and place.
    spelled: Cow<'a, [u8]>,
    long_rows: Vec<(usize, Range<usize>)>,
}

impl Split<'_> {
    fn long(&self) -> Vec<&[u8]> {
        self.long_rows.iter().map(|(_, place)| &self.spelled[place.clone()]).collect()
    }

    /// Puts the numbers of the two kinds back in the order of the rows.
    fn join(&self, short: Vec<u32>, long: Vec<u32>) -> Vec<u32> {
        if long.is_empty() || short.is_empty() {
            return if long.is_empty() { short } else { long };
        }
        let (mut ids, mut short) = (Vec::with_capacity(short.len() + long.len()), short.into_iter());
        for (&(row, _), id) in self.long_rows.iter().zip(long) {
            ids.extend(short.by_ref().take(row - ids.len()));
            ids.push(id);
        }
        ids.extend(short);
        ids
    }
}

impl<'a> Keys<'a> {
    fn new(columns: &'a [ArrayRef]) -> Result<Self> {
        Ok(Self { columns, values: columns.iter().map(|column| Values::of(column)).collect::<Result<_>>()? })
    }

    fn pack(&self, layout: &[(bool, usize)], rows: usize) -> Vec<Packed> {
        let mut packed = vec![Packed::default(); rows];
        for ((column, values), &(nullable, width)) in self.columns.iter().zip(&self.values).zip(layout) {
            let mask = u64::MAX >> (64 - 8 * width.min(8));
            match values {
                Values::Words(words) => {
                    pack_column(&mut packed, column, nullable, |row| ((words[row] as u64 & mask).into(), width));
                }
                Values::Wide(wide) => pack_column(&mut packed, column, nullable, |row| (wide[row] as u128, 16)),
                Values::Bytes { offsets, bytes } => pack_column(&mut packed, column, nullable, |row| {
                    let (start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
                    (short_bytes(bytes, start, end - start), end - start + 1)
                }),
            }
        }
        packed
    }

    /// Whether one column alone makes every key too long to pack, as one of identifiers or addresses does.
    fn are_surely_long(&self) -> bool {
        let is_long = |bounds: &[i32]| (bounds[1] - bounds[0]) as usize >= PACKED_BYTES;
        self.columns.iter().zip(&self.values).any(|(column, values)| {
            column.null_count() == 0
                && matches!(values, Values::Bytes { offsets, .. } if offsets.windows(2).all(is_long))
        })
    }

    #[inline(always)]
    fn most_packed_bytes(&self, row: usize) -> usize {
        let most = |values: &Values| match values {
            Values::Bytes { offsets, .. } => (offsets[row + 1] - offsets[row]) as usize + 2,
            _ => size_of::<i128>() + 1,
        };
        self.values.iter().map(most).sum()
    }

    fn split(&self, layout: &[(bool, usize)], rows: usize) -> Split<'a> {
        let (mut short, mut long_rows, mut room) = (Vec::with_capacity(rows), Vec::new(), 0);
        // A lone string is its own spelling.
        let lone = if let [Values::Bytes { offsets, bytes }] = self.values[..] { Some((offsets, bytes)) } else { None };
        let mut add_long = |row: usize, bytes: usize| {
            long_rows.reserve(rows - row);
            let place = lone.map_or(room..room, |(offsets, _)| offsets[row] as usize..offsets[row + 1] as usize);
            long_rows.push((row, place));
            // A length is packed in one byte, and spelled in four.
            room += bytes + 3 * layout.len() + STRIDE;
        };
        if self.are_surely_long() {
            (0..rows).for_each(|row| add_long(row, self.most_packed_bytes(row)));
        } else {
            for (row, key) in self.pack(layout, rows).iter().enumerate() {
                match key.fits() {
                    true => short.push((key.bits as u64, (key.bits >> 64) as u64)),
                    false => add_long(row, key.bytes),
                }
            }
        }
        let spelled = lone.map_or_else(|| self.spell(layout, &mut long_rows, room).into(), |(_, bytes)| bytes.into());
        Split { short, spelled, long_rows }
    }

    /// Lengthens each row's place, a column at a time, until it holds the key.
    fn spell(&self, layout: &[(bool, usize)], rows: &mut [(usize, Range<usize>)], room: usize) -> Vec<u8> {
        let mut spelled = vec![0; room];
        for ((column, values), &(nullable, width)) in self.columns.iter().zip(&self.values).zip(layout) {
            match values {
                Values::Words(words) => spell_column(&mut spelled, rows, column, nullable, |row, to| {
                    to[..8].copy_from_slice(&words[row].to_le_bytes());
                    width
                }),
                Values::Wide(wide) => spell_column(&mut spelled, rows, column, nullable, |row, to| {
                    to[..16].copy_from_slice(&wide[row].to_le_bytes());
                    16
                }),
                Values::Bytes { offsets, bytes } => spell_column(&mut spelled, rows, column, nullable, |row, to| {
                    let (from, length) = (&bytes[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize);
                    to[..4].copy_from_slice(&(length as u32).to_le_bytes());
                    match from.first_chunk::<STRIDE>() {
                        Some(stride) if length <= STRIDE => to[4..4 + STRIDE].copy_from_slice(stride),
                        _ => copy_exactly(&from[..length], &mut to[4..]),
                    }
                    4 + length
                }),
            }
        }
        spelled
    }
}

/// `write` gives the length of a row's value, and may leave up to a stride of rubbish after it.
#[inline(always)]
fn spell_column(
    spelled: &mut [u8],
    rows: &mut [(usize, Range<usize>)],
    column: &dyn Array,
    nullable: bool,
    write: impl Fn(usize, &mut [u8]) -> usize,
) {
    let nulls = column.nulls().filter(|_| nullable);
    for (row, place) in rows {
        let valid = nulls.is_none_or(|nulls| nulls.is_valid(*row));
        spelled[place.end] = valid.into();
        place.end += usize::from(nullable);
        if valid {
            place.end += write(*row, &mut spelled[place.end..]);
        }
    }
}

#[inline(always)]
fn pack_column(packed: &mut [Packed], column: &dyn Array, nullable: bool, value: impl Fn(usize) -> (u128, usize)) {
    let nulls = column.nulls().filter(|_| nullable);
    for (row, key) in packed.iter_mut().enumerate() {
        let valid = nulls.is_none_or(|nulls| nulls.is_valid(row));
        if valid {
            let (bits, bytes) = value(row);
            key.push(bits, bytes);
        }
        if nullable {
            key.push(valid.into(), 1);
        }
    }
}

/// Up to 15 bytes above a byte that holds their count. Longer values give rubbish, which `Packed::fits` rules out.
#[inline(always)]
fn short_bytes(bytes: &[u8], start: usize, count: usize) -> u128 {
    let count = count.min(15);
    let value = match bytes[start..].first_chunk() {
        Some(&chunk) => u128::from_le_bytes(chunk) & ((1 << (8 * count)) - 1),
        None => bytes[start..start + count].iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte)),
    };
    value << 8 | count as u128
}
