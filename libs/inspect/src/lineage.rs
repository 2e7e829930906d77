//! From job files and exports to their lineage. A job that cannot be loaded is kept, with the reason.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tutti_datastage::{Export, Kind, Project, Resource, lower};
use tutti_project::{Loading, Nobody, Purpose, Work, containers, files};
use tutti_record::{Error, Result};
use tutti_score::lineage::{Builder, Entry, Lineage};
use tutti_score::{Arguments, Job, SourceFile};

use crate::check::exports;

/// Without `with_columns`, nothing is planned.
pub fn load(paths: &[PathBuf], loading: &Loading, with_columns: bool) -> Result<Lineage> {
    let files = files::find_jobs(paths)?;
    let (mut builder, values) = (Builder::default(), loading.values()?);
    let mut add = |mut entry: Entry, job: Result<Option<Job>, Vec<Error>>, is_offline: bool| {
        entry.is_read = job.is_ok();
        let job = job.unwrap_or_else(|errors| {
            entry.gaps.extend(errors.iter().map(|error| format!("it cannot be read: {}", error.one_line())));
            None
        });
        job.iter().filter(|_| !with_columns).for_each(|job| entry.add_job(job));
        if loading.job_name().is_none_or(|name| name == entry.job) {
            builder.add(entry, job.filter(|_| with_columns), is_offline);
        }
    };
    let mut shared =
        loading.surroundings_of(files.iter().map(PathBuf::as_path).find(|file| Export::recognises(file)))?;
    files
        .iter()
        .filter(|file| Export::recognises(file))
        .flat_map(|file| Export::open(file))
        .for_each(|own| shared.add(&own));
    for file in &files {
        let mut entry = Entry::new(&files::stem(file), &file.to_string_lossy(), "parallel");
        if !Export::recognises(file) {
            let job = job_file(file, loading, &values, &mut entry);
            add(entry, job, false);
            continue;
        }
        let export = match Export::open(file) {
            Ok(export) => export,
            Err(error) => {
                add(entry, Err(vec![error]), true);
                continue;
            }
        };
        let (mut project, mut seen) = (shared.clone(), HashSet::new());
        project.add(&export);
        for own in export.jobs.iter().rev().filter(|own| seen.insert(&own.name)) {
            let mut entry = Entry::new(&own.name, &entry.file, own.kind.name());
            let job = exported(own, &project, loading, &values, &mut entry);
            add(entry, job, true);
        }
    }
    Ok(builder.finish())
}

fn job_file(
    file: &Path,
    loading: &Loading,
    values: &[(String, String)],
    entry: &mut Entry,
) -> Result<Option<Job>, Vec<Error>> {
    let load = |loading: &Loading| loading.load(file, Purpose::Checking, &mut Nobody);
    let bare = loading.only_with(Vec::new());
    let mut job = match bare.load_any(&bare.locate(file)?, Purpose::Checking, &mut Nobody)? {
        Work::Job(job) => *job,
        Work::Sequence(sequence) => {
            *entry = Entry::new(&sequence.name, &entry.file, "sequence");
            entry.runs.extend(sequence.jobs().map(|(_, call)| call.job.text.clone()));
            entry.parameters.extend(sequence.values.iter().map(|own| own.name.clone()));
            return Ok(None);
        }
    };
    // A value on the command line is for whichever jobs have such a parameter.
    let own: Vec<_> =
        values.iter().filter(|(name, _)| job.parameters.iter().any(|own| own.name == *name)).cloned().collect();
    if !own.is_empty() {
        job = load(&loading.only_with(own))?;
    }
    entry.job.clone_from(&job.name);
    entry.containers = containers(&job, file);
    Ok(Some(job))
}

fn exported(
    own: &tutti_datastage::Entry,
    project: &Project,
    loading: &Loading,
    values: &[(String, String)],
    entry: &mut Entry,
) -> Result<Option<Job>, Vec<Error>> {
    let design = own.read()?;
    let lowered = lower(&design, project, values);
    entry.parameters.extend(design.parameters.iter().map(|parameter| parameter.name.clone()));
    for used in &lowered.uses {
        match exports::as_use(used) {
            Some(own) => entry.add_use(Some(&used.stage), &own),
            None if used.resource == Resource::Job => entry.runs.extend([used.name.clone()]),
            None => entry.containers.extend([used.name.clone()]),
        }
    }
    if design.kind != Kind::Parallel {
        return Ok(None);
    }
    let source = SourceFile { name: own.name.clone(), text: lowered.yaml() };
    let mut job = exports::load(&source, Arguments { values: lowered.values, checking: true, ..Arguments::default() })?;
    loading.adapt(&mut job, Purpose::Checking).map(|()| Some(job))
}
