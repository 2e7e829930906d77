//! Carrying out a decision: at once, or after a crash or the loss of a host.
//!
//! The decision is taken back only while it is certain that no target has changed. A host that went away in the middle
//! of a commit leaves that uncertain, so then it stands until the host is back.

use tutti_connectors::hosts::Hosts;
use tutti_connectors::{Commit, Recovered, Target};
use tutti_record::{Error, ErrorKind, Reason, Result};

use super::Entry;
use crate::Cluster;

/// How often in a row a late commit may be refused, as it is while another run looks at a target, before it is given up.
const REFUSALS: u32 = 5;

/// For a message that is read far from the run's directory.
pub(super) fn name_in_full(target: &Target) -> String {
    let name = if target.path.as_os_str().is_empty() { target.name.clone() } else { target.path.display().to_string() };
    target.host.as_ref().map_or(name.clone(), |host| format!("{name} on {host}"))
}

impl Entry {
    /// Records the decision and carries it out. After an error it may be outstanding.
    pub fn commit(&mut self, hosts: &Hosts, commits: Vec<Commit>) -> Result<()> {
        if commits.is_empty() {
            return Ok(());
        }
        self.decide(commits).inspect_err(|_| self.revoke())?;
        while let Some(commit) = self.next_commit() {
            if let Err(error) = hosts.commit(&commit).apply() {
                if error.kind != ErrorKind::Disconnected {
                    self.is_next_done = hosts.commit(&commit).is_done()?;
                    if self.record.outcomes.is_empty() && !self.is_next_done {
                        self.revoke();
                    }
                }
                return Err(error);
            }
            self.add_outcome(Recovered::Finished);
        }
        Ok(())
    }

    fn next_commit(&self) -> Option<Commit> {
        self.record.commits.get(self.record.outcomes.len()).cloned()
    }

    /// The hosts' files, once whatever is left of the attempt has ended there.
    pub fn reach(&self, cluster: Option<&Cluster>) -> Hosts {
        cluster.map_or_else(Hosts::local, |cluster| {
            Hosts::new(cluster.links(&self.record.intent.run, &[]), cluster.origin.clone())
        })
    }

    /// Carries out what is outstanding, when anything may have happened since the decision.
    pub fn finish(&mut self, hosts: &Hosts) -> Result<()> {
        while let Some(commit) = self.next_commit() {
            let is_file = !commit.target.path.as_os_str().is_empty();
            if is_file && !hosts.directory_exists(&commit.target)? {
                self.add_outcome(Recovered::Lost("but its directory is gone".into()));
                continue;
            }
            let holder = format!("the commit of job `{}`, attempt {}", self.job(), self.record.intent.run);
            let _locks = commit.targets().map(|target| hosts.lock(target, &holder)).collect::<Result<Vec<_>>>()?;
            self.add_outcome(hosts.commit(&commit).recover(&self.record.outcomes)?);
        }
        Ok(())
    }

    /// Finishes the commit however long its hosts are away, unless `pause` fails. The error is the run's.
    pub fn finish_patiently(&mut self, cluster: Option<&Cluster>, mut pause: impl FnMut() -> Result<()>) -> Result<()> {
        let mut refusals = 0;
        loop {
            let hosts = self.reach(cluster);
            match self.finish(&hosts) {
                Ok(()) => {
                    let _ = self.clean(&hosts);
                    break;
                }
                Err(error) if error.kind == ErrorKind::Disconnected => refusals = 0,
                Err(error) if refusals == REFUSALS => return Err(self.halfway(&error)),
                Err(_) => refusals += 1,
            }
            drop(hosts);
            pause().map_err(|request| self.halfway(&request))?;
        }
        self.losses()
    }

    /// Fails if a commit that was carried out late could no longer change its target.
    pub fn losses(&self) -> Result<()> {
        let losses = self.outcomes().filter_map(|(target, outcome)| match outcome {
            Recovered::Finished => None,
            Recovered::Lost(why) | Recovered::RolledBack(why) => Some(format!("{}, {why}", name_in_full(target))),
        });
        match losses.collect::<Vec<_>>().join("; and ") {
            losses if losses.is_empty() => Ok(()),
            losses => Err(Error::failed(format!("the run was to write {losses}"))),
        }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = (&Target, &Recovered)> {
        let settled = self.record.commits.iter().zip(&self.record.outcomes);
        settled.flat_map(|(commit, outcome)| commit.targets().map(move |target| (target, outcome)))
    }

    /// The targets that are known to hold the run's rows.
    pub fn changed(&self) -> Vec<Target> {
        let finished = self.outcomes().filter(|(_, outcome)| **outcome == Recovered::Finished);
        let next = self.next_commit().filter(|_| self.is_next_done);
        finished.map(|(target, _)| target).chain(next.iter().flat_map(Commit::targets)).cloned().collect()
    }

    /// The error of a run whose commit is left outstanding.
    pub fn halfway(&self, cause: &Error) -> Error {
        let changed = self.changed();
        let names = |wanted: bool| {
            let targets = self.record.commits.iter().flat_map(Commit::targets);
            let names: Vec<&str> = targets
                .filter(|target| changed.contains(target) == wanted)
                .map(|target| target.name.as_str())
                .collect();
            if names.is_empty() { "none".into() } else { names.join(", ") }
        };
        let is_unknown = matches!(cause.kind, ErrorKind::Disconnected | ErrorKind::Interrupted);
        let (rest, help) = (
            if is_unknown { "Not known to have changed" } else { "Not yet changed" },
            match self.is_watched {
                true => "remove the cause; the conductor keeps trying to finish the commit",
                false if self.targets().iter().any(|target| target.host.is_some()) => {
                    "remove the cause; the next `tutti run` on these hosts, of any job, finishes the commit"
                }
                false => "remove the cause; the next `tutti run`, of any job, finishes the commit",
            },
        );
        Error::failed(format!(
            "the commit stopped halfway: {cause}. Changed: {}. {rest}: {}",
            names(true),
            names(false)
        ))
        .help(help)
        .because(Reason::CommitHalfway)
    }
}
