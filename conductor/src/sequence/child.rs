//! A job activity.
//!
//! The run's key is checkpointed before the run starts, and the history says of every run whether it committed. So
//! whenever the sequence dies, the next run can tell whether the job is still to do.

use tutti_record::{Error, ErrorKind, Reason, Result};
use tutti_score::sequence::{Call, JobAction};

use super::perform::{News, Performer, locked, unless, values};
use super::turn::{Checkpoint, Ending, Outcome};
use crate::history::{Instance, Mode, RunStatus, Summary};
use crate::operations::Start;
use crate::{EventKind, Report};

/// The id of the entries that have DataStage's wording, for the scripts that read it.
pub const JOB_CONTROL: &str = "sequence.job_control";

/// A job that a sequence names, as it was found before the sequence began.
pub struct Callee {
    pub name: String,
    /// It has no values for the parameters yet.
    pub start: Start,
    /// The names of those, unless it takes whatever is shared with it.
    pub parameters: Option<Vec<String>>,
}

/// DataStage's number for how a run has ended.
pub fn status_code(run: &Summary) -> u8 {
    let validated = if run.mode == Mode::Validate { 10 } else { 0 };
    match run.status {
        RunStatus::Succeeded if run.mode == Mode::Reset => 21,
        RunStatus::Succeeded => validated + 1 + u8::from(run.warnings > 0),
        RunStatus::Failed if run.crashed => 96,
        RunStatus::Failed => validated + 3,
        RunStatus::Stopped => 97,
        RunStatus::Queued => 4,
        RunStatus::Running | RunStatus::Committing => 0,
    }
}

pub fn status_words(code: u8) -> &'static str {
    match code {
        0 => "Running",
        1 => "Finished OK",
        2 => "Finished with warnings",
        4 => "Queued",
        11 => "Validated OK",
        12 => "Validated with warnings",
        13 => "Failed validation",
        21 => "Has been reset",
        96 => "Crashed",
        97 => "Stopped",
        _ => "Aborted",
    }
}

/// What a run that failed has left for a second run to write again. The targets of its rejects do not count.
pub fn what_it_wrote(report: &Report) -> Option<String> {
    let mut staged = report.targets.iter().filter(|target| !target.immediate);
    let is_halfway = report.error.as_ref().is_some_and(|error| error.reason == Some(Reason::CommitHalfway));
    if is_halfway || (staged.clone().next().is_some() && staged.all(|target| target.committed)) {
        return Some("it had written its targets".into());
    }
    // The counts of a run that failed can be behind, so any stage that takes rows may have had some.
    let takes_rows = |stage: &String| report.links.iter().any(|link| link.to == *stage);
    let added = report.targets.iter().find(|target| target.immediate && target.appends && takes_rows(&target.stage))?;
    Some(format!("it had begun to add rows to {}", added.path))
}

