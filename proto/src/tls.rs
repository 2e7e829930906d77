//! Mutual TLS, and noticing that the other end is gone.
//!
//! No heartbeat waits for work. Control connections use HTTP/2 pings, which flow control does not hold back and which
//! are answered by a thread that never touches rows; they also notice a host that is frozen. Connections between
//! players, whose I/O threads can be as busy as the rows make them, use TCP's own probes, which the kernel answers.

use std::net::SocketAddr;
use std::time::Duration;

use rustix::net::sockopt;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};
use tutti_record::{Error, Result};

use crate::{Credentials, Network, Role, root_cause};

/// How many times the patience is allowed where a crowded host may be the cause, as when all its players shake hands.
const CROWDING: u32 = 4;

#[derive(Clone)]
pub struct Tls {
    pub credentials: Credentials,
    /// How long the other end may leave its heartbeats unanswered.
    pub patience: Duration,
}

impl Tls {
    pub fn of(network: &Network) -> Result<Self> {
        let patience = Duration::from_millis(network.patience_milliseconds);
        Ok(Self { credentials: Credentials::parse(&network.credentials)?, patience })
    }

    /// It is the caller who declares a loss. A server only tidies up after one, so it waits longer: if it is starved
    /// itself, it must not blame the caller.
    pub fn server(&self) -> Result<Server> {
        let server = self.accepting(self.patience * CROWDING)?.http2_keepalive_interval(Some(self.patience / 3));
        Ok(server.http2_keepalive_timeout(Some(self.patience * CROWDING)))
    }

    /// The other end must prove that it has `role` in our cluster, whatever name it goes by.
    pub fn endpoint(&self, address: &str, role: Role) -> Result<Endpoint> {
        let endpoint = self.calling(address, role, self.patience)?.http2_keep_alive_interval(self.patience / 3);
        Ok(endpoint.keep_alive_timeout(self.patience * 2 / 3).keep_alive_while_idle(true))
    }

    /// Only the receiver of rows watches a connection. It sends next to nothing, so what it sends is never left
    /// unacknowledged for want of room, as a sender's rows may be.
    pub fn server_for_rows(&self, address: SocketAddr) -> Result<(Server, TcpIncoming, SocketAddr)> {
        let probing = (self.patience / 3).clamp(Duration::from_secs(1), Duration::from_secs(3600));
        // Connections inherit these from their listener.
        let (incoming, address) = crate::network::listen_with(address, |listener| {
            sockopt::set_socket_keepalive(listener, true)?;
            sockopt::set_tcp_keepidle(listener, probing)?;
            sockopt::set_tcp_keepintvl(listener, probing)?;
            sockopt::set_tcp_user_timeout(listener, self.patience.as_millis().min(i32::MAX as u128) as u32)
        })?;
        Ok((self.accepting(self.patience * CROWDING)?, incoming, address))
    }

    pub fn endpoint_for_rows(&self, address: &str) -> Result<Endpoint> {
        self.calling(address, Role::Host, self.patience * CROWDING)
    }

    fn identity(&self) -> (Identity, Certificate) {
        let Credentials { certificate, text, authority, .. } = &self.credentials;
        (Identity::from_pem(certificate, text), Certificate::from_pem(authority))
    }

    /// It completes a handshake only with a holder of one of the cluster's certificates.
    fn accepting(&self, handshake: Duration) -> Result<Server> {
        let (identity, authority) = self.identity();
        let tls = ServerTlsConfig::new().identity(identity).client_ca_root(authority).timeout(handshake);
        Server::builder().tls_config(tls).map_err(unusable)
    }

    fn calling(&self, address: &str, role: Role, handshake: Duration) -> Result<Endpoint> {
        let (identity, authority) = self.identity();
        let tls = ClientTlsConfig::new().identity(identity).ca_certificate(authority).domain_name(role.server_name());
        let endpoint = Endpoint::from_shared(format!("https://{address}")).map_err(|_| {
            Error::invalid(format!("`{address}` is not an address")).help("write it as HOST or HOST:PORT")
        })?;
        Ok(endpoint.tls_config(tls.timeout(handshake)).map_err(unusable)?.connect_timeout(handshake))
    }
}

fn unusable(cause: tonic::transport::Error) -> Error {
    Error::invalid(format!("cannot use the credentials: {}", root_cause(&cause)))
}

/// An HTTP client needs the process to have one, even where it makes no TLS connection.
pub(crate) fn choose_provider() {
    #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
