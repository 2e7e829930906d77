//! The durable record of attempts that may have staged something.
//!
//! Each has one file, which it keeps locked. The first line, written before anything is staged, lists its targets. A
//! second line, synced before any target changes, is the decision to commit; a line for the outcome of each commit
//! follows. The file goes when the attempt has cleaned up, so one that can be locked was left by a crash or for a host
//! that is away: a whole second line means finish it, and anything less, undo it.

mod commit;
mod entry;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tutti_connectors::database::load::Claim;
use tutti_connectors::{Recovered, Target, WriteMode};
use tutti_project::{home, is_ours};
use tutti_record::{Error, IoContext, Result};
use tutti_stages::RunInfo;

pub(crate) use entry::Entry;
use entry::Record;

use crate::Cluster;
use crate::abandoned::{self, Fate};
use crate::history::History;

const RECORD: &str = "jsonl";
/// A file with this extension names a target that holds rows which a run appended but never reported as committed.
const APPENDED: &str = "appended";

pub struct Journal {
    directory: PathBuf,
    /// The run's number in the history beside the journal, which must be told what became of it.
    run: Option<u64>,
    /// It is a resident conductor's.
    is_watched: bool,
}

impl Journal {
    /// The user's own.
    pub fn open() -> Result<Self> {
        Self::at(home().join("pending"), None)
    }

    /// For a run that is in the user's history.
    pub fn of_run(self, run: Option<u64>) -> Self {
        Self { run, ..self }
    }

    pub(crate) fn is_of_history(&self) -> bool {
        self.run.is_some()
    }

    /// With the number of a `run`, it is a resident conductor's.
    pub(crate) fn at(directory: PathBuf, run: Option<u64>) -> Result<Self> {
        let journal = Self { directory, run, is_watched: run.is_some() };
        journal.explain(DirBuilder::new().recursive(true).mode(0o700).create(&journal.directory))?;
        // Whoever can write here can make this user's next run rename files.
        if !is_ours(&journal.directory) {
            journal.explain(Err(io::Error::other("it belongs to another user")))?;
        }
        Ok(journal)
    }

    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        let explained = result.cannot(|| format!("keep the record of runs in {}", self.directory.display()));
        explained.map_err(|error| error.help("set TUTTI_HOME to a directory that you own"))
    }

    /// Keeps others from taking a record for abandoned between its creation and its lock, or while it is recovered.
    fn exclusively(&self) -> Result<File> {
        let (directory, deadline) =
            (self.explain(File::open(&self.directory))?, Instant::now() + Duration::from_secs(30));
        loop {
            match directory.try_lock() {
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                locked => return self.explain(locked.map_err(Into::into)).map(|()| directory),
            }
        }
    }

    /// What another run is told about who has locked a target. It is the same for all attempts of one run, and only them.
    pub(crate) fn holder(&self, run: &RunInfo) -> String {
        let which = self
            .run
            .filter(|_| self.is_watched)
            .map_or_else(|| format!("process {}", std::process::id()), |run| format!("run {run}"));
        let since = jiff::Timestamp::from_microsecond(run.started).unwrap_or_default();
        format!("job `{}`, {which}, started at {since}", tutti_record::secrets::mask(&run.job))
    }

    pub(crate) fn begin(&self, run: &RunInfo, targets: Vec<Target>, claims: Vec<Claim>) -> Result<Entry> {
        let prefix = self.run.map(|run| format!("{run}-")).unwrap_or_default();
        let (_others_wait, path) =
            (self.exclusively()?, self.directory.join(format!("{prefix}{}.{RECORD}", run.token)));
        self.explain(Entry::create(path, run, targets, claims, self.is_watched))
    }

    /// Finishes or undoes the runs that crashed. One that cannot be dealt with now is left for the next time.
    /// Returns a note of each thing that it did.
    pub fn recover(&self, cluster: Option<&Cluster>) -> Result<Vec<String>> {
        let (_others_wait, mut notes) = (self.exclusively()?, Vec::new());
        for path in self.files(RECORD)? {
            if let Err(error) = recover_one(&path, cluster, &mut notes) {
                notes.push(format!(
                    "an earlier run, recorded in {}, is still unfinished: {}",
                    path.display(),
                    error.one_line()
                ));
            }
        }
        Ok(notes)
    }

    /// The records in a resident conductor's journal, each with the number of its run.
    pub(crate) fn numbered(directory: &Path) -> Result<Vec<(u64, PathBuf)>> {
        let records = Self::at(directory.to_owned(), None)?.files(RECORD)?;
        Ok(records.into_iter().filter_map(|path| Some((number_of(&path)?, path))).collect())
    }

    pub(crate) fn has_decision_of(&self, run: u64) -> Result<bool> {
        // A record that cannot be read may hold one.
        let holds_none =
            |text: Vec<u8>| Record::parse(&text).is_ok_and(|own| own.is_none_or(|own| own.commits.is_empty()));
        let is_decided = |path: &PathBuf| fs::read(path).is_ok_and(|text| !holds_none(text));
        Ok(self.files(RECORD)?.iter().any(|path| number_of(path) == Some(run) && is_decided(path)))
    }

    fn files(&self, extension: &str) -> Result<Vec<PathBuf>> {
        let paths = self.explain(fs::read_dir(&self.directory))?.flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect())
    }

    /// Fails if the past of an attempt's targets, which it has locked, stands in its way.
    pub(crate) fn refuse_clashes(&self, entry: &Entry) -> Result<()> {
        self.refuse_overtaking(entry.targets())?;
        self.refuse_second_append(entry.targets())
    }

    /// A commit that waits for a host holds no locks, but its targets are spoken for.
    fn refuse_overtaking(&self, targets: &[Target]) -> Result<()> {
        if !self.is_watched && targets.iter().all(|target| target.host.is_none()) {
            return Ok(());
        }
        for path in self.files(RECORD)? {
            let Some(record) = fs::read(&path).ok().and_then(|text| Record::parse(&text).ok()?) else { continue };
            let promised = |target: &&Target| record.outstanding().any(|own| identity(own) == identity(target));
            if let Some(target) = targets.iter().find(promised) {
                let (name, job) = (&target.name, &record.intent.job);
                return Err(Error::failed(format!("an earlier run of `{job}` is still committing to {name}"))
                    .help(format!("that run, recorded in {}, ends when its hosts are back", path.display())));
            }
        }
        Ok(())
    }

    /// Whoever reruns a job that crashed does not know that its append went through after all, and is told so once.
    fn refuse_second_append(&self, targets: &[Target]) -> Result<()> {
        let mut repeated = Vec::new();
        for marker in self.files(APPENDED)? {
            let marked = fs::read(&marker).unwrap_or_default();
            if let Some(target) = targets.iter().find(|target| identity(target) == marked) {
                self.explain(fs::remove_file(marker))?;
                repeated.extend((target.mode == WriteMode::Append).then_some(target.name.as_str()));
            }
        }
        if repeated.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "the rows of an earlier run, which did not finish, were appended to {} after all",
            repeated.join(", ")
        ))
        .help("if this run was to repeat that one, there is nothing left to do; if it has new rows, start it again"))
    }
}

