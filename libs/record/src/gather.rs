//! Copying chosen values out of columns. Arrow's kernels do the same, but call `memcpy` for each string.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, Utf8Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryArray, GenericByteArray, PrimitiveArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;

use crate::{Error, Result};

/// One of several arrays or batches, and a row of it.
pub type Pick = (u32, u32);

/// Of an array of strings or raw values.
pub fn offsets_and_bytes(array: &dyn Array) -> (&[i32], &[u8]) {
    match array.as_string_opt::<i32>() {
        Some(strings) => (strings.value_offsets(), strings.value_data()),
        None => (array.as_binary::<i32>().value_offsets(), array.as_binary::<i32>().value_data()),
    }
}

/// A column of strings or raw values, as the latter.
pub fn as_raw(array: &dyn Array) -> BinaryArray {
    array.as_string_opt::<i32>().map_or_else(|| array.as_binary().clone(), |strings| strings.clone().into())
}

/// A null among the `rows` gives a null.
pub fn take(array: &dyn Array, rows: &UInt32Array) -> Result<ArrayRef> {
    let picks = rows.values().iter().map(|&row| (0, row));
    match array.data_type() {
        DataType::Utf8 if rows.null_count() == 0 => bytes::<Utf8Type>(&[array], picks),
        DataType::Binary if rows.null_count() == 0 => bytes::<BinaryType>(&[array], picks),
        _ => Ok(arrow_select::take::take(array, rows, None)?),
    }
}

/// The arrays are of one type, and there is at least one.
pub fn interleave(arrays: &[&dyn Array], picks: &[Pick]) -> Result<ArrayRef> {
    macro_rules! fixed_width {
        ($type:ty) => {
            Ok(fixed::<$type>(arrays, picks))
        };
    }
    arrow_array::downcast_primitive! {
        arrays[0].data_type() => (fixed_width),
        DataType::Utf8 => bytes::<Utf8Type>(arrays, picks.iter().copied()),
        DataType::Binary => bytes::<BinaryType>(arrays, picks.iter().copied()),
        _ => {
            let picks: Vec<_> = picks.iter().map(|&(array, row)| (array as usize, row as usize)).collect();
            Ok(arrow_select::interleave::interleave(arrays, &picks)?)
        }
    }
}

fn nulls(arrays: &[&dyn Array], mut picks: impl ExactSizeIterator<Item = Pick>) -> Option<NullBuffer> {
    let masks: Vec<_> = arrays.iter().map(|array| array.nulls().filter(|nulls| nulls.null_count() > 0)).collect();
    let is_valid = |(array, row): Pick| masks[array as usize].is_none_or(|nulls| nulls.is_valid(row as usize));
    let any = masks.iter().any(Option::is_some);
    any.then(|| BooleanBuffer::collect_bool(picks.len(), |_| picks.next().is_some_and(is_valid)).into())
}

fn fixed<T: ArrowPrimitiveType>(arrays: &[&dyn Array], picks: &[Pick]) -> ArrayRef {
    let sources: Vec<&[T::Native]> = arrays.iter().map(|array| &array.as_primitive::<T>().values()[..]).collect();
    let values: Vec<_> = picks.iter().map(|&(array, row)| sources[array as usize][row as usize]).collect();
    let gathered = PrimitiveArray::<T>::new(values.into(), nulls(arrays, picks.iter().copied()));
    Arc::new(gathered.with_data_type(arrays[0].data_type().clone()))
}

fn bytes<T: ByteArrayType<Offset = i32>>(
    arrays: &[&dyn Array],
    picks: impl ExactSizeIterator<Item = Pick> + Clone,
) -> Result<ArrayRef> {
    let typed = || arrays.iter().map(|array| array.as_bytes::<T>());
    let bounds: Vec<&[i32]> = typed().map(GenericByteArray::value_offsets).collect();
    let data: Vec<&[u8]> = typed().map(GenericByteArray::value_data).collect();
    let (mut offsets, mut starts) = (vec![0; picks.len() + 1], vec![(0, 0); picks.len()]);
    let (mut total, mut longest) = (0_usize, 0);
    for (((array, row), end), start) in picks.clone().zip(&mut offsets[1..]).zip(&mut starts) {
        let own = &bounds[array as usize][row as usize..row as usize + 2];
        let length = (own[1] - own[0]) as u32;
        (total, longest) = (total + length as usize, longest.max(length));
        (*start, *end) = ((array, own[0] as u32), total as i32);
    }
    if i32::try_from(total).is_err() {
        return Err(Error::failed("the text of one batch exceeds 2 GiB"));
    }
    let values = match longest {
        ..=16 => copy::<16>(&data, &starts, &offsets),
        17..=32 => copy::<32>(&data, &starts, &offsets),
        33..=64 => copy::<64>(&data, &starts, &offsets),
        _ => copy::<128>(&data, &starts, &offsets),
    };
    // SAFETY: the offsets start at zero and rise, without overflow, by the length of each value. Between them lie
    // whole values of arrays of the same type, and the mask has a bit for each.
    Ok(Arc::new(unsafe {
        let offsets = OffsetBuffer::new_unchecked(offsets.into());
        GenericByteArray::<T>::new_unchecked(offsets, values.into(), nulls(arrays, picks))
    }))
}

/// Copies a whole stride for each value that fits one, and lets the next value overwrite the excess.
#[inline(never)]
fn copy<const STRIDE: usize>(data: &[&[u8]], starts: &[(u32, u32)], offsets: &[i32]) -> Vec<u8> {
    let total = offsets[starts.len()] as usize;
    let mut values = vec![0; total + STRIDE];
    for (&(array, start), bounds) in starts.iter().zip(offsets.windows(2)) {
        let (at, length) = (bounds[0] as u32 as usize, (bounds[1] - bounds[0]) as u32 as usize);
        let (from, to) = (&data[array as usize][start as usize..], &mut values[at..]);
        match (from.first_chunk::<STRIDE>(), to.first_chunk_mut()) {
            (Some(from), Some(to)) if length <= STRIDE => *to = *from,
            _ => copy_exactly(&from[..length], to),
        }
    }
    values.truncate(total);
    values
}

/// Kept apart so that the compiler does not fold the fixed-size copy into this one.
#[inline(never)]
pub fn copy_exactly(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

/// Brings into the cache the lines that these bytes are read from. With nothing else in the loop, many misses overlap.
#[inline(always)]
pub fn warm(bytes: impl Iterator<Item = u8>) {
    std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
}

/// Starts to bring a value into the cache. Unlike a read, it holds up nothing that follows.
#[inline(always)]
pub fn prefetch<T>(value: Option<&T>) {
    value.inspect(|&value| prefetch_line(std::ptr::from_ref(value).cast()));
}

/// The same for a value that spans several lines of the cache.
#[inline(always)]
pub fn prefetch_whole<T>(value: Option<&T>) {
    const LINE: usize = 64;
    if let Some(start) = value.map(|value| std::ptr::from_ref(value).cast::<i8>()) {
        let places = (0..size_of::<T>()).step_by(LINE).chain([size_of::<T>().saturating_sub(1)]);
        places.for_each(|place| prefetch_line(start.wrapping_add(place)));
    }
}

#[inline(always)]
fn prefetch_line(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it changes nothing that a program can see.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(address);
}
