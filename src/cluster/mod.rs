//! The commands that make, run and look after a cluster.

pub mod certificates;
pub mod examination;
pub mod services;
pub mod submitting;
