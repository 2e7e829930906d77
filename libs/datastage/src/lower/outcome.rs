//! What lowering gives.

use serde_json::{Map, Value};
use tutti_record::Error;

#[derive(Clone, Debug, Default)]
pub struct Lowered {
    /// The job file. What is blocked stands in it as a stage of the type `unsupported`.
    pub job: Map<String, Value>,
    /// The values from the command line, by the names that the job file gives its parameters.
    pub values: Vec<(String, String)>,
    /// The names among them that mean nothing to the job.
    pub unknown_values: Vec<String>,
    pub blockers: Vec<Blocker>,
    /// Differences from DataStage that do not stop the job.
    pub notes: Vec<String>,
    /// What the job file cannot tell.
    pub uses: Vec<Use>,
    /// The design's own stages, with its containers written out.
    pub drawn: Vec<DrawnStage>,
}

#[derive(Clone, Debug)]
pub struct DrawnStage {
    pub name: String,
    pub kind: String,
    /// Each link's name, and the output of the job file that gives its rows.
    pub inputs: Vec<(String, String)>,
    pub outputs: Vec<(String, String)>,
}

impl Lowered {
    pub fn is_sequence(&self) -> bool {
        self.job.contains_key("activities")
    }

    pub fn yaml(&self) -> String {
        crate::yaml::write(&self.job)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub stage: Option<String>,
    /// The same for every job that it holds up, such as `stage type PxJava` or `PxSort option foo`.
    pub cause: String,
    pub message: String,
}

impl Blocker {
    pub fn error(&self) -> Error {
        let error = Error::invalid(&self.message);
        self.stage.iter().fold(error, |error, stage| error.in_stage(stage))
    }
}

/// Something outside the job.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    pub stage: String,
    pub resource: Resource,
    /// As the job file spells it, with `${name}` for a parameter.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// One that a sequence waits for.
    File,
    Command,
    Container,
    /// One that a sequence runs.
    Job,
}

/// A blocker, before it is known whose it is.
#[derive(Debug)]
pub struct Obstacle {
    pub cause: String,
    pub message: String,
}

pub type Done<T = ()> = Result<T, Obstacle>;

impl Obstacle {
    pub fn new(cause: impl Into<String>, message: impl Into<String>) -> Self {
        Self { cause: cause.into(), message: message.into() }
    }

    /// `what` is a feature of DataStage's.
    pub fn unsupported(what: impl Into<String>) -> Self {
        let what = what.into();
        Self { message: format!("{what} is not supported"), cause: what }
    }

    pub fn lacks_value(parameter: &str) -> Self {
        let message =
            format!("the parameter `{parameter}` holds part of the design, and has no value; give it one with `-p`");
        Self::new("a parameter that holds part of the design", message)
    }

    /// A fault that would keep DataStage from compiling the job too.
    pub fn design(message: impl Into<String>) -> Self {
        Self::new("incomplete design", message)
    }
}
