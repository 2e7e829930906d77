//! The resident conductor, as its office sees it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tutti_project::Registry;
use tutti_proto::conductor::Submission;
use tutti_record::{Error, Result};
use tutti_score::{ParameterValue, SourceFile};

use super::roster::Event;
use super::{Daemon, held, service};
use crate::Report;
use crate::history::{History, RunStatus, json, parsed};
use crate::operations::{Errand, Host, Prepared, Start};

pub(super) struct Resident {
    pub daemon: Weak<Daemon>,
    pub runtime: Handle,
}

impl Resident {
    fn daemon(&self) -> Result<Arc<Daemon>> {
        self.daemon.upgrade().ok_or_else(|| Error::failed("it is shutting down"))
    }
}

impl Host for Resident {
    /// It is the parent of its runs' processes, so it has always done so already.
    fn settle(&self, _: &mut History, _: &Path, _: Option<u64>) -> Result<()> {
        Ok(())
    }

    fn start(&self, start: Start, user: &str, recorded: Option<Vec<SourceFile>>) -> Result<u64> {
        let daemon = self.daemon()?;
        let state = daemon.state.clone();
        // The files of a job that a client sent are not on this host.
        let is_here = start.project.as_ref().is_some_and(|name| Registry::at(&state).find(name).is_ok());
        let recorded = recorded.filter(|_| !is_here).unwrap_or_default();
        if recorded.iter().any(|file| file.text.contains(ParameterValue::MASK)) {
            let error = Error::invalid("the job's text held a secret, so it was not kept whole");
            return Err(error.help("submit it again with `tutti run`"));
        }
        let files: HashMap<_, _> = recorded.iter().map(|file| (file.name.clone(), file.text.clone().into())).collect();
        let Prepared { record, launch, memory } = Errand::Prepare { start, state, recorded }.send()?;
        let directory = tutti_proto::path_to_bytes(record.start.directory.as_deref().unwrap_or(Path::new("/")));
        let (record, is_live, variables) = (json(&record), files.is_empty(), HashMap::new());
        let submission = Submission { record, launch, files, variables, is_live, directory, memory };
        let run = self.runtime.block_on(service::accept(&daemon, submission, user.to_owned()))?;
        // A caller who asks at once should hear that it is queued only if it has to wait.
        while daemon.desk.borrow().roster.has_started(run)
            && held(&daemon.reader).summary(run)?.status == RunStatus::Queued
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(run)
    }

    fn stop(&self, _: &mut History, run: u64, reason: String) -> Result<bool> {
        let daemon = self.daemon()?;
        let can_stop = daemon.desk.borrow().roster.can_stop(run);
        if can_stop {
            daemon.step(Event::Stop { run, reason });
        }
        Ok(can_stop)
    }

    fn live(&self, run: u64) -> Option<Report> {
        let live = self.daemon.upgrade()?.desk.borrow().hands.get(&run)?.progress.borrow().clone()?;
        parsed(&live).ok()
    }

    fn is_shared(&self) -> bool {
        true
    }
}
