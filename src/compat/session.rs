//! What `dsjob`, `dsadmin` and `dssearch` share: the logon clause, the choice of a command, and opening a job.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use tutti_conductor::history::Instance;
use tutti_conductor::launch::Access;
use tutti_conductor::operations::Operations;
use tutti_project::{Description, JobEntry, ProjectEntry};
use tutti_record::{Error, Reason, Result, inputs};

use super::status::{self, Code, Done};
use super::words::Words;
use crate::terminal;

/// A wait outlasts a restart of the conductor.
const RECONNECT: Duration = Duration::from_secs(120);
const DESCRIBED_AT_ONCE: usize = 500;
/// With a job's name, it names the property of the project that holds the job's alias.
pub const ALIAS: &str = "alias of ";
const LOGON: &[&str] = &["domain=", "url=", "user=", "password=", "server=", "authfile="];

pub struct Verb {
    pub name: &'static str,
    pub options: &'static [&'static str],
    /// What follows the options. Those in brackets may be left out.
    pub operands: &'static str,
    pub act: fn(&Session) -> Done<i32>,
}

pub struct Session {
    pub operations: Operations,
    pub words: Words,
}

pub fn main(program: &str, verbs: &[Verb], arguments: &[String]) -> ExitCode {
    status::end(act(program, verbs, arguments))
}

fn act(program: &str, verbs: &[Verb], arguments: &[String]) -> Done<i32> {
    let (mut logon, mut rest) = (Vec::new(), arguments);
    loop {
        rest = match rest {
            // The older form names a file of logons, and which of them to use.
            [flag, _, _, server, rest @ ..] if flag == "-file" && !server.starts_with('-') => rest,
            [flag, _, _, rest @ ..] if flag == "-file" => rest,
            [flag, value, rest @ ..]
                if LOGON.iter().any(|own| flag.eq_ignore_ascii_case(&format!("-{}", own.trim_end_matches('=')))) =>
            {
                logon.extend([flag.clone(), value.clone()]);
                rest
            }
            _ => break,
        };
    }
    let named = |verb: &&Verb| rest.first().is_some_and(|word| word.eq_ignore_ascii_case(&format!("-{}", verb.name)));
    let Some(verb) = verbs.iter().find(named) else {
        let mut refused = Code::USAGE.because("Invalid/unknown primary command switch.");
        refused.lines.push(format!("Command syntax:\n\t{program} [<logon>] <primary command> [<arguments>]"));
        refused.lines.push("\nValid primary command options are:".into());
        refused.lines.extend(verbs.iter().map(|verb| format!("\t-{}", verb.name)));
        return Err(refused);
    };
    let done = || {
        let aliases: &[&str] = if verb.operands.starts_with("<project> <job>") { &["useid"] } else { &[] };
        let words = Words::parse(&[&logon[..], &rest[1..]].concat(), &[verb.options, LOGON, aliases].concat());
        let mut words = words.map_err(|problem| Code::USAGE.because(problem))?;
        if words.others.len() > 2 {
            aliases.iter().for_each(|option| words.take_bare(option));
        }
        let (operands, count) = (Vec::from_iter(verb.operands.split_whitespace()), words.others.len());
        if !(operands.iter().filter(|own| own.starts_with('<')).count()..=operands.len()).contains(&count) {
            return Err(Code::USAGE.because(format!("there are {count} words besides the options")));
        }
        (verb.act)(&Session::open(words)?)
    };
    let option = |own: &&str| format!(" [-{}]", own.replace('=', " <value>"));
    let usage =
        || format!("{program} -{}{} {}", verb.name, String::from_iter(verb.options.iter().map(option)), verb.operands);
    done().map_err(|own| {
        if own.code == Code::USAGE { own.after(format!("Invalid arguments: {}", usage().trim_end())) } else { own }
    })
}

