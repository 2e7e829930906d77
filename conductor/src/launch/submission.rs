//! `tutti run --conductor`: the client's side, and the process that the conductor starts for it.
//!
//! Both load the job from the same files, which the client reads and sends, unless the conductor has its project.

use std::path::PathBuf;

use tutti_project::{Listener, Nobody, Purpose, Work};
use tutti_proto::conductor::Submission;
use tutti_record::inputs::{self, Inputs};
use tutti_record::{Error, IoContext, Result};

use super::here::refuse_standard_streams;
use super::{Launch, Planning, environment};
use crate::daemon::Worker;
use crate::history::Mode;
use crate::{Audience, Occasion, Report};

impl Launch {
    /// Loads the job, and packs all that was read for it. Its relative paths start in `directory`, or else here.
    pub fn submission(
        mut self,
        planning: &Planning,
        directory: Option<PathBuf>,
        listener: &mut dyn Listener,
    ) -> Result<Submission, Vec<Error>> {
        let (loaded, Inputs { files, variables }) = inputs::record(|| self.load(planning, None, listener));
        let directory = directory.map_or_else(std::env::current_dir, Ok).cannot(|| "find the current directory")?;
        self.start.key = Some(tutti_proto::random_hex(16)?);
        self.start.directory = Some(directory.to_string_lossy().into_owned().into());
        self.located.file = self.located.file.to_string_lossy().into_owned().into();
        let record = self.record(Some(&loaded?), String::new(), planning);
        Ok(Submission {
            record: serde_json::to_string(&record).map_err(Error::internal)?,
            launch: serde_json::to_string(&self).map_err(Error::internal)?,
            files: files.into_iter().map(|(name, bytes)| (name, bytes.to_vec().into())).collect(),
            variables,
            is_live: false,
            directory: tutti_proto::path_to_bytes(&directory),
            memory: planning.memory(),
        })
    }
}

/// Conducts the run that the conductor describes on standard input.
pub fn conduct_submitted() -> Result<()> {
    let mut worker = Worker::report_for_duty()?;
    if let Err(errors) = conduct_as(&mut worker) {
        let report = Report::unplanned(&worker.run.job, errors);
        worker.takes_report(&report);
    }
    Ok(())
}

fn conduct_as(worker: &mut Worker) -> Result<(), Vec<Error>> {
    let Submission { launch, files, variables, is_live, .. } = worker.submission.clone();
    let launch: Launch = serde_json::from_str(&launch).map_err(Error::internal)?;
    let planning = Planning::of(&launch.start)?;
    let (configuration, cluster, journal) = worker.settle_in()?;
    let files = files.into_iter().map(|(name, bytes)| (name, bytes[..].into())).collect();
    let load = || launch.load(&planning, Some(&worker.run), &mut Nobody);
    let loaded = if is_live { load() } else { inputs::replay(Inputs { files, variables }, load) }?;
    worker.define(&launch.definition(&loaded));
    environment::export(&loaded.variables, Some((worker.run.id, Some(worker.conductor()))));

    let job = match &loaded.work {
        Work::Job(job) => job,
        Work::Sequence(sequence) => {
            let (run, operations) = (worker.run.clone(), worker.operations()?);
            launch.conduct_sequence(sequence, &planning.loading, (&run, operations), worker);
            return Ok(());
        }
    };
    worker.check_commands(job)?;
    let memory = Some(worker.memory);
    let plan = |occasion: &Occasion, purpose| {
        let plan = planning.plan_for(job, &configuration, &Occasion { memory, ..occasion.clone() }, purpose)?;
        refuse_standard_streams(&plan)?;
        Ok(plan)
    };
    if launch.start.mode == Mode::Validate {
        let mut occasion = Occasion::local(&job.name)?;
        occasion.hosts = cluster.as_ref().map_or(Ok(occasion.hosts), |cluster| cluster.files())?;
        crate::validate(job, plan(&occasion, Purpose::of_validation(job)), worker);
    } else {
        let mut plan = |occasion: &Occasion| plan(occasion, Purpose::Running);
        crate::run(job, &mut plan, cluster.as_ref(), &journal, worker);
    }
    Ok(())
}
