//! The section leader forks the players of one host, relays their reports upward and samples their resources.

mod section;

use std::io::{BufRead, Write};

use tokio::sync::{mpsc, oneshot};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::{BoxStream, InterceptedService};
use tonic::{Request, Response, Status, Streaming};
use tutti_proto::section_leader_server::{SectionLeader, SectionLeaderServer};
use tutti_proto::{Instruction, MAX_MESSAGE_BYTES, Report, Secret};
use tutti_record::{Error, IoContext, Result};

/// Serves the conductor that started this process. It reads a secret from standard input, prints its address, and
/// ends when its input closes. Its players end when it does, in the same way.
pub fn serve_parent() -> Result<()> {
    let mut secret = String::new();
    std::io::stdin().read_line(&mut secret).cannot(|| "read from the conductor")?;
    let secret = Secret::new(secret.trim())?;
    let (orphaned, is_orphaned) = oneshot::channel::<()>();
    let watch_parent = move || {
        std::io::stdin().lock().lines().map_while(Result::ok).for_each(drop);
        drop(orphaned);
    };
    std::thread::Builder::new().spawn(watch_parent).cannot(|| "start a thread")?;

    tutti_proto::runtime()?.block_on(async {
        let (incoming, address) = tutti_proto::listen()?;
        writeln!(std::io::stdout(), "{address}").cannot(|| "write to the conductor")?;
        let service = SectionLeaderServer::new(Leader).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let server =
            tonic::transport::Server::builder().serve_with_incoming(InterceptedService::new(service, secret), incoming);
        tokio::select! {
            served = server => served.map_err(|cause| Error::failed(tutti_proto::root_cause(&cause))),
            _ = is_orphaned => Ok(()),
        }
    })
}

struct Leader;

#[tonic::async_trait]
impl SectionLeader for Leader {
    type PerformStream = BoxStream<Report>;

    async fn perform(&self, request: Request<Streaming<Instruction>>) -> Result<Response<Self::PerformStream>, Status> {
        let (reports, to_conductor) = mpsc::channel(64);
        tokio::spawn(section::lead(request.into_inner(), reports));
        Ok(Response::new(Box::pin(ReceiverStream::new(to_conductor).map(Ok))))
    }
}
