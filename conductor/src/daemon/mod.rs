//! The conductor as a service. It queues runs and keeps their history.
//!
//! Each run is conducted by a process of its own, which is `tutti run` in all but its audience. So the service never
//! sees a score, a job that goes wrong cannot take others with it, and a run's memory is returned when it ends.

mod console;
mod host;
mod metrics;
mod orphan;
mod roster;
mod service;
mod shepherd;
mod worker;

use std::collections::{BTreeSet, HashMap};
use std::fs::{DirBuilder, File};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use bytesize::ByteSize;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tutti_proto::{Signals, Tls, VERSION, log};
use tutti_record::{Error, IoContext, Result};
use tutti_score::Configuration;

use roster::{Command, Event, Roster};
pub use worker::Worker;

use crate::history::History;
use crate::operations::{Office, Operations};
use crate::{Cluster, HostWatch, Journal};

/// How long runs that have been told to stop may take, when the conductor itself is stopping.
const STOPPING: Duration = Duration::from_secs(4);
/// A run that has not ended this long after it was told to stop is killed, and cleaned up after.
pub(crate) const RUN_STOPPING: Duration = Duration::from_secs(30);
const SURVEY_EVERY: Duration = Duration::from_secs(5);

pub struct Settings {
    pub configuration: Configuration,
    pub listen: SocketAddr,
    pub health: Option<SocketAddr>,
    pub console: Option<crate::console::Listening>,
    pub metrics: Option<SocketAddr>,
    pub tls: Tls,
    pub state: PathBuf,
    /// For all runs together, on each host. By default the least that a host offers.
    pub memory: Option<u64>,
    /// For a run that does not say. By default a quarter of `memory`.
    pub run_memory: Option<u64>,
    pub attempts: u32,
    /// How long runs may go on after a signal to stop.
    pub drain: Duration,
}

struct Daemon {
    settings: Settings,
    cluster: Option<Cluster>,
    hosts: HostWatch,
    console_server: OnceLock<crate::console::Server>,
    state: PathBuf,
    journal: PathBuf,
    /// Both are there before it takes calls. The address is where its own runs reach it.
    office: OnceLock<(Arc<Office>, SocketAddr)>,
    /// One submission at a time, so that runs are queued in the order of their numbers.
    turn: tokio::sync::Mutex<()>,
    /// Readers do not wait while the writer syncs.
    writer: Mutex<History>,
    reader: Mutex<History>,
    desk: watch::Sender<Desk>,
    is_draining: watch::Sender<bool>,
}

#[derive(Default)]
struct Desk {
    roster: Roster,
    /// The runs that this process has started, or may yet.
    hands: HashMap<u64, Hand>,
}

struct Hand {
    commands: mpsc::UnboundedSender<Command>,
    /// The run's live report, as JSON.
    progress: watch::Sender<Option<String>>,
    /// Of its submission.
    bytes: usize,
}

/// Returns after a signal, once its runs have ended or been stopped.
pub fn serve(settings: Settings) -> Result<()> {
    tutti_proto::raise_open_file_limit();
    let cluster = Cluster::of(&settings.configuration, |_| Ok(settings.tls.clone()))?;
    let (state, _lock) = take_over(&settings.state)?;
    let open = || History::open(&state).map(Mutex::new);
    let (writer, reader, journal) = (open()?, open()?, state.join("pending"));
    let hosts = HostWatch::start(cluster.as_ref())?;
    let (office, turn, desk, is_draining, console_server) = Default::default();
    let daemon = Arc::new(Daemon {
        settings,
        console_server,
        cluster,
        hosts,
        state,
        journal,
        office,
        turn,
        writer,
        reader,
        desk,
        is_draining,
    });

    let runtime = tutti_proto::runtime()?;
    let served = runtime.block_on(async {
        let mut signals = Signals::listen()?;
        let (incoming, address) = tutti_proto::listen(daemon.settings.listen)?;
        daemon.open_office(address)?;
        daemon.settle_what_was_left()?;
        daemon.open_console()?;
        let surveyor = daemon.clone();
        std::thread::Builder::new().spawn(move || surveyor.survey()).cannot(|| "start a thread")?;
        if let Some(health) = daemon.settings.health {
            tutti_proto::health::serve(health, daemon.is_draining.subscribe())?;
        }
        metrics::serve(&daemon)?;
        let server = daemon.settings.tls.server()?.serve_with_incoming(service::service(daemon.clone()), incoming);
        log(format!("the conductor of Tutti {VERSION} is listening on {address}"));
        tokio::select! {
            served = server => served.map_err(|cause| Error::failed(tutti_proto::root_cause(&cause))),
            () = daemon.drain_on(&mut signals) => Ok(()),
        }
    });
    runtime.shutdown_background();
    served
}

