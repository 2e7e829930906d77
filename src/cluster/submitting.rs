//! The options that hand a run to a resident conductor.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tutti_conductor::Client;
use tutti_conductor::launch::{Planning, seconds};
use tutti_record::{Error, IoContext, Result, inputs};

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Submitting {
    /// Hand the run to the conductor at HOST[:PORT] [default: $TUTTI_CONDUCTOR, unless --config or --nodes is given]
    #[arg(long, value_name = "URL", conflicts_with_all = ["config", "nodes"])]
    conductor: Option<String>,
    /// Where relative data paths start on the cluster's hosts [default: the current directory]
    #[arg(long, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// How long to wait for a conductor that has gone away
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
    reconnect: Duration,
}

impl Submitting {
    /// `None` for a run on this host.
    pub fn conductor(&self, has_own_nodes: bool) -> Result<Option<String>> {
        let inherited = inputs::setting("TUTTI_CONDUCTOR").filter(|_| !has_own_nodes);
        match self.conductor.clone().or(inherited.map(|url| url.to_string_lossy().into_owned())) {
            None if self.directory.is_some() => Err(Error::invalid("`--directory` is for a run with `--conductor`")),
            conductor => Ok(conductor),
        }
    }

    pub fn directory(&self) -> Result<Option<PathBuf>> {
        self.directory.as_ref().map(std::path::absolute).transpose().cannot(|| "find the current directory")
    }

    pub fn client(&self, url: &str, planning: &Planning) -> Result<Client> {
        planning.access.client(url, self.reconnect)
    }
}
