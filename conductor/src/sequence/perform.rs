//! Performing one turn, on a thread of its own. Its checkpoint is written before anyone hears that it has ended.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc::UnboundedSender;
use tutti_connectors::Script;
use tutti_expr::Run;
use tutti_record::{Error, ErrorKind, Result, secrets};
use tutti_score::sequence::{Action, Activity, FIELD_MARK, OnFailure, Passes, Scope, Sequence, Task, Values, Wait};

use super::timeline::Timeline;
use super::turn::{Checkpoint, Ending, Order, Outcome, Turn};
use super::{Callee, mail, wait};
use crate::operations::Controller;
use crate::{EventKind, LogEntry};

/// Of what a command prints. A value must fit into the environment of the next.
const MAX_OUTPUT_BYTES: usize = 100 << 10;
/// `DSJE.TIMEOUT`.
const TIMED_OUT: &str = "-14";

pub enum News {
    Log(LogEntry),
    /// The turn's job has this run.
    Run(Turn, u64),
    Ended {
        turn: Turn,
        ending: Ending,
        conditions: Vec<bool>,
        is_resumed: bool,
    },
}

/// What the turns of a run share.
pub struct Stage<'a> {
    pub sequence: &'a Sequence,
    pub controller: &'a Controller,
    pub callees: &'a BTreeMap<String, Result<Callee>>,
    pub run: Run,
    /// For its jobs, if it is traced.
    pub trace_parent: Option<String>,
    pub news: UnboundedSender<News>,
    pub timeline: Mutex<Timeline>,
    /// The last run of each job that has ended, by `job` and by `job.invocation`.
    pub children: Mutex<BTreeMap<String, u64>>,
    pub ends_waits: AtomicBool,
    pub is_stopping: AtomicBool,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn values<const N: usize>(entries: [(&str, String); N]) -> Values {
    entries.map(|(name, value)| (name.to_owned(), value)).into()
}

pub fn unless(flag: &AtomicBool) -> Result<()> {
    if flag.load(Ordering::SeqCst) { Err(Error::new(ErrorKind::Interrupted, "it was stopped")) } else { Ok(()) }
}

pub struct Performer<'a> {
    pub stage: &'a Stage<'a>,
    pub order: &'a Order,
    pub activity: &'a Activity,
    /// As the turn begins, with those that begin beside it.
    pub jobs_running: usize,
}

