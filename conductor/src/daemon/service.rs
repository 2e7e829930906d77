//! What clients can ask of a resident conductor.

use std::sync::Arc;

use bytesize::ByteSize;
use prost::Message;
use tokio::sync::{mpsc, watch};
use tonic::codegen::InterceptedService;
use tonic::{Request, Response, Status};
use tutti_proto::conductor::conductor_server::{Conductor, ConductorServer};
use tutti_proto::conductor::{Question, Reply, RunNumber, Submission, reply};
use tutti_proto::{Gate, Holder, Role, status_of};
use tutti_record::{Error, Result, inputs};

use super::roster::Event;
use super::{Daemon, Hand, held, shepherd};
use crate::history::{Admission, NewRun, json, parsed};
use crate::operations;

/// Submissions wait in memory, because they may hold secrets.
const MAX_RUNS: usize = 10_000;
const MAX_BYTES: usize = 1 << 30;
/// A conductor's own runs call it with its credentials, as sequences do.
const OPERATORS: &[Role] = &[Role::Operator, Role::Conductor];

pub(super) struct Service {
    daemon: Arc<Daemon>,
}

pub(super) fn service(daemon: Arc<Daemon>) -> InterceptedService<ConductorServer<Service>, Gate> {
    let server = ConductorServer::new(Service { daemon });
    let gate = Gate { service: "conductor", roles: &[Role::Operator, Role::ReadOnly, Role::Conductor] };
    InterceptedService::new(server.max_decoding_message_size(inputs::MAX_BYTES + (16 << 20)), gate)
}

type Answered<T> = Result<Response<T>, Status>;

fn holder<T>(request: &Request<T>) -> Result<&Holder, Status> {
    request.extensions().get::<Holder>().ok_or_else(|| Status::unauthenticated("no certificate"))
}

/// The caller's name.
fn operator<T>(request: &Request<T>, action: &str) -> Result<String, Status> {
    holder(request).and_then(|holder| holder.must_be(OPERATORS, action).map(|()| holder.name.clone()))
}

#[tonic::async_trait]
impl Conductor for Service {
    async fn submit(&self, request: Request<Submission>) -> Answered<RunNumber> {
        let (user, daemon) = (operator(&request, "start runs")?, self.daemon.clone());
        // A caller who goes away must not leave a run stored but not queued.
        let accepted = tokio::spawn(async move { accept(&daemon, request.into_inner(), user).await });
        let run = accepted.await.unwrap_or_else(|cause| Err(Error::internal(cause))).map_err(status_of)?;
        Ok(Response::new(RunNumber { run }))
    }

    async fn hosts(
        &self,
        request: Request<tutti_proto::conductor::Since>,
    ) -> Answered<tutti_proto::conductor::HostList> {
        let hosts = serde_json::to_string(&self.daemon.hosts.hosts(request.get_ref().unix_seconds)).unwrap_or_default();
        Ok(Response::new(tutti_proto::conductor::HostList { hosts }))
    }

    async fn console(&self, request: Request<Question>) -> Answered<tutti_proto::conductor::ConsoleReply> {
        let (visitor, question) = (holder(&request)?.into(), parsed(&request.get_ref().request).map_err(status_of)?);
        let reply =
            self.daemon.aside(move |daemon| Ok(daemon.answer_console(visitor, question))).await.map_err(status_of)?;
        Ok(Response::new(tutti_proto::conductor::ConsoleReply {
            status: reply.status.as_u16().into(),
            json: reply.json,
        }))
    }

    async fn ask(&self, request: Request<Question>) -> Answered<Reply> {
        let asked: operations::Request = parsed(&request.get_ref().request).map_err(status_of)?;
        let user = match &asked {
            operations::Request::Change(change) => operator(&request, change.action())?,
            _ => holder(&request)?.name.clone(),
        };
        let answer =
            self.daemon.aside(move |daemon| Ok(daemon.office().answer(asked, &user))).await.map_err(status_of)?;
        let kind = answer.map_or_else(|refusal| reply::Kind::Refusal(json(&refusal)), reply::Kind::Answer);
        Ok(Response::new(Reply { kind: Some(kind) }))
    }
}

pub(super) async fn accept(daemon: &Arc<Daemon>, submission: Submission, user: String) -> Result<u64> {
    let (_turn, mut record) = (daemon.turn.lock().await, parsed::<NewRun>(&submission.record)?);
    record.start.check()?;
    if let Some(key) = record.start.key.clone()
        && let Some(run) = daemon.aside(move |daemon| held(&daemon.reader).run_with_key(&key)).await?
    {
        return Ok(run.id);
    }
    if *daemon.is_draining.borrow() {
        return Err(Error::failed("it is shutting down, and takes no new runs"));
    }
    // It is known as soon as the hosts have first been asked.
    let _ = daemon.desk.subscribe().wait_for(|desk| desk.roster.capacity() > 0).await.map(drop);
    let (bytes, memory) = (submission.encoded_len(), budget(daemon, &submission)?);
    // A sequence only waits for its jobs, and must leave room for them.
    let (memory, job) = (if record.is_sequence { 0 } else { memory }, record.instance.to_string());
    (record.user, record.memory) = (user.clone(), memory);
    let added = daemon.aside(move |daemon| held(&daemon.writer).add(&record, &mut |_| Ok(()))).await?;
    let run = match added {
        Admission::New(run) => run,
        Admission::Repeated(run) => return Ok(run),
    };
    tutti_proto::log(format!("run {run}: {user} submitted `{job}`"));

    let ((commands, told), progress) = (mpsc::unbounded_channel(), watch::Sender::default());
    daemon.desk.send_modify(|desk| drop(desk.hands.insert(run, Hand { commands, progress: progress.clone(), bytes })));
    daemon.step(Event::Submitted { run, memory });
    tokio::spawn(shepherd::tend(daemon.clone(), run, submission, memory, told, progress));
    Ok(run)
}

/// The run's memory, if there is room for it now in the queue and some day on the hosts.
fn budget(daemon: &Daemon, submission: &Submission) -> Result<u64> {
    let desk = daemon.desk.borrow();
    let waiting: usize = desk.hands.values().map(|hand| hand.bytes).sum();
    if desk.hands.len() >= MAX_RUNS || waiting + submission.encoded_len() > MAX_BYTES {
        return Err(Error::failed(format!(
            "its queue is full: it holds up to {MAX_RUNS} runs, with 1 GiB of job files"
        ))
        .help("submit the run again later"));
    }
    let capacity = desk.roster.capacity();
    let usual = daemon.settings.run_memory.unwrap_or(capacity / 4).min(capacity);
    match submission.memory.unwrap_or(usual) {
        memory if memory <= capacity => Ok(memory),
        memory => {
            let (wanted, capacity) = (ByteSize(memory), ByteSize(capacity));
            Err(Error::invalid(format!("the run asks for {wanted} on each host, and there is {capacity} for all runs"))
                .help("lower the run's `--memory`, or raise the conductor's"))
        }
    }
}
