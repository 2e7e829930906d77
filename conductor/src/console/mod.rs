//! The web console.
//!
//! A browser only ever asks, and is answered from the history, so it has no way to hold up a run. Its questions are
//! answered by a [`Console`], which checks the asker's role: here, or in a conductor that `tutti ui` passes them on to.

mod answers;
mod assets;
mod columns;
mod http;
mod lineage;
mod question;
mod sessions;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tutti_proto::Door;
use tutti_record::text::without_mark;
use tutti_record::{Error, ErrorKind, IoContext, Result};

pub use answers::Console;
pub use columns::Columns;
pub use lineage::stores_of;
pub use question::{Question, Reply, Visitor};
pub use sessions::Sessions;

pub const PORT: u16 = 7780;

pub type Answerer = dyn Fn(&Visitor, Question) -> Reply + Send + Sync;

#[derive(Clone)]
pub struct Listening {
    pub address: SocketAddr,
    /// A key and its certificates. Without them, the address must be on the loopback interface.
    pub certificate: Option<PathBuf>,
}

/// Where a console is served.
#[derive(Clone)]
pub struct Server {
    pub address: SocketAddr,
    is_encrypted: bool,
    pub sessions: Sessions,
}

impl Server {
    /// Serves until the process ends, on threads of its own.
    pub fn start(listening: &Listening, answerer: Arc<Answerer>) -> Result<Self> {
        let tls = listening.certificate.as_deref().map(tls).transpose()?;
        if tls.is_none() && !listening.address.ip().is_loopback() {
            return Err(Error::invalid(format!(
                "{} is beyond the loopback interface, where the console takes TLS",
                listening.address
            ))
            .help("add `--console-certificate FILE`, or leave out `--console` and use `tutti ui --conductor`"));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(2).enable_all().build();
        let runtime = runtime.cannot(|| "start the I/O runtime")?;
        let (sessions, is_encrypted) = (Sessions::default(), tls.is_some());
        let (door, address) = {
            let _inside = runtime.enter();
            Door::open(listening.address, tls)?
        };
        let router = http::router(http::Site { sessions: sessions.clone(), answerer, is_encrypted });
        let serve = move || runtime.block_on(async { axum::serve(door, router).await });
        std::thread::Builder::new().spawn(serve).cannot(|| "start a thread")?;
        Ok(Self { address, is_encrypted, sessions })
    }

    /// The address of its pages; over TLS, by the name `host`. The key is in the fragment, which a browser sends to no
    /// server or proxy.
    pub fn link(&self, host: Option<&str>, key: &str) -> String {
        match host.filter(|_| self.is_encrypted) {
            Some(host) => format!("https://{host}:{}/#/runs?key={key}", self.address.port()),
            None => format!("http://{}/#/runs?key={key}", self.address),
        }
    }
}

/// From a PEM file of a key and its chain of certificates.
fn tls(path: &Path) -> Result<TlsAcceptor> {
    let text = std::fs::read_to_string(path).cannot(|| format!("read the console's certificate in {}", path.display()));
    let text = text.map_err(|error| error.with_kind(ErrorKind::Invalid))?;
    let pem = without_mark(text.as_str());
    Door::tls(pem, pem, None).map_err(|cause| {
        Error::invalid(format!("cannot use {} as the console's certificate: {cause}", path.display()))
            .help("put the private key and the certificates, the server's first, in one PEM file")
    })
}
