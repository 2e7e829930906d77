//! Which host owns a target, a descriptor or a key state.
//!
//! The choice never depends on which hosts happen to be up: another host stands in for the owner only if it has the
//! owner's very directory. Otherwise a job could leave yesterday's file where its readers look, and succeed.
//!
//! A host that is away may have a namesake of any file, and what is written without it leaves that stale. So a file is
//! then written only if a quorum of the hosts answer, and read only if a quorum have it. Two quorums have a host in
//! common, so no run reads a copy that a write has passed by.

use std::cmp::Ordering;

use tutti_record::{Error, Result};

use super::finder::Poll;
use super::identity::Spot;
use super::reading::{CHOOSE, unreachable_with};
use super::session::Request;
use super::{Finder, Host, listed};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// What the file holds now does not matter.
    Write,
    Extend,
    /// The file is wanted wherever it is, even if the user's own machine could make one.
    Find,
}

impl Finder<'_> {
    /// The conductor's host, and then those of the stage that share its directory of a file.
    pub fn sharing_with_conductor(&self, name: &str) -> Result<Vec<Host>> {
        let others: Vec<Host> = self.candidates.iter().filter(|host| host.is_some()).cloned().collect();
        if others.is_empty() {
            return Ok(vec![None]);
        }
        let own: Spot = self.hosts.ask(&None, Request::Spot(name.to_owned()))?;
        let answers = self.poll::<Spot>(&others, |_| Request::Spot(name.to_owned()))?.answers;
        let sharing = answers.into_iter().filter(|(_, spot)| spot.is_shared_with(&own)).map(|(host, _)| host);
        Ok([None].into_iter().chain(sharing).collect())
    }

    /// Whether some hosts are most of those where `name` may lead, or half of them and the conductor sees what `one` does.
    pub(super) fn is_quorum<'h>(&self, hosts: impl IntoIterator<Item = &'h Host>, one: &Host, name: &str) -> bool {
        let counts = |host: &&Host| host.is_some() || !self.starts_here();
        match (2 * hosts.into_iter().filter(counts).count()).cmp(&self.candidates.iter().filter(counts).count()) {
            Ordering::Equal => self.sharing_with_conductor(name).is_ok_and(|sharing| sharing.contains(one)),
            share => share.is_gt(),
        }
    }

    /// The owner, and then the hosts that share its directory.
    pub(super) fn find_home(&self, name: &str, usage: Use) -> Result<Vec<Host>> {
        let earlier = self.settled(name);
        let Poll::<Spot> { answers, silent, first_refusal } =
            self.poll(earlier.as_ref().unwrap_or(&self.candidates), |_| Request::Spot(name.to_owned()))?;
        let existing: Vec<_> = answers.iter().filter(|(_, spot)| spot.exists).collect();
        let is_users = self.starts_here()
            && earlier.is_none()
            && (usage != Use::Find || existing.first().is_none_or(|(host, _)| host.is_none()));
        let chosen = match existing.first() {
            _ if is_users => answers.iter().find(|(host, _)| host.is_none()),
            Some(&first) => Some(first),
            None => answers.iter().min_by_key(|(_, spot)| spot.missing),
        };
        let Some((owner, spot)) = chosen else {
            let refusal = first_refusal.filter(|_| is_users || silent.is_empty());
            return Err(refusal.unwrap_or_else(|| unreachable_with(name, &silent)));
        };
        if let Some((other, _)) = existing.iter().find(|(_, other)| !is_users && !other.is_shared_with(spot)) {
            return Err(Error::failed(format!(
                "{} and {} each have their own {name}",
                listed([owner]),
                listed([other])
            ))
            .help(format!("remove one of them, or {CHOOSE}")));
        }
        let sharing = answers.iter().filter(|(_, other)| other.is_shared_with(spot));
        let hosts: Vec<Host> = sharing.map(|(host, _)| host.clone()).collect();

        let is_sure = match usage {
            _ if earlier.is_some() || silent.is_empty() => true,
            _ if is_users => spot.exists || usage != Use::Find,
            Use::Write if spot.exists => self.is_quorum(answers.iter().map(|(host, _)| host), owner, name),
            // That the others share a directory does not show that the absent host does, and it may have the file.
            _ => (spot.exists || usage == Use::Write) && self.is_quorum(&hosts, owner, name),
        };
        if !is_sure {
            return Err(unreachable_with(name, &silent));
        }
        self.settle(name, &hosts);
        Ok(hosts)
    }
}
