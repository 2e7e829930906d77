//! The operations on runs and projects, for the command line, `dsjob`, sequences and the console.
//!
//! Each is a request to an office (`office.rs`), which is either in this process or in a resident conductor. So each is
//! written once, and does the same in both places. All of them block.

mod errand;
mod follow;
mod office;
mod request;
mod start;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tutti_project::{Bundle, Description, JobEntry, ProjectEntry, VariableEntry};
use tutti_record::{Error, Result};
use tutti_score::Retention;

pub use errand::{Caller, Errand, Prepared};
pub use follow::Heard;
pub(crate) use office::{Host, Office};
pub(crate) use request::{Change, Request};
pub use request::{JobStatus, Look};
pub use start::{Controller, Start};

use crate::history::{Counting, Definition, Event, Filter, Instance, LogFilter, Purge, Summary, json, parsed};
use crate::{Client, LogEntry, local};

#[derive(Clone)]
pub struct Operations {
    place: Place,
    /// Who is recorded as asking. A conductor goes by the certificate.
    user: String,
}

#[derive(Clone)]
enum Place {
    Here(Arc<Office>),
    Conductor(Arc<Client>),
}

impl Operations {
    /// On the user's own history, with no daemon.
    pub fn local() -> Result<Self> {
        Ok(Self::of(Arc::new(Office::open(&local::state()?, Box::new(local::ThisHost))?)))
    }

    pub fn remote(client: Client) -> Self {
        Self { place: Place::Conductor(Arc::new(client)), user: String::new() }
    }

    pub(crate) fn of(office: Arc<Office>) -> Self {
        Self { place: Place::Here(office), user: local::user() }
    }

    pub fn as_user(&self, name: &str) -> Self {
        Self { place: self.place.clone(), user: name.to_owned() }
    }

    /// The conductor, if there is one.
    pub fn client(&self) -> Option<&Client> {
        if let Place::Conductor(client) = &self.place { Some(client) } else { None }
    }

    fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        match &self.place {
            Place::Here(office) => Ok(parsed(&office.answer(request, &self.user)?)?),
            Place::Conductor(client) => Ok(parsed(&client.ask(json(&request))?)?),
        }
    }

    fn change<T: DeserializeOwned>(&self, change: Change) -> Result<T> {
        self.ask(Request::Change(change.into()))
    }

    /// Returns once the run is in the history. It goes on whatever becomes of the caller.
    pub fn start(&self, start: &Start) -> Result<Summary> {
        self.change(Change::Start(start.clone()))
    }

    /// Starts a run as an earlier one was started, but for `parameters`.
    pub fn rerun(&self, run: u64, parameters: Vec<(String, String)>) -> Result<Summary> {
        self.change(Change::Rerun { run, parameters })
    }

    /// Returns once the request is taken; the run may need a moment to end.
    pub fn stop(&self, run: u64) -> Result<()> {
        self.change(Change::Stop(run))
    }

    pub fn reset(&self, instance: &Instance) -> Result<Summary> {
        self.change(Change::Reset(instance.clone()))
    }

    pub fn run(&self, run: u64) -> Result<Summary> {
        self.ask(Request::Run(run))
    }

    pub fn run_with_key(&self, key: &str) -> Result<Option<Summary>> {
        self.ask(Request::RunWithKey(key.to_owned()))
    }

    /// Its log starts at the entry numbered `next_event`.
    pub fn look(&self, run: u64, next_event: u64) -> Result<Look> {
        self.ask(Request::Look { run, next_event })
    }

    /// The runs that have not ended, without their logs.
    pub fn running(&self) -> Result<Vec<Look>> {
        self.ask(Request::Running)
    }

    /// Newest first.
    pub fn list(&self, filter: &Filter, limit: u64) -> Result<Vec<Summary>> {
        self.ask(Request::List(filter.clone(), limit))
    }

    pub fn status(&self, instance: &Instance) -> Result<JobStatus> {
        self.ask(Request::Status(instance.clone()))
    }

    /// The last run of each job and invocation id.
    pub fn latest(&self, project: &str, job: Option<&str>) -> Result<Vec<Summary>> {
        self.latest_in(Some(project), job)
    }

    /// With no project, of them all.
    pub fn latest_in(&self, project: Option<&str>, job: Option<&str>) -> Result<Vec<Summary>> {
        self.ask(Request::Latest { project: project.map(str::to_owned), job: job.map(str::to_owned) })
    }

    /// Of a job's invocation ids, the `limit` that ran last, in order of name.
    pub fn invocations(&self, project: &str, job: &str, limit: u64) -> Result<Vec<String>> {
        self.ask(Request::Invocations { project: project.into(), job: job.into(), limit })
    }

    /// It is empty for a run that never loaded its job.
    pub fn definition(&self, run: u64) -> Result<Definition> {
        self.ask(Request::Definition(run))
    }

    /// Where the columns that a run's job writes come from.
    pub fn columns(&self, run: u64) -> Result<crate::console::Columns> {
        self.ask(Request::Columns(run))
    }

    /// Oldest first.
    pub fn log(&self, filter: &LogFilter, limit: u64) -> Result<Vec<Event>> {
        self.ask(Request::Log(filter.clone(), limit))
    }

    pub fn add_to_log(&self, run: u64, mut entry: LogEntry) -> Result<()> {
        tutti_record::secrets::mask_in_place(&mut entry.message);
        self.change(Change::AddToLog(run, entry))
    }

    pub fn set_user_status(&self, run: u64, text: &str) -> Result<()> {
        self.change(Change::SetUserStatus(run, tutti_record::secrets::mask(text).into()))
    }

    /// Returns how many runs it removed.
    pub fn purge(&self, purge: &Purge) -> Result<u64> {
        self.change(Change::Purge(purge.clone()))
    }

    pub fn checkpoints(&self, instance: &Instance) -> Result<BTreeMap<String, String>> {
        self.ask(Request::Checkpoints(instance.clone()))
    }

    pub fn set_checkpoint(&self, instance: &Instance, name: &str, value: &str) -> Result<()> {
        self.change(Change::SetCheckpoint { instance: instance.clone(), name: name.into(), value: value.into() })
    }

    pub fn clear_checkpoints(&self, instance: &Instance) -> Result<()> {
        self.change(Change::ClearCheckpoints(instance.clone()))
    }

    /// Returns the last value that the counter has given, or 0.
    pub fn count(&self, project: &str, counter: &str, counting: Counting) -> Result<u64> {
        self.change(Change::Count { project: project.into(), counter: counter.into(), counting })
    }

    pub fn projects(&self) -> Result<Vec<ProjectEntry>> {
        self.ask(Request::Projects)
    }

    /// Gives a name to a directory, which is made a project if it is none.
    pub fn create_project(&self, name: &str, directory: Option<&Path>) -> Result<ProjectEntry> {
        let directory = directory.map(|path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        self.change(Change::CreateProject { name: name.into(), directory })
    }

    /// Its runs stay, and so do any files but those of a deployment.
    pub fn remove_project(&self, name: &str) -> Result<()> {
        self.change(Change::RemoveProject(name.into()))
    }

    /// Copies a project. The relative paths of its runs start in `work`, by default the directory itself.
    pub fn deploy(&self, directory: &Path, name: Option<&str>, work: Option<&Path>) -> Result<ProjectEntry> {
        self.change(Change::Deploy(Bundle::of(directory, name, work)?))
    }

    pub fn jobs(&self, project: &str) -> Result<Vec<JobEntry>> {
        self.ask(Request::Jobs { project: project.into() })
    }

    pub fn describe(&self, project: &str, job: &str) -> Result<Description> {
        let described = self.describe_each(project, vec![job.into()])?.pop();
        described.unwrap_or_else(|| Err(Error::internal("a job was not described")))
    }

    /// In the same order. It is quickest if the jobs of each export stand together.
    pub fn describe_each(&self, project: &str, jobs: Vec<String>) -> Result<Vec<Result<Description>>> {
        self.ask(Request::Describe { project: project.into(), jobs })
    }

    pub fn variables(&self, project: &str) -> Result<Vec<VariableEntry>> {
        self.ask(Request::Variables { project: project.into() })
    }

    /// The value is kept outside the project's directory, and stands over the project's own. `None` takes it away.
    pub fn set_variable(&self, project: &str, name: &str, value: Option<&str>, secret: bool) -> Result<()> {
        let value = value.map(str::to_owned);
        self.change(Change::SetVariable { project: project.into(), name: name.into(), value, secret })
    }

    pub fn set_property(&self, project: &str, name: &str, value: &str) -> Result<()> {
        self.change(Change::SetProperty { project: project.into(), name: name.into(), value: value.into() })
    }

    pub fn set_retention(&self, project: &str, retention: Retention) -> Result<()> {
        self.change(Change::SetRetention { project: project.into(), retention })
    }
}
