//! What is told of a run, across all its attempts. No secret gets past it.

use std::time::Instant;

use tutti_record::{Error, Result, secrets};
use tutti_score::{Action, Messages};

use crate::history::Counting;
use crate::{EventKind, LogEntry, Report};

/// Later entries are still shown, but not kept in the report.
pub(crate) const MAX_LOG_ENTRIES: usize = 10_000;

/// Whoever is watching a run.
#[allow(unused_variables)]
pub trait Audience {
    fn log(&mut self, entry: &LogEntry);
    /// Called several times a second with the counts so far.
    fn progress(&mut self, live: &Report);

    /// The first is 1.
    fn attempt(&mut self, number: u32) {}

    /// Before an attempt's players start, with the report that the run has if nothing more is heard of it.
    fn planned(&mut self, report: &dyn Fn() -> Report) {}

    /// Changes one of the project's counters, and returns the last value that it has given.
    fn count(&mut self, counter: &str, change: Counting) -> Result<u64> {
        Err(Error::failed(format!("the counter `{counter}` is kept in the history, which this run is not in")))
    }

    /// The last chance to stop the run, which otherwise commits, and has this report if nothing more is heard of it.
    fn allows_commit(&mut self, report: &Report) -> bool {
        true
    }

    /// The commit is over, and the job's `after` command, which can be stopped, is about to start.
    fn begins_after(&mut self) {}

    /// Until this agrees, the journal keeps the record from which the run's outcome can be told.
    fn takes_report(&mut self, report: &Report) -> bool {
        true
    }
}

impl Audience for tutti_project::Nobody {
    fn log(&mut self, _: &LogEntry) {}

    fn progress(&mut self, _: &Report) {}
}

pub(crate) struct Diary<'a> {
    pub audience: &'a mut dyn Audience,
    pub trace: tutti_proto::trace::Span,
    started: Instant,
    attempts: u32,
    log: Vec<LogEntry>,
    messages: Messages,
    warnings: u64,
    /// How many warnings the handlers have suppressed, and how many demoted.
    hidden: [u64; 2],
}

impl<'a> Diary<'a> {
    pub fn new(audience: &'a mut dyn Audience) -> Self {
        Self {
            audience,
            trace: Default::default(),
            started: Instant::now(),
            attempts: 0,
            log: Vec::new(),
            messages: Messages::default(),
            warnings: 0,
            hidden: [0; 2],
        }
    }

    pub fn with(self, messages: &Messages) -> Self {
        Self { messages: messages.clone(), ..self }
    }

    pub fn begin_attempt(&mut self) {
        self.attempts += 1;
        self.audience.attempt(self.attempts);
    }

    pub fn enter(&mut self, mut entry: LogEntry) {
        [&mut entry.stage, &mut entry.message].into_iter().for_each(secrets::mask_in_place);
        match (entry.kind, self.messages.action(&entry.id, &entry.stage, &entry.message)) {
            // It is how the history learns the status, which a sequence may branch on.
            _ if entry.user_status().is_some() => {}
            (EventKind::Info, Some(Action::Suppress)) => return,
            (EventKind::Warning, Some(Action::Suppress)) => return self.hidden[0] += 1,
            (EventKind::Warning, Some(Action::Demote)) => {
                (entry.kind, self.hidden[1]) = (EventKind::Info, self.hidden[1] + 1);
            }
            (EventKind::Info, Some(Action::Promote)) => entry.kind = EventKind::Warning,
            _ => {}
        }
        self.warnings += u64::from(entry.is_warning());
        self.write(entry);
    }

    /// Fails once there are as many warnings as the run may have.
    pub fn check_warnings(&self) -> Result<()> {
        match self.messages.warning_limit.filter(|&limit| limit > 0 && self.warnings >= limit) {
            Some(limit) => Err(Error::failed(format!("the run has reached its warning limit of {limit}"))
                .help("mend their causes, demote them with a message handler, or raise the limit")),
            None => Ok(()),
        }
    }

    /// So that a handler cannot hide a fault without a trace.
    pub fn account_for_handlers(&mut self) {
        let [suppressed, demoted] = std::mem::take(&mut self.hidden);
        if suppressed + demoted > 0 {
            let message = format!("warnings that message handlers suppressed: {suppressed}; demoted: {demoted}");
            self.write(LogEntry::new(EventKind::Info, "conductor.handled", message));
        }
    }

    fn write(&mut self, entry: LogEntry) {
        self.audience.log(&entry);
        if self.log.len() < MAX_LOG_ENTRIES {
            self.log.push(entry);
        }
    }

    pub fn warn(&mut self, message: String) {
        self.enter(LogEntry::of_conductor(true, message));
    }

    /// Makes one attempt's report the run's.
    pub fn complete(&self, report: Report) -> Report {
        let (seconds, attempts, log) = (self.started.elapsed().as_secs_f64(), self.attempts, self.log.clone());
        Report { seconds, attempts, log, ..report }.masked()
    }
}
