//! The Transformer language.
//!
//! Text is parsed (`syntax`), checked into a typed tree (`check`, `expr`), and evaluated a column or a row at a time
//! (`eval`). To add a function, see [`adapter`].

// Until the Transformer stage uses the column evaluator.
#![allow(dead_code, unused_imports)]

pub mod adapter;
mod check;
pub mod data;
mod eval;
mod expr;
pub mod functions;
mod runtime;
mod syntax;

pub use check::{evaluate, evaluate_to_text};
pub use runtime::{Bent, Environment, Fault, Gravity, Message, Parameter, Run, Runtime, UserFunction};
