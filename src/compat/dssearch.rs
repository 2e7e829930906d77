//! `dssearch`: the jobs with a name, those that a sequence runs, and those that use a job or container.

use std::collections::BTreeSet;

use tutti_project::Description;

use super::session::{Session, Verb, print};
use super::status::{Code, Done};

const OPTIONS: &[&str] = &["matches", "uses", "usedby", "sub", "r", "oc", "oj"];
pub const VERBS: &[Verb] = &[Verb { name: "ljobs", options: OPTIONS, operands: "<project> <name>", act: search }];

fn search(session: &Session) -> Done<i32> {
    let (words, name) = (&session.words, session.operand(1));
    if ["matches", "uses", "usedby"].iter().filter(|option| words.has(option)).count() != 1 {
        return Err(Code::USAGE.because("give one of -matches, -uses and -usedby"));
    }
    let jobs = session.jobs()?;
    let described = |names: &Names| session.described(jobs.iter().filter(|job| names.contains(&job.name)));
    let found = if words.has("matches") {
        let matches = |own: &&String| if words.has("sub") { own.contains(name) } else { *own == name };
        jobs.iter().map(|job| &job.name).filter(matches).cloned().collect()
    } else if words.has("uses") {
        let uses = |names: &Names| {
            Ok(described(names)?.into_iter().flat_map(|job| job.runs.into_iter().chain(job.containers)).collect())
        };
        reach(&session.job()?.0.job, words.has("r"), &uses)?
    } else {
        // Only a sequence uses a job, but any job may use a container.
        let is_job = jobs.iter().any(|job| job.name == name);
        let all = session.described(jobs.iter().filter(|job| !is_job || job.kind == "sequence"))?;
        let users = |names: &Names| {
            let uses = |job: &&Description| job.runs.iter().chain(&job.containers).any(|own| names.contains(own));
            Ok(all.iter().filter(uses).map(|job| job.name.clone()).collect())
        };
        reach(name, words.has("r"), &users)?
    };
    let known = if words.has("oc") || words.has("oj") { described(&found)? } else { Vec::new() };
    let line = |name: String| {
        let job = known.binary_search_by(|job| job.name.cmp(&name)).ok().map(|at| &known[at]);
        let folder = job.map_or("", |job| &job.folder);
        let kind = job.map_or("not a job of the project".into(), |job| format!("{} job", job.kind));
        let cells = [Some(name.as_str()), words.has("oc").then_some(folder), words.has("oj").then_some(kind.as_str())];
        Vec::from_iter(cells.into_iter().flatten()).join(", ")
    };
    print(found.into_iter().map(line))
}

type Names = BTreeSet<String>;

fn reach(start: &str, goes_on: bool, next: &dyn Fn(&Names) -> Done<Names>) -> Done<Names> {
    let mut found = next(&[start.to_owned()].into())?;
    let mut newest = found.clone();
    while goes_on && !newest.is_empty() {
        newest = &next(&newest)? - &found;
        found.extend(newest.clone());
    }
    Ok(found)
}
