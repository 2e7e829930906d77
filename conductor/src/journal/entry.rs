//! One attempt's file in the journal.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tutti_connectors::database::load::Claim;
use tutti_connectors::hosts::Hosts;
use tutti_connectors::{Commit, Recovered, Target};
use tutti_record::{Error, IoContext, Result, secrets};
use tutti_stages::RunInfo;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Intent {
    format: u32,
    pub run: String,
    pub job: String,
    pub targets: Vec<Target>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    claims: Vec<Claim>,
    /// The parts of the targets' names and paths that whoever takes the record over must mask.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    masked: Vec<String>,
}

/// What every format starts with.
#[derive(Deserialize)]
struct Heading {
    format: u32,
}

pub(super) struct Record {
    pub intent: Intent,
    /// Empty until the decision.
    pub commits: Vec<Commit>,
    /// Of the first so many commits.
    pub outcomes: Vec<Recovered>,
}

/// Up to the last line end. What follows was torn by a crash.
fn whole_lines(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)]
}

impl Record {
    /// `None` if not even the first line is whole.
    pub fn parse(text: &[u8]) -> Result<Option<Self>> {
        let mut lines = whole_lines(text).split_inclusive(|&byte| byte == b'\n');
        let Some(first) = lines.next() else { return Ok(None) };
        if let Ok(Heading { format }) = serde_json::from_slice(first)
            && format != FORMAT
        {
            return Err(Error::other_format(format, FORMAT));
        }
        let parse = || {
            let intent = serde_json::from_slice(first).ok()?;
            let commits: Vec<Commit> =
                lines.next().map_or(Some(Vec::new()), |line| serde_json::from_slice(line).ok())?;
            let outcomes = lines.map_while(|line| serde_json::from_slice(line).ok()).take(commits.len()).collect();
            Some(Self { intent, commits, outcomes })
        };
        parse().map(Some).ok_or_else(|| Error::failed("this version of Tutti cannot read its record"))
    }

    /// The targets that the attempt has decided to change, and is not known to have.
    pub fn outstanding(&self) -> impl Iterator<Item = &Target> {
        self.commits.iter().skip(self.outcomes.len()).flat_map(Commit::targets)
    }
}

pub(crate) struct Entry {
    path: PathBuf,
    file: File,
    pub(super) record: Record,
    /// Whether a resident conductor finishes it, rather than the user's next run.
    pub(super) is_watched: bool,
    /// The first outstanding commit changed its targets, and then failed.
    pub(super) is_next_done: bool,
    is_clean: bool,
}

impl Entry {
    pub(super) fn create(
        path: PathBuf,
        run: &RunInfo,
        targets: Vec<Target>,
        claims: Vec<Claim>,
        is_watched: bool,
    ) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
        let names = targets.iter().flat_map(|target| [target.name.as_str().into(), target.path.to_string_lossy()]);
        let masked = names.flat_map(|name| secrets::found_in(&name)).collect();
        let job = secrets::mask(&run.job).into();
        let intent = Intent { format: FORMAT, run: run.token.clone(), job, targets, claims, masked };
        let record = Record { intent, commits: Vec::new(), outcomes: Vec::new() };
        let entry = Self { path, file, record, is_watched, is_next_done: false, is_clean: false };
        entry.file.lock().and_then(|()| entry.append(&entry.record.intent)).map(|()| entry)
    }

    /// `None` if its process is still there, or it is gone.
    pub fn claim(path: &Path, is_watched: bool) -> Result<Option<Self>> {
        let is_abandoned =
            |file: &File| file.try_lock().is_ok() && file.metadata().is_ok_and(|metadata| metadata.nlink() > 0);
        let Some(file) = OpenOptions::new().append(true).open(path).ok().filter(is_abandoned) else { return Ok(None) };
        let text = fs::read(path).cannot(|| "read it")?;
        let Some(record) = Record::parse(&text)? else {
            return fs::remove_file(path).cannot(|| "remove it").map(|()| None);
        };
        record.intent.masked.iter().for_each(|secret| secrets::register(secret));
        file.set_len(whole_lines(&text).len() as u64).cannot(|| "write it")?;
        Ok(Some(Self { path: path.to_owned(), file, record, is_watched, is_next_done: false, is_clean: false }))
    }

    fn append(&self, line: &(impl Serialize + ?Sized)) -> io::Result<()> {
        let mut line = serde_json::to_vec(line)?;
        line.push(b'\n');
        (&self.file).write_all(&line)
    }

    pub(super) fn decide(&mut self, commits: Vec<Commit>) -> Result<()> {
        self.record.commits = commits;
        let directory = self.path.parent().unwrap_or(&self.path);
        let synced = || self.file.sync_data().and_then(|()| File::open(directory)?.sync_all());
        let recorded = self.append(&self.record.commits).and_then(|()| synced());
        recorded.cannot(|| format!("record the decision to commit in {}", self.path.display()))
    }

    /// Takes back a decision that has changed nothing. If that fails, it stands.
    pub(super) fn revoke(&mut self) {
        let first_line = serde_json::to_vec(&self.record.intent).map_or(0, |line| line.len() as u64 + 1);
        if self.file.set_len(first_line).and_then(|()| self.file.sync_data()).is_ok() {
            self.record.commits.clear();
        }
    }

    /// Without its line, recovery only asks again.
    pub(super) fn add_outcome(&mut self, outcome: Recovered) {
        let _ = self.append(&outcome);
        self.record.outcomes.push(outcome);
        self.is_next_done = false;
    }

    pub fn job(&self) -> &str {
        &self.record.intent.job
    }

    pub fn targets(&self) -> &[Target] {
        &self.record.intent.targets
    }

    pub fn is_decided(&self) -> bool {
        !self.record.commits.is_empty()
    }

    pub fn is_outstanding(&self) -> bool {
        self.record.outstanding().next().is_some()
    }

    /// Removes whatever is still staged, unless it is yet to be committed. After a failure it can be tried again.
    pub fn clean(&mut self, hosts: &Hosts) -> Result<()> {
        if self.is_clean || self.is_outstanding() {
            return Ok(());
        }
        let Intent { run, targets, claims, .. } = &self.record.intent;
        let released = claims.iter().map(|claim| claim.release(run));
        // One host's absence is no reason to leave files on the others.
        let discarded: Vec<_> = targets.iter().map(|target| hosts.discard(target, run)).chain(released).collect();
        discarded.into_iter().collect::<Result<()>>().map(|()| self.is_clean = true)
    }

    /// The targets are right whether or not the record can be removed.
    pub fn remove_if_clean(self) {
        if self.is_clean {
            let _ = fs::remove_file(&self.path);
        }
    }
}
