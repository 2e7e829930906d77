//! The commands of `dsjob` that list things and say what they are.

use std::collections::{BTreeSet, HashSet};

use tutti_conductor::EventKind;
use tutti_conductor::history::{Instance, LogFilter, Summary};
use tutti_project::{Description, StageDescription};
use tutti_score::{Origin, ParameterValue};

use super::report::Counts;
use super::{CTIME, logs, microseconds};
use crate::compat::session::{Session, list, print};
use crate::compat::status::{Code, Done, Status};
use crate::terminal::local_time;

const ABSENT: &str = "not available";
/// `-jobinfo` is polled, and a job may have an invocation id for each of its runs.
const LISTED_IDS: u64 = 500;

pub fn projects(session: &Session) -> Done<i32> {
    print(session.operations.projects()?.iter().map(|project| &project.name))
}

/// Any name is taken. There is one queue, the conductor's.
pub fn queues(_: &Session) -> Done<i32> {
    print(["HighPriorityJobs", "MediumPriorityJobs", "LowPriorityJobs"])
}

pub fn project(session: &Session) -> Done<i32> {
    let (name, host) = (session.operand(0), tutti_connectors::hosts::this_host());
    let path = session.project(name)?.directory;
    print([
        format!("Host Name\t: {host}"),
        format!("Project Name\t: {name}"),
        format!("Project Path\t: {}", path.display()),
    ])
}

pub fn jobs(session: &Session) -> Done<i32> {
    let project = session.operand(0);
    let jobs = session.jobs()?;
    let Some(wanted) = session.words.value("status") else { return list(jobs.iter().map(|job| &job.name)) };
    let wanted = wanted.split(['/', ',']).map(|number| number.trim().parse()).collect::<Result<Vec<u8>, _>>();
    let wanted = wanted.map_err(|_| Code::USAGE.because("write -status 3/96/97"))?;
    let mut latest = session.operations.latest(project, None)?;
    latest.retain(|run| jobs.binary_search_by(|job| job.name.cmp(&run.job)).is_ok());
    let has_run: HashSet<_> = latest.iter().filter(|run| run.invocation.is_empty()).map(|run| &run.job).collect();
    let wants_idle = wanted.iter().any(|&number| number >= Status::NOT_COMPILED.0);
    let idle = session.described(jobs.iter().filter(|job| wants_idle && !has_run.contains(&job.name)))?;
    let idle = idle.into_iter().map(|job| (Status::of_idle(&job), job.name));
    let all = latest.iter().map(|run| (Status::of(run), run.instance().to_string())).chain(idle);
    list(all.filter(|(status, _)| wanted.contains(&status.0)).map(|(_, name)| name).collect::<BTreeSet<_>>())
}

pub fn status(session: &Session, Instance { project, job, .. }: &Instance, last: Option<&Summary>) -> Status {
    match last {
        Some(run) => Status::of(run),
        None => session.operations.describe(project, job).map_or(Status::NOT_COMPILED, |own| Status::of_idle(&own)),
    }
}

fn instances(session: &Session, Instance { project, job, .. }: &Instance, limit: u64) -> Done<Vec<String>> {
    let ids = session.operations.invocations(project, job, limit)?;
    Ok([job.clone()].into_iter().chain(ids.iter().map(|id| format!("{job}.{id}"))).collect())
}

pub fn invocations(session: &Session) -> Done<i32> {
    print(instances(session, &session.job()?.0, u64::MAX)?)
}

pub fn job(session: &Session) -> Done<i32> {
    let (instance, _) = session.job()?;
    let own = session.operations.status(&instance)?;
    let last = own.last.as_ref();
    let time = |time: Option<&String>| time.map_or(ABSENT.into(), |time| local_time(microseconds(time), CTIME));
    let text = |text: Option<&String>| {
        text.filter(|text| !text.is_empty()).map_or(ABSENT.into(), |own| own.replace('\n', " "))
    };
    let started = last.map(|run| run.started.as_ref().unwrap_or(&run.submitted));
    let fields = [
        ("Job Status", status(session, &instance, last).to_string()),
        ("Job Controller", text(last.and_then(|run| run.controller.as_ref()))),
        ("Job Start Time", time(started)),
        ("Job Wave Number", last.map_or(0, |run| run.wave).to_string()),
        ("User Status", text(last.and_then(|run| run.user_status.as_ref()))),
        ("Job Control", "0".into()),
        ("Interim Status", Status::NOT_RUNNING.to_string()),
        ("Invocation ID", text(Some(&instance.invocation))),
        ("Last Run Time", time(last.and_then(|run| run.ended.as_ref()).or(started))),
        ("Job Process ID", last.and_then(|run| run.process_id).unwrap_or(0).to_string()),
        ("Invocation List", instances(session, &instance, LISTED_IDS)?.join(" ")),
        ("Job Restartable", u8::from(own.restartable).to_string()),
    ];
    print(fields.map(|(label, value)| format!("{label}\t: {value}")))
}

