//! `tutti import`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::Args;
use tutti_conductor::launch::Planning;
use tutti_datastage::{Entry, Export, Kind, Project, lower};
use tutti_project::exports::{self, Surroundings};
use tutti_project::{Loading, Nobody, Planner, Purpose, name_and_value};
use tutti_record::{Error, ErrorKind, IoContext, Result};
use tutti_score::{Arguments, Job, SourceFile};

use crate::Failure;
use crate::terminal::{self, harmless};

#[derive(Args)]
pub struct Import {
    /// DataStage exports, or directories to search for them
    #[arg(value_name = "EXPORT", required = true)]
    paths: Vec<PathBuf>,
    /// The directory that gets NAME.yaml for each job
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Take only this job; may be repeated
    #[arg(long = "job", value_name = "NAME")]
    jobs: Vec<String>,
    /// Give the value of a parameter that holds part of a design, or choose a parameter set's value file
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    parameters: Vec<(String, String)>,
    /// Replace files that exist and differ
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    surroundings: Surroundings,
}

#[derive(Default)]
struct Progress {
    /// In lower case, which some file systems take to be the same.
    files: HashSet<String>,
    blocked: usize,
}

impl Import {
    pub fn execute(&self) -> Result<(), Failure> {
        let (mut project, mut exports) = (self.surroundings.project()?, Vec::new());
        for path in exports::find(&self.paths)? {
            let export = Export::open(&path)?;
            project.add(&export);
            // An open archive holds a file, so only the names are kept.
            exports.push((path, export.jobs.into_iter().map(|entry| entry.name).collect::<Vec<_>>()));
        }
        let names = || exports.iter().flat_map(|(_, names)| names);
        if let Some(name) = self.jobs.iter().find(|name| !names().any(|known| known == *name)) {
            return Err(Error::unknown("job", name, names()).into());
        } else if names().next().is_none() {
            return Err(Error::invalid("there is no job to import").into());
        }
        std::fs::create_dir_all(&self.output).cannot(|| format!("make {}", self.output.display()))?;

        let (mut progress, mut ended) = (Progress::default(), Ok(()));
        for (path, _) in &exports {
            let export = Export::open(path)?;
            project.add(&export);
            for entry in export.jobs.iter().filter(|entry| self.jobs.is_empty() || self.jobs.contains(&entry.name)) {
                match self.import(path, entry, &project, &mut progress) {
                    Ok(text) => terminal::print(text)?,
                    Err(error) => ended = Err(error.into()),
                }
            }
        }
        let (count, blocked) = (progress.files.len(), progress.blocked);
        terminal::print(format!("{count} imported, of which {blocked} cannot run yet\n")).and(ended)
    }

    /// Returns what to say of the job.
    fn import(&self, export: &Path, entry: &Entry, project: &Project, progress: &mut Progress) -> Result<String> {
        let lowered = lower(&entry.read()?, project, &self.parameters);
        if entry.kind != Kind::Parallel && !lowered.is_sequence() {
            let reason = lowered.blockers.first().map_or("", |blocker| &blocker.message);
            return Ok(format!("{}: left out, since {reason}\n", harmless(&entry.name)));
        }
        let notes: String = lowered.notes.iter().map(|note| format!("# {}\n", harmless(note))).collect();
        let file = self.write(&entry.name, &(notes + &lowered.yaml()), progress)?;

        let check = || -> Result<(), Vec<Error>> {
            if lowered.is_sequence() {
                let loading = Loading::default();
                return loading.load_any(&loading.locate(&file)?, Purpose::Checking, &mut Nobody).map(drop);
            }
            let source =
                SourceFile { name: format!("{} ({} as YAML)", export.display(), entry.name), text: lowered.yaml() };
            let job = Job::load(&source, &Arguments { checking: true, ..Arguments::default() })?;
            Planning::on(None, 1).plan(&job, Purpose::Checking, &mut Nobody).map(drop)
        };
        let errors = check().err().unwrap_or_default();
        progress.blocked += usize::from(!errors.is_empty());
        let lines = errors.iter().map(|error| format!("  {}\n", harmless(&error.to_string())));
        let heading = format!(
            "{}{}\n",
            harmless(&file.to_string_lossy()),
            if errors.is_empty() { "" } else { ": cannot run yet" }
        );
        Ok([heading].into_iter().chain(lines).collect())
    }

    /// A second job of one name gets a numbered file.
    fn write(&self, job: &str, text: &str, progress: &mut Progress) -> Result<PathBuf> {
        let stem: String =
            job.chars().take(60).map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
        let mut names =
            (1..).map(|number| if number == 1 { format!("{stem}.yaml") } else { format!("{stem}_{number}.yaml") });
        let name = names.find(|name| !progress.files.contains(&name.to_lowercase())).unwrap_or_default();
        let path = self.output.join(&name);
        if !self.force && std::fs::read(&path).is_ok_and(|old| old != text.as_bytes()) {
            let error =
                Error::new(ErrorKind::Invalid, format!("{} exists, and differs from the import", path.display()));
            return Err(error.help("it may have been edited; import to another directory, or add `--force`"));
        }
        std::fs::write(&path, text).cannot(|| format!("write {}", path.display()))?;
        progress.files.insert(name.to_lowercase());
        Ok(path)
    }
}
