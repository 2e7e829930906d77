//! The section leader as a service, for any conductor of its cluster.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tonic::codegen::InterceptedService;
use tonic::{Request, Status, Streaming};
use tutti_proto::metrics::Page;
use tutti_proto::{
    Answer, Call, Description, Examination, Gate, Holder, Role, Signals, Start, Tls, VERSION, answer, call, log,
    status_of,
};
use tutti_record::{Error, Result};

use crate::attendance::{Attempts, Presence};
use crate::metrics::Playing;
use crate::scratch::Scratch;
use crate::{HostGauge, Leader, examine};

/// How long players that have been killed may take to go.
const STOPPING: Duration = Duration::from_secs(3);

pub struct Residence {
    pub listen: SocketAddr,
    pub health: Option<SocketAddr>,
    pub metrics: Option<SocketAddr>,
    pub tls: Tls,
    /// For all runs together.
    pub memory: u64,
    pub scratch: Option<PathBuf>,
    /// The directory in which each run may save the rows that it drops.
    pub saved_rows: PathBuf,
    /// How long runs may go on after a signal to stop.
    pub drain: Duration,
}

pub(crate) struct Host {
    residence: Residence,
    scratch: Scratch,
    pub gauge: HostGauge,
    attempts: Attempts,
    is_draining: watch::Sender<bool>,
}

/// Returns after a signal, once its runs have ended or been stopped.
pub fn serve(residence: Residence) -> Result<()> {
    tutti_proto::raise_open_file_limit();
    let runtime = tutti_proto::runtime()?;
    let served = runtime.block_on(async {
        let mut signals = Signals::listen()?;
        let (incoming, address) = tutti_proto::listen(residence.listen)?;
        let scratch = Scratch::take_over(residence.scratch.as_deref(), address)?;
        let gauge = HostGauge::start(scratch.directory.clone())?;
        let host = Arc::new(Host {
            residence,
            scratch,
            gauge,
            attempts: Attempts::default(),
            is_draining: Default::default(),
        });
        if let Some(health) = host.residence.health {
            tutti_proto::health::serve(health, host.is_draining.subscribe())?;
        }
        if let Some(metrics) = host.residence.metrics {
            let own = host.clone();
            tutti_proto::metrics::serve(metrics, &host.residence.tls, move || Ok(own.metrics()))?;
        }
        let gate = Gate { service: "section leader", roles: &[Role::Conductor, Role::Operator] };
        let service = InterceptedService::new(Leader(Some(host.clone())).service(), gate);
        let server = host.residence.tls.server()?.serve_with_incoming(service, incoming);
        log(format!("the section leader of Tutti {VERSION} is listening on {address}"));
        tokio::select! {
            served = server => served.map_err(|cause| Error::failed(tutti_proto::root_cause(&cause))),
            () = host.drain_on(&mut signals) => Ok(()),
        }
    });
    // A request may be stuck on a dead disk.
    runtime.shutdown_background();
    served
}

/// Where a conductor has reached this host, which is where its players listen.
pub(crate) fn own_address<T>(request: &Request<T>) -> Result<IpAddr, Status> {
    let holder = request.extensions().get::<Holder>().ok_or_else(|| Status::unauthenticated("no certificate"))?;
    holder.must_be(&[Role::Conductor], "start work on a host")?;
    request.local_addr().map(|own| own.ip().to_canonical()).ok_or_else(|| Status::internal("the call has no address"))
}

impl Host {
    fn metrics(&self) -> Page {
        let mut page = Page::of_service("section-leader", *self.is_draining.borrow(), &self.gauge.latest());
        page.one("tutti_attempts", "The attempts at runs that the host takes part in.", self.attempts.count() as f64);
        Playing::describe(&mut page);
        page
    }

    async fn drain_on(&self, signals: &mut Signals) {
        signals.next().await;
        self.is_draining.send_replace(true);
        log(format!("draining; runs in progress: {}", self.attempts.count()));
        let drained = signals.unless_stopped(timeout(self.residence.drain, self.attempts.until_gone(|_| true))).await;
        if !matches!(drained, Ok(Ok(()))) {
            log(format!("stopping the runs that are left: {}", self.attempts.count()));
            self.attempts.dismiss(|_| true);
            let _ = timeout(STOPPING, self.attempts.until_gone(|_| true)).await;
        }
        self.scratch.leave();
        log("stopped");
    }

    pub async fn describe(self: Arc<Self>, request: Request<Examination>) -> Result<Description, Status> {
        self.refuse_if_draining()?;
        let description = self.description(&request);
        let examined = move || examine(description.memory, &request.get_ref().directories, &self.scratch.directory);
        let examined =
            tokio::task::spawn_blocking(examined).await.map_err(|cause| Status::internal(cause.to_string()))?;
        Ok(Description { directories: examined.directories, ..description })
    }

    fn description<T>(&self, request: &Request<T>) -> Description {
        let spelled = |end: Option<SocketAddr>| end.map(|end| end.ip().to_canonical().to_string()).unwrap_or_default();
        Description {
            own_address: spelled(request.local_addr()),
            caller_address: spelled(request.remote_addr()),
            ..examine(self.residence.memory, &[], &self.scratch.directory)
        }
    }

    fn refuse_if_draining(&self) -> Result<(), Status> {
        if *self.is_draining.borrow() { Err(Status::unavailable("it is shutting down")) } else { Ok(()) }
    }

    pub async fn attend(&self, request: Request<Streaming<Call>>) -> Result<mpsc::Receiver<Answer>, Status> {
        own_address(&request)?;
        let (welcome, mut calls) = (self.description(&request), request.into_inner());
        let open = match calls.message().await? {
            Some(Call { kind: Some(call::Kind::Open(open)), .. }) if is_token(&open.attempt) => open,
            _ => return Err(Status::invalid_argument("an attempt begins with its opening")),
        };
        let is_fenced = |token: &String| *token == open.attempt || open.fenced.contains(token);
        self.attempts.dismiss(is_fenced);
        timeout(self.residence.tls.patience, self.attempts.until_gone(is_fenced))
            .await
            .map_err(|_| Status::unavailable("an earlier attempt has not yet ended there"))?;
        self.refuse_if_draining()?;

        let temporary = self.scratch.make(&open.attempt).map_err(status_of)?;
        let (answers, to_conductor) = mpsc::channel(16);
        let _ = answers.try_send(Answer { number: 0, kind: Some(answer::Kind::Welcome(welcome)) });
        self.attempts.open(open.attempt, temporary, calls, answers);
        Ok(to_conductor)
    }

    /// Adds what only this host knows to the start of a section.
    pub fn admit(&self, start: &mut Start, own_address: IpAddr) -> Result<Presence, Status> {
        let presence =
            self.attempts.join(&start.attempt).ok_or_else(|| Status::aborted("the attempt is over there"))?;
        let network = start.network.as_mut().ok_or_else(|| Status::invalid_argument("the players have no network"))?;
        (network.listen, network.credentials) = (own_address.to_string(), self.residence.tls.credentials.text.clone());
        start.saved_rows = Some(tutti_proto::path_to_bytes(&self.residence.saved_rows.join(&start.attempt)));
        Ok(presence)
    }
}

/// It becomes part of file names.
fn is_token(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
