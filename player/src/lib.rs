//! A player runs one partition of some steps, and exchanges their rows with other players.
//!
//! It has two threads. The driver computes, and sleeps only when no operator can move. The I/O thread carries bytes to
//! and from the section leader and the other players, and wakes the driver.

mod channel;
mod counters;
mod driver;
mod exchange;
mod flight;
mod meter;
mod rejected;
mod spans;
mod wiring;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc;
use tutti_proto::instruction::Kind as Told;
use tutti_proto::report::Kind;
use tutti_proto::{Instruction, Report, Secret, StepCounts, Tls, read_frame, write_frame};
use tutti_record::{Error, IoContext, Result};
use tutti_score::Score;

use crate::meter::Meter;
use crate::spans::StepSpans;

const HEARTBEAT: Duration = Duration::from_millis(200);

/// The way up to the conductor, from either thread.
#[derive(Clone)]
struct Upward {
    reports: mpsc::UnboundedSender<Kind>,
    meter: Arc<Mutex<Meter>>,
    /// The last value of each draw on a counter.
    grants: Arc<Mutex<std::sync::mpsc::Receiver<u64>>>,
}

impl Upward {
    /// If nobody listens, the process is about to end.
    fn send(&self, report: Kind) {
        let _ = self.reports.send(report);
    }

    fn fail(&self, error: &Error) {
        self.send(error.into());
    }

    fn meter(&self) -> std::sync::MutexGuard<'_, Meter> {
        self.meter.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Plays the part that the section leader describes on standard input, and returns when that closes.
///
/// A player that has finished or failed stays until then, so that its peers never see a connection break first.
pub fn play() -> Result<()> {
    let runtime = tutti_proto::runtime()?;
    runtime.block_on(async {
        let socket = std::io::stdin().as_fd().try_clone_to_owned().map(std::os::unix::net::UnixStream::from);
        let socket = socket.and_then(|socket| socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket)));
        let (mut from_leader, mut to_leader) = socket.cannot(|| "reach the section leader")?.into_split();
        let (reports, to_send) = mpsc::unbounded_channel();
        let (granted, grants) = std::sync::mpsc::channel();
        let upward = Upward { reports, meter: Arc::default(), grants: Arc::new(grants.into()) };
        let follow = async {
            let (mut prepared, mut own) = (None::<Prepared>, None);
            while let Ok(Instruction { kind: Some(told) }) = read_frame(&mut from_leader).await {
                let followed = match (told, prepared.take()) {
                    (Told::Start(start), _) => prepare(&start, &upward).map(|ready| prepared = Some(ready)),
                    (Told::Connect(connect), Some(prepared)) => {
                        own = Some(prepared.player);
                        begin(prepared, connect.addresses, &upward)
                    }
                    (Told::Grant(grant), _) if own == Some(grant.player as usize) => {
                        granted.send(grant.last).map_err(Error::internal)
                    }
                    (Told::Connect(_), None) | (Told::Grant(_), _) => Ok(()),
                };
                followed.unwrap_or_else(|error| upward.fail(&error));
            }
        };
        tokio::select! {
            () = follow => Ok(()),
            _ = report(&mut to_leader, to_send, &upward) => Ok(()),
        }
    })
}

async fn report(
    to_leader: &mut OwnedWriteHalf,
    mut reports: mpsc::UnboundedReceiver<Kind>,
    upward: &Upward,
) -> std::io::Result<Infallible> {
    let mut heartbeat = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut told = Vec::new();
    loop {
        let mut kind = tokio::select! {
            Some(kind) = reports.recv() => kind,
            _ = heartbeat.tick() => Kind::Counts(upward.meter().read()),
        };
        if let Kind::Counts(counts) | Kind::Done(counts) = &mut kind {
            keep_news(&mut counts.steps, &mut told);
        }
        // The section leader knows which player this is.
        write_frame(to_leader, &Report::new(0, kind)).await?;
    }
}

/// Leaves out the steps that are as they were last `told`, as all are that have finished.
fn keep_news(steps: &mut Vec<StepCounts>, told: &mut Vec<StepCounts>) {
    let earlier = std::mem::replace(told, steps.clone());
    let mut earlier = earlier.iter();
    steps.retain(|step| earlier.next() != Some(step));
}

struct Prepared {
    score: Arc<Score>,
    player: usize,
    port: flight::Port,
    /// Set if the conductor cannot see whether rows were saved.
    saved_rows: Option<PathBuf>,
    trace_parent: String,
}

fn prepare(start: &tutti_proto::Start, upward: &Upward) -> Result<Prepared> {
    start.masked.iter().for_each(|secret| tutti_record::secrets::register(secret));
    let mut score = Score::decode(&start.score)?;
    let saved_rows = start.saved_rows.as_ref().map(|path| tutti_proto::path_from_bytes(path).to_owned());
    saved_rows.as_ref().inspect(|&path| score.run.saved_rows.clone_from(path));
    let player = start.parts.first().map(|part| part.player as usize).filter(|&player| player < score.players.len());
    let player = player.ok_or_else(|| Error::internal("a player was given no part"))?;
    let (address, tls) = match &start.network {
        Some(network) => (network.listen.parse().map_err(Error::internal)?, Some(Tls::of(network)?)),
        None => (IpAddr::from(Ipv4Addr::LOCALHOST), None),
    };
    let port = flight::Port::open(address, Secret::new(&start.secret)?, tls, score.window_bytes, upward.clone())?;
    upward.send(Kind::Ready(port.address.to_string()));
    Ok(Prepared { score: Arc::new(score), player, port, saved_rows, trace_parent: start.trace_parent.clone() })
}

fn begin(prepared: Prepared, addresses: Vec<String>, upward: &Upward) -> Result<()> {
    let (io, upward) = (tokio::runtime::Handle::current(), upward.clone());
    let drive = move || {
        let Prepared { score, player, port, saved_rows, trace_parent } = prepared;
        upward.meter().spans = StepSpans::start(&trace_parent, &score, player);
        let network = flight::Network::new(score.clone(), addresses, port, io, upward.clone());
        let driven = wiring::wire(&score, player, network, upward.clone()).and_then(|mut driver| {
            let result = driver.run();
            // After a failure the connections stay open too.
            std::mem::forget(driver);
            result
        });
        if let Some(directory) = saved_rows.filter(|directory| directory.is_dir()) {
            upward.send(Kind::SavedRows(directory.display().to_string()));
        }
        let spans = upward.meter().finish_spans(driven.as_ref().err());
        spans.into_iter().for_each(|spans| upward.send(Kind::Spans(spans)));
        // The error may end the run at once, so the counts go before it. The news that this player is at rest goes after,
        // since that could end the wait for the error.
        if let Err(error) = &driven {
            let counts = upward.meter().read();
            upward.send(Kind::Counts(counts));
            upward.fail(error);
        }
        let counts = upward.meter().stop();
        upward.send(if driven.is_ok() { Kind::Done(counts) } else { Kind::Counts(counts) });
    };
    // Expressions are evaluated recursively, to a stated depth.
    std::thread::Builder::new()
        .name("driver".into())
        .stack_size(16 << 20)
        .spawn(drive)
        .map(drop)
        .cannot(|| "start a thread")
}
