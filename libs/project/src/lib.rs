//! Finds and loads jobs of every kind: job files, sequences and DataStage's exports, with what their projects give them.
//!
//! [`Located::find`] does all that takes a search. [`Loaded::of`] then reads only files that are known by name, so that
//! another host can load the same job from copies of them.

mod callees;
mod deployment;
mod describe;
mod entries;
pub mod exports;
pub mod files;
mod home;
mod imported;
mod index;
mod listener;
mod load;
mod loading;
mod locate;
mod opened;
mod registry;
mod shared;
pub mod variables;

pub use callees::{Callees, Found};
pub use deployment::Bundle;
pub use describe::{containers, describe};
pub use entries::{Description, JobEntry, LinkDescription, ProjectEntry, StageDescription, VariableEntry};
pub use home::{home, is_ours, job_indexes};
pub use index::Index;
pub use listener::{Listener, Nobody};
pub use load::{Identity, Loaded, Recorded, Work};
pub use loading::{Loading, Planner, Purpose, Values, name_and_value};
pub use locate::Located;
pub use registry::{Registry, Site};
pub use shared::Shared;
