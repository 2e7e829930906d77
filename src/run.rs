//! `tutti run`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use tutti_conductor::{Journal, Recovered, Report};
use tutti_record::{Error, ErrorKind, IoContext};
use tutti_score::Plan;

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
        let report = match self.prepare(&mut sources) {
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
        let journal = Journal::open().map_err(|error| vec![error])?;
        let recovered = journal.recover().map_err(|error| vec![error])?;
        recovered.notes.iter().for_each(|note| terminal::warn(note));
        let plan = self.planning.plan(&job, Purpose::Running, sources)?;
        refuse_second_append(&plan, &recovered).and_then(|()| self.check_report_path()).map_err(|error| vec![error])?;
        Ok((plan, journal))
    }

    fn check_report_path(&self) -> Result<(), Error> {
        let directory = self.report.as_ref().and_then(|path| path.parent());
        let made = directory.map_or(Ok(()), std::fs::create_dir_all).cannot(|| "make the report's directory");
        made.map_err(|error| error.with_kind(ErrorKind::Invalid))
    }

    fn write_report(&self, report: &Report) -> Result<(), Error> {
        let Some(path) = &self.report else { return Ok(()) };
        let text = serde_json::to_string_pretty(report).map_err(Error::internal)?;
        File::create(path).and_then(|mut file| writeln!(file, "{text}")).cannot(|| format!("write {}", path.display()))
    }
}

/// Whoever reruns a job that crashed does not know that its append went through after all.
fn refuse_second_append(plan: &Plan, recovered: &Recovered) -> Result<(), Error> {
    match plan.targets.iter().find(|planned| {
        recovered.appended.iter().any(|done| done.path == planned.target.path && done.mode == planned.target.mode)
    }) {
        Some(planned) => Err(Error::failed(format!(
            "an earlier run's rows have just been appended to {}",
            planned.target.name
        ))
        .help("if this run was to repeat that one, there is nothing left to do; if it has new rows, start it again")),
        None => Ok(()),
    }
}
