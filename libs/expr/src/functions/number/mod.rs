//! Numbers.

pub mod bits;
pub mod conversions;
pub mod maths;
pub mod variants;
