//! The catalogue of one stage, which looks on the hosts that the stage may use and notes where each file is.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tutti_record::{Error, ErrorKind, Result};

use super::homes::Use;
use super::session::{Request, is_everywhere, is_stream};
use super::{Host, Hosts, Origin, StoredSet};
use crate::lock::held;
use crate::{Catalogue, Inquiry, KeyState, Source, Target, WriteMode};

pub struct Finder<'a> {
    pub(super) hosts: &'a Hosts,
    stage: &'a str,
    /// Where a name may lead, the most likely first.
    pub(super) candidates: Vec<Host>,
    /// Every host of the configuration.
    pub(super) all: &'a [Host],
    pub(super) lost: &'a [String],
    notes: RefCell<Notes>,
}

#[derive(Default)]
struct Notes {
    /// The hosts that see each file; the first is the one to ask about it.
    seen_by: HashMap<PathBuf, Vec<Host>>,
    /// The hosts of the stage's targets, by name.
    targets: HashMap<String, Host>,
    key_states: Vec<(String, Host)>,
    warnings: Vec<Error>,
    /// The path, offset and size that were last asked for, and the bytes. A format looks at a file's start several times.
    last_range: Option<((PathBuf, u64, usize), Vec<u8>)>,
}

/// What the hosts said about a name.
pub(super) struct Poll<T> {
    pub answers: Vec<(Host, T)>,
    /// Those that could not be asked.
    pub silent: Vec<Host>,
    pub first_refusal: Option<Error>,
}

impl<'a> Finder<'a> {
    /// `pool` has the hosts of the stage's nodes, and `is_named` says whether the job chose them.
    pub fn new(
        hosts: &'a Hosts,
        stage: &'a str,
        (mut pool, is_named): (Vec<Host>, bool),
        all: &'a [Host],
        lost: &'a [String],
    ) -> Self {
        if *hosts.origin() == Origin::Here && (!is_named || pool.contains(&None)) {
            pool.retain(Option::is_some);
            pool.insert(0, None);
        }
        Self { hosts, stage, candidates: pool, all, lost, notes: RefCell::default() }
    }

    /// The hosts whose players can use a file that this has found; `None` if any can.
    pub fn seen_by(&self, path: &Path) -> Option<Vec<Host>> {
        self.notes.borrow().seen_by.get(path).cloned()
    }

    /// The name and host of each key state that the stage has asked for.
    pub fn key_states(&self) -> Vec<(String, Host)> {
        self.notes.borrow().key_states.clone()
    }

    pub fn take_warnings(&self) -> Vec<Error> {
        std::mem::take(&mut self.notes.borrow_mut().warnings)
    }

    pub(super) fn warn(&self, warning: Error) {
        let warnings = &mut self.notes.borrow_mut().warnings;
        warnings.extend(Some(warning).filter(|warning| !warnings.contains(warning)));
    }

    /// Whether a name means first of all what it means on the user's own machine.
    pub(super) fn starts_here(&self) -> bool {
        *self.hosts.origin() == Origin::Here && self.candidates.first() == Some(&None)
    }

    pub(super) fn is_lost(&self, host: &Host) -> bool {
        host.as_ref().is_some_and(|host| self.lost.contains(host))
    }

    pub(super) fn poll<T: DeserializeOwned + Send>(
        &self,
        hosts: &[Host],
        request: impl Fn(&Host) -> Request + Sync,
    ) -> Result<Poll<T>> {
        let (silent, asked): (Vec<_>, Vec<_>) = hosts.iter().cloned().partition(|host| self.is_lost(host));
        let mut poll = Poll { answers: Vec::new(), silent, first_refusal: None };
        for (host, reply) in self.hosts.ask_each(&asked, request) {
            match reply {
                Ok(answer) => poll.answers.push((host, answer)),
                Err(error) if error.kind == ErrorKind::Disconnected => poll.silent.push(host),
                Err(error) if error.kind == ErrorKind::Failed => drop(poll.first_refusal.get_or_insert(error)),
                Err(error) => return Err(error),
            }
        }
        Ok(poll)
    }

    /// The hosts that an earlier attempt took a name to mean.
    pub(super) fn settled(&self, name: &str) -> Option<Vec<Host>> {
        held(&self.hosts.0.settled).get(&(self.stage.to_owned(), name.to_owned())).cloned()
    }