/// The same for every run that writes the target.
fn identity(target: &Target) -> Vec<u8> {
    let place = Some(target.path.as_os_str().as_encoded_bytes()).filter(|path| !path.is_empty());
    let host = target.host.as_ref().map(|host| format!("{host}:")).unwrap_or_default();
    [host.as_bytes(), place.unwrap_or(target.name.as_bytes())].concat()
}

fn number_of(record: &Path) -> Option<u64> {
    record.file_name()?.to_str()?.split_once('-')?.0.parse().ok()
}

/// Ends a run whose commit has just been finished for it. Returns whether a sequence will ask what became of it.
fn tell_history(path: &Path, entry: &Entry) -> Result<bool> {
    let run = number_of(path).filter(|_| entry.is_decided());
    // A history that is beyond use must not hold up the journal.
    let opened = run.and_then(|run| Some((run, History::open(path.parent()?.parent()?).ok()?)));
    let Some((run, mut history)) = opened else { return Ok(false) };
    let Some(summary) = history.find(run)? else { return Ok(false) };
    history.add_to_log(run, &[abandoned::note_of(&entry.losses())])?;
    abandoned::end(&mut history, run, Fate::Decided(entry, entry.losses()))?;
    Ok(summary.parent.is_some() && history.summary(run)?.error.is_none())
}

fn recover_one(path: &Path, cluster: Option<&Cluster>, notes: &mut Vec<String>) -> Result<()> {
    let Some(mut entry) = Entry::claim(path, false)? else { return Ok(()) };
    let hosts = entry.reach(cluster);
    entry.finish(&hosts)?;
    let (job, is_known) = (entry.job(), tell_history(path, &entry)?);
    for (number, (target, outcome)) in entry.outcomes().enumerate() {
        let name = commit::name_in_full(target);
        let (Recovered::Lost(why) | Recovered::RolledBack(why)) = outcome else {
            notes.push(format!("finished the commit of {name}, which an earlier run of `{job}` had begun"));
            if target.mode == WriteMode::Append && !is_known {
                let marker = File::create(path.with_extension(format!("{number}.{APPENDED}")));
                let marked =
                    marker.and_then(|mut file| file.write_all(&identity(target)).and_then(|()| file.sync_all()));
                marked.cannot(|| "record its append")?;
            }
            continue;
        };
        notes.push(format!("an earlier run of `{job}` was to write {name}, {why}"));
    }
    entry.clean(&hosts)?;
    entry.remove_if_clean();
    Ok(())
}
