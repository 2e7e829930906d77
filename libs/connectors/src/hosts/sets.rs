//! Data Sets whose segments are on several hosts.
//!
//! A segment's name holds its run's token, so whichever host has a file of that name and size has the segment. The host
//! that a descriptor records matters only for removing a segment, and for saying where a missing one should be.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tutti_formats::data_set::{Descriptor, Segment};
use tutti_formats::{RangeReader, Ranges};
use tutti_record::{Error, Result};

use super::reading::unreachable_with;
use super::session::Request;
use super::{Finder, Host, Hosts, host_named, listed};
use crate::Target;
use crate::data_set::{self, Orphans, segment_path};
use crate::lock::held;

/// One version of a Data Set. Its segments stay until the [`Hosts`] that found it releases them, or is dropped.
pub struct StoredSet {
    /// As the job names it.
    pub name: String,
    /// The descriptor's.
    pub host: Host,
    pub path: PathBuf,
    pub descriptor: Descriptor,
    /// Each file that has a segment's name, with its length.
    found: BTreeMap<PathBuf, Vec<(Host, u64)>>,
    answered: Vec<Host>,
    silent: Vec<Host>,
}

impl StoredSet {
    /// The hosts that have a segment whole.
    pub fn holders(&self, segment: &Segment) -> Vec<Host> {
        let files = self.found.get(&segment_path(&self.path, segment)).into_iter().flatten();
        files.filter(|(_, bytes)| *bytes == segment.bytes).map(|(host, _)| host.clone()).collect()
    }

    /// What is wrong with a segment, if anything.
    pub fn fault(&self, segment: &Segment) -> Option<&'static str> {
        match self.found.contains_key(&segment_path(&self.path, segment)) {
            true => self.holders(segment).is_empty().then_some("wrong size"),
            false if self.answered.contains(&host_named(&segment.host)) => Some("missing"),
            false => Some("on a host that was not asked"),
        }
    }

    /// Fails if a segment is missing or has the wrong size.
    pub fn check_segments(&self) -> Result<()> {
        let Some(segment) = self.descriptor.segments().find(|segment| self.fault(segment).is_some()) else {
            return Ok(());
        };
        self.source_of(segment)?;
        Err(Error::failed(format!("its segment {} is missing or damaged", segment.path.display()))
            .help("restore the segment, or replace the Data Set"))
    }

    /// The hosts to read a segment on. If none has it, that is the one that should, whose reader then says so.
    fn source_of(&self, segment: &Segment) -> Result<Vec<Host>> {
        let (holders, recorded) = (self.holders(segment), host_named(&segment.host));
        let damaged = self.found.get(&segment_path(&self.path, segment)).and_then(|files| files.first());
        if !holders.is_empty() {
            Ok(holders)
        } else if self.silent.contains(&recorded) {
            Err(unreachable_with(&format!("a part of {}", self.name), &[recorded]))
        } else if let Some(host) = damaged.map(|(host, _)| host).or(self.answered.iter().find(|&own| *own == recorded))
        {
            Ok(vec![host.clone()])
        } else {
            let (name, path, host) = (&self.name, segment.path.display(), listed([&recorded]));
            Err(Error::failed(format!("{name}: the segment {path} is on {host}, which this command does not use"))
                .help("give it a node configuration that has that host, with `--config`"))
        }
    }

    /// The hosts that have all of a partition.
    pub fn readers(&self, partition: usize) -> Result<Vec<Host>> {
        let mut readers = self.answered.clone();
        for segment in self.descriptor.writes.iter().filter_map(|write| write.segments.get(partition)) {
            let hosts = self.source_of(segment)?;
            readers.retain(|host| hosts.contains(host));
        }
        if readers.is_empty() {
            return Err(Error::failed(format!("{}: no one host has all of partition {partition}", self.name))
                .help("copy that partition's segments to one host; `tutti dataset describe` lists them"));
        }
        Ok(readers)
    }

    /// For a command that shows rows, which it fetches from their host. A run never reads in this way.
    pub fn fetch(&self, hosts: &Hosts, segment: &Segment) -> Result<Option<SegmentFile>> {
        let (readers, path) = (self.source_of(segment)?, segment_path(&self.path, segment));
        let remote = readers.first().filter(|_| !readers.contains(&None));
        let ranges =
            |host: &Host| RemoteSegment { hosts: hosts.clone(), host: host.clone(), path, bytes: segment.bytes };
        Ok(remote.map(|host| RangeReader::new(Box::new(ranges(host)) as _)))
    }
}

/// A segment on another host.
pub type SegmentFile = RangeReader<Box<dyn Ranges>>;

struct RemoteSegment {
    hosts: Hosts,
    host: Host,
    path: PathBuf,
    bytes: u64,
}

impl Ranges for RemoteSegment {
    fn size(&self) -> u64 {
        self.bytes
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        const MOST: usize = 8 << 20;
        into.chunks_mut(MOST).zip((offset..).step_by(MOST)).try_for_each(|(part, offset)| {
            let request = Request::SegmentRange { path: self.path.clone(), offset, bytes: part.len() };
            self.hosts.ask_for_bytes(&self.host, request).map_err(io::Error::other)?.as_slice().read_exact(part)
        })
    }
}

