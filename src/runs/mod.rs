//! `tutti runs`.

mod asking;
mod show;

use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use tutti_conductor::EventKind;
use tutti_conductor::history::{Filter, Instance, LogFilter, Purge, RunStatus};
use tutti_conductor::launch::seconds;
use tutti_conductor::operations::Operations;
use tutti_project::Values;
use tutti_record::{Error, Result, inputs};

pub use asking::Asking;
pub use show::{follow, parameter_table};

use crate::terminal::{self, Sources};
use crate::{Failure, project};

#[derive(Args)]
pub struct Runs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    asking: Asking,
}

#[derive(Args)]
struct Narrowing {
    /// Only of this project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Only of this job
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Only with this invocation id
    #[arg(long, value_name = "ID")]
    invocation: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// List runs, newest first
    List {
        #[command(flatten)]
        narrowing: Narrowing,
        /// Only those with this status
        #[arg(long, value_parser = RunStatus::ALL.map(RunStatus::name))]
        status: Option<String>,
        /// Only those that this run of a sequence started
        #[arg(long, value_name = "RUN")]
        parent: Option<u64>,
        /// Only those with lower numbers
        #[arg(long, value_name = "RUN")]
        before: Option<u64>,
        /// At most this many
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u64,
    },
    /// List the last run of each job and invocation id
    Status {
        /// Only of this job
        job: Option<String>,
        /// Only of this project
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
    },
    /// Show a run as it stands, with its parameters and log
    Show {
        /// The run's number, as `tutti runs list` shows it
        run: u64,
    },
    /// Print the text of a run's job, exactly as it ran but for secrets
    Source {
        /// The run's number, as `tutti runs list` shows it
        run: u64,
    },
    /// Follow a run to its end, and exit as it did
    Follow {
        /// The run's number, as `tutti runs list` shows it
        run: u64,
        /// How long to wait for a conductor that has gone away
        #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
        reconnect: Duration,
    },
    /// Stop a run, or take it out of the queue, and wait until it has ended
    Stop {
        /// The run's number, as `tutti runs list` shows it
        run: u64,
    },
    /// Start a run again as it was started, and follow it
    Rerun {
        /// The run's number, as `tutti runs list` shows it
        run: u64,
        #[command(flatten)]
        values: Values,
        /// Print the new run's number and return
        #[arg(long)]
        detach: bool,
    },
    /// Clear a job's failure, and a sequence's checkpoints
    Reset {
        /// The job's name
        job: String,
        /// [default: the one that the current directory is in]
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// The invocation id, if the job has several
        #[arg(long, value_name = "ID", default_value = "", hide_default_value = true)]
        invocation: String,
    },
    /// Print or search the log of a run, a job or everything
    Log(Search),
    /// Give a run that is going a status text, which its sequence and `dsjob` can read
    UserStatus {
        /// The text to look for
        text: String,
        /// A run's own commands need not say
        #[arg(long, env = "TUTTI_RUN")]
        run: u64,
    },
    /// Print the last value that KeyMgtGetNextValue has given for a name
    Counter {
        name: String,
        /// Make later values greater than this one. It never lowers the counter
        #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
        after: u64,
        /// [default: the one that the current directory is in]
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
    },
    /// Remove runs now, with their logs
    #[command(group = clap::ArgGroup::new("limit").required(true).multiple(true))]
    Purge {
        #[command(flatten)]
        narrowing: Narrowing,
        /// Keep the newest N of each job and invocation id
        #[arg(long, value_name = "N", group = "limit")]
        keep_runs: Option<u32>,
        /// Keep those that ended in the last N days
        #[arg(long, value_name = "N", group = "limit")]
        keep_days: Option<u32>,
    },
}

#[derive(Args)]
struct Search {
    run: Option<u64>,
    #[command(flatten)]
    narrowing: Narrowing,
    /// Only entries of these kinds
    #[arg(long, value_delimiter = ',', value_parser = EventKind::ALL.map(EventKind::name))]
    kind: Vec<String>,
    /// Only entries with this message id; * stands for any text
    #[arg(long)]
    id: Option<String>,
    /// Only entries of this stage
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Only entries that hold this text, in any case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only entries since then, such as 2026-03-01, '2026-03-01 22:00' or 12h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<i64>,
    /// Only the last N entries [default: all of a run's, or else 1000]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

fn moment(text: &str) -> Result<i64, &'static str> {
    let now = jiff::ZonedDateTime::now();
    let local = || text.parse::<jiff::civil::DateTime>()?.to_zoned_datetime(now.time_zone().clone());
    let ago = || now.checked_sub(text.parse::<jiff::Span>()?.abs());
    let found = text.parse::<jiff::Timestamp>().or_else(|_| local().or_else(|_| ago()).map(|then| then.timestamp()));
    found.map(|then| then.as_microsecond()).map_err(|_| "write a date, a date and time, or a span such as 12h or 3d")
}

