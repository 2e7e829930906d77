//! `tutti project`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use tutti_project::{Description, ProjectEntry, Registry, Site};
use tutti_record::{Error, Result};
use tutti_score::{Project, Retention};

use crate::Failure;
use crate::runs::{Asking, parameter_table};
use crate::terminal::{facts, table};

#[derive(Args)]
pub struct Projects {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    asking: Asking,
}

#[derive(Args)]
struct Which {
    /// The project's name or directory [default: the one that the current directory is in]
    #[arg(long, value_name = "PROJECT")]
    project: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// List the projects that are known by name
    List,
    /// Make a directory a project, if it is none, and make it known by name. Its files stay where they are
    Add {
        /// The project's directory
        #[arg(value_name = "DIR", default_value = ".")]
        directory: PathBuf,
        /// [default: the name in its project.yaml, or that of the directory]
        #[arg(long)]
        name: Option<String>,
    },
    /// Copy a project's files to a conductor, or to this host's store. They replace the earlier ones at once
    Deploy {
        /// The project's directory
        #[arg(value_name = "DIR", default_value = ".")]
        directory: PathBuf,
        /// [default: the name in its project.yaml]
        #[arg(long)]
        name: Option<String>,
        /// Where the relative data paths of its runs start [default: DIR]
        #[arg(long = "directory", value_name = "DIR")]
        work: Option<PathBuf>,
    },
    /// Forget a project's name and settings, and delete its deployed copy. Its runs stay
    Remove {
        /// The project's name
        name: String,
    },
    /// List a project's jobs
    Jobs(Which),
    /// Show a job's parameters and stages
    Describe {
        /// The job's name
        job: String,
        #[command(flatten)]
        which: Which,
    },
    /// List a project's variables
    Variables(Which),
    /// Set a variable for this installation, over what the project's files say
    Set {
        /// The variable's name
        name: String,
        /// Its value, unless that is in a file
        #[arg(required_unless_present = "file", conflicts_with_all = ["file", "secret"])]
        value: Option<String>,
        /// Take the value from a file, such as /dev/stdin
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
        /// Mask the value everywhere. It is given with --file, so that it is never on a command line
        #[arg(long, requires = "file")]
        secret: bool,
        #[command(flatten)]
        which: Which,
    },
    /// Take away a variable that was set with `set`
    Unset {
        /// The variable's name
        name: String,
        #[command(flatten)]
        which: Which,
    },
    /// Set how long this installation keeps a project's runs from now on
    Retention {
        /// From a run's end; 0 is for good
        #[arg(long, value_name = "N", default_value_t = Retention::default().days)]
        days: u32,
        /// Of each job and invocation id; 0 is any number
        #[arg(long, value_name = "N", default_value_t = Retention::default().runs)]
        runs: u32,
        #[command(flatten)]
        which: Which,
    },
}

/// The project that the current directory is in.
pub fn current() -> Result<Option<Site>> {
    let registry = Registry::at(&tutti_project::home());
    Project::directory_of(Path::new(".")).map(|directory| registry.of_directory(&directory)).transpose()
}

impl Projects {
    fn name(&self, which: &Which) -> Result<String> {
        if let Some(project) = &which.project {
            return Ok(project.clone());
        }
        let site =
            current()?.ok_or_else(|| Error::invalid("this is in no project").help("name one with `--project`"))?;
        Ok(if self.asking.is_local() { site.directory.to_string_lossy().into_owned() } else { site.name })
    }

    pub fn execute(&self) -> Result<(), Failure> {
        let (operations, asking) = (self.asking.operations()?, &self.asking);
        let listed = |projects: &[ProjectEntry]| {
            table(["project", "directory"], projects, |own| [own.name.clone(), own.directory.display().to_string()])
        };
        match &self.action {
            Action::List => asking.print_all(&operations.projects()?, listed),
            Action::Add { directory, name } => {
                let name = name.clone().map_or_else(|| own_name(directory), Ok)?;
                asking.print_all(&[operations.create_project(&name, Some(directory))?], listed)
            }
            Action::Deploy { directory, name, work } => {
                asking.print_all(&[operations.deploy(directory, name.as_deref(), work.as_deref())?], listed)
            }
            Action::Remove { name } => Ok(operations.remove_project(name)?),
            Action::Jobs(which) => asking.print_all(&operations.jobs(&self.name(which)?)?, |jobs| {
                table(["job", "kind", "file"], jobs, |job| [job.name.clone(), job.kind.clone(), job.file.clone()])
            }),
            Action::Describe { job, which } => asking.print(&operations.describe(&self.name(which)?, job)?, described),
            Action::Variables(which) => asking.print_all(&operations.variables(&self.name(which)?)?, |all| {
                table(["variable", "value", "from"], all, |own| {
                    [own.name.clone(), own.value.clone(), own.origin.clone()]
                })
            }),
            Action::Set { name, value, file, secret, which } => {
                let value = file.as_deref().map(tutti_score::value_in_file).transpose()?.or(value.clone());
                Ok(operations.set_variable(&self.name(which)?, name, value.as_deref(), *secret)?)
            }
            Action::Unset { name, which } => Ok(operations.set_variable(&self.name(which)?, name, None, false)?),
            Action::Retention { days, runs, which } => {
                Ok(operations.set_retention(&self.name(which)?, Retention { days: *days, runs: *runs })?)
            }
        }
    }
}

fn own_name(directory: &Path) -> Result<String> {
    let named = if directory.join(Project::FILE).exists() { Project::read(directory)?.name } else { None };
    let directory = directory.canonicalize().unwrap_or_else(|_| directory.to_owned());
    Ok(named.unwrap_or_else(|| directory.file_name().unwrap_or_default().to_string_lossy().into_owned()))
}

fn described(job: &Description) -> String {
    let own = [("job", &job.name), ("kind", &job.kind), ("file", &job.file), ("description", &job.description)];
    let blockers = job.blockers.iter().map(|blocker| ("blocked", blocker));
    let text = facts(own.into_iter().chain(blockers).map(|(name, fact)| (name, fact.clone())));
    let stages = table(["stage", "type", "inputs"], &job.stages, |own| {
        [
            own.name.clone(),
            own.r#type.clone(),
            Vec::from_iter(own.inputs.iter().map(|link| link.name.as_str())).join(", "),
        ]
    });
    text + &parameter_table(&job.parameters) + if job.stages.is_empty() { "" } else { &stages }
}
