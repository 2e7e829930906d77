//! Running a sequence. `machine.rs` decides; this starts a thread for each turn that it begins, and keeps the log.

mod child;
mod fallbacks;
mod machine;
#[cfg(test)]
mod machine_tests;
mod mail;
mod passes;
mod perform;
mod resume;
mod routines;
mod timeline;
mod turn;
mod wait;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tutti_expr::Run;
use tutti_proto::Signals;
use tutti_record::{Error, ErrorKind, IoContext, Result};
use tutti_score::sequence::{Action, OnFailure, Sequence};

use crate::diary::Diary;
use crate::operations::Controller;
use crate::{Audience, EventKind, LogEntry, Report, Status};
pub use child::{Callee, JOB_CONTROL, status_code, status_words};
use machine::{Command, Machine};
use perform::{News, Performer, Stage, locked};
pub use resume::Resuming;
pub use timeline::ActivityReport;
pub use turn::Outcome;
use turn::{Ending, Order, Turn};

const MAX_DEPTH: usize = 16;
const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// The evaluator recurses, and is made for a main thread's stack.
const STACK_BYTES: usize = 8 << 20;

/// Runs a sequence until no activity is left running. `callees` has every job that it names, and `origin` tells it from
/// others of its name.
pub fn run(
    sequence: &Sequence,
    callees: &BTreeMap<String, Result<Callee>>,
    controller: &Controller,
    origin: &str,
    audience: &mut dyn Audience,
) -> Report {
    let mut diary = Diary::new(audience).with(&sequence.messages);
    diary.trace = crate::trace::begin(&sequence.name);
    let trace_parent = diary.trace.is_traced().then(|| diary.trace.trace_parent());
    diary.begin_attempt();
    let conduct = || -> Result<Report> {
        check_depth(controller)?;
        let (earlier, resumed_run) = resume::take_up(sequence, controller, origin)?;
        let (info, (news, heard)) = (crate::new_run(&sequence.name)?, unbounded_channel());
        let run = Run { job: info.job, token: info.token, started: info.started, partitions: 1, ..Run::default() };
        let (timeline, children, ends_waits, is_stopping) = Default::default();
        let stage = Stage {
            sequence,
            controller,
            callees,
            run,
            trace_parent,
            news,
            timeline,
            children,
            ends_waits,
            is_stopping,
        };
        let (machine, runs) = (Machine::new(sequence, earlier), BTreeMap::new());
        Coordinator { stage: &stage, machine, diary: &mut diary, runs }.conduct(heard, resumed_run)
    };
    let report = conduct().unwrap_or_else(|error| Report::unplanned(&sequence.name, vec![error]));
    diary.account_for_handlers();
    let report = diary.complete(report);
    diary.audience.takes_report(&report);
    crate::trace::end(diary.trace, &report);
    report
}

fn check_depth(controller: &Controller) -> Result<()> {
    let parent = |run: &u64| controller.operations.run(*run).ok()?.parent;
    match std::iter::successors(controller.run.parent, parent).nth(MAX_DEPTH) {
        Some(_) => Err(Error::failed(format!("sequences run one another more than {MAX_DEPTH} deep"))),
        None => Ok(()),
    }
}

struct Coordinator<'a, 'd> {
    stage: &'a Stage<'a>,
    machine: Machine<'a>,
    diary: &'a mut Diary<'d>,
    /// Of the jobs that are running.
    runs: BTreeMap<Turn, u64>,
}

