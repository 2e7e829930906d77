//! Where requests are answered: a history, a registry of projects, and a host that runs things.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tutti_project::{Registry, Site};
use tutti_record::{Error, Reason, Result};
use tutti_score::{Origin, ParameterValue, SourceFile, Variable};

use super::{Change, Errand, JobStatus, Look, Request, Start};
use crate::Report;
use crate::history::{Definition, Filter, History, Instance, LogFilter, Mode, Summary, json};

/// The most runs or log entries in one answer.
const MAX_ITEMS: u64 = 1_000_000;

/// What differs between a user's own runs and a resident conductor's.
pub(crate) trait Host: Send + Sync {
    /// Ends the runs whose process has died: one, or all.
    fn settle(&self, history: &mut History, state: &Path, run: Option<u64>) -> Result<()>;
    /// `recorded` is the text of an earlier run that this one repeats.
    fn start(&self, start: Start, user: &str, recorded: Option<Vec<SourceFile>>) -> Result<u64>;
    /// Whether the run could still be stopped.
    fn stop(&self, history: &mut History, run: u64, reason: String) -> Result<bool>;
    /// What is newer than the history's report.
    fn live(&self, run: u64) -> Option<Report>;
    /// Whether its callers are others, who may look only at registered projects.
    fn is_shared(&self) -> bool;
}

pub(crate) struct Office {
    state: PathBuf,
    history: Mutex<History>,
    registry: Registry,
    host: Box<dyn Host>,
}

impl Office {
    pub fn open(state: &Path, host: Box<dyn Host>) -> Result<Self> {
        Ok(Self { state: state.to_owned(), history: History::open(state)?.into(), registry: Registry::at(state), host })
    }

