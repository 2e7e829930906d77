//! `dsjob -logsum`, `-logdetail`, `-lognewest`, `-log` and `-purge`.

use std::io::Read;

use tutti_conductor::history::{Event, Filter, Instance, LogFilter, Mode, Purge};
use tutti_conductor::{EventKind, LogEntry};
use tutti_record::IoContext;

use super::CTIME;
use crate::compat::session::{Session, print};
use crate::compat::status::{Code, Done};
use crate::terminal::local_time;

const PAGE: u64 = 1000;
const MAX_MESSAGE_BYTES: u64 = 64 << 10;

/// A job's log has the entries of all its invocation ids. `None` stands for a filter that nothing can match.
fn filter(session: &Session, kind: Option<&str>) -> Done<Option<LogFilter>> {
    let kinds = match kind.map(str::to_lowercase).as_deref() {
        None | Some("" | "any") => Vec::new(),
        Some("other") => return session.job().map(|_| None),
        Some(name) => vec![EventKind::named(name).map_err(|_| {
            Code::USAGE.because("the type is INFO, WARNING, FATAL, REJECT, STARTED, RESET, BATCH, OTHER or ANY")
        })?],
    };
    let (Instance { project, job, invocation }, _) = session.job()?;
    let (project, job, invocation) = (Some(project), Some(job), Some(invocation).filter(|own| !own.is_empty()));
    let runs =
        Filter { project: project.clone(), job: job.clone(), invocation: invocation.clone(), ..Filter::default() };
    let run = session.number("wave")?.map(|wave| run_of(session, runs, wave)).transpose()?;
    Ok(Some(LogFilter { run, project, job, invocation, kinds, ..LogFilter::default() }))
}

/// A wave's number, or 0 for the last run, -1 for the one before, and so on. Those do not count resets.
fn run_of(session: &Session, mut filter: Filter, wave: i64) -> Done<u64> {
    let mut later = wave.min(0).unsigned_abs();
    filter.wave = u64::try_from(wave).ok().filter(|&wave| wave > 0);
    loop {
        let runs = session.operations.list(&filter, later.saturating_add(8).min(PAGE))?;
        let absent = || Code::NOT_AVAILABLE.because(format!("the log has no wave {wave}"));
        filter.before = Some(runs.last().ok_or_else(absent)?.id);
        for run in runs.iter().filter(|run| wave > 0 || run.mode != Mode::Reset) {
            let Some(fewer) = later.checked_sub(1) else { return Ok(run.id) };
            later = fewer;
        }
    }
}

/// Returns how many there were.
fn print_all(
    session: &Session,
    mut filter: LogFilter,
    lines: &mut dyn FnMut(&Event) -> Done<Vec<String>>,
) -> Done<usize> {
    let mut count = 0;
    loop {
        let events = session.operations.log(&filter, PAGE)?;
        let Some(last) = events.last() else { return Ok(count) };
        (filter.from, count) = (Some(last.number + 1), count + events.len());
        print(events.iter().map(&mut *lines).collect::<Done<Vec<_>>>()?.concat())?;
    }
}

/// What a stage or an activity says follows its name.
fn message(LogEntry { id, stage, node, message, .. }: &LogEntry) -> String {
    match node.as_str() {
        "" if id == "sequence.activity" => format!("{stage}: {message}"),
        "" => message.clone(),
        _ => format!("{stage},{node}: {message}"),
    }
}

pub fn summary(session: &Session) -> Done<i32> {
    let most = session.number::<i64>("max")?.and_then(|most| u64::try_from(most).ok()).filter(|&most| most > 0);
    let Some(mut filter) = filter(session, session.words.value("type"))? else { return Ok(0) };
    let lines = |Event { number, entry, .. }: &Event| {
        let (kind, time) = (entry.kind.name().to_uppercase(), local_time(entry.time, CTIME));
        vec![format!("{number}\t{kind}\t{time}"), format!("\t{}", message(entry).lines().next().unwrap_or_default())]
    };
    // The newest so many are found from the end, a page at a time.
    let (mut left, mut backwards) = (most.unwrap_or(0), LogFilter { newest: true, ..filter.clone() });
    while left > 0 {
        let events = session.operations.log(&backwards, left.min(PAGE))?;
        let (Some(first), Some(last)) = (events.first(), events.last()) else { break };
        (filter.from, filter.to) = (Some(first.number), filter.to.or(Some(last.number)));
        backwards.to = first.number.checked_sub(1);
        left = backwards.to.map_or(0, |_| left - events.len() as u64);
    }
    print_all(session, filter, &mut |event| Ok(lines(event))).map(|_| 0)
}

