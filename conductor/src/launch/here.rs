//! A run whose conductor is this process.

use tutti_project::{Listener, Loaded, Planner, Purpose, Work};
use tutti_record::{Error, Reason, Result};
use tutti_score::{Job, Plan};

use super::reporting::Reporting;
use super::{Launch, Planning, environment};
use crate::history::{Mode, Summary};
use crate::local::{self, Begun, Recording};
use crate::operations::Operations;
use crate::{Audience, Cluster, Journal, Occasion, Report};

const WITHOUT_CREDENTIALS: &str =
    "or hand the run to the cluster with `--conductor`, or keep it on this host with `--nodes`";

/// Sees the plan of each attempt, and may change or refuse it.
type Review<'a> = &'a mut dyn FnMut(&mut Plan, &mut dyn Listener) -> Result<()>;

/// The surroundings of a run in this process.
pub struct Here<'a> {
    pub planning: &'a Planning,
    pub user: String,
    /// Nobody hears of it but through the history.
    pub is_detached: bool,
    pub listener: &'a mut dyn Listener,
    pub review: Review<'a>,
    pub audience: &'a mut dyn Audience,
    /// Hears the run's number as soon as it has one.
    pub started: &'a mut dyn FnMut(u64),
}

impl Launch {
    /// Conducts a run, and records it in the user's history. There is no report if an earlier run has its key.
    pub fn conduct_here(
        &self,
        mut loaded: Loaded,
        Here { planning, user, is_detached, listener, review, audience, started }: Here,
    ) -> Result<Option<Report>> {
        let record = self.record(Some(&loaded), user, planning);
        let is_required = is_detached || record.is_sequence || record.start.exclusive;
        let recording = match Recording::begin(&record, is_required) {
            Ok(Begun::New(recording)) => recording,
            Ok(Begun::Already(run)) => {
                started(run);
                return Ok(None);
            }
            Err(error) if is_required => return Err(error),
            Err(error) => {
                listener.warn(&format!("the run is not recorded: {error}"));
                environment::export(&loaded.variables, None);
                return Ok(Some(self.perform(&loaded, planning, None, listener, review, audience)));
            }
        };
        let mut reloaded = Ok(());
        if loaded.awaits_run {
            reloaded = self.load(planning, Some(&recording.run), listener).map(|again| loaded = again);
        }
        recording.define(&self.definition(&loaded));
        environment::export(&loaded.variables, Some((recording.run.id, None)));
        started(recording.run.id);
        let mut report = match reloaded {
            Ok(()) => {
                self.perform(&loaded, planning, Some(&recording.run), listener, review, &mut recording.record(audience))
            }
            Err(errors) => Report::unplanned(loaded.work.name(), errors),
        };
        if let Err(error) = recording.end(&mut report) {
            listener.warn(&format!("the run's record is not whole: {error}"));
        }
        Ok(Some(report))
    }

    fn perform(
        &self,
        loaded: &Loaded,
        planning: &Planning,
        run: Option<&Summary>,
        listener: &mut dyn Listener,
        review: Review,
        audience: &mut dyn Audience,
    ) -> Report {
        let job = match &loaded.work {
            Work::Job(job) => job,
            Work::Sequence(sequence) => {
                let unrecorded = || Error::internal("a sequence is not in the history");
                return match Operations::local().and_then(|operations| Ok((run.ok_or_else(unrecorded)?, operations))) {
                    Ok(history) => self.conduct_sequence(sequence, &planning.loading, history, audience),
                    Err(error) => Report::unplanned(&sequence.name, vec![error]),
                };
            }
        };
        let (mut has_warned, reporting) = (false, Reporting(job));
        let mut review = |plan: &mut Plan, listener: &mut dyn Listener| {
            if !std::mem::replace(&mut has_warned, true) {
                listener.warn_of(&plan.warnings);
                reporting.before(plan, listener);
            }
            review(plan, listener)
        };
        let mut planning = planning.clone();
        planning.loading = planning.loading.in_project(loaded.shared.as_ref().map(|own| &*own.project));
        let planning = planning.on_nodes_of(job);
        if self.start.mode == Mode::Validate {
            let planned = planning.plan(job, Purpose::of_validation(job), listener);
            let reviewed = planned.and_then(|mut plan| Ok(review(&mut plan, listener).map(|()| plan)?));
            return crate::validate(job, reviewed, audience);
        }
        let mut report = conduct(job, &planning, run.map(|run| run.id), listener, &mut review, audience);
        if let Some(error) = report.error.as_mut().filter(|error| error.reason == Some(Reason::NoCredentials)) {
            error.help =
                Some(error.help.iter().map(|own| format!("{own}\n")).collect::<String>() + WITHOUT_CREDENTIALS);
        }
        reporting.after(&report, listener);
        report
    }

    /// Records a run that got no further than its errors, if that can be done.
    pub fn record_failure(&self, planning: &Planning, report: &mut Report) {
        if let Ok(Begun::New(recording)) = Recording::begin(&self.record(None, local::user(), planning), false) {
            let _ = recording.end(report);
        }
    }
}

/// Finishes or undoes the runs that crashed.
pub fn recover(cluster: Option<&Cluster>, listener: &mut dyn Listener) -> Result<Journal> {
    let journal = Journal::open()?;
    journal.recover(cluster)?.iter().for_each(|note| listener.warn(note));
    Ok(journal)
}

/// Runs a job to its end. `number` is the run's in the history, if it is there.
pub fn conduct(
    job: &Job,
    planning: &Planning,
    number: Option<u64>,
    listener: &mut dyn Listener,
    review: Review,
    audience: &mut dyn Audience,
) -> Report {
    let mut run = || {
        let configuration = planning.configuration(listener)?;
        let cluster = planning.access.cluster(&configuration)?;
        // An unfinished commit may be about to change this job's sources.
        let journal = recover(cluster.as_ref(), listener)?.of_run(number);
        let mut plan = |occasion: &Occasion| {
            let mut plan = planning.plan_for(job, &configuration, occasion, Purpose::Running)?;
            review(&mut plan, listener)?;
            Ok(plan)
        };
        Ok(crate::run(job, &mut plan, cluster.as_ref(), &journal, audience))
    };
    run().unwrap_or_else(|errors| Report::unplanned(&job.name, errors))
}

/// They would be those of a process that nobody reads or feeds.
pub fn refuse_standard_streams(plan: &Plan) -> Result<()> {
    let sources = plan.sources.iter().map(|(source, stage)| (&source.name, &source.path, *stage));
    let targets = plan.targets.iter().map(|planned| (&planned.target.name, &planned.target.path, planned.stage));
    match sources.chain(targets).find(|(_, path, _)| path.starts_with("/proc/self/fd")) {
        None => Ok(()),
        Some((name, _, stage)) => Err(Error::invalid(format!(
            "a run on a conductor or in the background outlives its client, so it has no {name}"
        ))
        .help("name a file, or run the job without `--conductor` and `--detach`")
        .in_stage(&plan.score.stages[stage].name)),
    }
}
