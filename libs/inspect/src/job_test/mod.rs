//! A job run on files that stand for its sources, and its rows compared with files.
//!
//! No stage that touches anything outside the job is run as it stands: it is replaced, left out, or refused. The caller
//! runs the jobs: the one that is [`cut`], and those that convert the test's tables.

mod compare;
mod cut;
mod sparse;
mod spec;
mod table;

pub use compare::{Layout, Outcome, compare};
pub use cut::{Cut, Sink, cut};
pub use spec::{Expected, Spec, find};
pub use table::{Table, record, schema_into, widened};
