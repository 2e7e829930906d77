//! A leaf's values as the body of a page, with their least and greatest.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, ArrowPrimitiveType};
use serde::{Deserialize, Serialize};
use tutti_record::Type;
use tutti_record::gather::offsets_and_bytes;

use super::dictionary::{number_strings, number_words};
use super::leaves::Leaf;
use crate::parquet::bits::{MAX_PACKED_WIDTH, pack, push_deltas};
use crate::parquet::{Encoding, Physical};

/// Integers pack well without a dictionary, so theirs must be small to pay.
const MOST_INTEGERS: usize = 256;
const MOST_OTHERS: usize = 4096;
/// Longer strings would bloat the footer.
const LONGEST_BOUND: usize = 256;

/// The offsets and bytes of some arrays of strings.
pub struct Strings<'a>(pub Vec<(&'a [i32], &'a [u8])>);

impl<'a> Strings<'a> {
    pub fn count(&self) -> usize {
        self.0.iter().map(|(offsets, _)| offsets.len() - 1).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().flat_map(|&(offsets, bytes)| offsets.windows(2).map(|at| &bytes[at[0] as usize..at[1] as usize]))
    }

    pub fn get(&self, mut row: usize) -> &'a [u8] {
        for &(offsets, bytes) in &self.0 {
            match offsets.get(row..row + 2) {
                Some(at) => return &bytes[at[0] as usize..at[1] as usize],
                None => row -= offsets.len() - 1,
            }
        }
        &[]
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Bounds {
    #[default]
    NoValues,
    Unknown,
    Integers(i128, i128),
    Floats(f64, f64),
    Strings(Vec<u8>, Vec<u8>),
}

impl Bounds {
    pub fn widen(&mut self, other: Self) {
        *self = match (std::mem::take(self), other) {
            (Self::NoValues, only) | (only, Self::NoValues) => only,
            (Self::Integers(a, b), Self::Integers(c, d)) => Self::Integers(a.min(c), b.max(d)),
            (Self::Floats(a, b), Self::Floats(c, d)) => Self::Floats(a.min(c), b.max(d)),
            (Self::Strings(a, b), Self::Strings(c, d)) => Self::Strings(a.min(c), b.max(d)),
            _ => Self::Unknown,
        };
    }

    /// The least and the greatest, as the footer spells them.
    pub fn spelled(self, physical: Physical) -> Option<[Vec<u8>; 2]> {
        Some(match self {
            Self::NoValues | Self::Unknown => return None,
            Self::Integers(least, most) if physical == Physical::FixedBytes => {
                [least, most].map(|bound| bound.to_be_bytes().into())
            }
            Self::Integers(least, most) => [least, most].map(|bound| bound.to_le_bytes()[..width(physical)].into()),
            // A bound of zero must cover both zeros.
            Self::Floats(least, most) => [-(0.0 - least), most + 0.0].map(|bound| match physical {
                Physical::Float => (bound as f32).to_le_bytes().into(),
                _ => bound.to_le_bytes().into(),
            }),
            Self::Strings(least, most) => [least, most],
        })
    }
}

/// The bytes of a number.
pub fn width(physical: Physical) -> usize {
    match physical {
        Physical::Bool => 1,
        Physical::Int32 | Physical::Float => 4,
        _ => 8,
    }
}

pub enum Body {
    /// It was appended to the page.
    Written(Encoding),
    /// The distinct values, plainly encoded, and each value's index among them.
    Indexed(Vec<u8>, Vec<u16>),
}

pub fn encode(leaf: &Leaf, arrays: &[ArrayRef], words: &mut Vec<i64>, page: &mut Vec<u8>) -> (Body, Bounds) {
    fn gather<T: ArrowPrimitiveType>(arrays: &[ArrayRef], words: &mut Vec<i64>, word: impl Fn(T::Native) -> i64) {
        arrays.iter().for_each(|array| words.extend(array.as_primitive::<T>().values().iter().map(|&own| word(own))));
    }
    words.clear();
    match leaf.ty {
        _ if arrays.iter().all(|array| array.is_empty()) => {
            return (Body::Indexed(Vec::new(), Vec::new()), Bounds::NoValues);
        }
        Type::Bool => {
            let bits: Vec<u8> = arrays.iter().flat_map(|array| array.as_boolean().values()).map(u8::from).collect();
            pack(&bits, 1, page);
            return (
                Body::Written(Encoding::Plain),
                Bounds::Integers((!bits.contains(&0)).into(), bits.contains(&1).into()),
            );
        }
        Type::Decimal { .. } if leaf.physical == Physical::FixedBytes => {
            let values = || arrays.iter().flat_map(|array| array.as_primitive::<Decimal128Type>().values()).copied();
            values().for_each(|value| page.extend_from_slice(&value.to_be_bytes()));
            let bounds = Bounds::Integers(values().fold(i128::MAX, i128::min), values().fold(i128::MIN, i128::max));
            return (Body::Written(Encoding::Plain), bounds);
        }
        Type::Int8 => gather::<Int8Type>(arrays, words, i64::from),
        Type::Int16 => gather::<Int16Type>(arrays, words, i64::from),
        Type::Int32 => gather::<Int32Type>(arrays, words, i64::from),
        Type::Int64 => gather::<Int64Type>(arrays, words, i64::from),
        Type::UInt8 => gather::<UInt8Type>(arrays, words, i64::from),
        Type::UInt16 => gather::<UInt16Type>(arrays, words, i64::from),
        Type::UInt32 => gather::<UInt32Type>(arrays, words, |value| value.cast_signed().into()),
        Type::UInt64 => gather::<UInt64Type>(arrays, words, u64::cast_signed),
        Type::Float32 => gather::<Float32Type>(arrays, words, |value| value.to_bits().into()),
        Type::Float64 => gather::<Float64Type>(arrays, words, |value| value.to_bits().cast_signed()),
        Type::Decimal { .. } => gather::<Decimal64Type>(arrays, words, i64::from),
        Type::Date => gather::<Date32Type>(arrays, words, i64::from),
        Type::Time { .. } => gather::<Time64MicrosecondType>(arrays, words, i64::from),
        Type::Timestamp { .. } => gather::<TimestampMicrosecondType>(arrays, words, i64::from),
        _ => return encode_strings(&Strings(arrays.iter().map(|array| offsets_and_bytes(array)).collect()), page),
    }
    encode_words(leaf, words, page)
}

fn extremes(words: &[i64]) -> (i64, i64) {
    words.iter().fold((i64::MAX, i64::MIN), |(least, most), &word| (least.min(word), most.max(word)))
}

fn encode_words(leaf: &Leaf, words: &[i64], page: &mut Vec<u8>) -> (Body, Bounds) {
    let plain = |words: &[i64], out: &mut Vec<u8>| match width(leaf.physical) {
        4 => out.extend(words.iter().flat_map(|&word| (word as i32).to_le_bytes())),
        _ => out.extend(words.iter().flat_map(|word| word.to_le_bytes())),
    };
    if let Some(numbered) = number_words(words, if leaf.ty.is_float() { MOST_OTHERS } else { MOST_INTEGERS }) {
        let (distinct, mut entries): (Vec<_>, _) =
            (numbered.firsts.iter().map(|&row| words[row]).collect(), Vec::new());
        plain(&distinct, &mut entries);
        return (Body::Indexed(entries, numbered.indices), word_bounds(&leaf.ty, &distinct, extremes(&distinct)));
    }
    // Readers disagree about differences that overflow, so none is written.
    let (least, most) = extremes(words);
    let bits = if leaf.physical == Physical::Int32 { 30 } else { MAX_PACKED_WIDTH - 1 };
    let is_close = !leaf.ty.is_float() && most.abs_diff(least) < 1 << bits;
    if is_close {
        push_deltas(words, page)
    } else {
        plain(words, page)
    }
    (
        Body::Written(if is_close { Encoding::Deltas } else { Encoding::Plain }),
        word_bounds(&leaf.ty, words, (least, most)),
    )
}

fn word_bounds(ty: &Type, words: &[i64], (least, most): (i64, i64)) -> Bounds {
    let unsigned = |mask: u64| {
        let values = || words.iter().map(|&word| i128::from(word as u64 & mask));
        Bounds::Integers(values().fold(i128::MAX, i128::min), values().fold(0, i128::max))
    };
    let floats = |float: fn(i64) -> f64| {
        let values = || words.iter().map(|&word| float(word));
        // Readers disagree about where NaN stands.
        if values().any(f64::is_nan) {
            return Bounds::Unknown;
        }
        Bounds::Floats(values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max))
    };
    match ty {
        Type::UInt32 if least < 0 => unsigned(u32::MAX.into()),
        Type::UInt64 if least < 0 => unsigned(u64::MAX),
        Type::Float32 => floats(|word| f32::from_bits(word as u32).into()),
        Type::Float64 => floats(|word| f64::from_bits(word as u64)),
        _ => Bounds::Integers(least.into(), most.into()),
    }
}

