//! What can be asked of an office, and what it answers. Both travel as JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tutti_project::Bundle;
use tutti_score::Retention;

use super::Start;
use crate::history::{Event, Filter, Instance, LogFilter, Purge, Summary};
use crate::{LogEntry, Report};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Run(u64),
    RunWithKey(String),
    Look { run: u64, next_event: u64 },
    Running,
    List(Filter, u64),
    Status(Instance),
    Latest { project: Option<String>, job: Option<String> },
    Invocations { project: String, job: String, limit: u64 },
    Definition(u64),
    Columns(u64),
    Log(LogFilter, u64),
    Checkpoints(Instance),
    Projects,
    Jobs { project: String },
    Describe { project: String, jobs: Vec<String> },
    Variables { project: String },
    Change(Box<Change>),
}

/// These take an operator.
#[derive(Serialize, Deserialize)]
pub(crate) enum Change {
    Start(Start),
    Rerun { run: u64, parameters: Vec<(String, String)> },
    Stop(u64),
    Reset(Instance),
    AddToLog(u64, LogEntry),
    SetUserStatus(u64, String),
    Purge(Purge),
    SetCheckpoint { instance: Instance, name: String, value: String },
    ClearCheckpoints(Instance),
    Count { project: String, counter: String, counting: crate::history::Counting },
    CreateProject { name: String, directory: Option<PathBuf> },
    RemoveProject(String),
    Deploy(Bundle),
    SetVariable { project: String, name: String, value: Option<String>, secret: bool },
    SetRetention { project: String, retention: Retention },
    SetProperty { project: String, name: String, value: String },
}

impl Change {
    /// What a caller may not do.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Start(_) | Self::Rerun { .. } => "start runs",
            Self::Stop(_) => "stop runs",
            Self::CreateProject { .. } | Self::RemoveProject(_) | Self::Deploy(_) => "change projects",
            Self::SetVariable { .. } | Self::SetRetention { .. } | Self::SetProperty { .. } => "change projects",
            _ => "change the history",
        }
    }
}

/// A run as it stands.
#[derive(Serialize, Deserialize)]
pub struct Look {
    pub summary: Summary,
    /// At most [`Look::PAGE`] entries.
    pub log: Vec<Event>,
    /// Until the run has ended, its counts so far.
    pub report: Option<Report>,
}

impl Look {
    pub const PAGE: u64 = 1000;
}

#[derive(Serialize, Deserialize)]
pub struct JobStatus {
    pub last: Option<Summary>,
    /// Its next run resumes from checkpoints.
    pub restartable: bool,
}
