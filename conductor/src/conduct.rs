//! A run, from its first plan to its report.
//!
//! Each attempt is planned afresh and has a token of its own, which is in the name of everything that it stages. Only
//! this loop commits, and only what the current attempt staged, so the players of a stale one cannot change a target.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tutti_connectors::hosts::{HostedLock, Hosts};
use tutti_proto::Signals;
use tutti_record::{Error, ErrorKind, Result, Rules};
use tutti_score::{Commands, Job, Plan, PlannedTarget};
use tutti_stages::RunInfo;

use crate::cluster::Links;
use crate::diary::Diary;
use crate::journal::Entry;
use crate::performance::Performance;
use crate::report::Gatherer;
use crate::retry::{self, Next, Reached};
use crate::{Audience, Cluster, EventKind, Journal, LogEntry, Report, claims, settle};

/// Between tries to reach a host that is away.
pub(crate) const PAUSE: Duration = Duration::from_millis(500);

/// What an attempt is planned for.
#[derive(Clone)]
pub struct Occasion {
    pub run: RunInfo,
    pub hosts: Hosts,
    pub lost_hosts: Vec<String>,
    /// The least that any of the other hosts offers, if there are any.
    pub memory: Option<u64>,
    /// For each process, on the host that allows the fewest.
    pub open_files: u64,
}

impl Occasion {
    /// On this host alone.
    pub fn local(job: &str) -> Result<Self> {
        let (run, open_files) = (crate::new_run(job)?, tutti_proto::raise_open_file_limit());
        Ok(Self { run, hosts: Hosts::local(), lost_hosts: Vec::new(), memory: None, open_files })
    }
}

type Planner<'a> = &'a mut dyn FnMut(&Occasion) -> Result<Plan, Vec<Error>>;

/// Runs a job to its end. By the time that this returns, no process or staged file of the run is left, unless a commit
/// stopped halfway or a host is away.
pub fn run(
    job: &Job,
    plan: Planner,
    cluster: Option<&Cluster>,
    journal: &Journal,
    audience: &mut dyn Audience,
) -> Report {
    crate::expire_saved_rows();
    let variables = tutti_score::for_environment(&job.variables).collect();
    let (is_imported, stores) = (job.rules == Rules::DataStage, crate::console::stores_of(job));
    let (commands, job, mut diary) = (&job.commands, job.name.as_str(), Diary::new(audience).with(&job.messages));
    diary.trace = crate::trace::begin(job);
    diary.begin_attempt();
    let span = (!commands.is_empty()).then(|| diary.trace.child("before"));
    let prepared = commands.before(&mut |line| diary.enter(LogEntry::of_conductor(false, line.into())));
    drop(span);
    let conducted = prepared.clone().and_then(|()| tutti_proto::runtime()).and_then(|runtime| {
        let (diary, earlier, has_after) = (&mut diary, Vec::new(), commands.has_after(true));
        Conductor { job, is_imported, has_after, cluster, journal, diary, variables, runtime, signals: None, earlier }
            .conduct(plan)
    });
    let (mut report, record) = conducted.unwrap_or_else(|error| (Report::unplanned(job, vec![error]), None));
    let was_begun = prepared.is_ok()
        && report.error.as_ref().is_none_or(|error| !matches!(error.kind, ErrorKind::Invalid | ErrorKind::Interrupted));
    if was_begun && commands.has_after(report.error.is_none()) {
        match run_after(commands, &mut diary) {
            Err(error) if report.error.is_none() => {
                (report.status, report.error) =
                    (crate::Status::Failed, Some(error.help("the job's targets are written")));
            }
            Err(error) => diary.enter(LogEntry::of_conductor(true, error.to_string())),
            Ok(()) => {}
        }
    }
    diary.account_for_handlers();
    let report = diary.complete(Report { stores, ..report });
    if diary.audience.takes_report(&report) {
        record.into_iter().for_each(Entry::remove_if_clean);
    }
    crate::trace::end(diary.trace, &report);
    report
}

/// The report of a run that goes no further than its plan.
pub fn validate(job: &Job, planned: Result<Plan, Vec<Error>>, audience: &mut dyn Audience) -> Report {
    let mut diary = Diary::new(audience).with(&job.messages);
    diary.begin_attempt();
    planned.iter().for_each(|plan| log_warnings(plan, job.rules == Rules::DataStage, &mut diary));
    diary.account_for_handlers();
    let report = Report::unplanned(&job.name, planned.err().unwrap_or_default());
    let status = if report.error.is_none() { crate::Status::Succeeded } else { crate::Status::Failed };
    let report = diary.complete(Report { status, ..report });
    diary.audience.takes_report(&report);
    report
}