fn string_bounds(least: &[u8], most: &[u8]) -> Bounds {
    if least.len().max(most.len()) > LONGEST_BOUND {
        Bounds::Unknown
    } else {
        Bounds::Strings(least.into(), most.into())
    }
}

fn encode_strings(strings: &Strings, page: &mut Vec<u8>) -> (Body, Bounds) {
    // Copying a fixed stride and stepping back is far quicker than a call to copy the exact length.
    const STRIDE: usize = 48;
    if let Some(numbered) = number_strings(strings, MOST_OTHERS) {
        let distinct = || numbered.firsts.iter().map(|&row| strings.get(row));
        let entries =
            distinct().flat_map(|value| (value.len() as u32).to_le_bytes().into_iter().chain(value.iter().copied()));
        let bounds = string_bounds(distinct().min().unwrap_or_default(), distinct().max().unwrap_or_default());
        return (Body::Indexed(entries.collect(), numbered.indices), bounds);
    }
    let (mut least, mut most, mut at) = (strings.get(0), strings.get(0), page.len());
    let size = |(offsets, _): &(&[i32], _)| 4 * offsets.len() + (offsets[offsets.len() - 1] - offsets[0]) as usize;
    page.resize(at + strings.0.iter().map(size).sum::<usize>() + STRIDE, 0);
    let head_of = |value: &[u8]| value.iter().chain(&[0; 8]).take(8).fold(0, |head, &byte| head << 8 | u64::from(byte));
    // A value whose first eight bytes are strictly between these is neither least nor greatest.
    let mut heads = (head_of(least), head_of(most));
    for &(offsets, bytes) in &strings.0 {
        for ends in offsets.windows(2) {
            let (start, length) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
            let (value, room) = (&bytes[start..start + length], &mut page[at..]);
            room[..4].copy_from_slice(&(length as u32).to_le_bytes());
            match bytes.get(start..start + STRIDE) {
                Some(stride) if length <= STRIDE => room[4..4 + STRIDE].copy_from_slice(stride),
                _ => room[4..4 + length].copy_from_slice(value),
            }
            at += 4 + length;
            let head = value.first_chunk().map_or_else(|| head_of(value), |head| u64::from_be_bytes(*head));
            if head <= heads.0 || head >= heads.1 {
                (least, most) = (least.min(value), most.max(value));
                heads = (heads.0.min(head), heads.1.max(head));
            }
        }
    }
    page.truncate(at);
    (Body::Written(Encoding::Plain), string_bounds(least, most))
}
