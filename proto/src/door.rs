//! A listener for plain HTTP requests. Callers have not said who they are yet, so their number and their time are
//! limited: however they behave, they cannot use up the files or memory that runs need.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

const MAX_CONNECTIONS: usize = 256;
const LIFETIME: Duration = Duration::from_secs(60);

pub struct Door {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    room: Arc<Semaphore>,
    /// Of a connection, which carries one request.
    pub lifetime: Duration,
}

impl Door {
    /// On the current runtime. Says which address it got.
    pub fn open(address: SocketAddr, tls: Option<TlsAcceptor>) -> tutti_record::Result<(Self, SocketAddr)> {
        let (listener, address) = crate::network::bind(address, |_| Ok(()))?;
        Ok((Self { listener, tls, room: Arc::new(Semaphore::new(MAX_CONNECTIONS)), lifetime: LIFETIME }, address))
    }

    /// From PEM text. With an `authority`, only those who hold one of its certificates get in.
    pub fn tls(chain: &str, key: &str, authority: Option<&str>) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>();
        let chain = chain.map_err(|_| "it is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "it has no unencrypted private key")?;
        #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = match authority {
            Some(authority) => {
                let mut roots = RootCertStore::empty();
                roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_client_cert_verifier(verifier).with_single_cert(chain, key)?).into())
    }
}

impl axum::serve::Listener for Door {
    type Io = DuplexStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (DuplexStream, SocketAddr) {
        let place = self.room.clone().acquire_owned().await;
        let (mut stream, caller) = axum::serve::Listener::accept(&mut self.listener).await;
        let ((inner, mut outer), tls) = (duplex(64 << 10), self.tls.clone());
        tokio::spawn(tokio::time::timeout(self.lifetime, async move {
            let _place = place;
            stream.set_nodelay(true)?;
            match tls {
                Some(tls) => copy_bidirectional(&mut tls.accept(stream).await?, &mut outer).await,
                None => copy_bidirectional(&mut stream, &mut outer).await,
            }
        }));
        (inner, caller)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