impl Runs {
    pub fn execute(mut self) -> Result<(), Failure> {
        match &self.action {
            Action::Follow { reconnect, .. } => self.asking.reconnect = *reconnect,
            Action::Rerun { .. } => self.asking.reconnect = Duration::from_secs(120),
            Action::UserStatus { .. } if self.asking.is_local() => {
                self.asking.conductor =
                    inputs::setting("TUTTI_RUN_CONDUCTOR").map(|own| own.to_string_lossy().into_owned());
            }
            _ => {}
        }
        let (operations, asking) = (self.asking.operations()?, &self.asking);
        match self.action {
            Action::List { narrowing: Narrowing { project, job, invocation }, status, parent, before, limit } => {
                let status = status.as_deref().map(RunStatus::named).transpose()?;
                let filter = Filter { project, job, invocation, status, parent, before, ..Filter::default() };
                asking.print_all(&operations.list(&filter, limit)?, show::runs)
            }
            Action::Status { job, project } => {
                asking.print_all(&operations.latest_in(project.as_deref(), job.as_deref())?, show::runs)
            }
            Action::Show { run } => show::run(&operations, run, asking.json),
            Action::Source { run } => {
                let sources = operations.definition(run)?.sources;
                if sources.is_empty() {
                    return Err(Error::invalid(format!("run {run} has not loaded a job")).into());
                }
                asking.print_all(&sources, show::sources)
            }
            Action::Follow { run, .. } => follow_to_exit(&operations, run, asking.json),
            Action::Stop { run } => {
                operations.stop(run)?;
                asking.print(&operations.wait(run)?, |ended| format!("run {run} {}\n", ended.status.name()))
            }
            Action::Rerun { run, values, detach } => match operations.rerun(run, values.read()?)? {
                again if detach && asking.json => asking.print(&again, |_| String::new()),
                again if detach => terminal::print_run_number(again.id),
                again => follow_to_exit(&operations, again.id, asking.json),
            },
            Action::Reset { job, project, invocation } => {
                let instance = Instance { project: or_current(project)?, job, invocation };
                if operations.status(&instance)?.last.is_none() {
                    let error = Error::invalid(format!("{instance} has no run to reset"));
                    return Err(error.help("`tutti runs status` shows each job's project and last run").into());
                }
                asking.print(&operations.reset(&instance)?, |_| {
                    format!("{} is reset\n", terminal::harmless(&instance.to_string()))
                })
            }
            Action::Log(Search { run, narrowing, kind, id, stage, search, since, limit }) => {
                let (Narrowing { project, job, invocation }, text) = (narrowing, search);
                let kinds = kind.iter().map(|name| EventKind::named(name)).collect::<Result<_>>()?;
                let (from, to, newest) = (None, None, true);
                let filter =
                    LogFilter { run, project, job, invocation, kinds, id, stage, text, since, from, to, newest };
                let limit = limit.unwrap_or(if run.is_some() { u64::MAX } else { 1000 });
                asking.print_all(&operations.log(&filter, limit)?, show::events)
            }
            Action::UserStatus { text, run } => Ok(operations.set_user_status(run, &text)?),
            Action::Counter { name, after, project } => {
                let (project, change) = (or_current(project)?, tutti_conductor::history::Counting::Pass(after));
                let last = operations.count(&project, &name, change)?;
                asking.print(&json!({"project": project, "counter": name, "last": last}), |_| format!("{last}\n"))
            }
            Action::Purge { narrowing: Narrowing { project, job, invocation }, keep_runs, keep_days } => {
                let removed = operations.purge(&Purge { project, job, invocation, keep_runs, keep_days })?;
                asking.print(&json!({ "removed": removed }), |_| format!("runs removed: {removed}\n"))
            }
        }
    }
}

/// Outside any project it is empty.
fn or_current(project: Option<String>) -> Result<String> {
    project.map_or_else(|| Ok(project::current()?.unwrap_or_default().name), Ok)
}

fn follow_to_exit(operations: &Operations, run: u64, as_json: bool) -> Result<(), Failure> {
    let report = if as_json { show::follow_as_json(operations, run)? } else { follow(operations, run)? };
    Sources::default().show_errors_of(&report)
}
