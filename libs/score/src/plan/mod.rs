//! The planner. Stages compose their steps in dependency order; passes over the steps then finish the score.

mod claims;
mod composer;
mod finish;
mod memory;
mod order;
mod outlook;
mod place;
mod route;
pub(crate) mod sketch;
mod thinning;

use std::collections::{BTreeSet, HashMap};

use tutti_connectors::database::{Connection, Mentions};
use tutti_connectors::hosts::Host;
use tutti_connectors::{Hosts, Source, Target};
use tutti_record::{Error, ErrorKind, Result, Text};
use tutti_stages::{REJECTS, RunInfo, Shape, Sizes, Step};

use crate::{Configuration, Job, Link, PlannedStage, Port, Score, split_output};

pub struct Settings {
    pub run: RunInfo,
    pub sizes: Sizes,
    /// For the whole run on each host, in bytes.
    pub memory: u64,
    pub combine: bool,
    /// For tests: nothing gets a share of memory, so whatever holds rows must spill them.
    pub force_spill: bool,
    /// Whether what cannot be seen yet is listed rather than an error.
    pub deferring: bool,
    /// Their nodes run on the other hosts.
    pub lost_hosts: Vec<String>,
}

impl Settings {
    /// For a plan that is never run.
    pub fn only_to_look_at() -> Self {
        let (run, sizes, lost_hosts) = Default::default();
        Self { run, sizes, memory: 1 << 30, combine: true, force_spill: false, deferring: false, lost_hosts }
    }
}

pub struct Plan {
    pub score: Score,
    /// Each with its stage.
    pub sources: Vec<(Source, usize)>,
    /// For each source, a host that reads it.
    source_hosts: Vec<Host>,
    /// It keeps the Data Sets that the run reads on disk.
    pub hosts: Hosts,
    pub targets: Vec<PlannedTarget>,
    /// Checks that must wait for the run.
    pub deferred: Vec<Error>,
    pub warnings: Vec<Error>,
}

impl Plan {
    /// Once the run has read all that it will: fails if a source has changed, and lets go of the Data Sets.
    pub fn finish_reading(&self) -> Result<()> {
        self.hosts.release_data_sets();
        let sources: Vec<_> = self.sources.iter().zip(&self.source_hosts).collect();
        for alike in sources.chunk_by(|((_, stage), host), ((_, next), next_host)| (stage, host) == (next, next_host)) {
            let ((_, stage), host) = alike[0];
            let checked =
                self.hosts.check_unchanged(host, alike.iter().map(|((source, _), _)| source.clone()).collect());
            checked.map_err(|error| error.in_stage(&self.score.stages[*stage].name))?;
        }
        Ok(())
    }
}

pub struct PlannedTarget {
    pub target: Target,
    pub stage: usize,
    /// The stages whose rejects are all that can reach it.
    pub rejects_of: BTreeSet<usize>,
}

/// The plan so far.
#[derive(Default)]
struct Draft {
    tables_read: Vec<(Connection, Mentions)>,
    stages: Vec<PlannedStage>,
    steps: Vec<DraftStep>,
    links: Vec<Link>,
    sources: Vec<(Source, usize)>,
    source_hosts: Vec<Host>,
    targets: Vec<PlannedTarget>,
    deferred: Vec<Error>,
    warnings: Vec<Error>,
    /// The outputs of each composed stage, by its name and theirs.
    published: HashMap<String, Vec<Published>>,
}

struct DraftStep {
    step: Box<dyn Step>,
    stage: usize,
    reason: Option<String>,
    nodes: Vec<usize>,
    inputs: Vec<usize>,
    outputs: Vec<Shape>,
    combinable: bool,
    /// Whether it is the planner's, and so touches none of the stage's files.
    is_inserted: bool,
}

#[derive(Clone)]
struct Published {
    name: String,
    port: Port,
    shape: Shape,
    rejects_of: BTreeSet<usize>,
}

/// Reports the first mistake of each stage whose inputs are sound.
pub fn plan(job: &Job, configuration: &Configuration, hosts: &Hosts, settings: &Settings) -> Result<Plan, Vec<Error>> {
    let cluster = place::Cluster::new(configuration, hosts, &settings.lost_hosts)?;
    let (draft, mut errors) = draft(job, &cluster, settings)?;
    errors.extend(thinning::mistakes(job));
    if !errors.is_empty() {
        return Err(errors);
    }
    let configuration = cluster.used_by(&draft);
    let plan =
        finish::finish(draft, &configuration, hosts, settings).map_err(|error| error.with_kind(ErrorKind::Failed))?;
    plan.claims()?;
    Ok(plan)
}

