//! One performance of an activity: what it is told, and what is kept of it.

use serde::{Deserialize, Serialize};
use tutti_record::Error;
use tutti_score::sequence::{On, Passes, Sequence, Values};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub activity: usize,
    /// In each of the activity's loops, from 0.
    pub pass: Vec<u64>,
}

impl Turn {
    /// The same in every run, even if other activities have been added.
    pub fn name(&self, sequence: &Sequence) -> String {
        let name = sequence.activities[self.activity].name.text.clone();
        self.pass.iter().fold(name, |name, pass| format!("{name}/{pass}"))
    }

    /// `None` if the sequence no longer has its activity.
    pub fn named(name: &str, sequence: &Sequence) -> Option<Self> {
        let mut parts = name.split('/');
        let name = parts.next()?;
        let activity = sequence.activities.iter().position(|own| own.name.as_str() == name)?;
        Some(Self { activity, pass: parts.map(|pass| pass.parse().ok()).collect::<Option<_>>()? })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Running,
    #[default]
    Ok,
    Warning,
    Failed,
    Stopped,
}

impl Outcome {
    pub fn has_succeeded(self) -> bool {
        matches!(self, Self::Ok | Self::Warning)
    }

    /// Whether a trigger can fire after it. `Otherwise` also depends on the other triggers.
    pub fn may_fire(self, on: On) -> bool {
        match on {
            On::Succeeded => self.has_succeeded(),
            On::Ok => self == Self::Ok,
            On::Warning => self == Self::Warning,
            On::Failed => self == Self::Failed,
            On::Always | On::Otherwise => true,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub outcome: Outcome,
    pub values: Values,
    /// Of a loop.
    pub passes: Option<Passes>,
    /// Of a job.
    pub run: Option<u64>,
    #[serde(skip)]
    pub error: Option<Error>,
    /// The activity could not be done at all, which no sequence goes on from unawares.
    #[serde(skip)]
    pub is_exception: bool,
}

impl Ending {
    pub fn exception(error: Error) -> Self {
        Self { outcome: Outcome::Failed, error: Some(error), is_exception: true, ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checkpoint {
    /// Written before a job starts, so that the history can say what became of the run with this key.
    Started {
        key: String,
    },
    Succeeded(Ending),
    /// The sequence went on from it.
    Failed {
        ending: Ending,
        /// Whether it is not to be tried again, which `fallbacks.rs` and `passes.rs` decide.
        #[serde(skip)]
        stands: bool,
    },
    /// The end of a pass that is to be done again. It counts as no checkpoint.
    Reopened,
}

pub struct Order {
    pub turn: Turn,
    /// Whether it is to write its checkpoints.
    pub is_recorded: bool,
    /// What an earlier run did of it, if that counts.
    pub earlier: Option<Checkpoint>,
    /// The variables of the activities that it reads.
    pub known: Vec<(usize, Values)>,
    /// Its own, if it is the exception handler.
    pub given: Values,
}
