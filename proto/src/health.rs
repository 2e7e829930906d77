//! Probes for a supervisor, which has no certificate. They answer with a status and nothing else.

use std::net::SocketAddr;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::sync::watch;
use tutti_record::{Error, Result};

use crate::{Door, root_cause};

pub const PORT: u16 = 7702;
/// The process answers.
pub const LIVE: &str = "/healthz";
/// It also takes new work.
pub const READY: &str = "/readyz";

const PATIENCE: Duration = Duration::from_secs(5);

/// Answers on the current runtime from now on, so that a service whose own calls hang fails its probes too.
pub fn serve(address: SocketAddr, is_draining: watch::Receiver<bool>) -> Result<()> {
    let answer = |is_well: bool| {
        let status = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        std::future::ready((status, [(header::CONNECTION, "close")]))
    };
    let router = axum::Router::new().route(LIVE, get(move || answer(true)));
    let router = router.route(READY, get(move || answer(!*is_draining.borrow())));
    let (mut door, address) = Door::open(address, None)?;
    door.lifetime = PATIENCE;
    tokio::spawn(axum::serve(door, router).into_future());
    crate::log(format!("answering health probes on {address}"));
    Ok(())
}

pub async fn probe(address: &str, path: &str) -> Result<()> {
    crate::tls::choose_provider();
    // No certificate is needed, and a container may have none to load.
    let client = reqwest::Client::builder().tls_certs_only([]).no_proxy().redirect(reqwest::redirect::Policy::none());
    let request = client.timeout(PATIENCE).build().map_err(Error::internal)?.get(format!("http://{address}{path}"));
    match request.send().await.map(|answer| answer.status()) {
        Ok(StatusCode::OK) => Ok(()),
        Ok(StatusCode::SERVICE_UNAVAILABLE) => {
            Err(Error::failed(format!("{address} is draining, and takes no new work")))
        }
        Err(cause) if cause.is_connect() || cause.is_timeout() || cause.is_builder() => {
            Err(Error::failed(format!("cannot probe {address}: {}", root_cause(&cause))))
        }
        _ => Err(Error::failed(format!("{address} does not answer health probes")).help("name its `--health` address")),
    }
}
