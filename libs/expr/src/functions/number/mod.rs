//! Numbers.

pub mod bits;
pub mod columns;
pub mod conversions;
pub mod maths;
pub mod variants;
pub mod writing;
