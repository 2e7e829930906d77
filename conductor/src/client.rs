//! A resident conductor, as its clients see it.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use tutti_proto::conductor::conductor_client::ConductorClient;
use tutti_proto::conductor::reply::Kind;
use tutti_proto::conductor::{Question, Submission};
use tutti_proto::{CONDUCTOR_PORT, MAX_MESSAGE_BYTES, Role, Tls, error_of, request};
use tutti_record::{Error, ErrorKind, Result};

use crate::conduct::PAUSE;

/// Between calls nothing answers the conductor's heartbeats, so after this long a connection is not trusted.
const MAX_IDLE: Duration = Duration::from_millis(200);

pub struct Client {
    runtime: Runtime,
    /// It connects again for each call that finds its connection broken.
    channel: Mutex<(Channel, Instant)>,
    endpoint: Endpoint,
    name: String,
    /// How long a conductor that was there may be away.
    patience: Duration,
}

impl Client {
    /// `url` is a host, with or without a port and a scheme. The connection is TLS whatever the scheme.
    pub fn address(url: &str) -> String {
        tutti_proto::with_port(
            url.split_once("://").map_or(url, |(_, rest)| rest).trim_end_matches('/'),
            CONDUCTOR_PORT,
        )
    }

    pub fn connect(address: &str, tls: &Tls, patience: Duration) -> Result<Self> {
        let runtime = tutti_proto::runtime()?;
        let (endpoint, name) = (tls.endpoint(address, Role::Conductor)?, format!("the conductor at {address}"));
        let channel = runtime.block_on(endpoint.connect()).map_err(|cause| error_of(&name, &cause))?;
        Ok(Self { runtime, channel: Mutex::new((channel, Instant::now())), endpoint, name, patience })
    }

    fn call<T>(&self, call: impl AsyncFnOnce(ConductorClient<Channel>) -> Result<T, Status>) -> Result<T> {
        let held = || self.channel.lock().unwrap_or_else(PoisonError::into_inner);
        let channel = {
            let (mut held, _inside) = (held(), self.runtime.enter());
            if held.1.elapsed() > MAX_IDLE {
                *held = (self.endpoint.connect_lazy(), Instant::now());
            }
            held.0.clone()
        };
        let answer =
            self.runtime.block_on(call(ConductorClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)));
        held().1 = Instant::now();
        answer.map_err(|status| error_of(&self.name, &status))
    }

    /// Whether to try again after `error`, given since when the conductor has been away.
    pub(crate) fn waits_after(&self, error: &Error, since: Instant) -> bool {
        let waits = error.kind == ErrorKind::Disconnected && since.elapsed() < self.patience;
        waits.then(|| std::thread::sleep(PAUSE)).is_some()
    }

    /// Returns the run's number. However often the call must be repeated, there is one run.
    pub fn submit(&self, submission: &Submission) -> Result<u64> {
        let since = Instant::now();
        loop {
            match self.call(async |mut conductor| conductor.submit(request(submission.clone())).await) {
                Err(error) if self.waits_after(&error, since) => {}
                Err(error) if error.kind == ErrorKind::Disconnected => {
                    return Err(
                        error.help("the run may have been accepted; look with `tutti runs list` before you repeat it")
                    );
                }
                answer => return Ok(answer?.get_ref().run),
            }
        }
    }

    pub fn hosts(&self, since_unix_seconds: f64) -> Result<Vec<crate::HostReport>> {
        let since = tutti_proto::conductor::Since { unix_seconds: since_unix_seconds };
        crate::history::parsed(&self.call(async |mut conductor| conductor.hosts(request(since)).await)?.get_ref().hosts)
    }

    pub fn console(&self, question: &crate::console::Question) -> Result<crate::console::Reply> {
        let asked = Question { request: crate::history::json(question) };
        let reply = self.call(async |mut conductor| conductor.console(request(asked)).await)?.into_inner();
        let status = (reply.status as u16).try_into().map_err(Error::internal)?;
        Ok(crate::console::Reply { status, json: reply.json })
    }

    /// The request and its answer are JSON.
    pub(crate) fn ask(&self, asked: String) -> Result<String> {
        let reply = self.call(async |mut conductor| conductor.ask(request(Question { request: asked })).await)?;
        match reply.into_inner().kind {
            Some(Kind::Answer(answer)) => Ok(answer),
            Some(Kind::Refusal(refusal)) => Err(crate::history::parsed(&refusal)?),
            None => Err(Error::internal("a reply is empty")),
        }
    }
}
