//! `tutti conductor`, `tutti section-leader` and `tutti health`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use tutti_conductor::launch::{Access, seconds};
use tutti_conductor::{Cluster, console, daemon};
use tutti_project::Listener;
use tutti_proto::{CONDUCTOR_PORT, LEADER_PORT, Role, health, with_port};
use tutti_record::{Error, Result, inputs};
use tutti_score::Configuration;
use tutti_section_leader::Residence;

use crate::Failure;
use crate::terminal::Sources;

#[derive(Args)]
pub struct Conductor {
    /// The node configuration, in YAML or .apt syntax [default: $APT_CONFIG_FILE, or else a node for each core]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where clients reach it
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7700", value_parser = address::<CONDUCTOR_PORT>)]
    listen: SocketAddr,
    /// Also serve the console here; `tutti ui --conductor` needs no such port
    #[arg(long, value_name = "ADDRESS", value_parser = address::<{ console::PORT }>)]
    console: Option<SocketAddr>,
    /// A PEM file of the console's key and certificates; needed beyond the loopback interface
    #[arg(long, value_name = "FILE", requires = "console")]
    console_certificate: Option<PathBuf>,
    /// The directory of its history and unfinished commits [default: $TUTTI_HOME/conductor]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The memory of all runs together on each host [default: the least that a host offers]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
    /// The memory of a run that does not say [default: a quarter of --memory]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    run_memory: Option<u64>,
    /// How often a run that loses a host is tried in all
    #[arg(long, value_name = "N", default_value_t = Cluster::ATTEMPTS, value_parser = clap::value_parser!(u32).range(1..=100))]
    attempts: u32,
    #[command(flatten)]
    service: Service,
}

#[derive(Args)]
pub struct SectionLeader {
    /// Where the conductor reaches it
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7701", value_parser = address::<LEADER_PORT>)]
    listen: SocketAddr,
    /// The memory that it offers to all runs together [default: half of what there is]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
    /// Where runs keep temporary files, unless their nodes name scratch disks [default: a directory in $TMPDIR]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Serve only the conductor that started this process
    #[arg(long, hide = true)]
    attached: bool,
    #[command(flatten)]
    service: Service,
}

#[derive(Args)]
struct Service {
    /// Answer /healthz and /readyz here, in plain HTTP
    #[arg(long, value_name = "ADDRESS", value_parser = address::<{ health::PORT }>)]
    health: Option<SocketAddr>,
    /// Serve /metrics for Prometheus here, to any holder of the cluster's credentials
    #[arg(long, value_name = "ADDRESS", value_parser = address::<{ tutti_proto::metrics::PORT }>)]
    metrics: Option<SocketAddr>,
    /// How long runs may go on after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "25", value_parser = seconds)]
    drain: Duration,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub struct Health {
    /// What the service was given as --health
    #[arg(default_value = "127.0.0.1:7702")]
    address: String,
    /// Succeed even if it is draining
    #[arg(long)]
    live: bool,
}

fn address<const USUAL_PORT: u16>(text: &str) -> Result<SocketAddr, &'static str> {
    let found =
        with_port(text, USUAL_PORT).to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("write it as ADDRESS or ADDRESS:PORT, such as 0.0.0.0")
}

fn size(text: &str) -> Result<u64, &'static str> {
    text.parse()
        .ok()
        .map(|size: ByteSize| size.as_u64())
        .filter(|&bytes| bytes >= 1 << 20)
        .ok_or("write a size such as 4GB")
}

impl Service {
    fn addresses(&self, listen: SocketAddr) -> Vec<String> {
        [listen].iter().chain(&self.health).chain(&self.metrics).map(ToString::to_string).collect()
    }
}

impl Conductor {
    pub fn execute(self) -> Result<(), Failure> {
        let mut sources = Sources::default();
        self.serve(&mut sources).map_err(|error| sources.show(&[error]))
    }

    fn serve(self, sources: &mut Sources) -> Result<()> {
        let configuration = match self.config.or_else(|| inputs::setting("APT_CONFIG_FILE").map(PathBuf::from)) {
            Some(path) => Configuration::parse(&sources.read(&path)?)?,
            None => Configuration::local(None)?,
        };
        let mut addresses = self.service.addresses(self.listen);
        addresses.extend(configuration.nodes.iter().filter_map(|node| node.remote_host().map(str::to_owned)));
        if self.memory.zip(self.run_memory).is_some_and(|(all, one)| one > all) {
            return Err(Error::invalid("`--run-memory` is more than `--memory`, which is for all runs together"));
        }
        daemon::serve(daemon::Settings {
            configuration,
            console: self.console.map(|address| console::Listening { address, certificate: self.console_certificate }),
            listen: self.listen,
            health: self.service.health,
            metrics: self.service.metrics,
            tls: self.service.access.tls(&[Role::Conductor], &addresses)?,
            state: self.state.unwrap_or_else(|| tutti_project::home().join("conductor")),
            memory: self.memory,
            run_memory: self.run_memory,
            attempts: self.attempts,
            drain: self.service.drain,
        })
    }
}

impl SectionLeader {
    pub fn execute(self) -> Result<()> {
        if self.attached {
            return tutti_section_leader::serve_parent();
        }
        let residence = Residence {
            listen: self.listen,
            health: self.service.health,
            metrics: self.service.metrics,
            tls: self.service.access.tls(&[Role::Host], &self.service.addresses(self.listen))?,
            memory: self.memory.map_or_else(tutti_conductor::default_memory, Ok)?,
            scratch: self.scratch,
            saved_rows: tutti_conductor::saved_rows(),
            drain: self.service.drain,
        };
        let expire = || loop {
            tutti_conductor::expire_saved_rows();
            std::thread::sleep(Duration::from_secs(60 * 60));
        };
        std::thread::Builder::new().spawn::<_, ()>(expire).map_err(Error::failed)?;
        tutti_section_leader::serve(residence)
    }
}

impl Health {
    pub fn execute(self) -> Result<()> {
        let (address, path) =
            (with_port(&self.address, health::PORT), if self.live { health::LIVE } else { health::READY });
        tutti_proto::runtime()?.block_on(health::probe(&address, path))
    }
}
