//! DataStage exports as jobs. An export becomes the text of a job file, which is then loaded like any other.

use std::path::{Path, PathBuf};

use clap::Args;
use tutti_datastage::{Entry, Export, Lowered, Project};
use tutti_record::{Error, Reason, Result};
use tutti_score::Job;

/// Where the things are that an export's jobs need from their project.
#[derive(Args, Clone, Default)]
pub struct Surroundings {
    /// Another DataStage export, or a directory of them, with the parameter sets and shared containers that a job uses
    #[arg(long = "library", value_name = "EXPORT", help_heading = "DataStage exports")]
    libraries: Vec<PathBuf>,
    /// The DataStage project's DSParams file, which has the values of $PROJDEF
    #[arg(long, value_name = "FILE", help_heading = "DataStage exports")]
    dsparams: Option<PathBuf>,
}

impl Surroundings {
    pub fn libraries(&self) -> Result<Vec<PathBuf>> {
        find(&self.libraries)
    }

    pub fn project(&self) -> Result<Project> {
        let mut project = Project::default();
        self.dsparams.iter().try_for_each(|path| project.read_settings(path))?;
        self.libraries()?.iter().try_for_each(|path| Export::open(path).map(|export| project.add(&export)))?;
        Ok(project)
    }
}

/// The files that are named, and the exports in the directories.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    crate::files::find(paths, "DataStage exports", &Export::recognises)
}

/// The export's only job, or the one that is named. An export can be appended to, so of two with one name the later stands.
pub fn choose<'a>(path: &Path, export: &'a Export, name: Option<&str>) -> Result<&'a Entry> {
    let names = || export.jobs.iter().map(|entry| entry.name.as_str());
    let last = export.jobs.last().ok_or_else(|| Error::invalid(format!("{} holds no job", path.display())))?;
    match name {
        Some(name) => export
            .jobs
            .iter()
            .rfind(|entry| entry.name == name)
            .ok_or_else(|| Error::unknown("job", name, names()).because(Reason::NoJob)),
        None if names().all(|name| name == last.name) => Ok(last),
        None => {
            let error = Error::invalid(format!("{} holds {} jobs", path.display(), export.jobs.len()));
            Err(error.help(format!(
                "pick one with `--job NAME`; {}",
                tutti_record::suggest("", names()).unwrap_or_default()
            )))
        }
    }
}

/// Gives the job the names that its links have in the design.
pub fn name_links(job: &mut Job, lowered: &Lowered) {
    let links =
        lowered.drawn.iter().flat_map(|stage| stage.outputs.iter().map(|link| (stage.name.clone(), link.clone())));
    for (stage, (name, output)) in links {
        let from = job.stages.iter_mut().find(|own| own.name.as_str() == tutti_score::split_output(&output).0);
        if let Some(from) = from {
            from.links.push(tutti_score::NamedLink { stage, name, output });
        }
    }
}
