//! A local run's side of the history: it records what the run does, and looks out for a request to stop.
//!
//! A run that somebody else will ask about, such as a sequence's, commits only if the history has its decision. Any
//! other goes on, unrecorded, when the history cannot be written.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, kill_process};
use tutti_record::{Error, ErrorKind, IoContext, Result};

use super::{is_alive, lock_of, settle};
use crate::history::{Admission, Counting, Definition, History, NewRun, Summary};
use crate::{Audience, LogEntry, Report, daemon};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How long a run that can do without the history waits for it.
const PATIENCE: Duration = Duration::from_secs(10);
/// The log is written at each look, or once this much is waiting.
const MAX_WAITING_ENTRIES: usize = 1000;

pub enum Begun {
    New(Box<Recording>),
    /// An earlier run has the same key.
    Already(u64),
}

pub struct Recording {
    pub run: Summary,
    desk: Arc<Mutex<Desk>>,
    _lock: File,
}

struct Desk {
    history: History,
    state: PathBuf,
    run: u64,
    is_required: bool,
    waiting: Vec<LogEntry>,
    /// Why the history was last not written.
    trouble: Option<Error>,
}

fn held(desk: &Mutex<Desk>) -> MutexGuard<'_, Desk> {
    desk.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A run that could not be recorded removes its file, and the next run, which gets its number, may be waiting on that.
fn take_lock(path: &Path) -> std::io::Result<File> {
    loop {
        let file = File::create(path)?;
        file.lock()?;
        if file.metadata()?.nlink() > 0 {
            return Ok(file);
        }
    }
}

impl Recording {
    pub fn begin(run: &NewRun, is_required: bool) -> Result<Begun> {
        let state = super::state()?;
        let (mut history, mut lock) = (History::open(&state)?, None);
        history.syncs = is_required;
        if !is_required {
            history.wait_at_most(PATIENCE)?;
        }
        settle(&mut history, &state, None, run.start.exclusive || run.start.needs_reset)?;
        let mut claim = |run| {
            let made = take_lock(&lock_of(&state, run));
            made.cannot(|| format!("write in {}", state.display())).map(|file| lock = Some((run, file)))
        };
        let admission = history.add(run, &mut claim);
        if let (Err(_), Some((run, _))) = (&admission, &lock) {
            let _ = fs::remove_file(lock_of(&state, *run));
        }
        match (admission?, lock) {
            (Admission::New(run), Some((_, _lock))) => {
                let summary = history.summary(run)?;
                let desk = Desk { history, state, run, is_required, waiting: Vec::new(), trouble: None };
                Ok(Begun::New(Self { run: summary, desk: Arc::new(desk.into()), _lock }.into()))
            }
            (Admission::New(run) | Admission::Repeated(run), _) => Ok(Begun::Already(run)),
        }
    }

    /// Its job is loaded.
    pub fn define(&self, definition: &Definition) {
        held(&self.desk).store(|history, run| history.begin(run, std::process::id(), definition));
    }

    /// What the run is to tell, in place of `audience`.
    pub fn record<'a>(&'a self, audience: &'a mut dyn Audience) -> Recorder<'a> {
        let (desk, parent) = (Arc::downgrade(&self.desk), self.run.parent);
        if let Err(error) = std::thread::Builder::new().spawn(move || watch(&desk, parent)) {
            held(&self.desk).trouble = Some(Error::failed(error));
        }
        Recorder { desk: &self.desk, audience }
    }

    /// Ends the run if it has not ended, and gives `report` the reason why it was stopped. Fails if the record is not
    /// whole.
    pub fn end(self, report: &mut Report) -> Result<()> {
        let mut desk = held(&self.desk);
        report.error = desk.error_of(report);
        desk.end(report);
        let _ = fs::remove_file(lock_of(&desk.state, desk.run));
        desk.trouble.take().map_or(Ok(()), Err)
    }
}

impl Desk {
    /// Writes the log so far, and then makes a change.
    fn store<T>(&mut self, change: impl FnOnce(&mut History, u64) -> Result<T>) -> Option<T> {
        let entries = std::mem::take(&mut self.waiting);
        if !entries.is_empty() {
            self.trouble = self.history.add_to_log(self.run, &entries).err().or(self.trouble.take());
        }
        let changed = change(&mut self.history, self.run).map_err(|error| self.trouble = Some(error)).ok();
        if self.trouble.is_some() && !self.is_required {
            // It has waited once.
            let _ = self.history.wait_at_most(LOOK_EVERY);
        }
        changed
    }

