//! A sequence's side of `tutti run`, on this host and on a conductor alike.

use tutti_project::{Callees, Found, Loading};
use tutti_score::sequence::Sequence;

use super::Launch;
use crate::history::{Mode, Summary};
use crate::operations::{Controller, Operations, Start};
use crate::sequence::{Callee, Resuming};
use crate::{Audience, Report, Status};

impl Launch {
    pub(super) fn conduct_sequence(
        &self,
        sequence: &Sequence,
        loading: &Loading,
        (run, operations): (&Summary, Operations),
        audience: &mut dyn Audience,
    ) -> Report {
        let (found, errors) = Callees::new(loading).of(sequence, &self.located);
        // In DataStage a job that is missing is an exception only if its turn comes.
        if self.start.mode == Mode::Validate || (!errors.is_empty() && !sequence.is_classic()) {
            let status = if errors.is_empty() { Status::Succeeded } else { Status::Failed };
            let report = Report { status, ..Report::unplanned(&sequence.name, errors) };
            audience.takes_report(&report);
            return report;
        }
        let controller = Controller { run: run.clone(), operations, start: self.start.clone() };
        let callees = found.into_iter().map(|(name, found)| (name, found.map(|found| callee(found, &controller))));
        crate::sequence::run(sequence, &callees.collect(), &controller, &self.origin(), audience)
    }

    /// What tells a sequence outside any project from others of its name.
    fn origin(&self) -> String {
        let file = self.located.file.canonicalize().unwrap_or_else(|_| self.located.file.clone());
        match (&self.located.site, &self.start.directory) {
            (None, Some(directory)) => format!("{} in {}", file.display(), directory.display()),
            _ => String::new(),
        }
    }
}

fn callee(Found { located, is_named, name, parameters }: Found, controller: &Controller) -> Callee {
    let file = located.file.to_string_lossy();
    let mut start = controller.child(if is_named { &name } else { &file });
    start.options.extend(located.job.iter().filter(|_| !is_named).map(|job| format!("--job={job}")));
    let resuming = Resuming { skip: Vec::new(), ..controller.start.resuming.clone() };
    let parameters = parameters.map(|all| all.into_iter().map(|own| own.name).collect());
    Callee { name, start: Start { resuming, ..start }, parameters }
}
