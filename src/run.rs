//! `tutti run`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use tutti_conductor::{Journal, Report};
use tutti_connectors::{Catalogue, LocalCatalogue, WriteMode};
use tutti_record::{Error, ErrorKind, IoContext};
use tutti_score::{Job, Plan};

use crate::Failure;
use crate::planning::{Planning, Purpose};
use crate::terminal::{self, Display, Sources};

#[derive(Args)]
pub struct Run {
    /// The job file
    #[arg(value_name = "JOB")]
    file: PathBuf,
    #[command(flatten)]
    planning: Planning,
    /// Write what the run did to this file, as JSON, whether or not it succeeds
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
}

impl Run {
    pub fn execute(&self) -> Result<(), Failure> {
        let mut sources = Sources::default();
        let prepared = self.prepare(&mut sources);
        let plan = prepared.as_ref().ok().map(|(plan, _)| plan);
        self.check_report_path(plan).map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        let report = match prepared {
            Ok((plan, journal)) => {
                sources.warn(&plan.warnings);
                let mut display = Display::new();
                let report = tutti_conductor::run(&plan, &journal, &mut display);
                display.summarize(&report);
                report
            }
            Err(mut errors) => {
                let last = errors.pop();
                sources.show(&errors);
                Report { job: self.file.display().to_string(), error: last, ..Report::default() }
            }
        };
        let ended = report.error.clone().map_or(Ok(()), |error| Err(sources.show(&[error])));
        // The exit status says what became of the targets, which a lost report does not change.
        if let Err(error) = self.write_report(&report) {
            terminal::warn(&error.message);
        }
        ended
    }

    fn prepare(&self, sources: &mut Sources) -> Result<(Plan, Journal), Vec<Error>> {
        let job = self.planning.load(&self.file, Purpose::Running, sources)?;
        // An unfinished commit may be about to change this job's sources.
        let journal = recover().map_err(|error| vec![error])?;
        Ok((self.planning.plan(&job, Purpose::Running, sources)?, journal))
    }

    /// Makes the report's directory, and fails if the report would replace the job or one of its files.
    fn check_report_path(&self, plan: Option<&Plan>) -> Result<(), Error> {
        let Some(path) = &self.report else { return Ok(()) };
        let resolve = |path: &PathBuf| LocalCatalogue.target(&path.to_string_lossy(), WriteMode::Replace);
        let (report, job) = (resolve(path)?, resolve(&self.file).ok());
        let sources = plan.iter().flat_map(|plan| &plan.sources).map(|(source, _)| &source.path);
        let targets = plan.iter().flat_map(|plan| &plan.targets).map(|planned| &planned.target).chain(&job);
        if !report.immediate && sources.chain(targets.map(|target| &target.path)).any(|own| *own == report.path) {
            return Err(Error::invalid(format!("the report would replace {}, which the run uses", report.name))
                .help("give it a file of its own"));
        }
        path.parent().map_or(Ok(()), std::fs::create_dir_all).cannot(|| "make the report's directory")
    }

    fn write_report(&self, report: &Report) -> Result<(), Error> {
        let Some(path) = &self.report else { return Ok(()) };
        let text = serde_json::to_string_pretty(report).map_err(Error::internal)?;
        File::create(path).and_then(|mut file| writeln!(file, "{text}")).cannot(|| format!("write {}", path.display()))
    }
}

/// Finishes or undoes the runs that crashed.
pub fn recover() -> Result<Journal, Error> {
    let journal = Journal::open()?;
    journal.recover()?.iter().for_each(|note| terminal::warn(note));
    Ok(journal)
}

/// Runs a job that a command has made, whose text means nothing to the user.
pub fn built_in(job: &Job, planning: &Planning) -> Result<(), Failure> {
    let (mut sources, journal) = (Sources::default(), recover()?);
    let planned = planning.plan(job, Purpose::Running, &mut sources);
    let mut errors = match planned {
        Ok(plan) => Vec::from_iter(tutti_conductor::run(&plan, &journal, &mut Display::new()).error),
        Err(errors) => errors,
    };
    for error in errors.iter_mut().filter(|error| error.stage.is_some()) {
        (error.stage, error.place) = (None, None);
    }
    if errors.is_empty() { Ok(()) } else { Err(sources.show(&errors)) }
}
