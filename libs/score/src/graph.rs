//! How the stages of a loaded job depend on each other.

use std::collections::{HashMap, HashSet};

use tutti_record::{Error, Reason};
use tutti_stages::yaml::substitute_with;
use tutti_stages::{MAIN, Parameter};

use crate::{Job, JobStage};

/// The stage and the output that an input names.
pub fn split_output(output: &str) -> (&str, &str) {
    output.split_once('.').unwrap_or((output, MAIN))
}

/// A link of the DataStage design that a job was made from.
#[derive(Clone)]
pub struct NamedLink {
    /// The stage of the design that it leaves.
    pub stage: String,
    pub name: String,
    /// What gives its rows in the job.
    pub output: String,
}

impl Job {
    /// These stages, and all that their rows come through.
    pub fn upstream_of<'a>(&'a self, names: impl IntoIterator<Item = &'a str>) -> HashSet<String> {
        self.reach(names, self.inputs().map(|(from, to)| (to, from)))
    }

    /// These stages, and all that their rows go through.
    pub fn downstream_of<'a>(&'a self, names: impl IntoIterator<Item = &'a str>) -> HashSet<String> {
        self.reach(names, self.inputs())
    }

    fn inputs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.stages.iter().flat_map(|to| to.sources.iter().map(|from| (split_output(from).0, to.name.as_str())))
    }

    fn reach<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        steps: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> HashSet<String> {
        let mut next = HashMap::<_, Vec<_>>::new();
        steps.for_each(|(from, to)| next.entry(from).or_default().push(to));
        let (mut wanted, mut reached) = (Vec::from_iter(names), HashSet::new());
        while let Some(name) = wanted.pop() {
            reached.insert(name.to_owned());
            wanted.extend(next.remove(name).unwrap_or_default());
        }
        reached
    }

    /// What blocks the job as a whole stands in it as a stage with no links.
    pub fn blockers(&self) -> impl Iterator<Item = &str> {
        let alone = self.stages.iter().filter(|stage| stage.kind == "unsupported" && stage.sources.is_empty());
        alone.map(|stage| stage.name.as_str()).filter(|name| self.inputs().all(|(from, _)| from != *name))
    }

    /// Whether the stage is where rows leave the job.
    pub fn is_target(&self, stage: &JobStage) -> bool {
        let is_end = stage.kind.starts_with("write_") || ["external_target", "unsupported"].contains(&stage.kind);
        is_end && !stage.sources.is_empty() && !self.stages.iter().any(|other| other.sources.contains(&stage.name))
    }

    /// Whether an error of the stage points at text that holds the stand-in for a parameter, and may go with it.
    pub(crate) fn lacks_value_for(&self, stage: &JobStage, error: &Error) -> bool {
        let text = error.place.as_ref().and_then(|place| stage.node.text_at(place));
        let value = |_: &str, parameter: &Parameter| Ok(parameter.value.clone());
        let text = text.and_then(|text| substitute_with(&text.into(), &stage.environment.parameters, value).ok());
        error.reason != Some(Reason::BadExpression)
            && text.is_some_and(|text| self.unset.iter().any(|name| text.contains(&format!("${{{name}}}"))))
    }

    /// A parameter that the stage uses, and that has no value.
    pub fn unset_in(&self, stage: &JobStage) -> Option<&String> {
        self.unset.iter().find(|unset| {
            let all = self.parameters.iter().chain(&stage.environment.parameters);
            let mut through = all.filter(|parameter| parameter.value.contains(&format!("${{{unset}}}")));
            stage.mentions(unset) || through.any(|parameter| stage.mentions(&parameter.name))
        })
    }
}
