//! Runs and their logs, for people.

use bytesize::ByteSize;
use serde_json::json;
use tutti_conductor::history::{Event, LogFilter, Mode, RunStatus, Summary};
use tutti_conductor::operations::{Look, Operations};
use tutti_conductor::{Audience, Heard, LogEntry, Report};
use tutti_record::{Error, Result};
use tutti_score::{ParameterValue, SourceFile};

use crate::Failure;
use crate::terminal::{self, Display, facts, harmless, local_time, table};

const TIME: &str = "%F %T";

/// Shows a run as if this command were conducting it.
pub fn follow(operations: &Operations, run: u64) -> Result<Report> {
    let mut display = Display::new();
    let (summary, report) = operations.follow(run, |heard| match heard {
        Heard::Log(entry) => display.show(entry),
        Heard::Live(live) => display.progress(live),
        Heard::Run(summary) => display.status(&format!("run {run} is {}", summary.status.name())),
        Heard::Absence(error) => {
            display.show(&LogEntry::of_conductor(true, format!("{error}; waiting for it to return")));
        }
    })?;
    display.conclude(&report, summary.mode);
    Ok(report)
}

pub fn follow_as_json(operations: &Operations, run: u64) -> Result<Report, Failure> {
    let print = |line: serde_json::Value| terminal::print(format!("{line}\n"));
    let (summary, report) = operations.follow(run, |heard| match heard {
        Heard::Log(entry) => drop(print(json!({ "log": entry }))),
        Heard::Live(live) => drop(print(json!({ "stages": live.stages }))),
        Heard::Run(summary) => drop(print(json!(summary))),
        Heard::Absence(error) => terminal::warn(&format!("{error}; waiting for it to return")),
    })?;
    let mut shown = json!(summary);
    shown["report"] = json!(report);
    print(shown).map(|()| report)
}

pub fn run(operations: &Operations, run: u64, as_json: bool) -> Result<(), Failure> {
    let Look { summary, report, .. } = operations.look(run, u64::MAX)?;
    let events = operations.log(&LogFilter { run: Some(run), ..LogFilter::default() }, u64::MAX)?;
    let log: Vec<_> = events.into_iter().map(|event| event.entry).filter(|entry| !entry.is_milestone()).collect();
    let parameters = operations.definition(run)?.parameters;
    if as_json {
        let mut shown = json!(summary);
        (shown["parameters"], shown["log"], shown["report"]) = (json!(parameters), json!(log), json!(report));
        return terminal::print(format!("{shown}\n"));
    }
    let mut text = described(&summary) + &parameter_table(&parameters);
    text.extend(log.iter().map(terminal::log_line));
    text.extend(report.map(|report| match summary.status.is_final() {
        true => terminal::summary(&report),
        false => terminal::counts(&report.stages),
    }));
    terminal::print(text)
}

pub fn parameter_table(parameters: &[ParameterValue]) -> String {
    let row = |own: &ParameterValue| [own.name.clone(), own.value.clone(), own.origin.to_string()];
    if parameters.is_empty() { String::new() } else { table(["parameter", "value", "from"], parameters, row) }
}

fn submitted(run: &Summary) -> String {
    local_time(run.submitted.parse().map_or(0, jiff::Timestamp::as_microsecond), TIME)
}

fn took(run: &Summary) -> String {
    run.seconds().map(|seconds| format!("{seconds:.1} s")).unwrap_or_default()
}

fn status(run: &Summary) -> String {
    match (run.status, run.mode) {
        (RunStatus::Succeeded, Mode::Reset) => "reset",
        (RunStatus::Succeeded, Mode::Validate) => "validated",
        (RunStatus::Failed, _) if run.crashed => "crashed",
        (status, _) => status.name(),
    }
    .into()
}

fn unless_zero(count: u64) -> String {
    if count == 0 { String::new() } else { count.to_string() }
}

pub fn runs(runs: &[Summary]) -> String {
    table(["run", "job", "status", "attempts", "warnings", "submitted", "took", "user", "project"], runs, |run| {
        let (job, attempts, warnings) =
            (run.instance().to_string(), run.attempts.to_string(), unless_zero(run.warnings));
        let (user, project) = (run.user.clone(), run.project.clone());
        [run.id.to_string(), job, status(run), attempts, warnings, submitted(run), took(run), user, project]
    })
}

fn described(run: &Summary) -> String {
    let controller =
        run.parent.map(|parent| format!("run {parent}, of {}", run.controller.as_deref().unwrap_or("a sequence")));
    facts([
        ("run", run.id.to_string()),
        ("project", run.project.clone()),
        ("job", run.job.clone()),
        ("invocation", run.invocation.clone()),
        ("wave", run.wave.to_string()),
        ("status", status(run)),
        ("warnings", unless_zero(run.warnings)),
        ("user status", run.user_status.clone().unwrap_or_default()),
        ("submitted", format!("{} by {}", submitted(run), run.user)),
        ("started by", controller.unwrap_or_default()),
        (
            "command",
            if run.arguments.is_empty() { String::new() } else { format!("tutti {}", run.arguments.join(" ")) },
        ),
        ("directory", run.directory.clone()),
        ("memory", if run.memory == 0 { String::new() } else { format!("{} on each host", ByteSize(run.memory)) }),
        ("attempts", unless_zero(run.attempts.into())),
        ("took", took(run)),
        ("error", run.error.as_ref().map(Error::one_line).unwrap_or_default()),
    ])
}

pub fn events(events: &[Event]) -> String {
    table(["time", "run", "job", "kind", "id", "stage", "message"], events, |Event { run, job, entry, .. }| {
        let time = local_time(entry.time, TIME);
        let (kind, message) = (entry.kind.name().into(), entry.message.replace('\n', " | "));
        [time, run.to_string(), job.clone(), kind, entry.id.clone(), entry.stage.clone(), message]
    })
}

/// A job that is one file is printed as that file.
pub fn sources(sources: &[SourceFile]) -> String {
    let titled = |own: &SourceFile| format!("--- # {}\n{}\n", harmless(&own.name), own.text.trim_end());
    if let [only] = sources { only.text.clone() } else { sources.iter().map(titled).collect() }
}
