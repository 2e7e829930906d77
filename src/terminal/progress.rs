//! A run as it goes, and its summary.

use std::collections::BTreeSet;
use std::time::Instant;

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use tutti_conductor::history::Mode;
use tutti_conductor::sequence::{JOB_CONTROL, Outcome};
use tutti_conductor::{Audience, LogEntry, Report, StageReport, Status};

use super::{harmless, say};

/// More than this would not fit a terminal while it is redrawn.
const MAX_LIVE_STAGES: usize = 20;

pub struct Display {
    /// Draws nothing unless standard error is a terminal.
    live: ProgressBar,
    started: Instant,
}

impl Display {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{msg}{spinner} {prefix}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self { live: ProgressBar::new_spinner().with_style(style), started: Instant::now() }
    }

    pub fn conclude(self, report: &Report, mode: Mode) {
        self.live.finish_and_clear();
        match (mode, &report.error) {
            (Mode::Validate, None) => say(&format!("{} is valid. No rows were moved.\n", harmless(&report.job))),
            _ => say(&summary(report)),
        }
    }

    pub fn show(&mut self, entry: &LogEntry) {
        // Those repeat other entries, for the scripts that read the log.
        if entry.id != JOB_CONTROL {
            self.live.suspend(|| say(&log_line(entry)));
        }
    }

    pub fn status(&mut self, status: &str) {
        self.live.set_prefix(status.to_owned());
        self.live.tick();
    }
}

/// Empty for a run that failed before it had a plan.
pub fn summary(report: &Report) -> String {
    if !report.activities.is_empty() {
        let how = if report.status == Status::Succeeded { "succeeded in" } else { "failed after" };
        let resumes =
            if report.is_restartable && report.error.is_none() { " Its next run resumes at the failure." } else { "" };
        return format!("{} {how} {:.2} s.{resumes}\n", harmless(&report.job), report.seconds);
    } else if report.nodes == 0 {
        return String::new();
    }
    let mut text = if report.status == Status::Succeeded || report.stages.iter().any(|stage| stage.rejected > 0) {
        table(&report.stages)
    } else {
        String::new()
    };
    let paths = |wanted: fn(bool, bool) -> bool| {
        let targets = report.targets.iter().filter(|target| wanted(target.immediate, target.committed));
        let named = targets.map(|target| match &target.host {
            Some(host) => format!("{} on {host}", target.path),
            None => target.path.clone(),
        });
        harmless(&named.collect::<Vec<_>>().join(", "))
    };
    let (job, nodes) = (harmless(&report.job), tutti_record::counted(report.nodes, "node"));
    let mut notes = vec![("Wrote", paths(|_, committed| committed))];
    if report.status == Status::Succeeded {
        text += &format!("{job} succeeded in {:.2} s on {nodes}.", report.seconds);
    } else {
        text += &format!("{job} failed after {:.2} s on {nodes}.", report.seconds);
        notes.push(("Unchanged:", paths(|immediate, committed| !immediate && !committed)));
        notes.push(("Rows may already have reached", paths(|immediate, _| immediate)));
    }
    notes.extend(report.dropped_rows.as_deref().map(|directory| ("Dropped rows are in", harmless(directory))));
    let spilled: u64 = report.stages.iter().map(|stage| stage.spilled_bytes).sum();
    notes.extend((spilled > 0).then(|| ("Spilled", HumanBytes(spilled).to_string())));
    let warners = report.log.iter().filter(|entry| entry.is_warning() && !entry.stage.is_empty());
    let warners = BTreeSet::from_iter(warners.map(|entry| entry.stage.as_str()));
    notes.push(("Warnings came from", harmless(&Vec::from_iter(warners).join(", "))));
    text.extend(notes.iter().filter(|(_, what)| !what.is_empty()).map(|(note, what)| format!(" {note} {what}.")));
    text + "\n"
}

pub fn log_line(entry: &LogEntry) -> String {
    harmless(&format!("{}{}: {}", if entry.is_warning() { "warning: " } else { "" }, entry.stage, entry.message)) + "\n"
}

impl Audience for Display {
    fn log(&mut self, entry: &LogEntry) {
        // Whoever has the job's text shows the planner's warnings with it.
        if entry.id != LogEntry::OF_PLAN {
            self.show(entry);
        }
    }

    fn progress(&mut self, Report { stages, activities, .. }: &Report) {
        if !activities.is_empty() {
            let running = activities.iter().filter(|own| own.outcome == Outcome::Running).take(MAX_LIVE_STAGES);
            return self.status(&running.map(|own| harmless(&own.name)).collect::<Vec<_>>().join(", "));
        }
        let seconds = self.started.elapsed().as_secs_f64();
        let busiest = stages.iter().map(|stage| stage.rows_in).max().unwrap_or(0);
        self.live.set_prefix(format!("{seconds:.1} s, {} rows/s", HumanCount((busiest as f64 / seconds) as u64)));
        self.live.set_message(table(&stages[..stages.len().min(MAX_LIVE_STAGES)]));
        self.live.tick();
    }
}

pub fn table(stages: &[StageReport]) -> String {
    let row = |stage: &StageReport| {
        let count = |rows: u64| HumanCount(rows).to_string();
        let unless_zero = |rows: u64| if rows == 0 { String::new() } else { count(rows) };
        [
            harmless(&stage.name),
            count(stage.rows_in),
            count(stage.rows_out),
            unless_zero(stage.rejected),
            unless_zero(stage.filtered),
        ]
    };
    let rows: Vec<_> = [["stage", "in", "out", "rejected", "filtered"].map(String::from)]
        .into_iter()
        .chain(stages.iter().map(row))
        .collect();
    super::table::aligned(&rows, 1)
}
