//! The entries of a run's log, and the ids by which message handlers know them.

use serde::{Deserialize, Serialize};
use tutti_record::Error;
use tutti_stages::Topic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Info,
    Warning,
    /// Why the run failed.
    Fatal,
    Reject,
    /// A run's start, and its end.
    Started,
    Reset,
    /// What a sequence does with other jobs.
    Batch,
}

impl EventKind {
    pub const ALL: [Self; 7] =
        [Self::Info, Self::Warning, Self::Fatal, Self::Reject, Self::Started, Self::Reset, Self::Batch];

    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Fatal => "fatal",
            Self::Reject => "reject",
            Self::Started => "started",
            Self::Reset => "reset",
            Self::Batch => "batch",
        }
    }

    pub fn named(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|kind| kind.name() == name);
        known.ok_or_else(|| Error::unknown("kind of entry", name, Self::ALL.map(Self::name)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogEntry {
    /// In microseconds since 1970.
    pub time: i64,
    pub kind: EventKind,
    /// The same for every message of its sort.
    pub id: String,
    pub stage: String,
    pub node: String,
    pub message: String,
}

impl LogEntry {
    /// The id of what the planner has to say.
    pub const OF_PLAN: &str = "plan.warning";

    pub fn new(kind: EventKind, id: &str, message: impl Into<String>) -> Self {
        let (time, message) = (jiff::Timestamp::now().as_microsecond(), message.into());
        Self { time, kind, id: id.to_owned(), stage: "conductor".into(), node: String::new(), message }
    }

    pub fn of_conductor(warning: bool, message: String) -> Self {
        Self::of_stage("conductor", warning, None, message)
    }

    /// `ty` is the stage's type.
    pub fn of_stage(ty: &str, warning: bool, topic: Option<&str>, message: String) -> Self {
        let kind = if warning { EventKind::Warning } else { EventKind::Info };
        Self::new(kind, &format!("{ty}.{}", topic.unwrap_or(kind.name())), message)
    }

    pub fn is_warning(&self) -> bool {
        self.kind == EventKind::Warning
    }

    /// What a Transformer's `SetUserStatus` has said in it.
    pub fn user_status(&self) -> Option<&str> {
        let is_one = self.id.rsplit('.').next() == Some(Topic::UserStatus.name());
        self.message.split_once(": ").filter(|_| is_one).map(|(_, status)| status)
    }

    /// Whether the history wrote it, to say what the run's summary says too.
    pub fn is_milestone(&self) -> bool {
        self.id.starts_with("run.")
    }
}
