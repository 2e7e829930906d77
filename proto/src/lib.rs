//! The gRPC contracts, and what every listener and caller shares.

mod frames;
mod secret;

use std::net::Ipv4Addr;
use std::time::Duration;

use tonic::transport::Endpoint;
use tonic::transport::server::TcpIncoming;
use tutti_record::{Error, IoContext, Result};

pub use frames::{read_frame, write_frame};
pub use secret::{Secret, random_hex};

tonic::include_proto!("tutti.control");

/// The largest message on any connection: a score, or a batch of the longest records.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// Listens on a free loopback port, and says which.
pub fn listen() -> Result<(TcpIncoming, String)> {
    let action = || "listen on the loopback interface";
    let incoming = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into()).cannot(action)?.with_nodelay(Some(true));
    let address = incoming.local_addr().cannot(action)?.to_string();
    Ok((incoming, address))
}

pub fn endpoint(address: &str) -> Result<Endpoint> {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).map_err(Error::internal)?;
    Ok(endpoint.connect_timeout(Duration::from_secs(30)))
}

/// The deepest cause of a transport error, which is the one that says anything.
pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.downcast_ref::<tonic::Status>().map_or_else(|| error.to_string(), |status| status.message().to_owned())
}

/// The runtime of a process's I/O. One thread is enough, because it never computes.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().cannot(|| "start the I/O runtime")
}

impl Report {
    pub fn new(player: u32, kind: report::Kind) -> Self {
        Self { player, kind: Some(kind) }
    }
}

impl From<&Error> for report::Kind {
    fn from(error: &Error) -> Self {
        Self::Failed(serde_json::to_string(error).unwrap_or_default())
    }
}