/// DataStage has no such warnings, and one would change the status that a scheduler sees.
fn log_warnings(plan: &Plan, is_imported: bool, diary: &mut Diary) {
    let kind = if is_imported { EventKind::Info } else { EventKind::Warning };
    plan.warnings.iter().for_each(|warning| diary.enter(LogEntry::new(kind, LogEntry::OF_PLAN, warning.one_line())));
}

/// A signal ends the command. The run has then failed, since one that is stopped has changed nothing.
fn run_after(commands: &Commands, diary: &mut Diary) -> Result<()> {
    let (runtime, mut signals) = (tutti_proto::runtime()?, None);
    let signals = listen(&mut signals, &runtime)?;
    diary.audience.begins_after();
    let _span = diary.trace.child("after");
    let mut go_on = || {
        let heard =
            runtime.block_on(async { signals.unless_stopped(tokio::time::sleep(Duration::from_millis(1))).await });
        heard.map_err(|request| request.with_kind(ErrorKind::Failed))
    };
    commands.after(&mut |line| diary.enter(LogEntry::of_conductor(false, line.into())), &mut go_on)
}

struct Conductor<'a, 'd> {
    job: &'a str,
    is_imported: bool,
    has_after: bool,
    cluster: Option<&'a Cluster>,
    journal: &'a Journal,
    diary: &'a mut Diary<'d>,
    variables: HashMap<String, String>,
    runtime: Runtime,
    /// Until something must be put away, a signal may simply end the process.
    signals: Option<Signals>,
    /// The tokens of the attempts that failed.
    earlier: Vec<String>,
}

/// What an attempt has come to.
#[derive(Default)]
struct Progress {
    reached: Reached,
    record: Option<Entry>,
    locks: Vec<HostedLock>,
}

impl Conductor<'_, '_> {
    fn conduct(mut self, planner: Planner) -> Result<(Report, Option<Entry>)> {
        let mut occasion = Occasion::local(self.job)?;
        loop {
            let links = self.cluster.map(|cluster| cluster.links(&occasion.run.token, &self.earlier));
            let mut progress = Progress::default();
            let gathered = self.gather(links.as_ref(), &mut occasion).map_err(|error| vec![error]);
            let planned = gathered.and_then(|()| {
                let _span = self.diary.trace.child("plan");
                planner(&occasion)
            });
            let mut report = match planned {
                Ok(plan) => {
                    if self.earlier.is_empty() {
                        log_warnings(&plan, self.is_imported, self.diary);
                    }
                    let mut report = Gatherer::new(&plan, self.journal.is_of_history());
                    let played = self.play(&plan, links.as_deref(), &mut report, &mut progress);
                    progress.record.iter_mut().for_each(|record| drop(record.clean(&plan.hosts)));
                    progress.locks.clear();
                    report.report(played, &progress.record.as_ref().map(Entry::changed).unwrap_or_default())
                }
                Err(errors) => Report::unplanned(self.job, errors),
            };
            links.inspect(|links| links.close());

            let (Some(cluster), Some(error)) = (self.cluster, report.error.clone()) else {
                return Ok((report, progress.record));
            };
            let (attempt, cause) = (self.earlier.len() as u32 + 1, error.to_string());
            let next = retry::after(attempt, cluster.attempts, &progress.reached, error);
            if let Next::Fail(error) = next {
                report.error = Some(error);
                return Ok((report, progress.record));
            }
            progress.record.into_iter().for_each(Entry::remove_if_clean);
            self.diary.warn(format!("attempt {attempt} of {} failed, and changed nothing: {cause}", cluster.attempts));
            self.earlier.push(occasion.run.token.clone());
            self.wait_to_retry(cluster, &next)?;
            self.diary.begin_attempt();
            occasion.run = RunInfo { started: occasion.run.started, ..crate::new_run(self.job)? };
        }
    }

    /// Reaches the hosts that are there.
    fn gather(&mut self, links: Option<&Arc<Links>>, occasion: &mut Occasion) -> Result<()> {
        let (Some(cluster), Some(links)) = (self.cluster, links) else { return Ok(()) };
        occasion.hosts = match self.earlier[..] {
            [] => Hosts::new(links.clone(), cluster.origin.clone()),
            _ => occasion.hosts.retry(links.clone()),
        };
        let mut absences = Vec::new();
        for (host, link) in cluster.hosts.iter().zip(links.to_each(&cluster.hosts)) {
            match link {
                Ok(link) => {
                    occasion.memory = Some(link.description.memory.min(occasion.memory.unwrap_or(u64::MAX)));
                    occasion.open_files = occasion.open_files.min(link.description.open_files);
                }
                Err(error) if error.kind == ErrorKind::Disconnected => absences.push((host.clone(), error)),
                Err(refusal) => return Err(refusal),
            }
        }
        occasion.lost_hosts = absences.iter().map(|(host, _)| host.clone()).collect();
        if absences.len() == cluster.hosts.len() && !cluster.has_own_nodes {
            let causes: Vec<String> = absences.iter().map(|(_, error)| error.to_string()).collect();
            return Err(Error::disconnected(causes.join("; ")).help("`tutti check --config FILE` tests every host"));
        }
        for (host, error) in absences {
            self.diary.warn(format!("the other hosts take over the nodes of {host}: {error}"));
        }
        Ok(())
    }

