//! Ways to look at jobs that change nothing: checking an estate, tracing its columns, and rehearsing or testing a job.

pub mod check;
pub mod job_test;
pub mod lineage;
mod rehearsal;
mod workspace;

pub use rehearsal::Rehearsal;
pub use workspace::Workspace;
