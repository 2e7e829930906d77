//! The stored form of the history, and how its file is made and opened.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use tutti_record::{Error, IoContext, Result};

use super::Stored;

/// "Tutt", so that another program's database is not taken for ours.
const APPLICATION: i64 = 0x5475_7474;
const FORMAT: i64 = 2;

/// Times are microseconds since 1970. What is large has tables of its own, so that the rows of `runs` stay small. SQLite
/// ends every index with the row's number, so each also gives its runs newest first.
const SCHEMA: &str = "
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY,
        project TEXT NOT NULL,
        job TEXT NOT NULL,
        waves INTEGER NOT NULL DEFAULT 0,
        events INTEGER NOT NULL DEFAULT 0,
        UNIQUE (project, job)
    ) STRICT;
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT,
        project TEXT NOT NULL,
        job TEXT NOT NULL,
        invocation TEXT NOT NULL,
        wave INTEGER NOT NULL,
        mode TEXT NOT NULL,
        is_sequence INTEGER NOT NULL,
        parent INTEGER,
        controller TEXT,
        user TEXT NOT NULL,
        directory TEXT NOT NULL,
        arguments TEXT NOT NULL,
        memory INTEGER NOT NULL,
        process_id INTEGER,
        status TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        warnings INTEGER NOT NULL DEFAULT 0,
        logged INTEGER NOT NULL DEFAULT 0,
        crashed INTEGER NOT NULL DEFAULT 0,
        can_stop INTEGER NOT NULL DEFAULT 1,
        stop_reason TEXT,
        user_status TEXT,
        submitted INTEGER NOT NULL,
        started INTEGER,
        ended INTEGER,
        error TEXT,
        keep_days INTEGER NOT NULL,
        keep_runs INTEGER NOT NULL,
        expires INTEGER
    ) STRICT;
    CREATE UNIQUE INDEX runs_by_key ON runs (key) WHERE key IS NOT NULL;
    CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
    CREATE INDEX runs_by_expiry ON runs (expires) WHERE expires IS NOT NULL;
    CREATE INDEX runs_by_job ON runs (job);
    CREATE INDEX runs_by_status ON runs (status);
    CREATE INDEX runs_by_job_and_status ON runs (job, status);
    CREATE INDEX runs_by_project ON runs (project);
    CREATE INDEX runs_by_project_and_job ON runs (project, job);
    CREATE INDEX runs_by_instance ON runs (project, job, invocation);
    CREATE TABLE instances (
        last INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        project TEXT NOT NULL,
        job TEXT NOT NULL,
        invocation TEXT NOT NULL,
        UNIQUE (project, job, invocation)
    ) STRICT;
    CREATE INDEX instances_by_job ON instances (project, job);
    CREATE TABLE reports (
        run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        report TEXT NOT NULL
    ) STRICT;
    CREATE TABLE texts (
        id INTEGER PRIMARY KEY,
        hash BLOB NOT NULL UNIQUE,
        sources TEXT NOT NULL
    ) STRICT;
    CREATE TABLE definitions (
        run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        text INTEGER NOT NULL,
        start TEXT NOT NULL,
        parameters TEXT NOT NULL
    ) STRICT;
    CREATE INDEX definitions_by_text ON definitions (text);
    CREATE TRIGGER unused_texts AFTER DELETE ON definitions BEGIN
        DELETE FROM texts WHERE id = old.text AND NOT EXISTS (SELECT 1 FROM definitions WHERE text = old.text);
    END;
    CREATE TABLE log (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        job_id INTEGER NOT NULL,
        number INTEGER NOT NULL,
        time INTEGER NOT NULL,
        kind TEXT NOT NULL,
        message_id TEXT NOT NULL,
        stage TEXT NOT NULL,
        node TEXT NOT NULL,
        message TEXT NOT NULL
    ) STRICT;
    CREATE INDEX log_by_run ON log (run, number);
    CREATE INDEX log_by_job ON log (job_id, number);
    CREATE TABLE checkpoints (
        project TEXT NOT NULL,
        job TEXT NOT NULL,
        invocation TEXT NOT NULL,
        name TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (project, job, invocation, name)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE counters (
        project TEXT NOT NULL,
        name TEXT NOT NULL,
        value INTEGER NOT NULL,
        PRIMARY KEY (project, name)
    ) STRICT, WITHOUT ROWID;
";

/// Makes the file if there is none. Only its owner can read it.
pub fn open(path: &Path) -> Result<Connection> {
    if !path.exists() {
        create(path)?;
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags).stored()?;
    connection.busy_timeout(super::PATIENCE).stored()?;
    // Otherwise each small run would end by waiting for the disk.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).stored()?;
    let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0)).stored();
    if number("application_id")? != APPLICATION {
        return Err(Error::failed("it is some other database").help("move it away, or name another directory"));
    }
    match number("user_version")? {
        FORMAT => connection.execute_batch("PRAGMA foreign_keys = ON").stored().map(|()| connection),
        other => Err(Error::other_format(other, FORMAT)),
    }
}

/// The file gets its name only once it is whole, so any number of processes may try at once.
fn create(path: &Path) -> Result<()> {
    let draft = path.with_extension(format!("sqlite-{}", tutti_proto::random_hex(8)?));
    let file = File::options().write(true).create_new(true).mode(0o600).open(&draft).cannot(|| "make it")?;
    let script = format!(
        "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {SCHEMA}
         PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}; COMMIT; PRAGMA journal_mode = WAL"
    );
    let made = Connection::open(&draft).and_then(|connection| connection.execute_batch(&script)).stored();
    let synced = made.and_then(|()| file.sync_data().cannot(|| "write it"));
    // Closing any descriptor of a file would release the locks that SQLite holds on it in this process.
    drop(file);
    let named = synced.and_then(|()| match fs::hard_link(&draft, path) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked.cannot(|| "make it"),
    });
    let _ = fs::remove_file(&draft);
    named
}
