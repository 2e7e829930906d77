//! `tutti ui`.

use std::io::{IsTerminal, Write};
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use maud::html;
use tempfile::NamedTempFile;
use tutti_conductor::console::{Answerer, Console, Listening, Question, Reply, Server, Visitor};
use tutti_conductor::launch::Access;
use tutti_conductor::operations::Operations;
use tutti_conductor::{Client, HostWatch};
use tutti_proto::Signals;
use tutti_record::{Error, Result, inputs};

use crate::{Failure, terminal};

#[derive(Args)]
pub struct Ui {
    /// Show this conductor's runs and hosts [default: $TUTTI_CONDUCTOR, or else this user's own runs]
    #[arg(long, value_name = "URL")]
    conductor: Option<String>,
    /// The port to serve on, which is on the loopback interface [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Serve nothing, but print a link that signs you in to the conductor's own console
    #[arg(long, conflicts_with = "port")]
    link: bool,
    /// Only print the link, and start no browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    access: Access,
}

impl Ui {
    pub fn execute(self) -> Result<(), Failure> {
        let url = self.conductor.clone().or_else(|| inputs::setting("TUTTI_CONDUCTOR")?.into_string().ok());
        let answerer: Arc<Answerer> = match url {
            Some(url) => {
                let client = self.access.client(&url, Duration::ZERO)?;
                if self.link {
                    return terminal::print(sign_in_link(&client, &url)? + "\n");
                }
                // The conductor goes by the certificate, so credentials that it refuses are found out now.
                client.console(&Question::Session)?;
                Arc::new(move |_, question| client.console(&question).unwrap_or_else(Reply::from))
            }
            None if self.link => return Err(Error::invalid("`--link` needs `--conductor`").into()),
            None => {
                let console =
                    Console { operations: Operations::local()?, hosts: HostWatch::start(None)?, place: "Local runs" };
                Arc::new(move |visitor, question| console.answer(visitor, question))
            }
        };
        let runtime = tutti_proto::runtime()?;
        let mut signals = runtime.block_on(async { Signals::listen() })?;
        let address = (Ipv4Addr::LOCALHOST, self.port.unwrap_or(0)).into();
        let server = Server::start(&Listening { address, certificate: None }, answerer)?;
        let key = server.sessions.standing_key(Visitor { name: tutti_conductor::local::user(), is_operator: true })?;
        let link = server.link(None, &key);
        terminal::print(format!("{link}\n"))?;
        terminal::note("Whoever has this link acts as you until Ctrl-C ends the console.");

        let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(|name| inputs::setting(name).is_some());
        let opened = (has_screen && !self.no_open && std::io::stdout().is_terminal()).then(|| open(&link));
        if let Some(Err(cause)) = &opened {
            terminal::note(&format!("Open it yourself, since xdg-open cannot be run: {cause}"));
        }
        runtime.block_on(signals.next());
        Ok(())
    }
}

fn sign_in_link(client: &Client, url: &str) -> Result<String> {
    let address = Client::address(url);
    let host = address.rsplit_once(':').map_or(&*address, |(host, _)| host);
    client.console(&Question::SignInLink(host.to_owned()))?.value()
}

/// Other users can read a command line, so the browser is sent by way of a file that they cannot.
fn open(link: &str) -> std::io::Result<NamedTempFile> {
    let mut page = tempfile::Builder::new().prefix("tutti-").suffix(".html").tempfile()?;
    page.write_all(html! { meta http-equiv="refresh" content={ "0;url=" (link) }; }.into_string().as_bytes())?;
    let mut opener = Command::new("xdg-open");
    opener.arg(page.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // Ctrl-C is for the console, and must not close the browser.
    std::os::unix::process::CommandExt::process_group(&mut opener, 0).spawn().map(|_| page)
}
