//! A run that has been asked for, from finding its job to conducting it: in the caller's process (`here.rs`), for an
//! office (`errand.rs`) or for a resident conductor (`submission.rs`).

mod access;
mod environment;
mod errand;
mod here;
mod planning;
mod reporting;
mod sequence;
mod submission;

use std::path::Path;

use serde::{Deserialize, Serialize};
use tutti_project::{Identity, Listener, Loaded, Located, Purpose, Recorded, Registry};
use tutti_record::{Error, Reason, Result, secrets};
use tutti_score::SourceFile;

pub use access::{Access, seconds};
pub use errand::errand;
pub use here::{Here, conduct, recover};
pub use planning::Planning;
pub use submission::conduct_submitted;

use crate::history::{Definition, Instance, NewRun, Summary};
use crate::operations::Start;

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub start: Start,
    pub located: Located,
}

impl Launch {
    /// `state` holds the projects that are known by name.
    pub fn find(mut start: Start, job: &Path, state: &Path) -> Result<Self> {
        start.check()?;
        let registry = Registry::at(state);
        let located = Located::find(&registry, start.project.as_deref(), job)?;
        // So that a rerun, or a job that this one starts, finds the same project from anywhere.
        start.project = located.site.as_ref().map(|site| match registry.named(&site.name) {
            Ok(named) if named.directory == site.directory => named.name,
            _ => site.directory.to_string_lossy().into_owned(),
        });
        Ok(Self { start, located })
    }

    /// `run` is known once it is in the history.
    pub fn load(
        &self,
        planning: &Planning,
        run: Option<&Summary>,
        listener: &mut dyn Listener,
    ) -> Result<Loaded, Vec<Error>> {
        let start = &self.start;
        start.secrets.iter().for_each(|secret| secrets::share(secret));
        let run = run.map(|run| Recorded { number: run.id, wave: run.wave, controller: run.controller.clone() });
        let identity = Identity { invocation: start.invocation.clone(), run };
        let mut loaded = Loaded::of(&self.located, &planning.loading, &identity, Purpose::Running, listener)?;
        let (name, shared) = (loaded.work.name().to_owned(), loaded.shared.as_ref());
        let (messages, of_project) = (loaded.work.messages(), shared.map(|own| own.project.messages.clone()));
        messages.combine(&name, &of_project.unwrap_or_default(), !start.no_job_handler, !start.no_project_handler);
        messages.warning_limit = start.warning_limit.or(messages.warning_limit);
        loaded.variables.extend(start.trace_parent.clone().map(|span| ("TRACEPARENT".into(), span)));
        Ok(loaded)
    }

    /// Why the job did not load, for a caller that takes one error.
    fn first_cause(&self, errors: Vec<Error>) -> Error {
        let error = errors.into_iter().next().unwrap_or_else(|| Error::internal("a job did not load"));
        if error.reason.is_none() && !self.located.file.exists() { error.because(Reason::NoJob) } else { error }
    }

    /// What the history is to hold, whether or not the job has `loaded`.
    pub fn record(&self, loaded: Option<&Loaded>, user: String, planning: &Planning) -> NewRun {
        let of_file = || tutti_project::files::stem(&self.located.file);
        let named = loaded.map(|own| own.work.name()).or(self.located.job.as_deref()).or(planning.loading.job_name());
        let mut job = named.map_or_else(of_file, str::to_owned);
        // A name is how its status is found, so it is masked only if a parameter may have made it.
        let is_written = |own: &Loaded| own.texts.iter().any(|file| file.text.contains(&job)) || job == of_file();
        if !loaded.is_none_or(is_written) {
            secrets::mask_in_place(&mut job);
        }
        let instance = Instance {
            project: self.located.site.iter().map(|site| site.name.clone()).collect(),
            job,
            invocation: self.start.invocation.clone(),
        };
        let exclusive = self.start.exclusive || loaded.is_some_and(|own| own.work.has_checkpoints());
        NewRun {
            instance,
            start: Start { exclusive, ..self.masked_start(loaded) },
            is_sequence: loaded.is_some_and(|own| own.work.is_sequence()),
            user,
            memory: planning.memory().unwrap_or(0),
            retention: loaded.and_then(|own| own.shared.as_ref()?.project.retention).unwrap_or_default(),
        }
    }

    fn masked_start(&self, loaded: Option<&Loaded>) -> Start {
        let mut masked = self.start.masked(loaded.is_some());
        masked.parameters.retain(|(name, _)| loaded.is_none_or(|own| !own.ignored.contains(name)));
        Start { job: self.located.job.clone().unwrap_or(masked.job.clone()), ..masked }
    }

    pub fn definition(&self, loaded: &Loaded) -> Definition {
        let (mut parameters, mut sources) = ([&loaded.sets[..], &loaded.parameters].concat(), loaded.texts.clone());
        let values = parameters
            .iter_mut()
            .flat_map(|own| own.default.iter_mut().chain([&mut own.value]).chain(&mut own.choices));
        values
            .chain(sources.iter_mut().flat_map(|SourceFile { name, text }| [name, text]))
            .for_each(secrets::mask_in_place);
        Definition { start: self.masked_start(Some(loaded)), parameters, sources }
    }
}
