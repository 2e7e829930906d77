//! The changes of one run, from its admission to its end.

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};
use tutti_record::{Error, ErrorKind, Reason, Result};
use tutti_score::{ParameterValue, Retention, SourceFile};

use super::{
    History, Instance, Mode, RunStatus, Stored, Summary, events, integer, json, listing, now, parsed, retention,
};
use crate::operations::Start;
use crate::{EventKind, LogEntry, Report};

/// Holds no secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NewRun {
    pub instance: Instance,
    pub start: Start,
    pub is_sequence: bool,
    pub user: String,
    pub memory: u64,
    pub retention: Retention,
}

/// What a run was made of. Its secrets are masked.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Definition {
    pub start: Start,
    pub parameters: Vec<ParameterValue>,
    /// The job's text, and then that of its containers and included files.
    pub sources: Vec<SourceFile>,
}

pub enum Admission {
    New(u64),
    /// An earlier run has the same key.
    Repeated(u64),
}

impl History {
    /// Adds a run as queued, unless the past of its job stands in its way. `claim` is called before others can see it.
    pub fn add(&mut self, run: &NewRun, claim: &mut dyn FnMut(u64) -> Result<()>) -> Result<Admission> {
        let mut refusal = None;
        let admitted = self.write(true, |change| {
            if let Some(earlier) = listing::with_key(change, run.start.key.as_deref())? {
                return Ok(Admission::Repeated(earlier.id));
            }
            refusal = obstacle(change, run)?;
            if refusal.is_none() {
                let id = insert(change, run)?;
                refusal = claim(id).err();
                if refusal.is_none() {
                    return Ok(Admission::New(id));
                }
            }
            Err(rusqlite::Error::QueryReturnedNoRows)
        });
        refusal.map_or_else(|| admitted, Err)
    }

    /// Clears a failure, and the checkpoints of a sequence. It is recorded as a run of its own.
    pub fn reset(&mut self, instance: &Instance, user: &str, retention: Retention) -> Result<u64> {
        let start = Start { mode: Mode::Reset, exclusive: true, ..Start::default() };
        let mut run = NewRun { instance: instance.clone(), start, user: user.into(), retention, ..NewRun::default() };
        self.write(true, |change| {
            if let Some(refusal) = obstacle(change, &run)? {
                return Ok(Err(refusal));
            }
            run.is_sequence = listing::last(change, instance)?.is_some_and(|last| last.is_sequence);
            let id = insert(change, &run)?;
            let query =
                "UPDATE runs SET status = 'succeeded', arguments = '[]', started = ?1, ended = ?1 WHERE id = ?2";
            change.execute(query, [now(), integer(id)])?;
            super::checkpoints::clear(change, instance)?;
            let entry = |words| LogEntry::new(EventKind::Reset, "run.reset", format!("{words} Job {instance}."));
            events::append(change, id, &["Resetting", "Finished Resetting"].map(entry))?;
            retention::apply(change, &listing::one(change, id)?).map(|()| Ok(id))
        })?
    }

    /// The run's process has loaded its job.
    pub fn begin(&mut self, run: u64, process_id: u32, definition: &Definition) -> Result<()> {
        let sources = json(&definition.sources);
        let hash = xxhash_rust::xxh3::xxh3_128(sources.as_bytes()).to_be_bytes();
        self.write(false, |change| {
            let query = "UPDATE runs SET status = 'running', attempts = 1, process_id = ?, started = ? WHERE id = ? AND started IS NULL
                         AND ended IS NULL";
            if change.execute(query, params![process_id, now(), integer(run)])? == 0 {
                return Ok(());
            }
            change.execute("INSERT OR IGNORE INTO texts (hash, sources) VALUES (?, ?)", params![hash, sources])?;
            change.execute(
                "INSERT INTO definitions SELECT ?, id, ?, ? FROM texts WHERE hash = ?",
                params![integer(run), json(&definition.start), json(&definition.parameters), hash],
            )?;
            let summary = listing::one(change, run)?;
            let verb = if summary.mode == Mode::Validate { "Validating" } else { "Starting" };
            let mut message = format!("{verb} Job {}.", summary.instance());
            // A value must not pass for a line of its own.
            let line = |own: &ParameterValue| format!("\n{} = {}", own.exported_name(), own.value.replace(char::is_control, " "));
            message.extend(definition.parameters.iter().map(line));
            events::append(change, run, &[LogEntry::new(EventKind::Started, "run.started", message)])
        })
    }

