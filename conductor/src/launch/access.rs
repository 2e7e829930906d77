//! The credentials that a command uses.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tutti_proto::{Authority, Credentials, Role, Tls, is_loopback};
use tutti_record::{Error, Reason, Result, inputs};
use tutti_score::Configuration;

use crate::operations::Operations;
use crate::{Client, Cluster};

const HOST_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Args, Clone, Default)]
pub struct Access {
    /// A .pem file from `tutti certificates`; needed beyond the loopback interface [default: $TUTTI_CREDENTIALS]
    #[arg(long, value_name = "FILE", global = true, help_heading = "Cluster")]
    credentials: Option<PathBuf>,
    /// How long another host may leave its heartbeats unanswered [default: 15]
    #[arg(long, value_name = "SECONDS", value_parser = host_timeout, global = true, help_heading = "Cluster")]
    host_timeout: Option<Duration>,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds, such as 30 or 2.5")
}

fn host_timeout(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?).filter(|timeout| *timeout >= Duration::from_millis(300)).ok_or("the least is 0.3")
}

impl Access {
    pub fn with(credentials: Option<PathBuf>) -> Self {
        Self { credentials, host_timeout: None }
    }

    /// Credentials of one of `roles`, to listen on or call `addresses` with. On the loopback interface, the user's own
    /// will do, which are made when they are first needed.
    pub fn tls(&self, roles: &[Role], addresses: &[String]) -> Result<Tls> {
        let given = self.credentials.clone().or_else(|| inputs::setting("TUTTI_CREDENTIALS").map(PathBuf::from));
        let path = match (given, addresses.iter().find(|address| !is_loopback(address))) {
            (Some(path), _) => path,
            (None, None) => {
                let authority = Authority::open(&tutti_project::home().join("certificates"))?;
                authority.issue(&roles[0].to_string(), roles[0], 10 * 365)?.0
            }
            (None, Some(address)) => {
                return Err(Error::invalid(format!(
                    "{address} is beyond the loopback interface, which takes credentials"
                ))
                .help(format!(
                    "make them with `tutti certificates DIR`, and add `--credentials DIR/{}.pem`",
                    roles[0]
                )));
            }
        };
        Ok(Tls { credentials: Credentials::read(&path, roles)?, patience: self.host_timeout.unwrap_or(HOST_TIMEOUT) })
    }

    /// The configuration's other hosts, if it has any, for this command to conduct.
    pub fn cluster(&self, configuration: &Configuration) -> Result<Option<Cluster>> {
        Cluster::of(configuration, |hosts| self.tls(&[Role::Conductor], hosts))
            .map_err(|error| error.context("the node configuration names other hosts").because(Reason::NoCredentials))
    }

    /// Those of the conductor at `url`, or else of the user's own history.
    pub fn operations(&self, url: Option<&str>, reconnect: Duration) -> Result<Operations> {
        url.map_or_else(Operations::local, |url| self.client(url, reconnect).map(Operations::remote))
    }

    /// `reconnect` is how long the conductor may be away once it has been reached.
    pub fn client(&self, url: &str, reconnect: Duration) -> Result<Client> {
        let address = Client::address(url);
        Client::connect(
            &address,
            &self.tls(&[Role::Operator, Role::ReadOnly], std::slice::from_ref(&address))?,
            reconnect,
        )
    }
}