impl Performer<'_> {
    pub fn perform(&self) {
        let (sequence, turn) = (self.stage.sequence, &self.order.turn);
        let (mut ending, is_resumed) = self.act().unwrap_or_else(|error| match error.kind {
            ErrorKind::Interrupted => (Ending { outcome: Outcome::Stopped, ..Ending::default() }, false),
            _ => (Ending::exception(error), false),
        });
        ending.values.insert("status".into(), ending.outcome.name().into());
        let conditions = self.conditions(&ending).unwrap_or_else(|error| {
            // A condition often cannot be evaluated just because the activity failed.
            if ending.error.is_none() {
                ending = Ending { values: ending.values.clone(), ..Ending::exception(error.context("in a trigger")) };
            }
            sequence.conditions_after(turn.activity).map(|when| when.is_none()).collect()
        });
        self.tell(News::Ended { turn: turn.clone(), ending, conditions, is_resumed });
    }

    pub fn tell(&self, news: News) {
        // The run outlasts its turns.
        let _ = self.stage.news.send(news);
    }

    pub fn log(&self, kind: EventKind, id: &str, message: impl Into<String>) {
        self.tell(News::Log(LogEntry { stage: self.activity.name.text.clone(), ..LogEntry::new(kind, id, message) }));
    }

    fn scope(&self) -> Result<Scope<'_>> {
        let run = &self.stage.controller.run;
        let macros = [
            ("DSJobInvocationId", run.invocation.clone()),
            ("DSJobWaveNo", run.wave.to_string()),
            ("DSJobController", run.controller.clone().unwrap_or_default()),
            ("DSProjectName", run.project.clone()),
        ];
        let mut scope = Scope::new(self.stage.sequence, self.stage.run.clone(), &macros, Some(self))?;
        self.order.known.iter().for_each(|(activity, values)| scope.learn(*activity, values));
        Ok(scope)
    }

    fn warn_of(&self, scope: &Scope) {
        scope.take_warnings().into_iter().for_each(|text| self.log(EventKind::Warning, "sequence.expression", text));
    }

    fn conditions(&self, ending: &Ending) -> Result<Vec<bool>> {
        let (sequence, number) = (self.stage.sequence, self.order.turn.activity);
        let mut scope = self.scope()?;
        scope.learn(number, &ending.values);
        let fitting = self.activity.next.iter().map(|&(target, index)| &sequence.activities[target].after[index]);
        let holds = fitting.map(|trigger| match &trigger.when {
            Some(when) if ending.outcome != Outcome::Stopped && ending.outcome.may_fire(trigger.on) => {
                scope.holds(when)
            }
            when => Ok(when.is_none()),
        });
        let conditions = holds.collect();
        self.warn_of(&scope);
        conditions
    }

    /// Also says whether an earlier run did the work.
    fn act(&self) -> Result<(Ending, bool)> {
        let (ending, is_resumed) = match &self.order.earlier {
            Some(Checkpoint::Succeeded(ending)) => {
                self.remember(ending);
                return Ok((ending.clone(), true));
            }
            Some(Checkpoint::Failed { ending, stands: true }) => {
                self.remember(ending);
                return Ok((
                    Ending {
                        error: Some(Error::failed("that was in an earlier run, which went on from it")),
                        ..ending.clone()
                    },
                    true,
                ));
            }
            _ if self.stage.controller.start.resuming.skip.contains(&self.activity.name.text) => {
                // Only those that the activity has are read.
                let values = values([("return_value", "0".into()), ("status_code", "1".into()), ("rows", "0".into())]);
                (Ending { values, ..Ending::default() }, true)
            }
            Some(Checkpoint::Started { key }) if let Some(ending) = self.earlier_run(key)? => (ending, true),
            Some(Checkpoint::Failed { ending: Ending { run: Some(run), .. }, .. }) => {
                self.check_may_repeat(*run)?;
                (self.work()?, false)
            }
            _ => (self.work()?, false),
        };
        self.keep(&ending).map(|()| (ending, is_resumed))
    }

    /// A secret is never stored, and a later activity must not get its mask instead. So such a turn is done again.
    fn keep(&self, ending: &Ending) -> Result<()> {
        let mut kept = ending.clone();
        kept.values.values_mut().for_each(secrets::mask_in_place);
        let has_lost = |name: &str| kept.values.get(name) != ending.values.get(name);
        let is_left_out = match (&self.activity.action, &ending.passes) {
            (_, Some(Passes::List(values))) => values.iter().any(|value| secrets::mask(value) != *value),
            (Action::Variables(_) | Action::WaitForFile(_), _) => kept.values != ending.values,
            _ => self.activity.is_result_read && (has_lost("output") || has_lost("return_value")),
        };
        // Outside a loop, DataStage tries every failure again.
        let may_stand = self.activity.on_failure == OnFailure::Continue
            && !(self.stage.sequence.is_classic() && self.order.turn.pass.is_empty());
        match ending.outcome {
            Outcome::Ok | Outcome::Warning if !is_left_out => self.record(&Checkpoint::Succeeded(kept)),
            Outcome::Failed if may_stand => self.record(&Checkpoint::Failed { ending: kept, stands: false }),
            _ => Ok(()),
        }
    }

    pub fn record(&self, checkpoint: &Checkpoint) -> Result<()> {
        let Controller { run, operations, .. } = self.stage.controller;
        if self.order.is_recorded {
            let text = serde_json::to_string(checkpoint).map_err(Error::internal)?;
            operations.set_checkpoint(&run.instance(), &self.order.turn.name(self.stage.sequence), &text)?;
        }
        Ok(())
    }

    fn work(&self) -> Result<Ending> {
        let mut scope = self.scope()?;
        let task = scope.task(self.activity);
        self.warn_of(&scope);
        let ended = |values, error: Option<Error>| {
            let outcome = if error.is_some() { Outcome::Failed } else { Outcome::Ok };
            Ending { outcome, values, error, ..Ending::default() }
        };
        Ok(match task? {
            Task::Job(call) => self.job(call)?,
            Task::Command { script, program } => {
                let (status, output, failure) = self.shell(script, &[])?;
                ended(values([("command", program), ("return_value", status.to_string()), ("output", output)]), failure)
            }
            Task::Wait(wait) => match self.wait(&wait)? {
                Ok(files) => ended(values([("return_value", "0".into()), ("files", files)]), None),
                Err(error) => ended(values([("return_value", TIMED_OUT.into())]), Some(error)),
            },
            Task::Mail(letter) => {
                let status = locked(&self.stage.timeline).summary();
                let failure = mail::send(&letter, &status).err();
                ended(values([("return_value", u8::from(failure.is_some()).to_string())]), failure)
            }
            Task::Loop(passes) => Ending { passes: Some(passes), ..Ending::default() },
            Task::Terminate(message) if message.is_empty() => {
                ended(Values::new(), Some(Error::failed("the sequence was terminated")))
            }
            Task::Terminate(message) => ended(Values::new(), Some(Error::failed(message))),
            Task::Done { mut values, failure } => {
                values.extend(self.order.given.clone());
                ended(values, failure)
            }
        })
    }

    fn wait(&self, wait: &Wait) -> Result<Result<String>> {
        self.log(EventKind::Info, "sequence.activity", format!("waiting for {}", wait.paths.join(", ")));
        let files = wait::wait_for(wait, !self.stage.sequence.is_classic(), &|| unless(&self.stage.ends_waits))?;
        Ok(files.map(|files| files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>().join("\n")))
    }

    /// Returns the command's status, its output and its failure.
    pub fn shell(&self, mut script: Script, input: &[u8]) -> Result<(i32, String, Option<Error>)> {
        script.environment.splice(0..0, self.scope()?.environment()?);
        let captured = script.capture(input, MAX_OUTPUT_BYTES, &|| unless(&self.stage.is_stopping))?;
        let text = String::from_utf8_lossy(&captured.output);
        let lines: Vec<&str> = text.lines().collect();
        let said: Vec<&str> = lines.iter().copied().chain(captured.last_messages.iter().map(String::as_str)).collect();
        if !said.is_empty() {
            self.log(EventKind::Info, "sequence.output", said.join("\n"));
        }
        let output = if captured.output.len() > MAX_OUTPUT_BYTES {
            let too_long = format!("{} printed more than the limit of {} KiB", script.name, MAX_OUTPUT_BYTES >> 10);
            if self.activity.is_result_read || !input.is_empty() {
                return Err(Error::failed(too_long).help("write it to a file instead"));
            }
            String::new()
        } else if self.stage.sequence.is_classic() && input.is_empty() {
            lines.iter().map(|line| format!("{line}{FIELD_MARK}")).collect()
        } else {
            lines.join("\n")
        };
        Ok((captured.status, output, captured.failure))
    }
}
