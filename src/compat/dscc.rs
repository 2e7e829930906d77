//! `dscc`. Nothing needs compiling, so it checks the jobs. Like DataStage's, it leaves a job that had failed ready to run.

use std::process::ExitCode;

use tutti_conductor::history::RunStatus;
use tutti_record::IoContext;

use super::session::{Session, print};
use super::status::{Code, Done};
use super::words::Words;
use crate::terminal;

const OPTIONS: &[&str] = &["d=", "h=", "u=", "p=", "url=", "authfile=", "j=", "r=", "rd=", "rt=", "f", "ouc", "mful"];
const USAGE: &str =
    "dscc [/h host /u user /p password | /af authfile] project /j { job | * | folder\\* } [/f] [/ouc] [/rd report]";

pub fn dscc(arguments: &[String]) -> ExitCode {
    match compile(arguments) {
        Ok(failures) => u8::from(failures > 0).into(),
        Err(refused) => {
            refused
                .lines
                .iter()
                .map(String::as_str)
                .chain((refused.code == Code::USAGE).then_some(USAGE))
                .for_each(terminal::note);
            ExitCode::FAILURE
        }
    }
}

/// `/J name` and `/J=name` as `-j name`. A value may start with a slash too.
fn with_dashes(arguments: &[String]) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), arguments.iter());
    while let Some(word) = rest.next() {
        let Some(option) = word.strip_prefix(['/', '-']) else {
            words.push(word.clone());
            continue;
        };
        let (name, value) =
            option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value.to_owned())));
        let name = if name.eq_ignore_ascii_case("af") { "authfile".into() } else { name.to_lowercase() };
        words.push(format!("-{name}"));
        words.extend(
            value.or_else(|| OPTIONS.contains(&format!("{name}=").as_str()).then(|| rest.next().cloned()).flatten()),
        );
    }
    words
}

fn compile(arguments: &[String]) -> Done<usize> {
    let arguments = with_dashes(arguments);
    let session = Session::open(Words::parse(&arguments, OPTIONS).map_err(|why| Code::USAGE.because(why))?)?;
    let (Session { operations, words }, project) = (&session, session.operand(0));
    let Some(wanted) = words.value("j").filter(|_| words.others.len() == 1) else {
        return Err(Code::USAGE.because("name one project, and jobs with /j"));
    };
    let plain = |folder: &str| folder.replace('\\', "/").trim_matches('/').to_owned();
    let folder = wanted.strip_suffix('*').filter(|_| wanted != "*").map(plain);
    let (mut lines, mut failures, mut count) = (Vec::new(), 0, 0);
    for job in session.described(session.jobs()?.iter().filter(|job| wanted.ends_with('*') || job.name == wanted))? {
        if folder.as_ref().is_some_and(|folder| *folder != plain(&job.folder)) {
            continue;
        }
        (count, failures) = (count + 1, failures + usize::from(!job.blockers.is_empty()));
        let mut own = vec![format!(
            "{}: {}",
            job.name,
            if job.blockers.is_empty() { "Compiled OK" } else { "Failed to compile" }
        )];
        own.extend(job.blockers.iter().map(|blocker| format!("\t{blocker}")));
        print(&own)?;
        lines.extend(own);
        for run in
            operations.latest(project, Some(&job.name))?.iter().filter(|_| job.blockers.is_empty() && !words.has("ouc"))
        {
            let is_failed = matches!(run.status, RunStatus::Failed | RunStatus::Stopped);
            if is_failed || (run.status.is_final() && operations.status(&run.instance())?.restartable) {
                operations.reset(&run.instance())?;
            }
        }
    }
    if count == 0 {
        return Err(Code::NO_JOB.because(format!("Cannot find job {wanted}")));
    }
    let total = format!("{} compiled, {failures} failed", count - failures);
    if let Some(path) = words.value("rd").map(|path| path.trim_start_matches(".\\")) {
        std::fs::write(path, format!("{}\n{total}\n", lines.join("\n"))).cannot(|| format!("write {path}"))?;
    }
    print([total]).map(|_| failures)
}
