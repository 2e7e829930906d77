//! From what a user calls a job to its file and project.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tutti_datastage::Export;
use tutti_record::{Reason, Result};
use tutti_score::Project;

use crate::index::Index;
use crate::opened::Opened;
use crate::{JobEntry, Registry, Site};

/// All that takes a search. The job can then be loaded from files that are known by name, as on another host.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Located {
    pub site: Option<Site>,
    pub file: PathBuf,
    /// Which of the file's jobs, if it was asked for by name.
    pub job: Option<String>,
    /// The project's exports that have parameter sets or shared containers.
    pub libraries: Vec<PathBuf>,
    #[serde(skip)]
    pub opened: Opened,
}

impl Located {
    /// `job` is a file, or a name in `project` or else in the project of the current directory.
    pub fn find(registry: &Registry, project: Option<&str>, job: &Path) -> Result<Self> {
        let is_file = job.exists() && !job.is_dir();
        let site = match project {
            Some(project) => Some(registry.find(project)?),
            None => {
                let directory = Project::directory_of(if is_file { job } else { Path::new(".") });
                directory.map(|directory| registry.of_directory(&directory)).transpose()?
            }
        };
        let Some(site) = site else { return Ok(Self { file: job.to_owned(), ..Self::default() }) };
        // A file that happens to have a job's name, such as its output, does not hide the job.
        let looks_like_file = job.extension().is_some() || job.components().count() > 1;
        if !(is_file && looks_like_file) {
            match Self::named(site.clone(), &job.to_string_lossy()) {
                Err(error)
                    if error.reason == Some(Reason::NoJob) && (is_file || looks_like_file && project.is_none()) => {}
                named => return named,
            }
        }
        let is_export = Export::recognises(job);
        let libraries = if is_export { Index::of(&Project::read(&site.directory)?)?.libraries() } else { Vec::new() };
        Ok(Self { site: Some(site), file: job.to_owned(), job: None, libraries, ..Self::default() })
    }

    pub fn named(site: Site, name: &str) -> Result<Self> {
        let index = Index::of(&Project::read(&site.directory)?)?;
        Ok(Self::of(site, &index, &index.find(name)?))
    }

    pub fn of(site: Site, index: &Index, entry: &JobEntry) -> Self {
        let (file, job) = (site.directory.join(&entry.file), Some(entry.name.clone()));
        Self { site: Some(site), file, job, libraries: index.libraries(), ..Self::default() }
    }
}