    /// The history, in which `run`, or else every run, is running only if it really is.
    fn history(&self, run: Option<u64>) -> Result<MutexGuard<'_, History>> {
        let mut history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        self.host.settle(&mut history, &self.state, run)?;
        match run {
            Some(run) if history.find(run)?.is_none() => Err(History::no_run(run).because(Reason::NoRun)),
            _ => Ok(history),
        }
    }

    fn summary(&self, run: u64) -> Result<Summary> {
        self.history(Some(run))?.summary(run)
    }

    fn site(&self, project: &str) -> Result<Site> {
        if self.host.is_shared() { self.registry.named(project) } else { self.registry.find(project) }
    }

    /// As JSON.
    pub fn answer(&self, request: Request, user: &str) -> Result<String> {
        let errand = |errand: Errand| errand.send::<serde_json::Value>().map(|answer| answer.to_string());
        Ok(match request {
            Request::Run(run) => json(&self.summary(run)?),
            Request::RunWithKey(key) => json(&self.history(None)?.run_with_key(&key)?),
            Request::Look { run, next_event } => json(&self.look(&*self.history(Some(run))?, run, next_event)?),
            Request::Running => {
                let history = self.history(None)?;
                let looks = history.unfinished()?.into_iter().map(|run| self.look(&history, run.id, u64::MAX));
                json(&looks.collect::<Result<Vec<_>>>()?)
            }
            Request::List(filter, limit) => json(&self.history(None)?.list(&filter, limit.min(MAX_ITEMS))?),
            Request::Status(instance) => {
                let history = self.history(None)?;
                let last = history.list(&Filter::of(&instance), 1)?.pop();
                let has_ended = last.as_ref().is_none_or(|last| last.status.is_final());
                json(&JobStatus { last, restartable: has_ended && history.has_checkpoints(&instance)? })
            }
            Request::Latest { project, job } => json(&self.history(None)?.latest(project.as_deref(), job.as_deref())?),
            Request::Invocations { project, job, limit } => {
                json(&self.history(None)?.invocations(&project, &job, limit)?)
            }
            Request::Definition(run) => json(&self.history(Some(run))?.definition(run)?.unwrap_or_default()),
            Request::Columns(run) => errand(self.tracing(run)?)?,
            Request::Log(filter, limit) => json(&self.history(filter.run)?.log(&filter, limit.min(MAX_ITEMS))?),
            Request::Checkpoints(instance) => json(&self.history(None)?.checkpoints(&instance)?),
            Request::Projects => json(&self.registry.all()?.iter().map(Site::entry).collect::<Vec<_>>()),
            Request::Jobs { project } => errand(Errand::Jobs(self.site(&project)?))?,
            Request::Describe { project, jobs } => errand(Errand::Describe(self.site(&project)?, jobs))?,
            Request::Variables { project } => errand(Errand::Variables(self.site(&project)?))?,
            Request::Change(change) => self.change(*change, user)?,
        })
    }

    fn change(&self, change: Change, user: &str) -> Result<String> {
        Ok(match change {
            Change::Start(start) => json(&self.start(start, user)?),
            Change::Rerun { run, parameters } => json(&self.rerun(run, parameters, user)?),
            Change::Stop(run) => json(&self.stop(run, user)?),
            Change::Reset(instance) => {
                Start { invocation: instance.invocation.clone(), ..Start::default() }.check()?;
                let retention = self.registry.named(&instance.project).ok().and_then(|site| site.retention);
                let mut history = self.history(None)?;
                let run = history.reset(&instance, user, retention.unwrap_or_default())?;
                json(&history.summary(run)?)
            }
            Change::AddToLog(run, entry) => json(&self.history(Some(run))?.add_to_log(run, &[entry])?),
            Change::SetUserStatus(run, text) => match self.history(Some(run))?.set_user_status(run, &text)? {
                true => json(&()),
                false => return Err(Error::failed(format!("run {run} has ended, and keeps its user status"))),
            },
            Change::Purge(purge) => json(&self.history(None)?.purge(&purge)?),
            Change::SetCheckpoint { instance, name, value } => {
                json(&self.history(None)?.set_checkpoint(&instance, &name, &value)?)
            }
            Change::ClearCheckpoints(instance) => json(&self.history(None)?.clear_checkpoints(&instance)?),
            Change::Count { project, counter, counting } => {
                json(&self.history(None)?.count(&project, &counter, counting)?)
            }
            Change::CreateProject { name, directory } => json(&self.registry.create(&name, directory)?.entry()),
            Change::RemoveProject(name) => match self.is_busy(&name)? {
                true => return Err(Error::failed(format!("jobs of {name} are running")).because(Reason::Running)),
                false => json(&self.registry.remove(&name)?),
            },
            Change::Deploy(bundle) => json(&self.registry.deploy(&bundle, !self.is_busy(&bundle.name)?)?.entry()),
            Change::SetVariable { project, name, value, secret } => {
                tutti_score::Project::check_variable_name(&name)?;
                json(&self.registry.change(&project, |site| match value {
                    None => site.variables.remove(&name).map(drop).ok_or_else(|| {
                        Error::invalid(format!("`{name}` is not set here")).help("the project's own are in its files")
                    }),
                    value => {
                        let secret = secret || site.variables.get(&name).is_some_and(|earlier| earlier.secret);
                        site.variables.insert(name, Variable { value, secret, origin: "set here".into() });
                        Ok(())
                    }
                })?)
            }
            Change::SetProperty { project, name, value } => json(&self.registry.change(&project, |site| {
                site.properties.insert(name, value);
                Ok(())
            })?),
            Change::SetRetention { project, retention } => json(&self.registry.change(&project, |site| {
                site.retention = Some(retention);
                Ok(())
            })?),
        })
    }

    /// The errand that finds a run's columns. A project's job is read as it is now, and any other as it was.
    fn tracing(&self, run: u64) -> Result<Errand> {
        let Definition { mut start, parameters, sources } =
            self.history(Some(run))?.definition(run)?.unwrap_or_default();
        let is_known = |own: &ParameterValue| {
            !own.secret
                && !own.value.contains(ParameterValue::MASK)
                && !matches!(own.origin, Origin::Macro | Origin::Missing)
        };
        start.parameters = parameters.into_iter().filter(is_known).map(|own| (own.name, own.value)).collect();
        start.options.retain(|option| !option.starts_with("--param-file="));
        let is_here = start.project.as_ref().is_some_and(|project| self.registry.find(project).is_ok());
        Ok(Errand::Columns { start, state: self.state.clone(), recorded: if is_here { Vec::new() } else { sources } })
    }

    fn is_busy(&self, project: &str) -> Result<bool> {
        Ok(self.history(None)?.unfinished()?.iter().any(|run| run.project == project))
    }

    fn look(&self, history: &History, run: u64, next_event: u64) -> Result<Look> {
        // In this order, so that the log of a run that has ended is complete.
        let summary = history.summary(run)?;
        let log =
            history.log(&LogFilter { run: Some(run), from: Some(next_event), ..LogFilter::default() }, Look::PAGE)?;
        let live = self.host.live(run).filter(|_| !summary.status.is_final());
        Ok(Look { summary, log, report: if live.is_some() { live } else { history.report(run)? } })
    }

    fn start(&self, mut start: Start, user: &str) -> Result<Summary> {
        start.check()?;
        if let Some(key) = &start.key
            && let Some(earlier) = self.history(None)?.run_with_key(key)?
        {
            return Ok(earlier);
        }
        if let Some(project) = start.project.as_ref().filter(|_| start.mode == Mode::Restart) {
            let (project, job) = (self.registry.find(project)?.name, start.job.clone());
            let filter = Filter::of(&Instance { project, job, invocation: start.invocation.clone() });
            let history = self.history(None)?;
            let last = history.list(&filter, 1)?.pop().filter(|last| last.mode != Mode::Reset);
            if let Some(earlier) = last.map(|last| history.definition(last.id)).transpose()?.flatten() {
                start = start.with_values_of(&earlier, true)?;
            }
        }
        self.summary(self.host.start(start, user, None)?)
    }

    fn rerun(&self, run: u64, parameters: Vec<(String, String)>, user: &str) -> Result<Summary> {
        let unloaded = || Error::invalid(format!("run {run} never loaded a job, so there is nothing to repeat"));
        let earlier: Definition = self.history(Some(run))?.definition(run)?.ok_or_else(unloaded)?;
        let start = Start { parameters, key: None, parent: None, needs_reset: false, ..earlier.start.clone() };
        if start.options.iter().chain([&start.job]).any(|word| word.contains(ParameterValue::MASK)) {
            return Err(Error::invalid(format!("the command of run {run} held a secret, so it was not kept")));
        }
        let start = start.with_values_of(&earlier, false)?;
        self.summary(self.host.start(start, user, Some(earlier.sources))?)
    }

    fn stop(&self, run: u64, user: &str) -> Result<()> {
        let mut history = self.history(Some(run))?;
        if self.host.stop(&mut history, run, format!("the run was stopped by {user}"))? {
            return Ok(());
        }
        Err(Error::failed(match history.summary(run)?.status {
            status if status.is_final() => format!("run {run} has already {}", status.name()),
            _ => format!("run {run} has decided to commit, and can no longer be stopped"),
        }))
    }
}