fn described(session: &Session) -> Done<(Instance, Description)> {
    let (instance, _) = session.job()?;
    let description = session.operations.describe(&instance.project, &instance.job)?;
    Ok((instance, description))
}

pub fn stages(session: &Session) -> Done<i32> {
    list(described(session)?.1.stages.iter().map(|stage| &stage.name))
}

fn stage_of(session: &Session) -> Done<(Instance, StageDescription)> {
    let ((instance, description), name) = (described(session)?, session.operand(2));
    let stage = description.stages.into_iter().find(|stage| stage.name == name);
    Ok((instance, stage.ok_or_else(|| Code::BAD_STAGE.because(format!("the job has no stage {name}")))?))
}

pub fn links(session: &Session) -> Done<i32> {
    list(stage_of(session)?.1.links().map(|link| &link.name))
}

pub fn stage(session: &Session) -> Done<i32> {
    let (instance, stage) = stage_of(session)?;
    let last = session.operations.status(&instance)?.last;
    let rows = Counts::of(session, last.as_ref())?.rows_into(&stage);
    let filter = |run: Summary| LogFilter {
        run: Some(run.id),
        stage: Some(stage.name.clone()),
        kinds: vec![EventKind::Warning, EventKind::Fatal],
        newest: true,
        ..LogFilter::default()
    };
    let error = last.map(|run| session.operations.log(&filter(run), 1)).transpose()?.and_then(|mut own| own.pop());
    let mut lines = vec![format!("Stage Type\t: {}", stage.r#type), format!("In Row Number\t: {rows}")];
    lines.push(format!("Stage Last Error:{}", if error.is_none() { " <none>" } else { "" }));
    lines.extend(error.iter().flat_map(|error| logs::detail_lines(error, Vec::new())).map(|line| format!("\t{line}")));
    print(lines)
}

pub fn link(session: &Session) -> Done<i32> {
    let ((instance, stage), name) = (stage_of(session)?, session.operand(3));
    let link = stage.links().find(|link| link.name == name);
    let link = link.ok_or_else(|| Code::BAD_LINK.because(format!("the stage has no link {name}")))?;
    let rows = Counts::of(session, session.operations.status(&instance)?.last.as_ref())?.rows_of(link);
    print([format!("Link Row Count\t: {rows}"), "Link Last Error\t: <none>".into()])
}

/// A set comes before its first member.
pub fn parameters(session: &Session) -> Done<i32> {
    let (_, description) = described(session)?;
    let names = description.parameters.iter().map(|parameter| parameter.name.as_str());
    list(
        names
            .flat_map(|name| name.split_once('.').map(|(set, _)| set).into_iter().chain([name]))
            .collect::<indexmap::IndexSet<_>>(),
    )
}

pub fn parameter_type(parameter: &ParameterValue) -> (u8, &'static str) {
    match parameter.r#type.as_str() {
        _ if parameter.secret => (1, "Encrypted"),
        _ if !parameter.choices.is_empty() => (5, "list"),
        ty if ty.contains("int") => (2, "Integer"),
        ty if ty.starts_with("float") || ty.starts_with("decimal") => (3, "Float"),
        "date" => (6, "Date"),
        "time" => (7, "Time"),
        _ => (0, "String"),
    }
}

pub fn parameter(session: &Session) -> Done<i32> {
    let ((_, description), name) = (described(session)?, session.operand(2));
    let is_member = |own: &ParameterValue| own.name.split_once('.').is_some_and(|(set, _)| set == name);
    let set = description.parameters.iter().any(is_member).then(|| ParameterValue {
        default: Some("(As pre-defined)".into()),
        ..ParameterValue::new(name, "string", String::new(), Origin::Default)
    });
    let found = description.parameters.iter().find(|own| own.name == name || own.name == name.replace('$', ""));
    let absent = || {
        Code::BAD_PARAMETER
            .because(format!("the job has no parameter {name}"))
            .after("Error -3 getting info for parameter")
    };
    let parameter = found.or(set.as_ref()).ok_or_else(absent)?;
    let ((number, ty), help) = (parameter_type(parameter), parameter.description.replace('\n', " "));
    let default =
        if parameter.secret { ParameterValue::MASK } else { parameter.default.as_deref().unwrap_or_default() };
    let mut lines = vec![
        format!("Type\t\t: {ty} ({number})"),
        format!("Help Text\t: {help}"),
        format!("Prompt\t\t: {name}"),
        format!("Prompt At Run\t: {}", u8::from(parameter.origin == Origin::Missing)),
        format!("Default Value\t: {default}"),
        format!("Original Default: {default}"),
    ];
    for label in ["List Values", "Original List"].iter().filter(|_| number == 5) {
        lines.push(format!("{label}\t:"));
        lines.extend(parameter.choices.iter().map(|choice| format!("\t\t{choice}")));
    }
    print(lines.into_iter().chain([String::new()]))
}
