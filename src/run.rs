//! `tutti run`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;

use clap::Args;
use tutti_conductor::Report;
use tutti_conductor::history::Mode;
use tutti_conductor::launch::{self, Here, Launch, Planning};
use tutti_conductor::operations::{Operations, Start};
use tutti_conductor::sequence::Resuming;
use tutti_connectors::{Catalogue, LocalCatalogue, WriteMode};
use tutti_project::{Listener, Located};
use tutti_record::{Error, ErrorKind, IoContext};
use tutti_score::{Job, Plan};

use crate::cluster::submitting::Submitting;
use crate::terminal::{self, Display, Sources};
use crate::{Failure, runs};

#[derive(Args)]
pub struct Run {
    /// The job file, or the name of a job of the project
    #[arg(value_name = "JOB")]
    pub file: PathBuf,
    /// Write what the run did to this file, as JSON, whether or not it succeeds
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// Give the run a status of its own, as one of several of its job. One id cannot run twice at once
    #[arg(long, value_name = "ID")]
    invocation: Option<String>,
    /// Fail, and commit nothing, at this many warnings; 0 is no limit [default: the job's or the project's]
    #[arg(long, value_name = "N")]
    warning_limit: Option<u64>,
    /// Plan the job against its real sources and targets, and move no rows
    #[arg(long)]
    validate: bool,
    /// Leave out the project's message handlers
    #[arg(long)]
    no_project_handlers: bool,
    /// Leave out the job's own message handlers
    #[arg(long)]
    no_job_handlers: bool,
    /// Start a sequence from its beginning, and forget its checkpoints
    #[arg(long)]
    fresh: bool,
    /// Resume a sequence even though its parameters differ, or a job that failed had written its targets
    #[arg(long, conflicts_with = "fresh")]
    resume: bool,
    /// Count an activity of a sequence as done; may be repeated
    #[arg(long, value_name = "ACTIVITY")]
    skip: Vec<String>,
    /// Print the run's number and return, while it goes on in the background
    #[arg(long, conflicts_with = "report")]
    detach: bool,
    #[command(flatten)]
    pub planning: Planning,
    #[command(flatten)]
    submitting: Submitting,
}

impl Run {
    pub fn execute(&self) -> Result<(), Failure> {
        let mut sources = Sources::default();
        self.check_report_path(None)?;
        let conductor = self.submitting.conductor(self.planning.names_nodes())?;
        let check_blindly = || conductor.as_ref().map_or(Ok(()), |_| self.check_report_replaces_only_a_report());
        check_blindly()?;
        let report = if conductor.is_none() && !self.detach {
            self.conduct(&mut sources)?
        } else {
            match self.hand_over(conductor.as_deref(), &mut sources) {
                Ok((_, run)) if self.detach => return terminal::print_run_number(run),
                Ok((operations, run)) => {
                    terminal::note(&format!(
                        "run {run} goes on if this command ends; `tutti runs stop {run}` stops it"
                    ));
                    runs::follow(&operations, run)?
                }
                Err(errors) => self.unplanned(errors),
            }
        };
        let ended = sources.show_errors_of(&report);
        // The exit status says what became of the targets, which a lost report does not change.
        if let Err(error) = check_blindly().and_then(|()| self.write_report(&report)) {
            terminal::warn(&error.message);
        }
        ended
    }

    fn start(&self) -> Start {
        let here = std::env::current_dir().ok().map(|path| path.to_string_lossy().into_owned().into());
        Start {
            job: self.file.to_string_lossy().into_owned(),
            invocation: self.invocation.clone().unwrap_or_default(),
            mode: if self.validate { Mode::Validate } else { Mode::Run },
            warning_limit: self.warning_limit,
            no_project_handler: self.no_project_handlers,
            no_job_handler: self.no_job_handlers,
            exclusive: self.invocation.is_some(),
            directory: here,
            resuming: Resuming { fresh: self.fresh, resume: self.resume, skip: self.skip.clone() },
            ..self.planning.start(Self::augment_args(clap::Command::new("run")))
        }
    }

    fn unplanned(&self, errors: Vec<Error>) -> Report {
        Report::unplanned(&self.file.display().to_string(), errors)
    }

