//! The database stages against real databases. What they hold is checked with each one's own client.

mod connections;
mod crashes;
mod imported;
mod keys;
mod late_rows;
mod lookups;
mod losses;
mod mariadb;
mod reading;
pub mod server;
mod types;
mod writing;

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::prerequisites::skip;
use rusqlite::types::ValueRef;
use server::{PASSWORD, Server};

use crate::sandbox::{Ended, Sandbox};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Postgres,
    PostgresByOdbc,
    Sqlite,
    SqliteByOdbc,
}

/// An empty database, which the sandbox's jobs know as `db`.
struct Database<'a> {
    sandbox: Sandbox,
    server: Option<&'a Server>,
    name: String,
}

impl std::ops::Deref for Database<'_> {
    type Target = Sandbox;
    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

fn has_odbc_driver(name: &str) -> bool {
    let found =
        std::fs::read_to_string("/etc/odbcinst.ini").is_ok_and(|drivers| drivers.contains(&format!("[{name}]")));
    if !found {
        skip(&format!("the ODBC driver {name}"));
    }
    found
}

fn on_each(ways: &[Way], test: impl Fn(&Database)) {
    for &way in ways {
        let server = matches!(way, Way::Postgres | Way::PostgresByOdbc).then(Server::shared);
        println!("{way:?}");
        if !matches!(server, Some(None)) {
            Database::new(way, server.flatten()).inspect(&test);
        }
    }
}

fn on_all(test: impl Fn(&Database)) {
    on_each(&[Way::Sqlite, Way::Postgres, Way::PostgresByOdbc, Way::SqliteByOdbc], test);
}

fn on_postgres(test: impl Fn(&Database)) {
    on_each(&[Way::Postgres, Way::PostgresByOdbc], test);
}

impl<'a> Database<'a> {
    fn new(way: Way, server: Option<&'a Server>) -> Option<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let (sandbox, name) = (Sandbox::new(), format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        let (port, login) = (server.map_or(0, |server| server.port), "user: tester, password: {file: password}");
        let definition = match way {
            Way::Postgres => format!("driver: postgresql, host: 127.0.0.1, port: {port}, database: {name}, {login}"),
            Way::PostgresByOdbc if has_odbc_driver("PostgreSQL Unicode") => format!(
                "driver: odbc, {login}, connection_string: \
                 'Driver=PostgreSQL Unicode;Server=127.0.0.1;Port={port};Database={name};CommLog=0;SSLmode=disable'"
            ),
            Way::Sqlite => "driver: sqlite, path: db.sqlite".into(),
            Way::SqliteByOdbc if has_odbc_driver("SQLite3") => {
                format!(
                    "driver: odbc, max_partitions: 1, connection_string: 'Driver=SQLite3;Database={}'",
                    sandbox.path("db.sqlite").display()
                )
            }
            _ => return None,
        };
        sandbox.write("connections.yaml", format!("db: {{{definition}, stands_for: oracle}}"));
        sandbox.write("password", format!("{PASSWORD}\n"));
        if let Some(server) = server {
            assert!(
                server.psql("postgres").args(["-c", &format!("CREATE DATABASE {name}")]).status().unwrap().success()
            );
        }
        Some(Self { sandbox, server, name })
    }

    fn is_postgres(&self) -> bool {
        self.server.is_some()
    }

    /// The rows of the last statement, with `|` between values and a blank between rows.
    #[track_caller]
    fn sql(&self, statements: &str) -> String {
        if let Some(server) = self.server {
            let output = server.psql(&self.name).args(["-c", statements]).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            return String::from_utf8(output.stdout).unwrap().lines().collect::<Vec<_>>().join(" ");
        }
        let database = rusqlite::Connection::open(self.path("db.sqlite")).unwrap();
        if !statements.starts_with("SELECT") {
            return database.execute_batch(statements).map(|()| String::new()).unwrap();
        }
        let mut query = database.prepare(statements).unwrap();
        let text = |value: ValueRef| match value {
            ValueRef::Null => "NULL".into(),
            ValueRef::Integer(value) => value.to_string(),
            ValueRef::Real(value) => value.to_string(),
            ValueRef::Text(text) | ValueRef::Blob(text) => String::from_utf8_lossy(text).into_owned(),
        };
        let (width, mut lines) = (query.column_count(), Vec::new());
        let mut rows = query.query([]).unwrap();
        while let Some(row) = rows.next().unwrap() {
            let values: Vec<String> = (0..width).map(|at| text(row.get_ref(at).unwrap())).collect();
            lines.push(values.join("|"));
        }
        lines.join(" ")
    }

    fn tables(&self) -> String {
        self.sql(match self.is_postgres() {
            true => "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1",
            false => "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1",
        })
    }

    /// Runs a job that has these stages, one to a line, on three nodes.
    fn run(&self, stages: &str) -> Ended {
        self.run_with("", stages, "")
    }

    fn run_with(&self, heading: &str, stages: &str, arguments: &str) -> Ended {
        self.job(heading, stages);
        self.tutti(&format!("run job.yaml --nodes 3 {arguments}"))
    }

    fn job(&self, heading: &str, stages: &str) {
        let stages: String = stages.lines().map(|line| format!("  {}\n", line.trim())).collect();
        self.write("job.yaml", format!("{heading}\nstages:\n{stages}"));
    }

    /// A file's lines after the first, in the form of `sql`.
    fn rows(&self, name: &str) -> String {
        self.read(name).lines().skip(1).map(|line| line.replace(',', "|")).collect::<Vec<_>>().join(" ")
    }
}
