//! A source that gives each row only once must not lose them all to a stage that keeps just a part.

use std::collections::{HashMap, HashSet};

use tutti_record::{Error, Rules};
use tutti_stages::REJECTS;

use crate::{Job, JobStage, split_output};

pub(super) fn mistakes(job: &Job) -> Vec<Error> {
    let mut readers = HashMap::<&str, Vec<&JobStage>>::new();
    for stage in job.stages.iter().filter(|_| job.rules == Rules::Tutti) {
        let sources = stage.sources.iter().map(|from| split_output(from)).filter(|&(_, output)| output != REJECTS);
        sources.for_each(|(from, _)| readers.entry(from).or_default().push(stage));
    }
    let mistake = |source: &JobStage| {
        let thinner = thinner_of_all(source, &readers)?;
        let message =
            format!("`{}` reads each row only once, so those that this leaves out would be lost", source.name);
        let help = "remove this stage or `incremental`, or also write all the rows somewhere. To see a few, use `tutti preview`";
        Some(thinner.name.error(message).help(help).in_stage(&thinner.name))
    };
    job.stages.iter().filter(|stage| stage.options.gives_rows_once()).filter_map(mistake).collect()
}

/// One of the stages that thin the rows of `source`, if every path from it has one.
fn thinner_of_all<'a>(source: &'a JobStage, readers: &HashMap<&str, Vec<&'a JobStage>>) -> Option<&'a JobStage> {
    let (mut open, mut seen, mut thinner) = (vec![source], HashSet::new(), None);
    while let Some(stage) = open.pop() {
        if stage.options.thins_rows() {
            thinner = Some(stage);
        } else if seen.insert(stage.name.as_str()) {
            open.extend(readers.get(stage.name.as_str())?);
        }
    }
    thinner
}
