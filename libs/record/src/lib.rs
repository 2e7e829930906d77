//! What every other crate agrees on: types, schemas, text conversions, keys, errors, memory and spilling.

pub mod batch;
pub mod calendar;
pub mod decimal;
mod error;
pub mod gather;
pub mod inputs;
pub mod keys;
mod memory;
mod rules;
mod schema;
pub mod secrets;
mod source;
pub mod spill;
#[cfg(test)]
mod tests;
pub mod text;
mod types;

pub use error::{Error, ErrorKind, IoContext, Reason, Result, counted, suggest, suggest_near};
pub use memory::Budget;
pub use rules::{RuleTable, Rules};
pub use schema::{Column, ColumnSet, ColumnType, Schema};
pub use source::{Place, Text};
pub use types::{Length, MAX_DECIMAL_DIGITS, MAX_NARROW_DECIMAL_DIGITS, Type};
