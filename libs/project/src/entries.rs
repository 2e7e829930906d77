//! What is told of projects, their jobs and their variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tutti_score::{ParameterValue, Retention};

#[derive(Clone, Serialize, Deserialize)]
pub struct ProjectEntry {
    pub name: String,
    pub directory: PathBuf,
    /// What is set here, over the project's own.
    pub retention: Option<Retention>,
    /// What DataStage's commands remember of it. No run sees these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JobEntry {
    pub name: String,
    /// `parallel`, `sequence` or `server`.
    pub kind: String,
    /// In the project's directory.
    pub file: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct VariableEntry {
    pub name: String,
    /// Masked if it is secret.
    pub value: String,
    pub secret: bool,
    pub origin: String,
}

/// A job, as far as it can be told without values for its parameters.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub name: String,
    pub kind: String,
    pub file: String,
    pub description: String,
    /// In the project, or in DataStage's repository.
    pub folder: String,
    /// The jobs that it runs, and the containers that it includes.
    pub runs: Vec<String>,
    pub containers: Vec<String>,
    pub parameters: Vec<ParameterValue>,
    pub stages: Vec<StageDescription>,
    /// Why it cannot run.
    pub blockers: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StageDescription {
    pub name: String,
    pub r#type: String,
    pub inputs: Vec<LinkDescription>,
    pub outputs: Vec<LinkDescription>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LinkDescription {
    pub name: String,
    /// The output of the job file that gives its rows, as a report names it.
    pub from: String,
}

impl StageDescription {
    pub fn links(&self) -> impl Iterator<Item = &LinkDescription> {
        self.inputs.iter().chain(&self.outputs)
    }
}
