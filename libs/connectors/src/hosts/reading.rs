//! Which hosts read a source.
//!
//! A name stands for one list of files, and only hosts that see those very files read them. Where hosts disagree about
//! the list, nothing is guessed: the user's own machine settles what a single name means, and anything else is refused.

use std::collections::HashSet;
use std::path::Path;

use tutti_record::{Error, Reason, Result};

use super::finder::Poll;
use super::identity::Identity;
use super::session::Request;
use super::{Finder, Host, Hosts, listed};
use crate::Source;

type Listing = Vec<(Source, Identity)>;

pub(super) const CHOOSE: &str = "give the stage a `node_pool` whose nodes are on the host that you mean";

fn is_same(own: &Listing, other: &Listing) -> bool {
    let same = |((own, identity), (other, other_identity)): (&(Source, Identity), &(Source, Identity))| {
        (&own.name, &own.path, own.stamp, identity) == (&other.name, &other.path, other.stamp, other_identity)
    };
    own.len() == other.len() && own.iter().zip(other).all(same)
}

fn check_no_extra(name: &str, (has, own): (&Host, &Listing), (lacks, other): (&Host, &Listing)) -> Result<()> {
    let names: HashSet<&str> = other.iter().map(|(source, _)| source.name.as_str()).collect();
    let Some((extra, _)) = own.iter().find(|(source, _)| !names.contains(source.name.as_str())) else { return Ok(()) };
    let (has, file, lacks) = (listed([has]), &extra.name, listed([lacks]));
    Err(Error::failed(format!(
        "{name} matches different files on different hosts: {has} has {file}, and {lacks} does not"
    ))
    .help(format!("{CHOOSE}; to read them all, use one such stage for each host, and a `funnel`")))
}

impl Finder<'_> {
    pub(super) fn find_sources(&self, name: &str) -> Result<(Vec<Source>, Vec<Host>)> {
        let Poll::<Result<Listing>> { answers, silent, first_refusal } =
            self.poll(&self.candidates, |_| Request::Identify(name.to_owned()))?;
        let found: Vec<_> = answers.iter().filter_map(|(host, listing)| Some((host, listing.as_ref().ok()?))).collect();
        let is_users = self.starts_here() && found.first().is_some_and(|(host, _)| host.is_none());
        // A host that may not look could have other files.
        first_refusal.filter(|_| !is_users).map_or(Ok(()), Err)?;
        let Some(&(first, listing)) = found.first() else {
            let absence = answers.into_iter().find_map(|(_, listing)| listing.err()).filter(|_| silent.is_empty());
            return Err(absence.map_or_else(|| unreachable_with(name, &silent), |absence| self.nowhere(absence)));
        };

        let (alike, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|(_, other)| is_same(listing, other));
        for &(host, other) in &others {
            check_no_extra(name, (host, other), (first, listing))?;
            if !is_users {
                check_no_extra(name, (first, listing), (host, other))?;
            }
        }
        if !is_users {
            self.check_copies((first, listing), &others)?;
        }

        let mut hosts: Vec<Host> = alike.into_iter().map(|(host, _)| host.clone()).collect();
        let readers = listed(&hosts);
        let is_in_doubt = !is_users && !silent.is_empty() && self.settled(name).is_none();
        if is_in_doubt && listing.iter().any(|(source, _)| Path::new(&source.name) != Path::new(name)) {
            return Err(unreachable_with(&format!("more of {name}"), &silent));
        }
        if is_in_doubt && !self.is_quorum(hosts.iter().chain(others.iter().map(|&(host, _)| host)), first, name) {
            return Err(unreachable_with(&format!("a later {name} than that on {readers}"), &silent));
        }
        if self.starts_here() && !is_users {
            self.warn(Error::failed(format!("{name} is not on this machine, and is read on {readers}")));
        }
        // A pipe is its kernel's own, even in a shared directory.
        if listing.iter().any(|(source, _)| source.stamp.is_none()) {
            hosts.truncate(1);
        }
        self.settle(name, &hosts);
        Ok((listing.iter().map(|(source, _)| source.clone()).collect(), hosts))
    }

    /// `absence` is what the first host said.
    fn nowhere(&self, mut absence: Error) -> Error {
        if let [_, others @ ..] = &self.candidates[..]
            && !others.is_empty()
        {
            absence.message += &format!("; nor can it be read on {}", listed(others));
        }
        // The host would name its section leader's directory, which means nothing to the job.
        if absence.reason == Some(Reason::NoFile) && !self.starts_here() {
            absence = absence.help("a path means a file on the hosts of the stage's nodes, not on the client");
        }
        absence
    }

    /// Fails unless the others' files, which have the same names, are exact copies.
    fn check_copies(&self, (first, listing): (&Host, &Listing), others: &[(&Host, &Listing)]) -> Result<()> {
        let differs = |host: &Host, source: &Source| {
            Error::failed(format!("{} is not the same on {} and on {}", source.name, listed([first]), listed([host])))
                .help(format!("remove one of them, or {CHOOSE}"))
        };
        let bytes = |source: &Source| source.stamp.map(|stamp| stamp.bytes);
        for &(host, other) in others {
            let mut pairs = listing.iter().zip(other).map(|((own, _), (other, _))| (own, other));
            if let Some((own, _)) = pairs.find(|(own, other)| bytes(own).is_none() || bytes(own) != bytes(other)) {
                return Err(differs(host, own));
            }
        }
        if others.is_empty() {
            return Ok(());
        }
        let hosts: Vec<Host> = [first].into_iter().chain(others.iter().map(|&(host, _)| host)).cloned().collect();
        let request = |host: &Host| {
            let own = others.iter().find(|(other, _)| *other == host).map_or(listing, |&(_, own)| own);
            Request::Digests(own.iter().map(|(source, _)| source.clone()).collect())
        };
        let mut expected = None;
        for (host, digests) in self.hosts.ask_each::<Vec<String>>(&hosts, request) {
            let digests = digests?;
            let expected = expected.get_or_insert_with(|| digests.clone());
            if let Some(at) = (0..listing.len()).find(|&at| expected.get(at) != digests.get(at)) {
                return Err(differs(&host, &listing[at].0));
            }
        }
        Ok(())
    }
}

pub(super) fn unreachable_with(what: &str, silent: &[Host]) -> Error {
    Error::disconnected(format!("{} cannot be reached, and may hold {what}", listed(silent)))
        .help(format!("run the job again when it is back, or {CHOOSE}"))
}

impl Hosts {
    /// Fails if a source is not as it was when the run was planned.
    pub fn check_unchanged(&self, host: &Host, sources: Vec<Source>) -> Result<()> {
        self.ask(host, Request::CheckUnchanged(sources))
    }
}
