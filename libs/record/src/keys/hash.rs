//! The partition hash. Stored data depends on it, so it must never change.
//!
//! A row's hash starts at 0. Each key column in turn replaces it with the XXH3-64 of the value's bytes, seeded
//! with the hash so far; a null replaces it with its complement. The bytes are: of a string or raw value, its own;
//! of a float, its canonical 64-bit form; of anything else, its integer (a decimal's unscaled one) in 8 bytes, or 16
//! for a decimal that needs them. Numbers are little-endian.

use arrow_array::{Array, ArrayRef};
use xxhash_rust::xxh3::xxh3_64_with_seed as xxh3;

use super::Values;
use crate::Result;

/// The hash of each row of some `canonical` key columns.
pub fn hash_rows(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    for column in columns {
        match Values::of(column)? {
            Values::Words(words) => mix(&mut hashes, column, |row, seed| xxh3(&words[row].to_le_bytes(), seed)),
            Values::Wide(values) => mix(&mut hashes, column, |row, seed| match i64::try_from(values[row]) {
                Ok(narrow) => xxh3(&narrow.to_le_bytes(), seed),
                Err(_) => xxh3(&values[row].to_le_bytes(), seed),
            }),
            Values::Bytes { offsets, bytes } => {
                mix(&mut hashes, column, |row, seed| {
                    xxh3(&bytes[offsets[row] as usize..offsets[row + 1] as usize], seed)
                });
            }
        }
    }
    Ok(hashes)
}

#[inline(always)]
fn mix(hashes: &mut [u64], column: &dyn Array, hash_value: impl Fn(usize, u64) -> u64) {
    let nulls = column.nulls();
    for (row, hash) in hashes.iter_mut().enumerate() {
        *hash = if nulls.is_some_and(|nulls| nulls.is_null(row)) { !*hash } else { hash_value(row, *hash) };
    }
}

/// `floor(hash * partitions / 2^64)`.
#[inline]
pub fn partition_of(hash: u64, partitions: usize) -> usize {
    ((u128::from(hash) * partitions as u128) >> 64) as usize
}