impl Finder<'_> {
    pub(super) fn open_set(&self, name: &str, host: Host) -> Result<Option<StoredSet>> {
        let pinned: Option<(PathBuf, Descriptor)> = self.hosts.ask(&host, Request::Pin(name.to_owned()))?;
        let Some((path, descriptor)) = pinned else { return Ok(None) };
        held(&self.hosts.0.pinned).insert((host.clone(), path.clone()));
        let paths: Vec<PathBuf> = descriptor.segments().map(|segment| segment_path(&path, segment)).collect();
        let poll = self.poll::<Vec<Option<u64>>>(self.all, |_| Request::Sizes(paths.clone()))?;
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for (host, sizes) in &poll.answers {
            for (path, bytes) in paths.iter().zip(sizes).filter_map(|(path, bytes)| Some((path, (*bytes)?))) {
                found.entry(path.clone()).or_default().push((host.clone(), bytes));
            }
        }
        let answered = poll.answers.into_iter().map(|(host, _)| host).collect();
        Ok(Some(StoredSet { name: name.to_owned(), host, path, descriptor, found, answered, silent: poll.silent }))
    }
}

impl Hosts {
    /// Lets go of the Data Sets that the run has read, and removes any version of them that it was the last to read.
    pub fn release_data_sets(&self) {
        let pinned = std::mem::take(&mut *held(&self.0.pinned));
        pinned.iter().for_each(|(host, path)| self.release(host, path));
    }

    /// What cannot be removed now is left for the next time that the set is used.
    pub(super) fn release(&self, host: &Host, descriptor: &Path) {
        let _ = self.ask::<()>(host, Request::Unpin(descriptor.to_owned()));
        let sweep = |gone| self.ask::<Vec<(String, PathBuf)>>(host, Request::Sweep(descriptor.to_owned(), gone));
        let (gone, _) = self.remove_segments(sweep(Vec::new()).unwrap_or_default());
        if !gone.is_empty() {
            let _ = sweep(gone);
        }
    }

    /// Returns those that are gone, and why any is not.
    fn remove_segments(&self, segments: Vec<(String, PathBuf)>) -> (Vec<PathBuf>, Result<()>) {
        let mut by_host = BTreeMap::<Host, Vec<PathBuf>>::new();
        segments.into_iter().for_each(|(host, path)| by_host.entry(host_named(&host)).or_default().push(path));
        let hosts: Vec<Host> = by_host.keys().cloned().collect();
        let (mut gone, mut outcome) = (Vec::new(), Ok(()));
        for (host, removed) in self.ask_each::<()>(&hosts, |host| Request::RemoveSegments(by_host[host].clone())) {
            gone.extend(by_host[&host].iter().filter(|_| removed.is_ok()).cloned());
            outcome = outcome.and(removed);
        }
        (gone, outcome)
    }

    /// Removes a run's segments if its descriptor is still staged. That stays until every host has done so.
    pub(super) fn discard_segments(&self, target: &Target, run: &str) -> Result<()> {
        if !target.is_spread() || !self.ask::<bool>(&target.host, Request::Exists(target.staged_path(run)))? {
            return Ok(());
        }
        self.remove_segments(data_set::segments_of(target, run)).1
    }

    /// Removes the rows and keeps the columns.
    pub fn truncate(&self, set: &StoredSet, run: &str) -> Result<()> {
        self.change(set, Request::Truncate(set.name.clone(), run.to_owned()))
    }

    pub fn delete(&self, set: &StoredSet, run: &str) -> Result<()> {
        self.change(set, Request::Delete(set.name.clone(), run.to_owned()))
    }

    fn change(&self, set: &StoredSet, request: Request) -> Result<()> {
        set.descriptor.segments().try_for_each(|segment| set.source_of(segment).map(drop))?;
        self.ask::<()>(&set.host, request).map(|()| self.release(&set.host, &set.path))
    }

    /// The segments that no descriptor lists, in this host's `directories` and on each host's `disks`. Those of sets
    /// that span hosts are judged only if there are other hosts to ask.
    pub fn orphans(
        &self,
        directories: &[PathBuf],
        mut disks: BTreeMap<Host, Vec<PathBuf>>,
    ) -> Result<Vec<(Host, PathBuf)>> {
        disks.entry(None).or_default();
        let (hosts, mut orphans): (Vec<Host>, Vec<_>) = (disks.keys().cloned().collect(), Vec::new());
        let search = |host: &Host| Request::Orphans {
            directories: if host.is_none() { directories.to_vec() } else { Vec::new() },
            disks: disks[host].clone(),
        };
        for (host, found) in self.ask_each(&hosts, search) {
            let Orphans { sure, mut strays } = found?;
            strays.retain(|_| hosts.len() > 1);
            let mut claimed = vec![false; strays.len()];
            for (_, claims) in self.ask_each::<Vec<bool>>(&hosts, |_| Request::Claimed(strays.clone())) {
                claimed.iter_mut().zip(claims?).for_each(|(claimed, claim)| *claimed |= claim);
            }
            let unclaimed = strays.into_iter().zip(claimed).filter(|(_, claimed)| !claimed);
            orphans.extend(
                sure.into_iter().chain(unclaimed.map(|(stray, _)| stray.segment)).map(|path| (host.clone(), path)),
            );
        }
        Ok(orphans)
    }
}