impl Performer<'_> {
    pub fn report_of(&self, run: u64) -> Result<Report> {
        Ok(self.stage.controller.operations.look(run, i64::MAX as u64)?.report.unwrap_or_default())
    }

    /// How the turn ended, if the job that an earlier run of the sequence started has done its work.
    pub fn earlier_run(&self, key: &str) -> Result<Option<Ending>> {
        let operations = &self.stage.controller.operations;
        let Some(run) = operations.run_with_key(key)? else { return Ok(None) };
        let run = operations.wait(run.id)?;
        if run.status == RunStatus::Succeeded {
            return self.ending_of(&run).map(Some);
        }
        self.check_may_repeat(run.id).map(|()| None)
    }

    /// `run` has failed.
    pub fn check_may_repeat(&self, run: u64) -> Result<()> {
        let (report, name) = (self.report_of(run)?, &self.activity.name);
        let is_allowed = self.stage.sequence.is_classic() || self.stage.controller.start.resuming.resume;
        let Some(written) = what_it_wrote(&report).filter(|_| !is_allowed) else { return Ok(()) };
        Err(Error::failed(format!("run {run} of `{}` failed only after {written}", report.job))
            .help(format!("so that no row is loaded twice, it is not run again unasked: `--skip {name}` counts it as done, and `--resume` runs it")))
    }

    pub fn job(&self, call: Call) -> Result<Ending> {
        let (controller, sequence) = (self.stage.controller, &self.stage.sequence.name);
        let callee = self.stage.callees.get(&call.job).ok_or_else(|| Error::internal("a job was not looked for"))?;
        let callee = callee.as_ref().map_err(Error::clone)?;
        let key = match &self.order.earlier {
            // The process that the earlier run started may only now be on its way into the history.
            Some(Checkpoint::Started { key }) if controller.operations.run_with_key(key)?.is_none() => key.clone(),
            _ => format!("{}/{}", self.stage.run.token, self.order.turn.name(self.stage.sequence)),
        };
        let shared =
            call.shared.into_iter().filter(|(name, _)| callee.parameters.as_ref().is_none_or(|own| own.contains(name)));
        let start = Start {
            invocation: call.invocation.clone(),
            mode: if call.action == JobAction::Validate { Mode::Validate } else { Mode::Run },
            parameters: shared.chain(call.parameters).collect(),
            key: Some(key.clone()),
            options: self.with_share_of_memory(callee.start.options.clone())?,
            trace_parent: self.stage.trace_parent.clone(),
            ..callee.start.clone()
        };
        let name = Instance { job: callee.name.clone(), invocation: call.invocation, ..controller.run.instance() };
        let control = |routine: &str, text: String| format!("{sequence}..JobControl ({routine}): {text}");
        let run = if call.action == JobAction::Reset {
            controller.operations.reset(&name)?
        } else {
            self.record(&Checkpoint::Started { key })?;
            unless(&self.stage.is_stopping)?;
            self.log(EventKind::Batch, JOB_CONTROL, format!("{sequence} -> ({name}): Job run requested"));
            let refused = |error: Error| error.with_kind(ErrorKind::Failed).context(format!("cannot start `{name}`"));
            let run = controller.operations.start(&start).map_err(refused)?;
            self.tell(News::Run(self.order.turn.clone(), run.id));
            self.log(EventKind::Info, JOB_CONTROL, control("DSRunJob", format!("Waiting for job {name} to start")));
            controller.operations.wait(run.id)?
        };
        let (code, words) = (status_code(&run), status_words(status_code(&run)));
        self.log(
            EventKind::Info,
            JOB_CONTROL,
            control("DSWaitForJob", format!("Job {name} has finished, status = {code} ({words})")),
        );
        self.ending_of(&run)
    }

    /// Jobs that run side by side share the sequence's memory. A conductor's queue sees to that itself.
    fn with_share_of_memory(&self, mut options: Vec<String>) -> Result<Vec<String>> {
        let controller = self.stage.controller;
        if self.jobs_running > 1 && controller.operations.client().is_none() {
            let memory = if controller.run.memory > 0 { controller.run.memory } else { crate::default_memory()? };
            options.retain(|option| !option.starts_with("--memory="));
            options.push(format!("--memory={}B", memory / self.jobs_running as u64));
        }
        Ok(options)
    }

    fn ending_of(&self, run: &Summary) -> Result<Ending> {
        let report = self.report_of(run.id)?;
        let outcome = match run.status {
            RunStatus::Succeeded if run.warnings > 0 => Outcome::Warning,
            RunStatus::Succeeded => Outcome::Ok,
            RunStatus::Stopped if self.stage.is_stopping.load(std::sync::atomic::Ordering::SeqCst) => Outcome::Stopped,
            _ => Outcome::Failed,
        };

        let error = (outcome == Outcome::Failed).then(|| {
            let cause = report.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            Error::failed(format!("run {} of `{}` failed{cause}", run.id, run.job))
        });
        let values = values([
            ("job", run.instance().to_string()),
            ("run", run.id.to_string()),
            ("status_code", status_code(run).to_string()),
            ("user_status", run.user_status.clone().unwrap_or_default()),
            ("rows", report.rows_written().to_string()),
        ]);
        let ending = Ending { outcome, values, run: Some(run.id), error, ..Ending::default() };
        self.remember(&ending);
        Ok(ending)
    }

    /// Makes a job's run the one that routines are told of.
    pub fn remember(&self, ending: &Ending) {
        if let (Some(run), Some(name)) = (ending.run, ending.values.get("job")) {
            let names = [name.as_str(), name.split('.').next().unwrap_or(name)];
            locked(&self.stage.children).extend(names.map(|name| (name.to_owned(), run)));
        }
    }
}
