//! The conductor starts a run's sections, gathers their logs and counts, and decides whether to commit.

mod abandoned;
mod claims;
mod client;
mod cluster;
mod conduct;
pub mod console;
pub mod daemon;
mod diary;
pub mod history;
mod hosts;
mod journal;
pub mod launch;
mod leader;
mod life_cycle;
mod link;
pub mod local;
mod log;
pub mod operations;
mod performance;
mod report;
mod retry;
pub mod sequence;
mod settle;
mod state;
mod trace;

use std::time::SystemTime;

use tutti_record::{Error, Result};
use tutti_stages::RunInfo;

pub use client::Client;
pub use cluster::Cluster;
pub use conduct::{Occasion, run, validate};
pub use diary::Audience;
pub use hosts::{HostReport, HostSample, HostWatch};
pub use journal::Journal;
pub use log::{EventKind, LogEntry};
pub use operations::Heard;
pub use report::{LinkReport, PlayerReport, RejectedSample, Report, StageReport, Status, rejected_samples};
pub use state::{expire_saved_rows, saved_rows};

pub fn new_run(job: &str) -> Result<RunInfo> {
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
    let token = tutti_proto::random_hex(8)?;
    Ok(RunInfo { saved_rows: saved_rows().join(&token), token, job: job.to_owned(), started })
}

/// Half of what this host, or the control group that we are in, allows.
pub fn default_memory() -> Result<u64> {
    let unknown =
        |cause| Error::failed(format!("cannot tell how much memory there is: {cause}")).help("use `--memory`");
    let mut system = sysinfo::System::new().map_err(unknown)?;
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let own = sysinfo::Pid::from_u32(std::process::id());
    let nothing = sysinfo::ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[own]), false, nothing);
    let limits = system.process(own).and_then(sysinfo::Process::cgroup_limits).or_else(|| system.cgroup_limits());
    Ok(limits.map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory()) / 2)
}
