//! `tutti errand`: the process that loads a job for an office.

use std::path::{Path, PathBuf};

use tutti_project::{Index, Located, Nobody, Purpose, Shared, Work};
use tutti_record::inputs::{self, Inputs};
use tutti_record::{Error, IoContext, Result};
use tutti_score::{Project, SourceFile};

use super::here::refuse_standard_streams;
use super::{Here, Launch, Planning};
use crate::console::Columns;
use crate::operations::{Caller, Errand, Prepared, Start};

pub fn errand() -> Result<()> {
    let (errand, mut caller) = Errand::receive()?;
    let jobs = |directory: &Path| Ok(Index::of(&Project::read(directory)?)?.jobs());
    match errand {
        Errand::Jobs(site) => caller.answer(jobs(&site.directory)),
        Errand::Describe(site, jobs) => caller.answer(tutti_project::describe(&site, &jobs, &Planning::default())),
        Errand::Variables(site) => caller.answer(Shared::of(&site).map(|own| own.entries())),
        Errand::Prepare { start, state, recorded } => caller.answer(prepare(start, &state, recorded)),
        Errand::Columns { start, state, recorded } => caller.answer(columns(start, &state, recorded)),
        Errand::Run { start, user } => {
            if let Err(error) = run(start, user, &mut caller) {
                caller.answer(Result::<u64>::Err(error));
            }
        }
    }
    Ok(())
}

fn enter(directory: &Path) -> Result<()> {
    std::env::set_current_dir(directory).cannot(|| format!("enter {}", directory.display()))
}

/// Finds the job, and says where the run's relative paths start. On a conductor, only other hosts may have that place.
fn find(mut start: Start, state: &Path) -> Result<Launch> {
    start.directory = start.directory.map(|own| std::path::absolute(&own).unwrap_or(own));
    start.directory.iter().for_each(|directory| drop(enter(directory)));
    let job = PathBuf::from(&start.job);
    let mut launch = Launch::find(start, &job, state)?;
    if launch.start.directory.is_none() {
        let here = std::env::current_dir().cannot(|| "find the current directory")?;
        let site = launch.located.site.clone().filter(|_| launch.located.job.is_some());
        launch.start.directory = Some(site.map_or(here, |site| site.work.unwrap_or(site.directory)));
    }
    Ok(launch)
}

fn run(start: Start, user: String, caller: &mut Caller) -> Result<()> {
    let launch = find(start, &tutti_project::home())?;
    launch.start.directory.as_deref().map(enter).transpose()?;
    let planning = Planning::of(&launch.start)?;
    let loaded = launch.load(&planning, None, &mut Nobody).map_err(|errors| launch.first_cause(errors))?;
    let here = Here {
        planning: &planning,
        user,
        is_detached: true,
        listener: &mut Nobody,
        review: &mut |plan, _| refuse_standard_streams(plan),
        audience: &mut Nobody,
        started: &mut |run| caller.answer(Ok(run)),
    };
    launch.conduct_here(loaded, here).map(drop)
}

/// Loads the job from the `recorded` files, if there are any.
fn reload<T>(
    mut start: Start,
    state: &Path,
    recorded: Vec<SourceFile>,
    load: impl Fn(&Launch, &Planning) -> Result<T, Vec<Error>>,
) -> Result<(Launch, Planning, T)> {
    let launch = match recorded.first() {
        None => find(start, state)?,
        Some(own) => {
            // An export was recorded as its job file.
            start.parameters.iter_mut().for_each(|(name, _)| name.retain(|c| c != '$'));
            (start.project, start.job) = (None, own.name.clone());
            Launch { start, located: Located { file: own.name.clone().into(), ..Located::default() } }
        }
    };
    launch.start.directory.iter().for_each(|directory| drop(enter(directory)));
    let planning = Planning::of(&launch.start)?;
    let load = || load(&launch, &planning);
    let files = recorded.iter().map(|own| (own.name.clone(), own.text.as_bytes().into())).collect();
    let loaded = if recorded.is_empty() { load() } else { inputs::replay(Inputs { files, ..Inputs::default() }, load) };
    let loaded = loaded.map_err(|errors| launch.first_cause(errors))?;
    Ok((launch, planning, loaded))
}

fn columns(start: Start, state: &Path, recorded: Vec<SourceFile>) -> Result<Columns> {
    let load = |launch: &Launch, planning: &Planning| {
        planning.loading.load_any(&launch.located, Purpose::Checking, &mut Nobody)
    };
    Ok(match reload(start, state, recorded, load)?.2 {
        Work::Job(job) => Columns::of(*job),
        Work::Sequence(_) => Columns::default(),
    })
}

fn prepare(start: Start, state: &Path, recorded: Vec<SourceFile>) -> Result<Prepared> {
    let load = |launch: &Launch, planning: &Planning| launch.load(planning, None, &mut Nobody);
    let (launch, planning, loaded) = reload(start, state, recorded, load)?;
    let record = launch.record(Some(&loaded), String::new(), &planning);
    Ok(Prepared { record, launch: serde_json::to_string(&launch).map_err(Error::internal)?, memory: planning.memory() })
}