    pub fn begin_attempt(&mut self, run: u64, attempt: u32) -> Result<()> {
        self.update("attempts = ?2", run, attempt).map(drop)
    }

    /// Whether the run had not ended.
    fn update(&mut self, setting: &str, run: u64, value: impl rusqlite::ToSql) -> Result<bool> {
        let query = format!("UPDATE runs SET {setting} WHERE id = ?1 AND ended IS NULL");
        self.write(false, |change| Ok(change.execute(&query, params![integer(run), value])? > 0))
    }

    pub fn set_user_status(&mut self, run: u64, text: &str) -> Result<bool> {
        self.update("user_status = ?2", run, text)
    }

    /// Whether the request is taken. If so, the run can no longer decide to commit.
    pub fn ask_to_stop(&mut self, run: u64, reason: &str) -> Result<bool> {
        let query =
            "UPDATE runs SET stop_reason = coalesce(stop_reason, ?) WHERE id = ? AND ended IS NULL AND can_stop";
        self.write(false, |change| Ok(change.execute(query, params![reason, integer(run)])? > 0))
    }

    pub fn stop_reason(&self, run: u64) -> Result<Option<String>> {
        self.connection
            .query_row("SELECT stop_reason FROM runs WHERE id = ?", [integer(run)], |row| row.get(0))
            .stored()
    }

    /// Its commit is over, and what follows can be stopped.
    pub fn begin_after(&mut self, run: u64) -> Result<()> {
        self.update("can_stop = ?2", run, true).map(drop)
    }

    /// `report` has the run's stages, targets and counts so far, in case it leaves no other.
    pub fn plan(&mut self, run: u64, report: &Report) -> Result<()> {
        self.write(false, |change| store_report(change, run, report))
    }

    /// Whether the run may commit. `report` is what it will have once its commit is done.
    pub fn decide(&mut self, run: u64, report: &Report) -> Result<bool> {
        self.write(true, |change| {
            let query = "UPDATE runs SET status = 'committing', can_stop = 0
                         WHERE id = ? AND ended IS NULL AND stop_reason IS NULL";
            let is_allowed = change.execute(query, [integer(run)])? > 0;
            if is_allowed { store_report(change, run, report).map(|()| true) } else { Ok(false) }
        })
    }

    /// Also removes runs that are past their time.
    pub fn end(&mut self, run: u64, report: &Report, has_crashed: bool) -> Result<()> {
        let status = match report.error.as_ref().map(|error| error.kind) {
            None => RunStatus::Succeeded,
            Some(ErrorKind::Interrupted) => RunStatus::Stopped,
            Some(_) => RunStatus::Failed,
        };
        self.write(true, |change| {
            store_report(change, run, report)?;
            let query = "UPDATE runs SET status = ?, ended = ?, error = ?, crashed = ?, process_id = NULL
                         WHERE id = ? AND ended IS NULL";
            let (error, has_crashed) = (report.error.as_ref().map(json), has_crashed && status == RunStatus::Failed);
            if change.execute(query, params![status.name(), now(), error, has_crashed, integer(run)])? == 0 {
                return Ok(());
            }
            let summary = listing::one(change, run)?;
            // At once, so that no crash can leave a finished sequence with checkpoints, or an unfinished one without.
            if status == RunStatus::Succeeded && !report.activities.is_empty() && !report.is_restartable {
                super::checkpoints::clear(change, &summary.instance())?;
            }
            events::append(change, run, &super::tallies::of(change, &summary, report)?)?;
            events::append(change, run, &last_words(&summary, report))?;
            retention::apply(change, &summary)
        })?;
        self.fold();
        Ok(())
    }

    /// Without its log. Until the run has ended, it is only provisional.
    pub fn report(&self, run: u64) -> Result<Option<Report>> {
        let found =
            self.connection.query_row("SELECT report FROM reports WHERE run = ?", [integer(run)], |row| row.get(0));
        found.optional().stored()?.map(|text: String| parsed(&text)).transpose()
    }