/// The directory's absolute path, and the lock that keeps a second conductor out of it.
fn take_over(state: &Path) -> Result<(PathBuf, File)> {
    let action = || format!("keep the conductor's state in {}", state.display());
    DirBuilder::new().recursive(true).mode(0o700).create(state).cannot(action)?;
    let lock = File::open(state).cannot(action)?;
    if matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
        return Err(Error::failed(format!("cannot {}: another conductor does", action()))
            .help("stop that one, or name another directory with `--state`"));
    }
    Ok((std::path::absolute(state).cannot(action)?, lock))
}

/// Nothing here panics while it holds a mutex.
fn held(history: &Mutex<History>) -> MutexGuard<'_, History> {
    history.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Why a run is stopped when the process of the sequence that started it is gone.
pub(crate) fn lost_parent(parent: u64) -> String {
    format!("the run was stopped because run {parent}, which started it, died")
}

impl Daemon {
    fn open_office(self: &Arc<Self>, mut address: SocketAddr) -> Result<()> {
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let host = host::Resident { daemon: Arc::downgrade(self), runtime: tokio::runtime::Handle::current() };
        let office = Arc::new(Office::open(&self.state, Box::new(host))?);
        self.office.set((office, address)).map_err(|_| Error::internal("the office is already open"))
    }

    fn office(&self) -> &Arc<Office> {
        &self.office.wait().0
    }

    /// They block, so they are for use `aside`.
    fn operations(&self) -> Operations {
        Operations::of(self.office().clone())
    }

    fn step(&self, event: Event) {
        self.desk.send_modify(|desk| {
            for (run, command) in desk.roster.step(event) {
                desk.hands.get(&run).inspect(|hand| drop(hand.commands.send(command)));
            }
        });
    }

    /// The disk must not hold up the thread that answers calls and probes.
    async fn aside<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let daemon = self.clone();
        tokio::task::spawn_blocking(move || work(&daemon)).await.map_err(Error::internal)?
    }

    fn settle_what_was_left(self: &Arc<Self>) -> Result<()> {
        let mut runs: BTreeSet<u64> = Journal::numbered(&self.journal)?.into_iter().map(|(run, _)| run).collect();
        runs.extend(held(&self.writer).unfinished()?.iter().map(|run| run.id));
        let cause = Error::failed("the conductor was restarted before the run had decided to commit");
        runs.into_iter().try_for_each(|run| orphan::adopt(self, run, &cause))
    }

    /// Learns how much memory there is for runs, and logs each host's comings and goings.
    fn survey(&self) {
        let own = crate::default_memory().unwrap_or(1 << 30);
        let Some(cluster) = &self.cluster else {
            return self.step(Event::Capacity(self.settings.memory.unwrap_or(own)));
        };
        self.settings.memory.inspect(|&memory| self.step(Event::Capacity(memory)));
        let mut known: Vec<(Option<u64>, Option<bool>)> = vec![(None, None); cluster.hosts.len()];
        loop {
            let answers = cluster.examine(|_| Vec::new()).unwrap_or_default();
            for ((host, answer), (memory, was_there)) in cluster.hosts.iter().zip(answers).zip(&mut known) {
                *memory = answer.as_ref().map(|description| description.memory).ok().or(*memory);
                match answer {
                    _ if was_there.replace(answer.is_ok()) == Some(answer.is_ok()) => {}
                    Ok(there) => log(format!("{host} is there, with {} for runs", ByteSize(there.memory))),
                    Err(error) => log(error),
                }
            }
            let offered = known.iter().filter_map(|&(memory, _)| memory).chain(cluster.has_own_nodes.then_some(own));
            self.step(Event::Capacity(self.settings.memory.or(offered.min()).unwrap_or(own)));
            std::thread::sleep(SURVEY_EVERY);
        }
    }

    async fn drain_on(&self, signals: &mut Signals) {
        signals.next().await;
        self.is_draining.send_replace(true);
        self.step(Event::Drain);
        log(format!("draining; runs in progress: {}", self.desk.borrow().roster.len()));
        let idle = async || drop(self.desk.subscribe().wait_for(|desk| desk.hands.is_empty()).await);
        if !matches!(signals.unless_stopped(timeout(self.settings.drain, idle())).await, Ok(Ok(()))) {
            self.step(Event::StopAll);
            let _ = timeout(STOPPING, idle()).await;
        }
        // Those who follow the last runs are about to hear how they ended.
        tokio::time::sleep(Duration::from_millis(500)).await;
        log("stopped");
    }
}
