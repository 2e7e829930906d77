//! A named connection. It says where its secrets are and never holds one, so it can be sent and stored.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use tutti_record::text::without_mark;
use tutti_record::{Error, IoContext, Result};

use super::session::Driver;
use super::{Failure, Outcome, Session, odbc, postgres, sqlite};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub name: String,
    /// Connections with equal servers share their transaction.
    pub server: Server,
    pub staging_schema: Option<String>,
    pub max_partitions: usize,
    pub connect_seconds: u32,
    pub lock_seconds: u32,
    /// The database is to refuse every change, even one that a function in a query makes.
    #[serde(default)]
    pub is_read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Server {
    Postgres(Box<Postgres>),
    Sqlite { path: PathBuf },
    Odbc { connection_string: Setting, user: Option<Setting>, password: Option<Setting> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Postgres {
    pub url: Option<Setting>,
    pub host: Option<Setting>,
    pub port: Option<Setting>,
    pub database: Option<Setting>,
    pub user: Option<Setting>,
    pub password: Option<Setting>,
    pub tls: Option<Tls>,
    pub ca_file: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tls {
    Verify,
    Encrypt,
    Off,
}

/// A value that each process looks up for itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setting {
    Plain(String),
    Variable(String),
    File(PathBuf),
    /// The value of a variable that only the run has. Whoever finishes its commit after a crash could not look it up.
    Carried(String),
}

static CARRIED: OnceLock<HashMap<String, String>> = OnceLock::new();

impl Setting {
    /// Names the variables that this process has from its run, rather than from its host.
    pub fn carry(variables: impl Iterator<Item = (String, String)>) {
        CARRIED.get_or_init(|| variables.collect());
    }

    pub fn variable(name: &str) -> Self {
        CARRIED.get().and_then(|all| all.get(name)).cloned().map_or_else(|| Self::Variable(name.into()), Self::Carried)
    }

    pub(super) fn value(&self) -> Result<String> {
        match self {
            Self::Plain(value) | Self::Carried(value) => Ok(value.clone()),
            Self::Variable(name) => std::env::var(name).map_err(|_| {
                Error::failed(format!("the environment variable {name} is not set"))
                    .help("set it on every host that runs the job")
            }),
            Self::File(path) => {
                let text = std::fs::read_to_string(path).cannot(|| format!("read {}", path.display()))?;
                Ok(without_mark(text.as_str()).trim_end_matches(['\r', '\n']).to_owned())
            }
        }
    }

    /// The value, which from now on is masked in whatever this process prints.
    pub(super) fn secret(&self) -> Result<String> {
        let value = self.value()?;
        if !matches!(self, Self::Plain(_)) {
            tutti_record::secrets::register(&value);
        }
        Ok(value)
    }
}

static PLANS_ONLY_READS: AtomicBool = AtomicBool::new(false);

impl Connection {
    /// Makes read-only the connections of each job that this process plans from now on.
    pub fn plan_only_reads() {
        PLANS_ONLY_READS.store(true, Ordering::SeqCst);
    }

    /// With the default settings.
    pub fn new(name: &str, server: Server) -> Self {
        Self {
            name: name.to_owned(),
            server,
            staging_schema: None,
            max_partitions: 8,
            connect_seconds: 15,
            lock_seconds: 300,
            is_read_only: PLANS_ONLY_READS.load(Ordering::SeqCst),
        }
    }

    pub fn open(&self) -> Outcome<Session> {
        self.connect(false)
    }

    /// Like `open`, but makes an embedded database that does not exist.
    pub fn open_or_create(&self) -> Outcome<Session> {
        self.connect(true)
    }

    /// Puts a job's own user and password, where it has them, in place of the connection's.
    pub fn log_in_as(&mut self, given: [Option<&str>; 2]) {
        let own = match &mut self.server {
            Server::Postgres(server) => [&mut server.user, &mut server.password],
            Server::Odbc { user, password, .. } => [user, password],
            Server::Sqlite { .. } => return,
        };
        for (own, given) in own.into_iter().zip(given) {
            *own = given.map(|value| Setting::Plain(value.to_owned())).or(own.take());
        }
    }

    /// Whether a job has put its own password in it, so that it must not be stored.
    pub(super) fn holds_password(&self) -> bool {
        match &self.server {
            Server::Postgres(server) => matches!(server.password, Some(Setting::Plain(_))),
            Server::Odbc { password, .. } => matches!(password, Some(Setting::Plain(_))),
            Server::Sqlite { .. } => false,
        }
    }

    /// Whether the two plainly reach the same tables. Through ODBC, each user may have a schema of their own.
    pub fn shares_tables_with(&self, other: &Self) -> bool {
        match (&self.server, &other.server) {
            (Server::Postgres(one), Server::Postgres(other)) => {
                (&one.url, &one.host, &one.port, &one.database)
                    == (&other.url, &other.host, &other.port, &other.database)
            }
            (one, other) => one == other,
        }
    }

    pub fn is_embedded(&self) -> bool {
        matches!(self.server, Server::Sqlite { .. })
    }

    pub fn file(&self) -> Option<&std::path::Path> {
        if let Server::Sqlite { path } = &self.server { Some(path) } else { None }
    }

    /// Whether this is an embedded database that nothing has made yet.
    pub fn is_absent(&self) -> bool {
        matches!(&self.server, Server::Sqlite { path } if matches!(path.try_exists(), Ok(false)))
    }

    fn connect(&self, create: bool) -> Outcome<Session> {
        let connect = || {
            let driver: Box<dyn Driver> = match &self.server {
                Server::Postgres(server) => Box::new(postgres::connect(server, self.connect_seconds)?),
                Server::Sqlite { path } => Box::new(sqlite::open(path, create)?),
                Server::Odbc { connection_string, user, password } => {
                    Box::new(odbc::connect(connection_string, user, password, self.connect_seconds)?)
                }
            };
            let mut session = Session::new(driver, self.lock_seconds)?;
            let read_only = session.dialect.read_only().filter(|_| self.is_read_only);
            read_only.map_or(Ok(()), |setting| session.run(setting)).map(|()| session)
        };
        connect().map_err(|failure| Failure::lost(failure.error.context(format!("cannot connect to `{}`", self.name))))
    }
}