/// `more` stands before the message.
pub fn detail_lines(Event { number, entry, .. }: &Event, more: Vec<String>) -> Vec<String> {
    let mut lines = vec![
        format!("Event Id: {number}"),
        format!("Time\t: {}", local_time(entry.time, CTIME)),
        format!("Type\t: {}", entry.kind.name().to_uppercase()),
    ];
    lines.extend(more.into_iter().chain(["Message\t:".into()]));
    lines.extend(message(entry).lines().map(|line| format!("\t{line}")));
    lines
}

pub fn detail(session: &Session) -> Done<i32> {
    let id = |number| {
        let given = Some(session.operand(number)).filter(|own| !own.is_empty());
        given
            .map(|own| own.trim().parse().map_err(|_| Code::USAGE.because("an event id is a whole number")))
            .transpose()
    };
    let (first, last): (Option<u64>, _) = (id(2)?, id(3)?);
    let filter = LogFilter { from: first, to: last.or(first), ..filter(session, None)?.unwrap_or_default() };
    let mut user = (0, String::new());
    let count = print_all(session, filter, &mut |event| {
        if !session.words.has("full") {
            return Ok(detail_lines(event, Vec::new()));
        } else if user.0 != event.run {
            user = (event.run, session.operations.run(event.run)?.user);
        }
        let (id, invocation) = (&event.entry.id, &event.invocation);
        Ok(detail_lines(
            event,
            vec![
                format!("User\t: {}", user.1),
                format!("Message Id\t: {id}"),
                format!("Invocation Id\t: {invocation}"),
            ],
        ))
    })?;
    match first.filter(|_| count == 0 && last.is_none()) {
        Some(id) => {
            Err(Code::BAD_VALUE.because(format!("the log has no event {id}")).after("Error -4 getting event details"))
        }
        None => Ok(0),
    }
}

/// Ids count from 0, so with -1 for an empty log, the difference of two is the number of entries between them.
pub fn newest(session: &Session) -> Done<i32> {
    let filter = filter(session, Some(session.operand(2)))?.map(|own| LogFilter { newest: true, ..own });
    let events = filter.map(|filter| session.operations.log(&filter, 1)).transpose()?.unwrap_or_default();
    print([format!("Newest id = {}", events.last().map_or(-1, |event| i128::from(event.number)))])
}

pub fn add(session: &Session) -> Done<i32> {
    let (instance, _) = session.job()?;
    let never = || Code::NOT_AVAILABLE.because("the job has no log until it has run").after("Error adding log entry");
    let run = session.operations.status(&instance)?.last.ok_or_else(never)?;
    print(["Enter message text, terminating with Ctrl-d"])?;
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes).cannot(|| "read the message")?;
    print(["", "Message read."])?;
    let kind = if session.words.has("warn") { EventKind::Warning } else { EventKind::Info };
    session
        .operations
        .add_to_log(run.id, LogEntry::new(kind, "user.message", String::from_utf8_lossy(&bytes).trim_end()))?;
    Ok(0)
}

/// The last run stays, since it gives the job its status.
pub fn purge(session: &Session) -> Done<i32> {
    let (runs, keep_days) = (session.number::<u32>("runs")?, session.number("days")?);
    if runs.is_none() && keep_days.is_none() {
        return Err(Code::USAGE.because("say what to keep, with -runs or -days"));
    }
    let (Instance { project, job, invocation }, _) = session.job()?;
    let (invocation, keep_runs) = (Some(invocation).filter(|own| !own.is_empty()), runs.max(Some(1)));
    session.operations.purge(&Purge { project: Some(project), job: Some(job), invocation, keep_runs, keep_days })?;
    Ok(0)
}
