//! A PostgreSQL server of the tests' own. A shell looks after it, and removes it when its input closes, so that it
//! ends with the tests however they end.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use crate::prerequisites::skip;

pub const PASSWORD: &str = "s3cr;t {pass}";

const KEEPER: &str = r#"
trap '' INT
data=$(mktemp -d) && cd "$data" && umask 077
printf %s "$PASSWORD" > password; printf %s "$CERTIFICATE" > certificate; printf %s "$KEY" > key
"$BIN/initdb" -D db -U tester --pwfile password -A md5 -E UTF8 --no-locale --no-sync > log 2>&1
options="-h 127.0.0.1 -k $data -p $PORT -N 300 -F -c timezone=Asia/Tokyo -c datestyle=German"
options="$options -c ssl=on -c ssl_cert_file=$data/certificate -c ssl_key_file=$data/key"
while read -r order; do
    "$BIN/pg_ctl" -D db -l log -w -o "$options" -m immediate $order > /dev/null 2>&1 && echo done || tail -n 1 log
done
"$BIN/pg_ctl" -D db -m immediate stop > /dev/null 2>&1
cd / && rm -rf "$data"
"#;

pub struct Server {
    keeper: Mutex<Child>,
    programs: PathBuf,
    pub port: u16,
    pub certificate: String,
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn programs() -> Option<PathBuf> {
    let debian =
        std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|entry| entry.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    debian.chain(std::env::split_paths(&path)).find(|directory| Path::exists(&directory.join("initdb")))
}

impl Server {
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Option<Server>> = OnceLock::new();
        SHARED.get_or_init(Self::new).as_ref()
    }

    pub fn new() -> Option<Self> {
        Self::with_certificate(rcgen::IsCa::NoCa)
    }

    pub fn with_certificate(is_ca: rcgen::IsCa) -> Option<Self> {
        let programs = programs().or_else(|| {
            skip("PostgreSQL");
            None
        })?;
        let port = free_port();
        let (mut subject, key) =
            (rcgen::CertificateParams::new(["localhost".into()]).unwrap(), rcgen::KeyPair::generate().unwrap());
        subject.is_ca = is_ca;
        let (certificate, mut keeper) = (subject.self_signed(&key).unwrap().pem(), Command::new("sh"));
        keeper
            .args(["-c", KEEPER])
            .current_dir("/")
            .env_remove("TMPDIR")
            .env("BIN", &programs)
            .env("PORT", port.to_string());
        keeper.env("PASSWORD", PASSWORD).env("CERTIFICATE", &certificate).env("KEY", key.serialize_pem());
        // The server refuses to run as root.
        if rustix::process::geteuid().is_root() {
            let id = |which| {
                String::from_utf8(Command::new("id").args([which, "postgres"]).output().unwrap().stdout).unwrap()
            };
            keeper.uid(id("-u").trim().parse().unwrap()).gid(id("-g").trim().parse().unwrap());
        }
        let keeper = Mutex::new(keeper.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let server = Self { keeper, programs, port, certificate };
        server.control("start");
        Some(server)
    }

    /// Runs `pg_ctl`. Its `stop` is a crash: no process gets to tidy up.
    pub fn control(&self, order: &str) {
        let (mut keeper, mut answer) = (self.keeper.lock().unwrap(), String::new());
        writeln!(keeper.stdin.as_mut().unwrap(), "{order}").unwrap();
        BufReader::new(keeper.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        assert_eq!(answer, "done\n");
    }

    pub fn psql(&self, database: &str) -> Command {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.args([
            "-XqAt",
            "-P",
            "null=NULL",
            "-v",
            "ON_ERROR_STOP=1",
            "-h",
            "127.0.0.1",
            "-U",
            "tester",
            "-d",
            database,
        ]);
        psql.env("PGPORT", self.port.to_string()).env("PGPASSWORD", PASSWORD).env("PGSSLMODE", "disable");
        psql.env("PGTZ", "UTC").env("PGDATESTYLE", "ISO").env("PGCLIENTENCODING", "UTF8");
        psql
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.keeper.get_mut().map(Child::wait);
    }
}
