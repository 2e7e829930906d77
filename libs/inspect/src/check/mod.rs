//! Whether jobs can run, and what they use. No row is moved.

mod estate;
pub(crate) mod exports;
mod finding;
mod sequences;

use std::path::Path;

use tutti_datastage::{Export, Project};
use tutti_project::{Listener, Loading, Planner, Purpose, Work, files};
use tutti_record::Error;
use tutti_score::SourceFile;
use tutti_score::sequence::Sequence;

pub use estate::{Estate, RUNNABLE_NOTE, SQL_NOTE};
pub use finding::Finding;
pub use sequences::warn_of_blocked_jobs;

pub struct Checker<'a> {
    pub loading: &'a Loading,
    pub planner: &'a dyn Planner,
}

impl Checker<'_> {
    /// Gives `keep` each job's finding as soon as there is one. `shared` is what the other exports hold.
    pub fn export<E>(
        &self,
        file: &Path,
        shared: &Project,
        mut keep: impl FnMut(Finding) -> Result<(), E>,
    ) -> Result<(), E> {
        let export = match Export::open(file) {
            Ok(export) => export,
            Err(error) => {
                let mut finding = Finding::new(&files::stem(file), file, "parallel");
                finding.block(&error, Some("the export cannot be read"));
                return keep(finding);
            }
        };
        let mut project = shared.clone();
        project.add(&export);
        let wanted = export.jobs.iter().filter(|job| self.loading.job_name().is_none_or(|name| name == job.name));
        wanted.map(|job| exports::check(job, file, &project, self)).try_for_each(keep)
    }

    /// Also returns the warnings or else the blockers, with their places in the file.
    pub fn job_file(&self, file: &Path, listener: &mut dyn Listener) -> (Finding, Result<Vec<Error>, Vec<Error>>) {
        let mut finding = Finding::new(&files::stem(file), file, "parallel");
        if file.is_file() && SourceFile::read(file).is_ok_and(|source| Sequence::recognises(&source.text)) {
            finding.kind = "sequence";
        }
        let planned = self.examine(file, &mut finding, listener);
        match &planned {
            Ok(warnings) => finding.warnings = warnings.iter().map(Error::one_line).collect(),
            Err(blockers) => blockers.iter().for_each(|error| finding.block(error, None)),
        }
        (finding, planned)
    }

    fn examine(
        &self,
        file: &Path,
        finding: &mut Finding,
        listener: &mut dyn Listener,
    ) -> Result<Vec<Error>, Vec<Error>> {
        let located = self.loading.locate(file)?;
        let mut job = match self.loading.load_any(&located, Purpose::Checking, listener)? {
            Work::Job(job) => job,
            Work::Sequence(sequence) => {
                return sequences::add(finding, &sequence, &located, self.loading).map(|()| Vec::new());
            }
        };
        finding.job.clone_from(&job.name);
        finding.stages = job.stages.len();
        finding.add_job(&mut job);
        let plan = self.planner.plan(&job, Purpose::Checking, listener)?;
        finding.add_plan(&plan);
        Ok(plan.warnings)
    }
}

/// What is left for the run, of parameters that hold only a stand-in.
pub fn needed_values(unset: &[String]) -> impl Iterator<Item = String> {
    unset.iter().map(|name| format!("the parameter `{name}` needs a value"))
}
