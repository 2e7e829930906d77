//! `tutti check` and `tutti score`.

mod html;

mod text;

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use tutti_conductor::launch::Planning;
use tutti_datastage::Export;
use tutti_inspect::check::{self, Checker, Estate, Finding};
use tutti_project::{Listener, Planner, Purpose, files};
use tutti_record::{Error, Result};

use crate::Failure;
use crate::terminal::{self, Sources};

#[derive(Args)]
pub struct Check {
    /// Job files and DataStage exports, or directories to search for them. With none, every host and disk of --config is
    /// tested
    #[arg(value_name = "FILE_OR_DIR", required_unless_present = "config")]
    paths: Vec<PathBuf>,
    /// Print one JSON object for each job, a line each
    #[arg(long)]
    json: bool,
    /// Write the report as one self-contained page too
    #[arg(long, value_name = "FILE.html")]
    html: Option<PathBuf>,
    #[command(flatten)]
    planning: Planning,
}

#[derive(Args)]
pub struct ShowScore {
    /// The job file
    #[arg(value_name = "JOB")]
    file: PathBuf,
    /// Draw the plan, as SVG on standard output
    #[arg(long)]
    svg: bool,
    #[command(flatten)]
    planning: Planning,
}

impl ShowScore {
    pub fn execute(&self) -> Result<(), Failure> {
        let mut sources = Sources::default();
        let job = self
            .planning
            .loading
            .load(&self.file, Purpose::Checking, &mut sources)
            .map_err(|errors| sources.show(&errors))?;
        let plan = self.planning.plan(&job, Purpose::Checking, &mut sources).map_err(|errors| sources.show(&errors))?;
        sources.warn_of(&plan.warnings);
        let notes = check::needed_values(&job.unset).chain(plan.deferred.iter().map(ToString::to_string));
        notes.for_each(|note| terminal::warn(&format!("left for the run: {note}")));
        if self.svg { terminal::print(plan.score.drawing()?) } else { terminal::print(&plan.score) }
    }
}

impl Check {
    pub fn execute(&self) -> Result<(), Failure> {
        if self.paths.is_empty() {
            return crate::cluster::examination::examine(&self.planning, self.json);
        }
        let files = files::find_jobs(&self.paths)?;
        if let Some(page) = self.html.as_ref().filter(|page| files::holds_jobs(page)) {
            return Err(Error::invalid(format!("the page would replace {}, which holds jobs", page.display())).into());
        }
        let exports: Vec<&PathBuf> = files.iter().filter(|file| Export::recognises(file)).collect();
        let in_detail = !exports.is_empty() || self.paths.iter().any(|path| path.is_dir());
        // A job's parameter sets and containers may be in any of the exports.
        let mut shared = self.planning.loading.surroundings_of(exports.first().map(|file| file.as_path()))?;
        for export in exports.iter().filter(|_| exports.len() > 1).filter_map(|file| Export::open(file).ok()) {
            shared.add(&export);
        }

        let (checker, mut findings) =
            (Checker { loading: &self.planning.loading, planner: &self.planning }, Vec::new());
        for file in &files {
            let is_export = Export::recognises(file);
            let keep = |finding: Finding| {
                let shown = (!self.json).then(|| text::job(&finding, is_export, in_detail));
                findings.push(finding);
                shown.map_or(Ok(()), terminal::print)
            };
            match is_export {
                true => checker.export(file, &shared, keep)?,
                false => self.check_file(&checker, file, files.len() > 1).map_or(Ok(()), keep)?,
            }
        }
        if findings.is_empty() {
            let wanted = self.planning.loading.job_name().map_or("jobs".into(), |name| format!("job `{name}`"));
            return Err(Error::invalid(format!("found no {wanted} in {}", self.subject())).into());
        }
        let blocked_jobs = check::warn_of_blocked_jobs(&mut findings);
        if !self.json {
            terminal::print(text::lines(blocked_jobs))?;
        }
        self.report(&Estate::new(&findings), in_detail)?;
        if findings.iter().all(|finding| finding.runnable) { Ok(()) } else { Err(Failure::INVALID) }
    }

    /// `None` if it is one of several files, and not the job that was asked for.
    fn check_file(&self, checker: &Checker, file: &Path, is_one_of_many: bool) -> Option<Finding> {
        let mut sources = Sources::default();
        let (finding, planned) = checker.job_file(file, &mut sources);
        if is_one_of_many && checker.loading.job_name().is_some_and(|name| name != finding.job) {
            return None;
        }
        match planned {
            _ if self.json => {}
            Ok(warnings) => sources.warn_of(&warnings),
            Err(blockers) => _ = sources.show(&blockers),
        }
        Some(finding)
    }

    fn subject(&self) -> String {
        self.paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
    }

    fn report(&self, estate: &Estate, in_detail: bool) -> Result<(), Failure> {
        for (number, finding) in estate.findings.iter().enumerate().filter(|_| self.json) {
            let mut object = json!(finding);
            for (key, jobs) in [("feeds", estate.feeds(number)), ("fed_by", estate.fed_by(number))] {
                let names = jobs.into_iter().map(|job| estate.findings[job].job.as_str());
                object[key] = json!(names.collect::<std::collections::BTreeSet<_>>());
            }
            terminal::print(format!("{object}\n"))?;
        }
        if in_detail && !self.json {
            terminal::print(text::summary(estate))?;
        }
        let Some(path) = &self.html else { return Ok(()) };
        Ok(terminal::save(path, &html::page(estate, &self.subject()))?)
    }
}
