//! What routines can do in a run, and what they are told of it.

use serde_json::{Map, Value, json};
use tutti_connectors::Script;
use tutti_record::{Error, Result};
use tutti_score::sequence::{Caller, Stock};

use super::child::status_code;
use super::perform::{Performer, locked};
use crate::history::{Counting, Instance, Summary};
use crate::{EventKind, Report};

/// What `JobInfo` can be asked for.
fn facts(run: &Summary) -> Value {
    let time = |time: &Option<String>| {
        let time = time.as_ref()?.parse::<jiff::Timestamp>().ok()?.to_zoned_datetime(jiff::tz::TimeZone::system());
        Some(time.strftime("%Y-%m-%d %H:%M:%S").to_string())
    };
    json!({
        "name": run.job,
        "invocation": run.invocation,
        "run": run.id,
        "wave": run.wave,
        "controller": run.controller,
        "status_code": status_code(run),
        "user_status": run.user_status,
        "warnings": run.warnings,
        "started": time(&run.started),
        "ended": time(&run.ended),
        "seconds": run.seconds().map(|seconds| seconds as u64),
    })
}

/// A link is known by its own name, or by the stage at its other end.
fn link_rows(report: &Report, stage: &str, link: &str) -> Result<u64> {
    let own: Vec<_> = report.links.iter().filter(|own| own.from_stage == stage || own.to == stage).collect();
    let other_end = |own: &&&crate::LinkReport| (own.from_stage == link || own.to == link) && link != stage;
    let named = own.iter().find(|own| own.output == link && !link.is_empty()).or_else(|| own.iter().find(other_end));
    match (named, &own[..]) {
        (Some(found), _) | (None, [found]) => Ok(found.rows),
        (None, []) => Err(Error::unknown("stage", stage, report.stages.iter().map(|own| &own.name))),
        (None, _) => Err(Error::unknown(
            "link",
            link,
            own.iter().map(|own| if own.to == stage { &own.from_stage } else { &own.to }),
        )),
    }
}

impl Performer<'_> {
    /// The empty name is the sequence's own. A job that it has not run is looked for in the project.
    fn last_run(&self, name: &str) -> Result<Summary> {
        let controller = self.stage.controller;
        let known =
            if name.is_empty() { Some(controller.run.id) } else { locked(&self.stage.children).get(name).copied() };
        if let Some(run) = known {
            return controller.operations.run(run);
        }
        let (job, invocation) = name.split_once('.').unwrap_or((name, ""));
        let instance = Instance { job: job.into(), invocation: invocation.into(), ..controller.run.instance() };
        controller
            .operations
            .status(&instance)?
            .last
            .ok_or_else(|| Error::failed(format!("the job `{name}` has not run")))
    }

    /// Only the project knows what DataStage called an imported job's links.
    fn link_rows(&self, job: &str, stage: &str, link: &str) -> Result<u64> {
        let run = self.last_run(job)?;
        let report = self.report_of(run.id)?;
        let as_designed = || {
            let project = self.stage.controller.start.project.as_deref()?;
            let described = self.stage.controller.operations.describe(project, &run.job).ok()?;
            let stage = described.stages.iter().find(|own| own.name == stage)?;
            let from = &stage.links().find(|own| own.name == link)?.from;
            report.links.iter().find(|own| own.from == *from).map(|own| own.rows)
        };
        let designed = self.stage.sequence.is_classic().then(as_designed).flatten();
        designed.map_or_else(|| link_rows(&report, stage, link), Ok)
    }

    fn fact(&self, job: &str, name: &str) -> Result<String> {
        let facts = facts(&self.last_run(job)?);
        match facts.get(name) {
            Some(Value::String(text)) => Ok(text.clone()),
            Some(Value::Null) => Ok(String::new()),
            Some(number) => Ok(number.to_string()),
            None => Err(Error::unknown("fact", name, facts.as_object().into_iter().flat_map(Map::keys))),
        }
    }
}

impl Caller for Performer<'_> {
    fn stock(&self, routine: Stock, arguments: &[String]) -> Result<String> {
        let (run, operations) = (&self.stage.controller.run, &self.stage.controller.operations);
        match (routine, arguments) {
            (Stock::NextValue, [name]) => {
                return Ok(operations.count(&run.project, name, Counting::Take(1))?.to_string());
            }
            (Stock::JobInfo, [job, fact]) => return self.fact(job, fact),
            (Stock::UserStatus, [job]) => return self.fact(job, "user_status"),
            (Stock::LinkRows, [job, stage, link]) => return Ok(self.link_rows(job, stage, link)?.to_string()),
            (Stock::SetUserStatus, [status]) => operations.set_user_status(run.id, status)?,
            (Stock::Inform, [message]) => self.log(EventKind::Info, "sequence.message", message),
            (Stock::Warn, [message]) => self.log(EventKind::Warning, "sequence.message", message),
            _ => return Err(Error::internal("a routine has the wrong number of arguments")),
        }
        Ok("0".into())
    }

    /// Its input tells of the jobs that have ended, as JSON.
    fn command(&self, script: Script) -> Result<String> {
        let (mut jobs, children) = (Map::new(), locked(&self.stage.children).clone());
        for (name, run) in children {
            let mut job = facts(&self.stage.controller.operations.run(run)?);
            let links = self.report_of(run)?.links;
            job["links"] =
                links.iter().map(|link| json!({"from": link.from, "to": link.to, "rows": link.rows})).collect();
            jobs.insert(name, job);
        }
        let (_, output, failure) = self.shell(script, format!("{}\n", json!({"jobs": jobs})).as_bytes())?;
        failure.map_or(Ok(output), Err)
    }
}