    pub(super) fn settle(&self, name: &str, hosts: &[Host]) {
        held(&self.hosts.0.settled).entry((self.stage.to_owned(), name.to_owned())).or_insert_with(|| hosts.to_vec());
    }

    /// The host for a name that needs no search.
    fn obvious(&self, name: &str) -> Result<Option<Host>> {
        if is_stream(name) && *self.hosts.origin() != Origin::Here {
            return Err(Error::invalid(format!("a run that is given to a conductor has no {name}"))
                .help("use a file, or run the job without `--conductor`"));
        }
        if is_stream(name) || is_everywhere(name) || self.candidates == [None] {
            return Ok(Some(None));
        }
        Ok(self.notes.borrow().targets.get(name).cloned())
    }

    fn note(&self, name: &str, path: &Path, hosts: &[Host]) {
        if !is_everywhere(name) {
            self.notes.borrow_mut().seen_by.entry(path.to_owned()).or_insert_with(|| hosts.to_vec());
        }
    }

    fn home(&self, name: &str, usage: Use) -> Result<(Host, Vec<Host>)> {
        let hosts = self.obvious(name)?.map_or_else(|| self.find_home(name, usage), |host| Ok(vec![host]))?;
        Ok((hosts.first().cloned().flatten(), hosts))
    }

    fn target_for(&self, name: &str, mode: WriteMode, usage: Use) -> Result<Target> {
        let (host, hosts) = self.home(name, usage)?;
        let target: Target = self.hosts.ask(&host, Request::Target(name.to_owned(), mode))?;
        // A pipe or device is its kernel's own, even in a shared directory.
        self.note(name, &target.path, if target.immediate { std::slice::from_ref(&host) } else { &hosts });
        self.notes.borrow_mut().targets.insert(name.to_owned(), host.clone());
        Ok(Target { host, ..target })
    }

    fn host_of(&self, source: &Source) -> Host {
        self.seen_by(&source.path).and_then(|hosts| hosts.into_iter().next()).flatten()
    }
}

impl Catalogue for Finder<'_> {
    fn sources(&self, pattern: &str) -> Result<Vec<Source>> {
        let (sources, hosts): (Vec<Source>, _) = match self.obvious(pattern)? {
            Some(host) => (self.hosts.ask(&host, Request::Sources(pattern.to_owned()))?, vec![host]),
            None => self.find_sources(pattern)?,
        };
        sources.iter().for_each(|source| self.note(pattern, &source.path, &hosts));
        Ok(sources)
    }

    fn range(&self, source: &Source, offset: u64, bytes: usize) -> Result<Vec<u8>> {
        let asked = (source.path.clone(), offset, bytes);
        if let Some((_, known)) = self.notes.borrow().last_range.as_ref().filter(|(last, _)| *last == asked) {
            return Ok(known.clone());
        }
        let host = self.host_of(source);
        let range = self.hosts.ask_for_bytes(&host, Request::Range { source: source.clone(), offset, bytes })?;
        self.notes.borrow_mut().last_range = host.and(source.stamp).map(|_| (asked, range.clone()));
        Ok(range)
    }

    fn inquire(&self, source: &Source, inquiry: &dyn Inquiry) -> Result<Vec<u8>> {
        let inquiry = serde_json::to_string(inquiry).map_err(Error::internal)?;
        self.hosts.ask_for_bytes(&self.host_of(source), Request::Inquire(source.clone(), inquiry))
    }

    fn target(&self, name: &str, mode: WriteMode) -> Result<Target> {
        self.target_for(name, mode, if mode == WriteMode::Append { Use::Extend } else { Use::Write })
    }

    fn state(&self, name: &str) -> Result<Target> {
        self.target_for(name, WriteMode::Replace, Use::Find)
    }

    fn data_set(&self, name: &str) -> Result<Option<StoredSet>> {
        self.open_set(name, self.home(name, Use::Find)?.0)
    }

    fn key_state(&self, name: &str) -> Result<(KeyState, bool)> {
        let (host, _) = self.home(name, Use::Find)?;
        self.notes.borrow_mut().key_states.push((name.to_owned(), host.clone()));
        self.hosts.ask(&host, Request::KeyState(name.to_owned()))
    }
}
