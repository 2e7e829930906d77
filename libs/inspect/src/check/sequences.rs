//! Checking sequences, and the calls that they make.

use std::path::Path;

use tutti_project::{Callees, Loading, Located, Shared};
use tutti_record::Error;
use tutti_score::sequence::{Action, Sequence};
use tutti_score::{Arguments, SourceFile};
use tutti_stages::{Access, Resource, Use};

use super::finding::Finding;

pub fn add(finding: &mut Finding, sequence: &Sequence, located: &Located, loading: &Loading) -> Result<(), Vec<Error>> {
    (finding.job, finding.kind, finding.stages) = (sequence.name.clone(), "sequence", sequence.activities.len());
    finding.parameters = sequence.values.iter().map(|own| own.name.clone()).collect();
    finding.needs_values.clone_from(&sequence.unset);
    finding.deferred.extend(super::needed_values(&sequence.unset));
    for activity in &sequence.activities {
        match &activity.action {
            Action::Job(call) => finding.runs.extend([call.job.text.clone()]),
            Action::Command(own) => finding.add_use(Use::new(Access::Runs, Resource::Command, &own.command.0)),
            _ => {}
        }
    }
    let (_, mut errors) = Callees::new(loading).of(sequence, located);
    // An export often leaves out jobs that its project has.
    if sequence.is_classic() {
        finding.deferred.extend(errors.drain(..).map(|error| error.to_string()));
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// `source` is the export's sequence as a file.
pub fn add_imported(
    finding: &mut Finding,
    source: &SourceFile,
    arguments: Arguments,
    loading: &Loading,
) -> Result<(), Vec<Error>> {
    let located = loading.locate(Path::new(&finding.file))?;
    let shared = located.site.as_ref().map(Shared::of).transpose()?;
    let sequence = Sequence::load(source, &Arguments { project: shared.map(|own| own.project), ..arguments })?;
    add(finding, &sequence, &located, loading)
}

/// Gives each sequence a warning for each of its jobs that was checked and is blocked, and returns them with its name.
pub fn warn_of_blocked_jobs(findings: &mut [Finding]) -> Vec<String> {
    let mut can_run = std::collections::HashMap::new();
    for finding in &*findings {
        *can_run.entry(finding.job.clone()).or_insert(false) |= finding.runnable;
    }
    let mut all = Vec::new();
    for finding in findings {
        for job in finding.runs.iter().filter(|job| can_run.get(*job) == Some(&false)) {
            let warning = format!("it runs `{job}`, which is blocked");
            all.push(format!("{}: {warning}", finding.job));
            finding.warnings.push(warning);
        }
    }
    all
}