    /// Starts the run in another process, and returns its number.
    fn hand_over(&self, conductor: Option<&str>, sources: &mut Sources) -> Result<(Operations, u64), Vec<Error>> {
        let mut start = self.start();
        // To a conductor, a bare name is that of its own project, even if a directory here has it too.
        let is_deployed = start.project.as_ref().is_some_and(|name| !name.contains('/') && !name.starts_with('.'));
        let operations = match (conductor, is_deployed) {
            (None, _) => Operations::local()?,
            (Some(url), false) => {
                let launch = Launch::find(start, &self.file, &tutti_project::home())?;
                let submission = launch.submission(&self.planning, self.submitting.directory()?, sources)?;
                let client = self.submitting.client(url, &self.planning)?;
                let run = client.submit(&submission)?;
                return Ok((Operations::remote(client), run));
            }
            (Some(url), true) => {
                let operations = Operations::remote(self.submitting.client(url, &self.planning)?);
                start.options.retain(|option| !option.starts_with("--param-file="));
                start.parameters = self.planning.loading.values()?;
                start.directory = self.submitting.directory()?;
                operations
            }
        };
        let run = operations.start(&start)?;
        Ok((operations, run.id))
    }

    /// Fails only if there must be no report.
    fn conduct(&self, sources: &mut Sources) -> Result<Report, Error> {
        let (start, planning) = (self.start(), &self.planning);
        let (launch, loaded) = match Launch::find(start.clone(), &self.file, &tutti_project::home()) {
            Ok(launch) => {
                let loaded = launch.load(planning, None, sources);
                (launch, loaded)
            }
            Err(error) if start.check().is_err() => return Ok(self.unplanned(vec![error])),
            Err(error) => {
                let located = Located { file: self.file.clone(), ..Located::default() };
                (Launch { start, located }, Err(vec![error]))
            }
        };
        let loaded = match loaded {
            Ok(loaded) => loaded,
            Err(errors) => {
                let mut report = self.unplanned(errors);
                launch.record_failure(planning, &mut report);
                return Ok(report);
            }
        };
        let (mut clash, mut display) = (Ok(()), Display::new());
        let review = &mut |plan: &mut Plan, _: &mut dyn Listener| {
            clash = self.check_report_path(Some(plan));
            clash.clone()
        };
        let (user, audience, started) = (tutti_conductor::local::user(), &mut display, &mut |_| {});
        let here = Here { planning, user, is_detached: false, listener: sources, review, audience, started };
        let report = launch.conduct_here(loaded, here).unwrap_or_else(|own| Some(self.unplanned(vec![own])));
        let report = report.unwrap_or_default();
        display.conclude(&report, launch.start.mode);
        clash.map(|()| report)
    }

    /// Makes the report's directory, and fails if the report would replace the job or one of its files.
    fn check_report_path(&self, plan: Option<&Plan>) -> Result<(), Error> {
        let Some(path) = &self.report else { return Ok(()) };
        let check = || {
            let resolve = |path: &PathBuf| LocalCatalogue.target(&path.to_string_lossy(), WriteMode::Replace);
            let (report, job) = (resolve(path)?, resolve(&self.file).ok());
            let sources = plan.iter().flat_map(|plan| &plan.sources).map(|(source, _)| &source.path);
            let targets = plan.iter().flat_map(|plan| &plan.targets).map(|planned| &planned.target).chain(&job);
            if !report.immediate && sources.chain(targets.map(|target| &target.path)).any(|own| *own == report.path) {
                return Err(Error::invalid(format!("the report would replace {}, which the run uses", report.name))
                    .help("give it a file of its own"));
            }
            path.parent().map_or(Ok(()), std::fs::create_dir_all).cannot(|| "make the report's directory")
        };
        check().map_err(|error| error.with_kind(ErrorKind::Invalid))
    }

    /// A client does not know which files its run uses.
    fn check_report_replaces_only_a_report(&self) -> Result<(), Error> {
        const START: &[u8] = b"{\n  \"job\": ";
        let Some(path) = self.report.as_ref().filter(|path| path.is_file() && !path.starts_with("/dev")) else {
            return Ok(());
        };
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(START.len() as u64).read_to_end(&mut start));
        if read.is_ok() && (start.is_empty() || start == START) {
            return Ok(());
        }
        Err(Error::invalid(format!("the report would replace {}, which is not a report", path.display()))
            .help("give it a file of its own"))
    }

    fn write_report(&self, report: &Report) -> Result<(), Error> {
        let Some(path) = &self.report else { return Ok(()) };
        let text = serde_json::to_string_pretty(report).map_err(Error::internal)?;
        File::create(path).and_then(|mut file| writeln!(file, "{text}")).cannot(|| format!("write {}", path.display()))
    }
}

/// Runs a job that a command has made, whose text means nothing to the user.
pub fn built_in(job: &Job, planning: &Planning) -> Result<(), Failure> {
    let mut sources = Sources::default();
    let mut report = launch::conduct(job, planning, None, &mut sources, &mut |_, _| Ok(()), &mut Display::new());
    for error in report.error.iter_mut().chain(&mut report.other_errors).filter(|error| error.stage.is_some()) {
        (error.stage, error.place) = (None, None);
    }
    sources.show_errors_of(&report)
}
