//! Strings.

pub mod basics;
mod casing;
pub mod comparing;
pub mod encodings;
pub mod fields;
pub mod masking;
pub mod patterns;
pub mod searching;
pub mod trimming;
