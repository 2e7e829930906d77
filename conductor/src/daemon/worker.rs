//! The other side of one run: the process that conducts it, to which the service is the audience.

use std::fs::DirBuilder;
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use tutti_connectors::hosts::Origin;
use tutti_proto::conductor::news::Kind;
use tutti_proto::conductor::{Consent, News, Order, Submission};
use tutti_proto::{Credentials, Tls, path_from_bytes, read_frame_blocking, write_frame_blocking};
use tutti_record::{Error, IoContext, Result};
use tutti_score::{Configuration, Job};

use crate::history::{Counting, Definition, Summary, json};
use crate::operations::Operations;
use crate::{Audience, Client, Cluster, Journal, LogEntry, Report};

pub struct Worker {
    pub submission: Submission,
    pub run: Summary,
    /// The run's budget on each host.
    pub memory: u64,
    order: Order,
    socket: UnixStream,
    consents: mpsc::Receiver<bool>,
    /// Whether this process is in the submitter's directory.
    entered: Result<()>,
    /// Made when the job first draws on a counter.
    counters: Option<Operations>,
}

impl Worker {
    /// Takes its order from standard input. From then on the process ends as soon as that closes.
    pub fn report_for_duty() -> Result<Self> {
        let connect = || {
            let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
            let (mut order, mut from_service): (Order, _) = (read_frame_blocking(&mut socket)?, socket.try_clone()?);
            let (sender, consents) = mpsc::channel();
            std::thread::Builder::new().spawn(move || {
                while let Ok(Consent { given }) = read_frame_blocking(&mut from_service) {
                    let _ = sender.send(given);
                }
                // The journal says how far it got.
                std::process::exit(1)
            })?;
            let submission = order.submission.take().unwrap_or_default();
            let run = serde_json::from_str(&order.run)?;
            Ok::<_, std::io::Error>(Self {
                submission,
                run,
                memory: order.memory,
                order,
                socket,
                consents,
                entered: Ok(()),
                counters: None,
            })
        };
        connect().cannot(|| "reach the conductor")
    }

    fn tls(&self) -> Result<Tls> {
        let patience = Duration::from_millis(self.order.patience_milliseconds);
        Ok(Tls { credentials: Credentials::parse(&self.order.credentials)?, patience })
    }

    /// For a run that starts others.
    pub fn operations(&self) -> Result<Operations> {
        self.entered.clone().map_err(|error| error.context("a sequence runs on the conductor's host"))?;
        self.connect()
    }

    fn connect(&self) -> Result<Operations> {
        self.tls().and_then(|tls| Client::connect(&self.order.conductor, &tls, tls.patience)).map(Operations::remote)
    }

    /// Where the run's commands reach the conductor.
    pub fn conductor(&self) -> &str {
        &self.order.conductor
    }

    /// Its job is loaded. This is the first that it tells.
    pub fn define(&mut self, definition: &Definition) {
        self.tell(Kind::Loaded(json(definition)));
    }

    /// Moves to the submitter's directory, and says where the run is to be played and recorded.
    pub fn settle_in(&mut self) -> Result<(Configuration, Option<Cluster>, Journal)> {
        let (order, directory) = (&self.order, PathBuf::from(path_from_bytes(&self.submission.directory)));
        let configuration = Configuration { nodes: serde_json::from_str(&order.nodes).map_err(Error::internal)? };
        let cluster = Cluster::of(&configuration, |_| self.tls())?;
        let journal = PathBuf::from(path_from_bytes(&order.journal));
        self.entered = std::env::set_current_dir(&directory)
            .cannot(|| format!("enter {}", directory.display()))
            .map_err(|error| error.help("name a directory of the conductor's host with `--directory`"));
        if cluster.as_ref().is_none_or(|cluster| cluster.has_own_nodes) {
            self.entered.clone()?;
        } else if self.entered.is_err() {
            // What is in the service's own directory, such as a file of connections, is not the run's.
            let empty = journal.with_file_name("empty");
            let made = DirBuilder::new().recursive(true).mode(0o500).create(&empty);
            made.and_then(|()| std::env::set_current_dir(&empty)).cannot(|| format!("enter {}", empty.display()))?;
        }
        let cluster =
            cluster.map(|cluster| Cluster { origin: Origin::Client(directory), attempts: order.attempts, ..cluster });
        Ok((configuration, cluster, Journal::at(journal, Some(self.run.id))?))
    }

    /// Fails if the job's commands would run in another directory than the submitter's.
    pub fn check_commands(&self, job: &Job) -> Result<()> {
        let entered = if job.commands.is_empty() { Ok(()) } else { self.entered.clone() };
        entered.map_err(|error| error.context("`before` and `after` run on the conductor's host"))
    }

    /// If the service is gone, the process is about to end.
    fn tell(&mut self, news: Kind) {
        let _ = write_frame_blocking(&mut self.socket, &News { kind: Some(news) });
    }

    fn ask(&mut self, news: Kind) -> bool {
        self.tell(news);
        self.consents.recv().unwrap_or(false)
    }
}

impl Audience for Worker {
    fn log(&mut self, entry: &LogEntry) {
        self.tell(Kind::Log(json(entry)));
    }

    fn progress(&mut self, live: &Report) {
        self.tell(Kind::Live(json(live)));
    }

    fn attempt(&mut self, number: u32) {
        self.tell(Kind::Attempt(number));
    }

    fn planned(&mut self, report: &dyn Fn() -> Report) {
        self.tell(Kind::Planned(json(&report())));
    }

    /// On a thread of its own, since a client blocks on its runtime and the caller is inside another.
    fn count(&mut self, counter: &str, change: Counting) -> Result<u64> {
        let ask = || -> Result<u64> {
            let operations = self.counters.take().map_or_else(|| self.connect(), Ok)?;
            self.counters.insert(operations).count(&self.run.project, counter, change)
        };
        let asked =
            std::thread::scope(|threads| std::thread::Builder::new().spawn_scoped(threads, ask).map(|own| own.join()));
        asked.cannot(|| "start a thread")?.map_err(|_| Error::internal("a counter was not answered"))?
    }

    fn allows_commit(&mut self, report: &Report) -> bool {
        self.ask(Kind::Deciding(json(report)))
    }

    fn begins_after(&mut self) {
        self.tell(Kind::After(true));
    }

    fn takes_report(&mut self, report: &Report) -> bool {
        self.ask(Kind::Ended(json(report)))
    }
}