    /// With who stopped it, rather than the signal that did.
    fn error_of(&self, report: &Report) -> Option<Error> {
        let error = report.error.clone()?;
        let reason = (error.kind == ErrorKind::Interrupted).then(|| self.history.stop_reason(self.run).ok()).flatten();
        Some(reason.flatten().map_or(error, |reason| Error::new(ErrorKind::Interrupted, reason)))
    }

    fn end(&mut self, report: &Report) -> bool {
        if self.history.find(self.run).is_ok_and(|run| run.is_none_or(|run| run.status.is_final())) {
            return true;
        }
        let error = self.error_of(report);
        let ended = self.store(|history, run| match error == report.error {
            true => history.end(run, report, false),
            false => history.end(run, &Report { error, ..report.clone() }, false),
        });
        ended.is_some()
    }
}

/// Stops the run when that is asked for, or when the sequence that started it has died.
fn watch(desk: &Weak<Mutex<Desk>>, parent: Option<u64>) {
    let mut told: Option<Instant> = None;
    loop {
        std::thread::sleep(LOOK_EVERY);
        let Some(desk) = desk.upgrade() else { return };
        let mut desk = held(&desk);
        let has_died = |parent: &u64| {
            let ended_well = |run: Summary| run.status.is_final() && !run.crashed;
            !is_alive(&desk.state, *parent) && desk.history.find(*parent).is_ok_and(|run| !run.is_none_or(ended_well))
        };
        let dead_parent = parent.filter(has_died);
        let reason = desk.store(|history, run| {
            if let Some(parent) = dead_parent {
                history.ask_to_stop(run, &daemon::lost_parent(parent))?;
            }
            history.stop_reason(run)
        });
        let signal = match told {
            None if matches!(reason, Some(Some(_))) => Signal::TERM,
            Some(since) if since.elapsed() > daemon::RUN_STOPPING => Signal::KILL,
            _ => continue,
        };
        told = Some(Instant::now());
        let _ = kill_process(getpid(), signal);
    }
}

pub struct Recorder<'a> {
    desk: &'a Mutex<Desk>,
    audience: &'a mut dyn Audience,
}

impl Audience for Recorder<'_> {
    fn log(&mut self, entry: &LogEntry) {
        self.audience.log(entry);
        let mut desk = held(self.desk);
        desk.waiting.push(entry.clone());
        if desk.waiting.len() >= MAX_WAITING_ENTRIES {
            desk.store(|_, _| Ok(()));
        }
    }

    fn progress(&mut self, live: &Report) {
        self.audience.progress(live);
        held(self.desk).store(|history, run| history.plan(run, live));
    }

    fn attempt(&mut self, number: u32) {
        self.audience.attempt(number);
        if number > 1 {
            held(self.desk).store(|history, run| history.begin_attempt(run, number));
        }
    }

    fn planned(&mut self, report: &dyn Fn() -> Report) {
        self.audience.planned(report);
        held(self.desk).store(|history, run| history.plan(run, &report()));
    }

    fn count(&mut self, counter: &str, change: Counting) -> Result<u64> {
        let desk = &mut *held(self.desk);
        // However little depends on this run's record, no value may be given again after a power cut.
        desk.history.syncs = true;
        let project = desk.history.summary(desk.run)?.project;
        desk.history.count(&project, counter, change)
    }

    fn allows_commit(&mut self, report: &Report) -> bool {
        if !self.audience.allows_commit(report) {
            return false;
        }
        let mut desk = held(self.desk);
        desk.store(|history, run| history.decide(run, report)).unwrap_or(!desk.is_required)
    }

    fn begins_after(&mut self) {
        self.audience.begins_after();
        held(self.desk).store(History::begin_after);
    }

    fn takes_report(&mut self, report: &Report) -> bool {
        let mut desk = held(self.desk);
        (desk.end(report) || !desk.is_required) & self.audience.takes_report(report)
    }
}
