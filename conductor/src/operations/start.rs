//! What a run is asked to be.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tutti_record::{Error, Reason, Result, secrets};
use tutti_score::{Origin, ParameterValue};

use super::Operations;
use crate::history::{Definition, Mode, Summary};

const MAX_INVOCATION_BYTES: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    /// A registered name, or a directory.
    pub project: Option<String>,
    /// Its name in the project, or its file.
    pub job: String,
    pub invocation: String,
    pub mode: Mode,
    pub parameters: Vec<(String, String)>,
    /// Values to mask, whether or not the job declares them secret.
    pub secrets: Vec<String>,
    /// 0 is no limit.
    pub warning_limit: Option<u64>,
    pub no_project_handler: bool,
    pub no_job_handler: bool,
    /// It is refused while the job is running with the same invocation id.
    pub exclusive: bool,
    /// It is refused after a failure that has not been reset, unless there are checkpoints to resume from.
    pub needs_reset: bool,
    /// Starting the same key again gives the same run.
    pub key: Option<String>,
    pub parent: Option<u64>,
    /// Where relative paths start. By default the project's directory, or else the current one.
    pub directory: Option<PathBuf>,
    /// Further options of `tutti run`, each as `--name=value`.
    pub options: Vec<String>,
    pub resuming: crate::sequence::Resuming,
    /// The span of the sequence that starts it, if that is traced.
    pub trace_parent: Option<String>,
}

impl Start {
    pub fn check(&self) -> Result<()> {
        // The id often ends up in paths and commands.
        let is_plain = self.invocation.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        if !is_plain || self.invocation.starts_with('.') || self.invocation.len() > MAX_INVOCATION_BYTES {
            return Err(Error::invalid(format!("`{}` cannot be an invocation id", self.invocation))
                .help(format!("use up to {MAX_INVOCATION_BYTES} letters, digits, `_`, `-` and `.`")));
        }
        match self.mode {
            Mode::Reset => Err(Error::invalid("a reset is not started as a run")),
            _ => Ok(()),
        }
    }

    /// The `tutti` command that does the same.
    pub fn arguments(&self) -> Vec<String> {
        let mut words = vec!["run".to_owned(), self.job.clone()];
        words.extend(self.project.iter().map(|project| format!("--project={project}")));
        words.extend((!self.invocation.is_empty()).then(|| format!("--invocation={}", self.invocation)));
        words.extend(self.parameters.iter().flat_map(|(name, value)| ["-p".into(), format!("{name}={value}")]));
        words.extend(self.warning_limit.map(|limit| format!("--warning-limit={limit}")));
        let flags = [
            (self.mode == Mode::Validate, "--validate"),
            (self.no_project_handler, "--no-project-handlers"),
            (self.no_job_handler, "--no-job-handlers"),
        ];
        words.extend(flags.into_iter().filter(|&(is_on, _)| is_on).map(|(_, flag)| flag.to_owned()));
        [words, self.options.clone()].concat()
    }

    /// Fit to be stored. Unless its job `has_loaded`, nobody knows which of its values are secret.
    pub fn masked(&self, has_loaded: bool) -> Self {
        // A rerun of a sequence resumes, however the first run began.
        let mut masked = Self { secrets: Vec::new(), resuming: Default::default(), trace_parent: None, ..self.clone() };
        for (_, value) in &mut masked.parameters {
            *value = if has_loaded { secrets::mask(value).into() } else { ParameterValue::MASK.into() };
        }
        masked.options.iter_mut().chain([&mut masked.job]).for_each(secrets::mask_in_place);
        masked
    }

    /// Puts in an earlier run's values, where `self` has none. What its caller's environment gave is repeated as given;
    /// and with `everything`, so is what defaults and files gave. The result lacks any value that held a secret.
    pub(super) fn with_values_of(mut self, earlier: &Definition, everything: bool) -> Result<Self> {
        let is_kept = |own: &&ParameterValue| match own.origin {
            _ if own.secret || own.value.contains(ParameterValue::MASK) => false,
            Origin::Macro | Origin::Missing => false,
            Origin::Default if own.r#type == "set" => false,
            Origin::Environment(_) => true,
            _ => everything,
        };
        let resolved = earlier.parameters.iter().filter(is_kept).map(|own| (own.name.clone(), own.value.clone()));
        let mut values: Vec<_> = resolved.chain(earlier.start.parameters.clone()).collect();
        let is_given = |name: &str| self.parameters.iter().any(|(own, _)| own == name);
        let is_in_file = |name: &str| self.options.iter().any(|own| own.starts_with(&format!("--param-file={name}=")));
        values.retain(|(name, _)| !is_given(name) && !is_in_file(name));
        if let Some((name, _)) = values.iter().find(|(_, value)| value.contains(ParameterValue::MASK)) {
            let error = Error::invalid(format!("the value of `{name}` held a secret, so it was not kept"));
            let help = format!("give it again, as with `--param-file {name}=FILE` or dsjob's `-paramfile`");
            return Err(error.help(help).because(Reason::BadValue(name.clone())));
        }
        self.parameters.splice(..0, values);
        Ok(self)
    }
}

/// What a run that starts other runs knows of itself.
#[derive(Clone)]
pub struct Controller {
    pub run: Summary,
    pub operations: Operations,
    pub start: Start,
}

impl Controller {
    /// A run of `job` in the same project, directory and nodes.
    pub fn child(&self, job: &str) -> Start {
        let Start { project, directory, no_project_handler, warning_limit, mut options, .. } = self.start.clone();
        options.retain(|option| !["--job=", "--param-file="].iter().any(|own| option.starts_with(own)));
        Start {
            project,
            job: job.to_owned(),
            secrets: secrets::shared(),
            warning_limit,
            no_project_handler,
            parent: Some(self.run.id),
            directory,
            options,
            ..Start::default()
        }
    }
}
