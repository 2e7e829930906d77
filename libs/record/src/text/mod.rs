//! Values to and from their plain text: `-12.50`, `2024-02-29`, `13:45:00`, `true`.
//!
//! The scalar functions define the meaning. The column functions add word-at-a-time paths for the
//! common spellings, and fall back to the scalar ones for everything else.

mod format;
mod parse;
pub mod read;
mod words;
pub mod write;

use std::ops::{Index, RangeFrom};

pub use format::{Cells, Flattener, excerpt_of, format_column, format_value};
pub use parse::{Parsed, as_strings, parse_column, parse_value};
pub use read::Unreadable;
pub use words::short_integer;

/// What some programs put at the start of a text file.
pub const BYTE_ORDER_MARK: &str = "\u{FEFF}";

/// The bytes that a byte order mark takes at the start of UTF-8 text: 0 if there is none.
pub fn mark_length(text: &[u8]) -> usize {
    if text.starts_with(BYTE_ORDER_MARK.as_bytes()) { BYTE_ORDER_MARK.len() } else { 0 }
}

/// Text or its bytes, without a byte order mark.
pub fn without_mark<T: AsRef<[u8]> + Index<RangeFrom<usize>, Output = T> + ?Sized>(text: &T) -> &T {
    &text[mark_length(text.as_ref())..]
}

/// A value as an error message shows it: quoted, escaped and cut short.
pub fn excerpt(value: &[u8]) -> String {
    const SHOWN: usize = 80;
    let text = String::from_utf8_lossy(&value[..value.len().min(4 * SHOWN + 4)]);
    let shown: String = text.chars().take(SHOWN).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}