    /// `None` for a run that never loaded its job.
    pub fn definition(&self, run: u64) -> Result<Option<Definition>> {
        let query = "SELECT start, parameters, sources FROM definitions JOIN texts ON texts.id = text WHERE run = ?";
        let found = self.connection.query_row(query, [integer(run)], |row| <(String, String, String)>::try_from(row));
        let Some((start, parameters, sources)) = found.optional().stored()? else { return Ok(None) };
        Ok(Some(Definition { start: parsed(&start)?, parameters: parsed(&parameters)?, sources: parsed(&sources)? }))
    }
}

fn obstacle(history: &Connection, NewRun { instance, start, .. }: &NewRun) -> rusqlite::Result<Option<Error>> {
    let is_own = |run: &Summary| run.instance() == *instance;
    if start.exclusive
        && let Some(run) = listing::unfinished(history)?.into_iter().find(is_own)
    {
        let error = Error::failed(format!("{instance} is already running, as run {}", run.id));
        return Ok(Some(error.help("wait for it, stop it, or use another invocation id").because(Reason::Running)));
    }
    let last = if start.needs_reset { listing::last(history, instance)? } else { None };
    match last.filter(|last| matches!(last.status, RunStatus::Failed | RunStatus::Stopped)) {
        Some(last) if !super::checkpoints::any(history, instance)? => {
            let error =
                Error::failed(format!("{instance} must be reset, since run {} {}", last.id, last.status.name()));
            Ok(Some(error.because(Reason::NeedsReset)))
        }
        _ => Ok(None),
    }
}

fn insert(change: &Connection, run: &NewRun) -> rusqlite::Result<u64> {
    let (Instance { project, job, invocation }, start) = (&run.instance, &run.start);
    let query = "INSERT INTO jobs (project, job, waves) VALUES (?, ?, 1)
                 ON CONFLICT DO UPDATE SET waves = waves + 1 RETURNING waves";
    let wave: i64 = change.query_row(query, [project, job], |row| row.get(0))?;
    let parent = start.parent.map(|parent| listing::one(change, parent).optional()).transpose()?.flatten();
    change.execute(
        "INSERT INTO runs (key, project, job, invocation, wave, mode, is_sequence, parent, controller, user, directory,
                           arguments, memory, status, submitted, keep_days, keep_runs)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?, ?, ?)",
        params![
            start.key,
            project,
            job,
            invocation,
            wave,
            start.mode.name(),
            run.is_sequence,
            start.parent.map(integer),
            parent.as_ref().map(|parent| parent.instance().to_string()),
            parent.as_ref().map_or(&run.user, |parent| &parent.user),
            start.directory.as_deref().map(|path| path.to_string_lossy()).unwrap_or_default(),
            json(&start.arguments()),
            integer(run.memory),
            now(),
            run.retention.days,
            run.retention.runs,
        ],
    )?;
    let id = change.last_insert_rowid();
    change.execute("REPLACE INTO instances VALUES (?, ?, ?, ?)", params![id, project, job, invocation])?;
    retention::make_way(change, project, job)?;
    Ok(id as u64)
}

fn store_report(change: &Connection, run: u64, report: &Report) -> rusqlite::Result<()> {
    let mut report = serde_json::json!(report);
    report["log"] = serde_json::json!([]);
    let query = "REPLACE INTO reports SELECT id, ? FROM runs WHERE id = ? AND ended IS NULL";
    change.execute(query, params![report.to_string(), integer(run)]).map(drop)
}

fn last_words(run: &Summary, report: &Report) -> Vec<LogEntry> {
    let cause = |error: &Error| {
        let entry = LogEntry::new(EventKind::Fatal, "run.failed", error.one_line());
        LogEntry { stage: error.stage.clone().unwrap_or(entry.stage.clone()), ..entry }
    };
    let message = match (run.status, run.mode, run.instance()) {
        (RunStatus::Succeeded, Mode::Validate, job) => format!("Finished Validating Job {job}."),
        (RunStatus::Succeeded, _, job) => format!("Finished Job {job}."),
        (_, _, job) => format!("Job {job} aborted."),
    };
    let causes = report.other_errors.iter().chain(&report.error).map(cause);
    causes.chain([LogEntry::new(EventKind::Started, "run.ended", message)]).collect()
}
