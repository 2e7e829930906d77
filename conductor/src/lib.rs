//! The conductor starts a run's sections, gathers their logs and counts, and decides whether to commit.

mod journal;
mod leader;
mod life_cycle;
mod performance;
mod report;
mod settle;

use std::time::{Duration, SystemTime};

use tutti_connectors::Lock;
use tutti_record::{Error, Result};
use tutti_score::{Plan, Score};
use tutti_stages::RunInfo;

pub use journal::Journal;
pub use report::{LogEntry, Report, StageReport, Status};

/// Whoever is watching a run.
pub trait Audience {
    fn log(&mut self, entry: &LogEntry);
    /// Called several times a second with the counts so far.
    fn progress(&mut self, stages: &[StageReport]);
}

pub fn new_run(job: &str) -> Result<RunInfo> {
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
    let token = tutti_proto::random_hex(8)?;
    Ok(RunInfo { saved_rows: journal::home().join("dropped").join(&token), token, job: job.to_owned(), started })
}

/// Removes the rows that were saved with runs long past. What cannot be removed now is tried again next time.
fn expire_saved_rows(run: &RunInfo) {
    const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
    for other in run.saved_rows.parent().and_then(|runs| runs.read_dir().ok()).into_iter().flatten().flatten() {
        if other.metadata().and_then(|own| own.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT_FOR))
        {
            let _ = std::fs::remove_dir_all(other.path());
        }
    }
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

/// Runs a plan to its end. By the time that this returns, no process or staged file of the run is left, unless a
/// commit stopped halfway.
pub fn run(plan: &Plan, journal: &Journal, audience: &mut dyn Audience) -> Report {
    let mut report = report::Gatherer::new(plan);
    let result = conduct(plan, journal, &mut report, audience);
    report.finish(result)
}

/// Fails if the score needs a host that a run cannot use.
pub fn check_hosts(score: &Score) -> Result<()> {
    let Some(node) = score.players.iter().map(|player| &score.nodes[player.node]).find(|node| !node.is_local()) else {
        return Ok(());
    };
    Err(Error::invalid(format!("node `{}` is on the host {}, and a run can use only this host", node.name, node.host))
        .help("name this host or `localhost` in the node configuration, or use `--nodes`"))
}

fn conduct(plan: &Plan, journal: &Journal, report: &mut report::Gatherer, audience: &mut dyn Audience) -> Result<()> {
    let score = &plan.score;
    check_hosts(score)?;
    raise_open_file_limit();
    expire_saved_rows(&score.run);
    let runtime = tutti_proto::runtime()?;
    // From here on a signal is a request to stop, so that nothing below is left half done.
    let signals = runtime.block_on(async { performance::Signals::listen() })?;

    let holder = format!("job `{}`, process {}", score.run.job, std::process::id());
    let staged: Vec<_> = plan.targets.iter().filter(|planned| !planned.target.immediate).collect();
    let lock = |planned: &&tutti_score::PlannedTarget| {
        Lock::take(&planned.target, &holder).map_err(|error| error.in_stage(&score.stages[planned.stage].name))
    };
    let _locks = staged.iter().map(lock).collect::<Result<Vec<_>>>()?;
    let targets: Vec<_> = staged.iter().map(|planned| planned.target.clone()).collect();
    journal.refuse_second_append(&targets)?;
    let (entry, mut commits) = (journal.begin(&score.run, targets)?, Vec::new());

    let played = runtime.block_on(performance::perform(score, signals, report, audience, &mut commits));
    settle::settle(plan, played, commits, entry, report)
}

/// Players inherit this. Each may have a connection to every partition of its neighbours.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
