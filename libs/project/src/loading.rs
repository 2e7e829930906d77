//! The options that say which job to load, and with what.

use std::path::Path;

use clap::Args;
use tutti_record::{Error, Result};
use tutti_score::{Job, PathMapping, Plan, Project};

use crate::exports::Surroundings;
use crate::{Identity, Listener, Loaded, Located, Registry, Shared, Work, variables};

#[derive(Args, Clone, Default)]
pub struct Values {
    /// Set a parameter of the job
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub parameters: Vec<(String, String)>,
    /// Set a parameter to what a file holds, so that the value is never on a command line
    #[arg(long = "param-file", value_name = "NAME=FILE", value_parser = name_and_value)]
    parameter_files: Vec<(String, String)>,
}

impl Values {
    pub fn read(&self) -> Result<Vec<(String, String)>> {
        let read = |(name, file): &(String, String)| Ok((name.clone(), tutti_score::value_in_file(Path::new(file))?));
        self.parameter_files.iter().map(read).chain(self.parameters.iter().cloned().map(Ok)).collect()
    }
}

#[derive(Args, Clone, Default)]
pub struct Loading {
    #[command(flatten)]
    pub values: Values,
    /// The job's project, by name or directory [default: the one that the job's file is in]
    #[arg(long, value_name = "PROJECT")]
    pub project: Option<String>,
    /// The job to take from the file
    #[arg(long = "job", value_name = "NAME")]
    job_name: Option<String>,
    /// Take the job's paths that start with FROM to start with TO
    #[arg(long = "map-path", value_name = "FROM=TO")]
    pub path_mappings: Vec<PathMapping>,
    #[command(flatten)]
    pub surroundings: Surroundings,
}

pub fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

/// Whether a job is about to run, or only being looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Running,
    Checking,
}

impl Purpose {
    /// A job's `before` command may make its sources, and a validation runs no command.
    pub fn of_validation(job: &Job) -> Self {
        if job.commands.has_before() { Self::Checking } else { Self::Running }
    }
}

/// Plans a job on some nodes, to be looked at. That may take other hosts, which only a conductor can reach.
pub trait Planner {
    fn plan(&self, job: &Job, purpose: Purpose, listener: &mut dyn Listener) -> Result<Plan, Vec<Error>>;
}

impl Loading {
    /// With what a test file says, where the command line does not say otherwise.
    pub fn with(&self, job_name: Option<String>, parameters: Vec<(String, String)>) -> Self {
        Self {
            job_name: self.job_name.clone().or(job_name),
            values: Values { parameters: [parameters, self.values.parameters.clone()].concat(), ..self.values.clone() },
            ..self.clone()
        }
    }

    /// For whichever job a file holds, with no values but these.
    pub fn only_with(&self, parameters: Vec<(String, String)>) -> Self {
        Self { values: Values { parameters, ..Values::default() }, job_name: None, ..self.clone() }
    }

    /// With a project's path mappings too. Of two for one path, the command line's stands.
    pub fn in_project(&self, project: Option<&Project>) -> Self {
        let own = project.into_iter().flat_map(|project| &project.path_mappings);
        Self { path_mappings: own.chain(&self.path_mappings).cloned().collect(), ..self.clone() }
    }

    /// What the jobs of an export, and of any beside it, get from the options and from their project.
    pub fn surroundings_of(&self, export: Option<&Path>) -> Result<tutti_datastage::Project> {
        let (mut given, registry) = (self.surroundings.project()?, Registry::at(&crate::home()));
        let located = export.map(|file| Located::find(&registry, self.project.as_deref(), file)).transpose()?;
        if let Some(Located { site: Some(site), libraries, opened, .. }) = located {
            let libraries = libraries.iter().map(|path| opened.open(path)).collect::<Result<Vec<_>>>()?;
            Shared::of(&site)?.extend(&mut given, &libraries);
        }
        Ok(given)
    }

    pub fn job_name(&self) -> Option<&str> {
        self.job_name.as_deref()
    }

    /// Applies `--map-path` and the `APT_*` variables.
    pub fn adapt(&self, job: &mut Job, purpose: Purpose) -> Result<(), Vec<Error>> {
        let mut errors = job.map_paths(&self.path_mappings)?;
        errors.retain(|_| purpose == Purpose::Running);
        errors.extend(variables::apply(job)?);
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    pub fn locate(&self, path: &Path) -> Result<Located> {
        let registry = Registry::at(&crate::home());
        Located::find(&registry, self.project.as_deref(), path)
    }

    pub fn load_any(
        &self,
        located: &Located,
        purpose: Purpose,
        listener: &mut dyn Listener,
    ) -> Result<Work, Vec<Error>> {
        Loaded::of(located, self, &Identity::default(), purpose, listener).map(|loaded| loaded.work)
    }

    pub fn load(&self, path: &Path, purpose: Purpose, listener: &mut dyn Listener) -> Result<Job, Vec<Error>> {
        match self.load_any(&self.locate(path)?, purpose, listener)? {
            Work::Job(job) => Ok(*job),
            Work::Sequence(sequence) => {
                let error = Error::invalid(format!("`{}` is a sequence, which has no stages", sequence.name));
                Err(vec![error.help("name one of its jobs")])
            }
        }
    }

    pub fn values(&self) -> Result<Vec<(String, String)>> {
        self.values.read()
    }
}
