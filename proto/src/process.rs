//! What each of our processes needs of the system.

use std::io::Write;
use std::path::PathBuf;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tutti_record::{Error, ErrorKind, IoContext, Result};

/// Memory that the allocator keeps for later counts as ours, and so do huge pages where the system hands them out
/// unasked. These variables make a child do without. It keeps freed memory for 10 ms, or a spill would fault in every
/// buffer afresh.
pub const THRIFTY_ALLOCATOR: [(&str, &str); 2] = [("MIMALLOC_ALLOW_THP", "0"), ("MIMALLOC_PURGE_DELAY", "10")];

/// The runtime of a process's I/O. One thread is enough, because it never computes.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().cannot(|| "start the I/O runtime")
}

/// The program that is running, even if an upgrade has since replaced its file.
pub fn own_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// Children inherit the limit, which this returns. A player may have a connection to every partition of its neighbours.
pub fn raise_open_file_limit() -> u64 {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// A line of a service's own log, on standard error.
pub fn log(message: impl std::fmt::Display) {
    let message = message.to_string().replace(char::is_control, " ");
    let _ = std::io::stderr().write_all(format!("{:.3} {message}\n", jiff::Timestamp::now()).as_bytes());
}

/// Once this exists, a signal no longer ends the process, but asks it to stop.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// `None` under `nohup`.
    hang_up: Option<Signal>,
}

impl Signals {
    /// Call this inside the runtime that will wait for them.
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).cannot(|| "listen for signals");
        let hang_up = (!ignores_hang_up()).then(|| listen(SignalKind::hangup())).transpose()?;
        Ok(Self { interrupt: listen(SignalKind::interrupt())?, terminate: listen(SignalKind::terminate())?, hang_up })
    }

    pub async fn next(&mut self) -> Error {
        let how = tokio::select! {
            _ = self.interrupt.recv() => "Ctrl-C (SIGINT)",
            _ = self.terminate.recv() => "SIGTERM",
            Some(()) = async { self.hang_up.as_mut()?.recv().await } => "SIGHUP",
        };
        Error::new(ErrorKind::Interrupted, format!("the run was interrupted by {how}"))
    }

    /// Waits for `work`, unless a signal comes first.
    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            request = self.next() => Err(request),
            done = work => Ok(done),
        }
    }
}

fn ignores_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|signals| signals & 1 != 0)
}
