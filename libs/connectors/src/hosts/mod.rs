//! Files on the hosts of a cluster, which need not share a file system.
//!
//! Everything that a run does to a file outside its players is a request to the [`Session`] on the file's host. The
//! conductor's own host has a session too, so a run on one machine takes the same path.

mod finder;
mod homes;
mod identity;
mod reading;
mod session;
mod sets;
mod writing;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use tutti_record::{Error, Result};

pub use finder::Finder;
use session::Request;
pub use session::Session;
pub use sets::{SegmentFile, StoredSet};
pub use writing::{HostedCommit, HostedLock};

/// As the node configuration spells it; `None` is the conductor's own.
pub type Host = Option<String>;

/// Carries a request to the run's [`Session`] on another host, and waits for the reply.
pub trait Transport: Send + Sync {
    /// A host that cannot be reached is an error of the kind `Disconnected`.
    fn call(&self, host: &str, request: Vec<u8>) -> Result<Vec<u8>>;
}

/// Where the user is.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// On the conductor's host, in its current directory. A path means what it means to the user's shell.
    Here,
    /// Anywhere. Relative paths start at this directory, on whichever hosts have it.
    Client(PathBuf),
}

/// One attempt's access to the files of every host. Its locks and pins last until the last clone is dropped.
#[derive(Clone)]
pub struct Hosts(Arc<Shared>);

/// By stage and name, the hosts that earlier attempts found a file on.
type Settled = HashMap<(String, String), Vec<Host>>;

struct Shared {
    transport: Option<Arc<dyn Transport>>,
    origin: Origin,
    own: Session,
    /// The descriptors that this attempt has opened.
    pinned: Mutex<BTreeSet<(Host, PathBuf)>>,
    settled: Arc<Mutex<Settled>>,
}

impl Hosts {
    /// This host alone.
    pub fn local() -> Self {
        Self::with(None, Origin::Here, Arc::default())
    }

    pub fn new(transport: Arc<dyn Transport>, origin: Origin) -> Self {
        Self::with(Some(transport), origin, Arc::default())
    }

    /// For the run's next attempt, which must take its names to mean the same files.
    pub fn retry(&self, transport: Arc<dyn Transport>) -> Self {
        Self::with(Some(transport), self.0.origin.clone(), self.0.settled.clone())
    }

    fn with(transport: Option<Arc<dyn Transport>>, origin: Origin, settled: Arc<Mutex<Settled>>) -> Self {
        Self(Arc::new(Shared { transport, origin, own: Session::default(), pinned: Mutex::default(), settled }))
    }

    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    fn ask_for_bytes(&self, host: &Host, request: Request) -> Result<Vec<u8>> {
        let directory = match (&self.0.origin, host) {
            (Origin::Client(directory), _) => Some(directory.clone()),
            (Origin::Here, Some(_)) => std::env::current_dir().ok(),
            (Origin::Here, None) => None,
        };
        let Some(host) = host else { return self.0.own.answer(directory.as_deref(), request) };
        let transport = self.0.transport.as_ref().ok_or_else(|| {
            Error::disconnected(format!("this command has no way to reach the host {host}"))
                .help("give it the cluster's node configuration with `--config`")
        })?;
        let request = serde_json::to_vec(&(directory, request)).map_err(unnameable)?;
        session::unpack(transport.call(host, request)?).map_err(|error| error.context(format!("on {host}")))
    }

    fn ask<T: DeserializeOwned>(&self, host: &Host, request: Request) -> Result<T> {
        serde_json::from_slice(&self.ask_for_bytes(host, request)?).map_err(Error::internal)
    }

    /// Asks the hosts all at once.
    fn ask_each<T: DeserializeOwned + Send>(
        &self,
        hosts: &[Host],
        request: impl Fn(&Host) -> Request + Sync,
    ) -> Vec<(Host, Result<T>)> {
        let ask = |host: &Host| self.ask(host, request(host));
        if let [only] = hosts {
            return vec![(only.clone(), ask(only))];
        }
        std::thread::scope(|scope| {
            let start = |host| std::thread::Builder::new().spawn_scoped(scope, move || ask(host));
            let threads: Vec<_> = hosts.iter().map(start).collect();
            let replies = threads.into_iter().map(|thread| {
                thread.map_err(Error::failed)?.join().unwrap_or_else(|_| Err(Error::internal("a request was lost")))
            });
            hosts.iter().cloned().zip(replies).collect()
        })
    }
}

fn unnameable(cause: serde_json::Error) -> Error {
    Error::failed(format!("a file cannot be named: {cause}")).help("use only UTF-8 in the names of directories")
}

pub fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase()
}

/// Whether a name from a node configuration or a descriptor means this machine. One with a port never does.
pub fn is_this_host(name: &str) -> bool {
    let (own, host) = (this_host(), name.to_lowercase());
    let extends = |long: &str, short: &str| long.split('.').next() == Some(short) && !long.contains(':');
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
    is_loopback || host == own || extends(&host, &own) || extends(&own, &host)
}

pub fn host_named(name: &str) -> Host {
    (!is_this_host(name)).then(|| name.to_owned())
}

/// Some hosts, for a message.
pub fn listed<'a>(hosts: impl IntoIterator<Item = &'a Host>) -> String {
    let names = hosts.into_iter().map(|host| host.as_deref().unwrap_or("the conductor's host"));
    names.collect::<Vec<_>>().join(", ")
}
