//! Delimited text, after RFC 4180.
//!
//! A quote opens a quoted field only at the start of a field; elsewhere it is an ordinary character, so `5" pipe`
//! never swallows the lines after it. Reading has three parts: [`survey`] finds where a block's last record ends,
//! the index finds every separator of a cache-sized run of records, and [`Decoder`] converts the wanted columns.

mod convert;
mod decode;
mod encode;
mod formulas;
mod header;
mod opening;
mod quotes;
mod scan;
mod simd;
mod spelling;
mod split;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use decode::{Decoded, Decoder, Field, Reject};
pub use encode::{Encoder, TextBuffer};
pub use formulas::{escape_formula, escape_formulas};
pub use header::{Header, Preamble, read_preamble};
pub use opening::{Expected, Opening};
pub(crate) use scan::Index;
pub use scan::{Surveyed, survey};
pub(crate) use simd::Level;
pub use spelling::{DateOrder, DecimalMark, Doubt, MarkCount, Spelling, is_moment, is_number};
pub use split::{Rewritten, Splitter};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    /// Not a line end.
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// The unquoted text that stands for null.
    pub null_text: String,
    /// When reading: whether `""` is null too.
    pub quotes_nulls: bool,
    pub line_end: LineEnd,
}

/// When reading, `Lf` and `CrLf` each accept both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LineEnd {
    #[default]
    Lf,
    CrLf,
    Cr,
}

impl LineEnd {
    pub fn bytes(self) -> &'static [u8] {
        match self {
            Self::Lf => b"\n",
            Self::CrLf => b"\r\n",
            Self::Cr => b"\r",
        }
    }

    pub fn last_byte(self) -> u8 {
        if self == Self::Cr { b'\r' } else { b'\n' }
    }
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            delimiter: b',',
            quote: Some(b'"'),
            null_text: String::new(),
            quotes_nulls: false,
            line_end: LineEnd::Lf,
        }
    }
}