impl<'a> Coordinator<'a, '_> {
    fn conduct(mut self, mut heard: UnboundedReceiver<News>, resumed_run: Option<u64>) -> Result<Report> {
        let runtime = tutti_proto::runtime()?;
        let mut signals = runtime.block_on(async { Signals::listen() })?;
        locked(&self.stage.timeline).note(if resumed_run.is_some() {
            "Sequence restarted after failure"
        } else {
            "Sequence started"
        });
        if let Some(run) = resumed_run {
            let message = format!("Sequence restarted after failure, from the checkpoints of run {run}");
            self.diary.enter(LogEntry::new(EventKind::Info, "sequence.resumed", message));
        }
        let (mut shown, mut has_changed) = (Instant::now(), true);
        std::thread::scope(|threads| {
            while self.obey(threads) {
                if has_changed && shown.elapsed() >= PROGRESS_EVERY {
                    let live = self.report();
                    self.diary.audience.progress(&live);
                    (shown, has_changed) = (Instant::now(), false);
                }
                let next = async { signals.unless_stopped(tokio::time::timeout(PROGRESS_EVERY, heard.recv())).await };
                match runtime.block_on(next) {
                    Ok(Ok(Some(news))) => self.hear(news),
                    Ok(_) => continue,
                    Err(request) => self.machine.stop(request),
                }
                has_changed = true;
            }
        });
        Ok(self.conclude())
    }

    /// Whether any turn is running.
    fn obey<'s>(&mut self, threads: &'s std::thread::Scope<'s, 'a>) -> bool {
        for command in self.machine.take_commands() {
            match command {
                Command::Begin(order) => self.begin(order, threads),
                Command::EndWaits => self.stage.ends_waits.store(true, Ordering::SeqCst),
                Command::StopAll => {
                    self.stage.ends_waits.store(true, Ordering::SeqCst);
                    self.stage.is_stopping.store(true, Ordering::SeqCst);
                    self.runs.values().for_each(|&run| self.stop(run));
                }
            }
        }
        !self.machine.is_over()
    }

    fn begin<'s>(&mut self, order: Order, threads: &'s std::thread::Scope<'s, 'a>) {
        let (stage, turn) = (self.stage, order.turn.clone());
        locked(&stage.timeline).begin(stage.sequence, &turn);
        if let (Some(source), Some(message)) = (order.given.get("source"), order.given.get("message")) {
            let message = format!("Exception raised: @{source}, {message}");
            locked(&stage.timeline).note(&message);
            self.log(EventKind::Warning, "sequence.exception", &turn, message);
        }
        let activity = &stage.sequence.activities[turn.activity];
        let jobs_running = self.machine.jobs_running();
        let perform = move || Performer { stage, order: &order, activity, jobs_running }.perform();
        let started = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, perform);
        if let Err(error) = started.cannot(|| "start a thread") {
            let _ = stage.news.send(News::Ended {
                turn,
                ending: Ending::exception(error),
                conditions: Vec::new(),
                is_resumed: false,
            });
        }
    }

    fn stop(&self, run: u64) {
        // One that is already committing cannot be stopped, and is waited for.
        let _ = self.stage.controller.operations.stop(run);
    }

    fn log(&mut self, kind: EventKind, id: &str, turn: &Turn, message: String) {
        let stage = self.stage.sequence.activities[turn.activity].name.text.clone();
        self.diary.enter(LogEntry { stage, ..LogEntry::new(kind, id, message) });
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Log(entry) => self.diary.enter(entry),
            News::Run(turn, run) => {
                locked(&self.stage.timeline).has_run(&turn, run);
                self.runs.insert(turn, run);
                if self.stage.is_stopping.load(Ordering::SeqCst) {
                    self.stop(run);
                }
            }
            News::Ended { turn, ending, conditions, is_resumed } => {
                self.runs.remove(&turn);
                let seconds = locked(&self.stage.timeline).end(&turn, &ending, is_resumed);
                self.log_ending(&turn, &ending, (!is_resumed).then_some(seconds));
                self.machine.end(turn, ending, &conditions);
            }
        }
    }

    /// A turn without `seconds` was done by an earlier run.
    fn log_ending(&mut self, turn: &Turn, ending: &Ending, seconds: Option<f64>) {
        let (sequence, activity) = (self.stage.sequence, &self.stage.sequence.activities[turn.activity]);
        let is_work = matches!(activity.kind, "job" | "command" | "routine" | "wait_for_file" | "mail");
        let message = match (&ending.error, seconds, ending.run) {
            _ if matches!(activity.action, Action::Terminate(_)) => return,
            (Some(error), ..) => format!("failed: {}", error.message),
            _ if !is_work => return,
            (_, None, _) => "done already".into(),
            (_, Some(seconds), Some(run)) => format!("{} after {seconds:.2} s, as run {run}", ending.outcome.name()),
            (_, Some(seconds), None) => format!("{} after {seconds:.2} s", ending.outcome.name()),
        };
        let is_handled = activity.on_failure == OnFailure::Continue && !ending.is_exception;
        let warns = match ending.outcome {
            Outcome::Failed => sequence.warns_of_jobs || !is_handled,
            outcome => outcome == Outcome::Warning && sequence.warns_of_jobs,
        };
        let code = ending.values.get("status_code").and_then(|code| code.parse().ok());
        if let Some((job, code)) = ending.values.get("job").zip(code).filter(|_| warns) {
            let (words, name) = (child::status_words(code), &activity.name);
            let warning =
                format!("{}..JobControl (@{name}): Job {job} did not finish OK, status = '{words}'", sequence.name);
            self.log(EventKind::Info, "sequence.activity", turn, message);
            return self.log(EventKind::Warning, JOB_CONTROL, turn, warning);
        }
        self.log(if warns { EventKind::Warning } else { EventKind::Info }, "sequence.activity", turn, message);
    }

    fn report(&self) -> Report {
        let (job, run) = (self.stage.sequence.name.clone(), self.stage.run.token.clone());
        Report { job, run, activities: locked(&self.stage.timeline).activities.clone(), ..Report::default() }.masked()
    }

    fn conclude(self) -> Report {
        let (sequence, error) = (self.stage.sequence, self.machine.failure().cloned());
        for activity in self.machine.stalled().into_iter().filter(|_| self.machine.is_complete()) {
            let stage = sequence.activities[activity].name.text.clone();
            let entry =
                LogEntry::new(EventKind::Info, "sequence.stalled", "not run, since only some of its triggers fired");
            self.diary.enter(LogEntry { stage, ..entry });
        }
        let mut timeline = locked(&self.stage.timeline);
        timeline.note(match &error {
            None => "Sequence finished OK",
            Some(error) if error.kind == ErrorKind::Interrupted => "Sequence stopped",
            Some(_) => "Sequence failed",
        });
        let summary = format!("{}..JobControl (@Coordinator): {}", sequence.name, timeline.summary().trim_end());
        drop(timeline);
        self.diary.enter(LogEntry::new(EventKind::Info, JOB_CONTROL, summary));
        let is_restartable = sequence.has_checkpoints && !self.machine.is_complete();
        let advise = |error: Error| match error.help {
            None if is_restartable => {
                error.help("the next run goes on from here, and `--fresh` starts from the beginning")
            }
            _ => error,
        };
        let status = if error.is_none() { Status::Succeeded } else { Status::Failed };
        Report { status, error: error.map(advise), is_restartable, ..self.report() }
    }
}
