//! DataStage's exports, read into one design model and lowered to the text of a job file.
//!
//! An [`Export`] lists what a file holds and reads one [`Design`] at a time. [`lower`] turns a design into a job file.
//! `tutti run` loads that text and `tutti import` writes it, so the two cannot differ. Nothing here runs a command or
//! opens a connection.

pub mod design;
mod export;
mod flow;
mod lower;
mod osh;
mod project;
mod properties;
mod read;
mod yaml;

pub use design::{Design, Kind};
pub use export::{Entry, Export};
pub use lower::{Blocker, CONNECTOR_SETTINGS, DrawnStage, Lowered, Resource, Use, lower};
pub use project::{ParameterSet, Project};
pub use properties::{Properties, Property};
