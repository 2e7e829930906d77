//! The Row Generator and Column Generator stages. A value depends only on its series and its row's number.

mod columns;
mod rows;
mod series;

pub use columns::ColumnGenerator;
pub use rows::RowGenerator;

/// The random bits of one row. The same seed gives the same bits in every version.
pub fn draw(seed: u64, row: u64) -> u128 {
    xxhash_rust::xxh3::xxh3_128_with_seed(&row.to_le_bytes(), seed)
}

/// From 0 up to, but not including, 1.
pub fn fraction(bits: u128) -> f64 {
    (bits as u64 >> 11) as f64 / (1_u64 << 53) as f64
}

/// A seed for a stream of draws that is independent of the others made from `seed`.
pub fn branch(seed: u64, name: impl AsRef<[u8]>) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(name.as_ref(), seed)
}