impl Session {
    pub fn open(words: Words) -> Done<Self> {
        let authfile = words.value("authfile").map(|path| authfile(Path::new(path))).transpose();
        let settings = authfile.map_err(|error| Code::BAD_CREDENTIAL.because(error.one_line()))?.unwrap_or_default();
        let setting = |key: &str| settings.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str());
        let access = Access::with(setting("credentials").map(Into::into));
        let inherited = inputs::setting("TUTTI_CONDUCTOR").map(|url| url.to_string_lossy().into_owned());
        Ok(Self { operations: access.operations(setting("conductor").or(inherited.as_deref()), RECONNECT)?, words })
    }

    /// Empty if it was left out.
    pub fn operand(&self, number: usize) -> &str {
        self.words.others.get(number).map_or("", String::as_str)
    }

    pub fn number<T: std::str::FromStr>(&self, option: &str) -> Done<Option<T>> {
        self.words.number(option).map_err(|problem| Code::USAGE.because(problem))
    }

    pub fn project(&self, name: &str) -> Done<ProjectEntry> {
        let projects = self.operations.projects()?;
        let found = projects.iter().find(|own| own.name == name).cloned();
        found.ok_or_else(|| {
            Error::unknown("project", name, projects.iter().map(|own| &own.name)).because(Reason::NoProject).into()
        })
    }

    /// In order of name. A job that cannot be read is described by that, so that it keeps no other from being looked at.
    pub fn described<'a>(&self, jobs: impl IntoIterator<Item = &'a JobEntry>) -> Done<Vec<Description>> {
        let (mut jobs, mut all) = (Vec::from_iter(jobs), Vec::new());
        jobs.sort_by(|own, other| own.file.cmp(&other.file));
        for jobs in jobs.chunks(DESCRIBED_AT_ONCE) {
            let answers =
                self.operations.describe_each(self.operand(0), jobs.iter().map(|job| job.name.clone()).collect())?;
            all.extend(jobs.iter().zip(answers).map(|(job, answer)| {
                answer.unwrap_or_else(|error| Description {
                    name: job.name.clone(),
                    kind: job.kind.clone(),
                    blockers: vec![error.one_line()],
                    ..Description::default()
                })
            }));
        }
        all.sort_by(|own, other| own.name.cmp(&other.name));
        Ok(all)
    }

    /// The job that has this alias, with any invocation id.
    pub fn aliased(&self, alias: &str) -> Done<Option<String>> {
        let properties = self.project(self.operand(0))?.properties;
        Ok(properties
            .iter()
            .filter(|(_, own)| *own == alias)
            .find_map(|(name, _)| name.strip_prefix(ALIAS))
            .map(str::to_owned))
    }

    /// Each name once, even if two files hold it.
    pub fn jobs(&self) -> Done<Vec<JobEntry>> {
        self.project(self.operand(0))?;
        let mut jobs = self.operations.jobs(self.operand(0))?;
        jobs.dedup_by(|own, other| own.name == other.name);
        Ok(jobs)
    }

    /// The job of the first two operands, of which the second may be `job.invocation`.
    pub fn job(&self) -> Done<(Instance, JobEntry)> {
        if !self.words.has("useid") {
            return self.job_named(self.operand(1));
        }
        let (alias, rest) = self.operand(1).split_at(self.operand(1).find('.').unwrap_or(self.operand(1).len()));
        let absent = || Code::NO_JOB.because(format!("Cannot find job with the alias {alias}"));
        self.job_named(&(self.aliased(alias)?.ok_or_else(|| absent().after("ERROR: Failed to open job"))? + rest))
    }

    pub fn job_named(&self, named: &str) -> Done<(Instance, JobEntry)> {
        let (project, jobs) = (self.operand(0), self.jobs()?);
        let invocation = |job: &JobEntry| match named.strip_prefix(&job.name)? {
            "" => Some(""),
            rest => rest.strip_prefix('.'),
        };
        let found = jobs.iter().filter_map(|job| Some((job, invocation(job)?))).max_by_key(|(job, _)| job.name.len());
        let Some((job, invocation)) = found else {
            let help = tutti_record::suggest(named, jobs.iter().map(|job| &job.name)).map(|help| format!(" ({help})"));
            let why = format!("Cannot find job {named}{}", help.unwrap_or_default());
            return Err(Code::NO_JOB.because(why).after("ERROR: Failed to open job"));
        };
        Ok((Instance { project: project.into(), job: job.name.clone(), invocation: invocation.into() }, job.clone()))
    }
}

/// The first of a repeated key stands.
fn authfile(path: &Path) -> Result<Vec<(String, String)>> {
    let settings: Vec<_> = super::assignments(path)?
        .into_iter()
        .map(|(key, value)| (key.to_lowercase(), value.trim().to_owned()))
        .collect();
    match ["user", "password"].into_iter().find(|key| settings.iter().all(|(own, _)| own != key)) {
        Some(key) => Err(Error::invalid(format!("{} has no line `{key}=`", path.display()))),
        None => Ok(settings),
    }
}

/// Prints lines that come from the history or a project, which have masked their secrets. Masking them again would let a
/// short password spoil the words and numbers that scripts look for.
pub fn print<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> Done<i32> {
    let harmless = |line: S| Vec::from_iter(line.as_ref().split('\t').map(terminal::harmless)).join("\t") + "\n";
    terminal::print_raw(lines.into_iter().map(harmless).collect::<String>().as_bytes())?;
    Ok(0)
}

pub fn list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Done<i32> {
    let mut names = names.into_iter().peekable();
    if names.peek().is_none() { print(["<none>"]) } else { print(names) }
}
