//! The job model, node configuration, and the planner that turns the two into a score.

mod arguments;
mod commands;
mod containers;
mod drawing;
mod edit;
mod fit;
mod functions;
mod graph;
mod job;
pub mod layout;
pub mod lineage;
mod meant;
mod messages;
mod nodes;
mod parameters;
mod path_map;
mod plan;
mod print;
mod project;
mod reference;
mod score;
pub mod sequence;
mod supply;

pub use commands::Commands;
pub use edit::changed;
pub use graph::{NamedLink, split_output};
pub use job::{Job, JobStage, MaxRejects, SourceFile};
pub use messages::{Action, Messages};
pub use nodes::{Configuration, Disk, Node};
pub use parameters::{Arguments, Origin, ParameterValue};
pub use path_map::PathMapping;
pub use plan::{Plan, PlannedTarget, Settings, plan};
pub use project::{Project, Retention, Variable};
pub use reference::{job_schema, stage_reference};
pub use score::*;
pub use supply::{for_environment, value_in_file};
