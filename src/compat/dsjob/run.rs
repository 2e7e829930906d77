//! `dsjob -run` and `-stop`.

use std::path::Path;

use tutti_conductor::history::{Instance, Mode, Summary};
use tutti_conductor::operations::{Operations, Start};
use tutti_project::JobEntry;
use tutti_record::Reason;

use crate::compat::session::{Session, print};
use crate::compat::status::{Code, Done, Refused, Status};
use crate::terminal;

#[rustfmt::skip]
pub const OPTIONS: &[&str] = &[
    "mode=", "param=", "paramfile=", "warn=", "rows=", "wait", "jobstatus", "userstatus", "stop", "local", "queue=",
    "opmetadata=", "disableprjhandler", "disablejobhandler",
];

pub fn run(session: &Session) -> Done<i32> {
    let Session { operations, words } = session;
    let mode = match words.value("mode").unwrap_or("NORMAL").to_uppercase().as_str() {
        "NORMAL" => Mode::Run,
        "RESET" => Mode::Reset,
        "VALIDATE" => Mode::Validate,
        "RESTART" => Mode::Restart,
        _ => return Err(Code::USAGE.because("-mode is NORMAL, RESET, VALIDATE or RESTART")),
    };
    let (instance, job) = session.job()?;
    let run = match mode {
        Mode::Reset => operations.reset(&instance).map_err(|error| Refused::from(error).after("Error running job"))?,
        _ => start(session, instance, &job, mode)?,
    };
    if !waits(session) {
        return Ok(0);
    }
    if words.has("stop") {
        stop_on_signal(operations.clone(), run.id)?;
    }
    // The job goes on whether or not these can be written, and its scheduler must hear how it ends.
    let say = |line: &str| drop(print([line]));
    say("Waiting for job...");
    let run = operations.wait(run.id).map_err(|error| Refused::from(error).after("Error waiting for job"))?;
    say("Finished waiting for job");
    let Status(number, ..) = Status::of(&run);
    if words.has("jobstatus") || words.has("userstatus") {
        say(&format!("Job Status\t: ({number})"));
    }
    if words.has("userstatus") && matches!(number, 1 | 2) {
        let own = run.user_status.and_then(|text| text.trim().parse().ok());
        return own.ok_or_else(|| Code::NOT_AVAILABLE.because("the job set no user status that is a whole number"));
    }
    Ok(if words.has("jobstatus") || words.has("userstatus") { number.into() } else { 0 })
}

fn waits(session: &Session) -> bool {
    ["wait", "jobstatus", "userstatus"].iter().any(|option| session.words.has(option))
}

fn start(session: &Session, instance: Instance, job: &JobEntry, mode: Mode) -> Done<Summary> {
    let (words, parameters) = (&session.words, parameters(session, job)?);
    let start = Start {
        project: Some(instance.project),
        job: instance.job,
        invocation: instance.invocation,
        mode,
        parameters,
        // Scripts say UNLIMITED and the like, which DataStage reads as 0.
        warning_limit: words.value("warn").map(|limit| limit.trim().parse().unwrap_or(0)),
        no_project_handler: words.has("disableprjhandler"),
        no_job_handler: words.has("disablejobhandler"),
        exclusive: true,
        needs_reset: true,
        ..Start::default()
    };
    let run = session.operations.start(&start).map_err(|error| {
        let failed = match &error.reason {
            Some(Reason::NoParameter(name) | Reason::BadValue(name))
                if start.parameters.iter().any(|(own, _)| own == name) =>
            {
                format!("Error setting value of parameter '{}'", terminal::harmless(name))
            }
            _ => "Error running job".into(),
        };
        Refused::from(error).after(failed)
    })?;
    Ok(run)
}

/// In the order of the command line, so that the last value of each stands.
fn parameters(session: &Session, job: &JobEntry) -> Done<Vec<(String, String)>> {
    let mut given = Vec::new();
    for (option, value) in session.words.options() {
        match (option, value.split_once('=')) {
            ("param", Some((name, value))) => given.push((name.to_owned(), value.to_owned())),
            ("param", None) => return Err(Code::USAGE.because("write -param name=value")),
            ("paramfile", _) => given.extend(crate::compat::assignments(Path::new(value))?),
            _ => {}
        }
    }
    // A job file has an environment variable's name without its `$`.
    let is_job_file = Path::new(&job.file).extension().is_some_and(|own| own == "yaml" || own == "yml");
    let named = |(name, value): (String, String)| (if is_job_file { name.replace('$', "") } else { name }, value);
    let mut last: indexmap::IndexMap<String, String> = given.into_iter().map(named).collect();
    // An export gives these their meaning. In a job file, the default says where else a value comes from.
    last.retain(|_, value| !is_job_file || !["(As pre-defined)", "$PROJDEF", "$ENV"].contains(&value.as_str()));
    match last.iter().find(|(_, value)| value.starts_with("{iisenc}")) {
        None => Ok(last.into_iter().collect()),
        Some((name, _)) => Err(Code::BAD_VALUE
            .because("only DataStage can read a value that it encrypted; make it a secret variable of the project")
            .after(format!("Error setting value of parameter '{}'", terminal::harmless(name)))),
    }
}

fn stop_on_signal(operations: Operations, run: u64) -> Done {
    let runtime = tutti_proto::runtime()?;
    let mut signals = runtime.block_on(async { tutti_proto::Signals::listen() })?;
    std::thread::spawn(move || {
        runtime.block_on(signals.next());
        // It may have ended meanwhile, or be committing. Either way the wait ends with its status.
        operations.stop(run).is_ok()
    });
    Ok(())
}

/// A job that is not running needs no stopping.
pub fn stop(session: &Session) -> Done<i32> {
    let (instance, operations) = (session.job()?.0, &session.operations);
    let Some(run) = operations.status(&instance)?.last.filter(|run| !run.status.is_final()) else { return Ok(0) };
    match operations.stop(run.id) {
        Err(error) if !operations.run(run.id)?.status.is_final() => {
            Err(Refused::from(error).after("Error stopping job"))
        }
        _ => Ok(0),
    }
}