/// The steps of every stage that can be composed, and the mistakes of the others.
fn draft(job: &Job, cluster: &place::Cluster, settings: &Settings) -> Result<(Draft, Vec<Error>), Vec<Error>> {
    let (mut draft, mut errors) = (Draft::default(), Vec::new());
    for stage in &job.stages {
        let blockers = stage.options.blockers().into_iter();
        errors.extend(blockers.map(|error| error.at(stage.name.place.clone()).in_stage(&stage.name)));
    }
    let read: Vec<(&str, &str)> =
        job.stages.iter().flat_map(|stage| &stage.sources).map(|from| split_output(from)).collect();
    for stage in dependency_order(job)?.into_iter().map(|index| &job.stages[index]) {
        let located = |error: Error| error.at(stage.name.place.clone()).in_stage(&stage.name);
        let mut sources = stage.sources.iter().map(|source| split_output(source).0);
        if let Some(unknown) = sources.find(|&name| !draft.published.contains_key(name)) {
            draft.deferred.push(located(Error::failed(format!("its columns depend on those of `{unknown}`"))));
            continue;
        }
        let connected =
            read.iter().filter(|(name, _)| *name == stage.name.as_str()).map(|&(_, output)| output).collect();
        let surroundings = composer::Surroundings { job, stage, cluster, settings, connected };
        let composed = composer::compose(&mut draft, surroundings);
        let lacks_value = composed.as_ref().is_err_and(|error| job.lacks_value_for(stage, error));
        match composed.map_err(located) {
            Ok(()) => {}
            Err(error) if lacks_value => draft.deferred.push(error),
            Err(error) if errors.contains(&error) => {}
            Err(error) if settings.deferring && error.kind == ErrorKind::Disconnected => draft.deferred.push(error),
            Err(error) => errors.push(error),
        }
    }
    Ok((draft, errors))
}

/// The stages in the job's order, except that each comes after its inputs.
fn dependency_order(job: &Job) -> Result<Vec<usize>, Vec<Error>> {
    let numbers: HashMap<&str, usize> = job.stages.iter().map(|stage| stage.name.as_str()).zip(0..).collect();
    // Loading the job has found every stage that is named.
    let number = |from: &Text| numbers.get(split_output(from).0).copied();
    let inputs: Vec<Vec<_>> = job
        .stages
        .iter()
        .map(|stage| stage.sources.iter().filter_map(|from| Some((number(from)?, from))).collect())
        .collect();

    let (mut order, mut placed) = (Vec::new(), vec![false; job.stages.len()]);
    for root in 0..job.stages.len() {
        let mut path = vec![root];
        while let Some(&stage) = path.last().filter(|_| !placed[root]) {
            let Some(&(input, from)) = inputs[stage].iter().find(|&&(input, _)| !placed[input]) else {
                placed[stage] = true;
                order.extend(path.pop());
                continue;
            };
            if let Some(start) = path.iter().position(|&earlier| earlier == input) {
                let names: Vec<&str> = [&input]
                    .into_iter()
                    .chain(path[start..].iter().rev())
                    .map(|&at| job.stages[at].name.as_str())
                    .collect();
                let error = from.error(format!("the stages form a cycle: {}", names.join(" -> ")));
                return Err(vec![
                    error.help("rows flow one way; change one of these inputs").in_stage(&job.stages[stage].name),
                ]);
            }
            path.push(input);
        }
    }
    Ok(order)
}

impl Draft {
    fn output(&self, from: &Text) -> Result<Published> {
        let (stage, output) = split_output(from);
        let outputs = self.published.get(stage).map_or(&[][..], Vec::as_slice);
        let mut found = outputs.iter().find(|published| published.name == output).cloned().ok_or_else(|| {
            let spelled = |published: &Published| [stage, &published.name].join(".").trim_end_matches('.').to_owned();
            match outputs {
                [] => {
                    Error::invalid(format!("`{stage}` is a target, and has no output")).help("read its input instead")
                }
                _ => Error::unknown("output", from, outputs.iter().map(spelled)),
            }
            .at(from.place.clone())
        })?;
        found.rejects_of.extend((output == REJECTS).then(|| self.steps[found.port.step].stage));
        Ok(found)
    }
}
