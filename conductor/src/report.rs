//! What a run did, or has done so far, in the job's own names.
//!
//! Rates and shares are of the last two seconds while the run goes on, and of the whole run once it has ended.

mod gatherer;
mod pace;
mod reading;
mod samples;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tutti_record::{Error, secrets};

pub use gatherer::Gatherer;
pub(crate) use samples::expire_samples;
pub use samples::{RejectedSample, rejected_samples};

use crate::LogEntry;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub job: String,
    pub run: String,
    pub status: Status,
    /// The first cause.
    pub error: Option<Error>,
    /// Of a job with several mistakes, the others.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_errors: Vec<Error>,
    pub seconds: f64,
    /// Besides the log and the time, all else is of the last one.
    pub attempts: u32,
    pub nodes: usize,
    pub stages: Vec<StageReport>,
    pub links: Vec<LinkReport>,
    /// The busiest stage of the busiest player.
    pub bottleneck: Option<String>,
    pub targets: Vec<TargetReport>,
    /// The files and tables that the job names. Only the report of a run that has ended has them.
    pub stores: Vec<tutti_score::lineage::Touch>,
    pub players: Vec<PlayerReport>,
    /// Of a sequence, in the order in which they began.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub activities: Vec<crate::sequence::ActivityReport>,
    /// The sequence keeps its checkpoints for the next run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_restartable: bool,
    pub log: Vec<LogEntry>,
    /// The directory of the rows that DataStage's rules dropped, if there were any.
    pub dropped_rows: Option<String>,
    /// Everything that the sections sent to the conductor.
    pub control_bytes: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Succeeded,
    #[default]
    Failed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StageReport {
    pub name: String,
    pub r#type: String,
    /// From the main input, or from outside the job.
    pub rows_in: u64,
    /// To any output but the rejects, or out of the job.
    pub rows_out: u64,
    pub rejected: u64,
    pub filtered: u64,
    /// Those of the filtered rows that DataStage's rules dropped.
    pub dropped: u64,
    pub finished: bool,
    /// Like the other times and sizes, summed over the partitions.
    pub busy_seconds: f64,
    /// Waiting for what comes after it.
    pub blocked_seconds: f64,
    /// Waiting for input, or for its other partitions.
    pub starved_seconds: f64,
    /// The share of its time, in its busiest partition.
    pub busy: f64,
    /// The share of its time, in its average partition.
    pub blocked: f64,
    pub starved: f64,
    pub bottleneck: bool,
    pub back_pressured: bool,
    /// Of the rows that it holds.
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    pub spilled_bytes: u64,
    /// The rows of its fullest partition against those of the average one.
    pub skew: f64,
    pub partitions: Vec<PartitionReport>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartitionReport {
    pub node: String,
    pub rows_in: u64,
    pub rows_out: u64,
    pub busy_seconds: f64,
}

/// One of the job's own links.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LinkReport {
    /// `stage` or `stage.output`.
    pub from: String,
    pub from_stage: String,
    /// Empty for the main output.
    pub output: String,
    pub to: String,
    /// The main one is 0.
    pub input: usize,
    pub rejects: bool,
    pub route: String,
    pub rows: u64,
    /// As the partitions of `to` received them.
    pub rows_by_partition: Vec<u64>,
    pub rows_per_second: f64,
    /// The share of the time in which `to` held up `from`.
    pub back_pressure: f64,
    pub back_pressured: bool,
    pub finished: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TargetReport {
    pub stage: String,
    pub path: String,
    /// `None` for the conductor's own.
    pub host: Option<String>,
    /// Its rows were written as they came, so a failed run may have written some.
    pub immediate: bool,
    /// A second run would add its rows again.
    #[serde(default)]
    pub appends: bool,
    pub committed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlayerReport {
    pub node: String,
    pub host: Option<String>,
    pub stages: String,
    pub process_id: u32,
    pub finished: bool,
    pub cpu_seconds: f64,
    /// In cores.
    pub cpu: f64,
    pub resident_bytes: u64,
    /// The greatest of the section leader's samples.
    pub peak_resident_bytes: u64,
}

impl Report {
    /// Of a run that failed before it had a plan.
    pub fn unplanned(job: &str, mut errors: Vec<Error>) -> Self {
        Self { job: job.to_owned(), error: errors.pop(), other_errors: errors, ..Self::default() }.masked()
    }

    /// By the stages that have no input.
    pub fn rows_read(&self) -> u64 {
        let fed: HashSet<&String> = self.links.iter().map(|link| &link.to).collect();
        self.stages.iter().filter(|stage| !fed.contains(&stage.name)).map(|stage| stage.rows_in).sum()
    }

    /// To targets, whether or not they were committed.
    pub fn rows_written(&self) -> u64 {
        let writers: HashSet<&String> = self.targets.iter().map(|target| &target.stage).collect();
        let fed: HashSet<&String> = self.links.iter().map(|link| &link.to).collect();
        let targets = self.stages.iter().filter(|stage| writers.contains(&stage.name) && fed.contains(&stage.name));
        targets.map(|stage| stage.rows_out).sum()
    }

    pub fn rows_rejected(&self) -> u64 {
        self.stages.iter().map(|stage| stage.rejected).sum()
    }

    pub(crate) fn masked(mut self) -> Self {
        self.error.iter_mut().chain(&mut self.other_errors).for_each(secrets::mask_error);
        let targets = self.targets.iter_mut().map(|target| &mut target.path);
        targets.chain([&mut self.job]).for_each(secrets::mask_in_place);
        self
    }
}
