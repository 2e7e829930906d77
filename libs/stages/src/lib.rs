//! The stage and operator contracts, and every stage.
//!
//! To add a stage, write one module and give it a line in `registry.rs`. `copy.rs` is the smallest example.

mod aggregator;
mod changes;
mod column_text;
mod container;
mod copy;
pub mod data_set;
mod dialect;
mod dimension;
mod external;
mod feed;
mod filter;
mod funnel;
mod join;
mod lookup;
mod matching;
mod merge;
mod modify;
mod operator;
mod options;
mod packing;
mod peek;
mod read_file;
mod registry;
mod row_generator;
pub mod sort;
mod stage;
mod surrogate_key;
mod transformer;
mod write_file;
pub mod yaml;

pub use container::Container;
pub use operator::*;
pub use options::*;
pub use registry::{STAGE_TYPES, StageType};
pub use stage::*;
