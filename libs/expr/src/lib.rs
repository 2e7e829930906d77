//! The Transformer language.
//!
//! Text is parsed (`syntax`), checked into a typed tree (`check`, `expr`), and evaluated a column or a row at a time
//! (`eval`). [`transform`] runs a whole stage of expressions. To add a function, see [`adapter`].

pub mod adapter;
mod check;
mod control;
pub mod data;
mod eval;
mod expr;
pub mod functions;
mod habits;
mod runtime;
mod syntax;
pub mod transform;

pub use check::{evaluate, evaluate_to_text};
pub use control::{Control, Routines};
pub use runtime::{Bent, Environment, Fault, Gravity, Message, Parameter, Run, Runtime, Topic, UserFunction};
pub use syntax::arguments_of;
