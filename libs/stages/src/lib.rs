//! The stage and operator contracts, and every stage.
//!
//! To add a stage, write one module and give it a line in `registry.rs`. `copy.rs` is the smallest example.

mod copy;
mod operator;
mod options;
mod registry;
mod stage;
pub mod yaml;

pub use operator::*;
pub use options::*;
pub use registry::{STAGE_TYPES, StageType};
pub use stage::*;