    fn wait_to_retry(&mut self, cluster: &Cluster, next: &Next) -> Result<()> {
        let deadline = Instant::now() + cluster.tls.patience;
        loop {
            self.pause()?;
            let is_over = *next == Next::Retry || Instant::now() >= deadline;
            if is_over || cluster.examine(|_| Vec::new())?.iter().all(Result::is_ok) {
                return Ok(());
            }
        }
    }

    /// Fails if the run is asked to stop.
    fn pause(&mut self) -> Result<()> {
        let signals = listen(&mut self.signals, &self.runtime)?;
        self.runtime.block_on(async { signals.unless_stopped(tokio::time::sleep(PAUSE)).await })
    }

    fn play(
        &mut self,
        plan: &Plan,
        links: Option<&Links>,
        report: &mut Gatherer,
        progress: &mut Progress,
    ) -> Result<()> {
        let score = &plan.score;
        progress.reached = Reached::Plan;
        self.diary.check_warnings()?;
        let wanted = plan.claims()?;
        listen(&mut self.signals, &self.runtime)?;

        let holder = self.journal.holder(&score.run);
        let staged: Vec<_> = plan.targets.iter().filter(|planned| !planned.target.immediate).collect();
        let lock = |planned: &&PlannedTarget| {
            plan.hosts.lock(&planned.target, &holder).map_err(|error| error.in_stage(&score.stages[planned.stage].name))
        };
        let targets = staged.iter().map(|planned| planned.target.clone()).collect();
        // The record comes first, so that not even a lock's file can be left behind unrecorded.
        let claims = wanted.iter().map(|(claim, _)| claim.clone()).collect();
        let record = progress.record.insert(self.journal.begin(&score.run, targets, claims)?);
        progress.locks = staged.iter().map(lock).collect::<Result<Vec<_>>>()?;
        self.journal.refuse_clashes(record)?;
        for (claim, stage) in wanted {
            let taken = claims::take(&claim, &score.run.token, |note| {
                note.into_iter().for_each(|note| self.diary.enter(LogEntry::of_conductor(false, note)));
                self.pause()
            });
            taken.map_err(|error| if error.kind == ErrorKind::Interrupted { error } else { error.in_stage(stage) })?;
        }

        let signals = listen(&mut self.signals, &self.runtime)?;
        self.diary.audience.planned(&|| report.report(Ok(()), &[]).masked());
        let mut performance = Performance::new(plan, report, self.diary, &self.variables);
        let played = self.runtime.block_on(performance.perform(links, signals));
        let Performance { commits, has_begun, .. } = performance;
        let judged = settle::judge(plan, played, commits, report);
        if has_begun && judged.is_err() {
            progress.reached = Reached::Rows(retry::lasting_effects(plan));
        }
        let (commits, verdict) = judged?;

        let promised: Vec<_> = commits.iter().flat_map(|commit| commit.targets().cloned()).collect();
        let unfinished = self.has_after.then(|| Error::failed("the targets are written, but `after` may not have run"));
        let promised =
            self.diary.complete(report.report(verdict.clone().and(unfinished.map_or(Ok(()), Err)), &promised));
        if !self.diary.audience.allows_commit(&promised) {
            return Err(Error::new(ErrorKind::Interrupted, "the run was stopped just before its commit"));
        }
        progress.reached = Reached::Decision;
        let _span = self.diary.trace.child("commit");
        let committed = record.commit(&plan.hosts, commits);
        match (committed, self.cluster) {
            (Err(error), Some(cluster)) if error.kind == ErrorKind::Disconnected && record.is_outstanding() => {
                self.diary.warn(format!("the run has decided to commit, and finishes when it can: {error}"));
                progress.locks.clear();
                record.finish_patiently(Some(cluster), || self.pause())?;
            }
            (Err(error), _) if record.is_outstanding() => return Err(record.halfway(&error)),
            (committed, _) => committed?,
        }
        verdict
    }
}

fn listen<'a>(signals: &'a mut Option<Signals>, runtime: &Runtime) -> Result<&'a mut Signals> {
    let _inside = runtime.enter();
    let listening = signals.take().map_or_else(Signals::listen, Ok)?;
    Ok(signals.insert(listening))
}
