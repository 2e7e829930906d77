//! The options of a container's use. Loading a job replaces it with the container's own stages.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_record::{Error, Result, Text};

use crate::{Composer, Input, Stage, Stream};

/// Stands for the stages in another file. See [Containers](jobs.md#containers).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Container {
    /// The container's file, relative to the file that names it.
    pub file: Text,
    /// The stage or `stage.output` to read, for a container that has one input.
    pub input: Option<Text>,
    /// `name: stage` entries, one for each of the container's inputs.
    #[serde(default)]
    pub inputs: IndexMap<Text, Text>,
    /// `name: value` entries for the container's parameters.
    #[serde(default)]
    pub parameters: IndexMap<Text, Text>,
}

impl Stage for Container {
    fn inputs(&self) -> Vec<&Input> {
        Vec::new()
    }

    fn compose(&self, _: Vec<Stream>, _: &mut dyn Composer) -> Result<()> {
        Err(Error::internal("a container was not inlined"))
    }
}
