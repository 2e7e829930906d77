//! Checking the jobs of DataStage exports, one at a time. Nothing is run, and nothing is connected to.

use std::path::Path;

use tutti_datastage::{Entry, Kind, Lowered, Project, Resource as Lowers, lower};
use tutti_project::{Nobody, Purpose};
use tutti_record::{Error, Reason};
use tutti_score::{Arguments, Job, SourceFile};
use tutti_stages::{Access, Resource, Use};

use super::Checker;
use super::finding::Finding;

pub(super) fn check(entry: &Entry, file: &Path, project: &Project, checker: &Checker) -> Finding {
    let mut finding = Finding::new(&entry.name, file, entry.kind.name());
    if let Err(errors) = tutti_connectors::offline::during(|| examine(entry, project, checker, &mut finding)) {
        errors.iter().for_each(|error| finding.block(error, None));
    }
    finding
}

fn examine(entry: &Entry, project: &Project, checker: &Checker, finding: &mut Finding) -> Result<(), Vec<Error>> {
    let design = entry.read()?;
    (finding.folder, finding.stages) = (design.folder.clone(), design.stages.len());
    let lowered = lower(&design, project, &checker.loading.values()?);
    lowered.blockers.iter().for_each(|blocker| finding.block(&blocker.error(), Some(&blocker.cause)));
    finding.warnings.clone_from(&lowered.notes);
    add_uses(&lowered, finding);
    if design.kind != Kind::Parallel {
        finding.parameters = design.parameters.iter().map(|parameter| parameter.name.clone()).collect();
        if !lowered.is_sequence() {
            return Ok(());
        }
    }
    // The blockers are listed already, and the places would be in text that the user has never seen.
    let unplaced = |mut errors: Vec<Error>| {
        errors.retain(|error| error.reason != Some(Reason::Unsupported));
        errors.iter_mut().for_each(|error| error.place = None);
        errors
    };
    let source = SourceFile { name: entry.name.clone(), text: lowered.yaml() };
    let arguments = Arguments { values: lowered.values.clone(), checking: true, ..Arguments::default() };
    if lowered.is_sequence() {
        return super::sequences::add_imported(finding, &source, arguments, checker.loading).map_err(unplaced);
    }
    let mut job = load(&source, arguments).map_err(unplaced)?;
    let adapted = checker.loading.adapt(&mut job, Purpose::Checking).map_err(unplaced);
    finding.add_job(&mut job);
    adapted.err().iter().flatten().for_each(|error| finding.block(error, None));
    let plan = checker.planner.plan(&job, Purpose::Checking, &mut Nobody).map_err(unplaced)?;
    finding.warnings.extend(unplaced(plan.warnings.clone()).iter().map(Error::one_line));
    finding.add_plan(&plan);
    Ok(())
}

/// A parameter that the export does not declare has no type, so its stand-in fails where a number must be.
pub fn load(source: &SourceFile, mut arguments: Arguments) -> Result<Job, Vec<Error>> {
    Job::load(source, &arguments).or_else(|errors| {
        let named = |error: &Error| {
            let text = source.text.get(error.place.as_ref()?.bytes.clone())?;
            Some(text.strip_prefix("${")?.strip_suffix('}').filter(|name| !name.contains('}'))?.to_owned())
        };
        let numbers: std::collections::BTreeSet<String> = errors.iter().filter_map(named).collect();
        arguments.values.extend(numbers.iter().map(|name| (name.clone(), "1".to_owned())));
        let mut job = Job::load(source, &arguments)?;
        job.unset.extend(numbers);
        Ok(job)
    })
}

fn add_uses(lowered: &Lowered, finding: &mut Finding) {
    for used in &lowered.uses {
        match as_use(used) {
            Some(used) => finding.add_use(used),
            None if used.resource == Lowers::Job => finding.runs.extend([used.name.clone()]),
            None => finding.containers.extend([used.name.clone()]),
        }
    }
}

/// `None` for a job or a container.
pub fn as_use(used: &tutti_datastage::Use) -> Option<Use> {
    match used.resource {
        Lowers::Job | Lowers::Container => None,
        Lowers::File => Some(Use::new(Access::Reads, Resource::File, &used.name)),
        Lowers::Command => Some(Use::new(Access::Runs, Resource::Command, &used.name)),
    }
}
