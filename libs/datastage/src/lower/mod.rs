//! From a design to a job file.
//!
//! Stages are lowered in the order in which rows flow, each by the function that its kind registers. A stage that
//! meets an obstacle, or that leaves a property unread, becomes an `unsupported` stage, and the others go on.

mod containers;
mod context;
mod database;
mod expression;
mod flow;
mod inlet;
mod job;
mod keys;
mod kinds;
mod limits;
mod mapping;
mod nesting;
mod outcome;
mod parameters;
mod sequence;
mod stages;
mod text;
mod watch;

use std::collections::HashSet;

use serde_json::{Map, Value, json};

pub use database::CONNECTOR_SETTINGS;
pub use outcome::{Blocker, DrawnStage, Lowered, Resource, Use};

use crate::{Design, Kind, Project};
use context::Context;
use flow::Flow;
use outcome::{Done, Obstacle};
use parameters::Parameters;
use watch::Watch;

struct Lowering<'a> {
    design: &'a Design,
    parameters: Parameters<'a>,
    settings: job::Settings,
    /// By link, like the next two.
    flows: Vec<Option<Flow>>,
    watches: Vec<Watch>,
    readers: Vec<Option<usize>>,
    /// Of the job file's stages.
    names: HashSet<String>,
    stages: Map<String, Value>,
    lowered: Lowered,
}

/// `values` are the parameters that the command line sets.
pub fn lower(design: &Design, project: &Project, values: &[(String, String)]) -> Lowered {
    let lowered = match design.kind {
        Kind::Parallel => lower_parallel(design, project, values),
        Kind::Sequence => sequence::lower(design, project, values),
        _ => Err(job::other_kind(design)),
    };
    lowered.unwrap_or_else(|obstacle| job::blocked(design, obstacle))
}

fn lower_parallel(design: &Design, project: &Project, values: &[(String, String)]) -> Done<Lowered> {
    limits::check(design, project)?;
    let (mut design, mut lowered) = (design.clone(), Lowered::default());
    let parameters = Parameters::new(&design.parameters, project, values);
    containers::inline(&mut design, project, &parameters, &mut lowered.uses)?;
    crate::osh::expand_generic(&mut design, &|stage, text| parameters.fixed(stage, text).map_err(|own| own.message));
    database::prepare(&mut design, &parameters);
    limits::check(&design, project)?;
    nesting::fold(&mut design);
    stages::mark_observers(&mut design);
    let mut readers = vec![None; design.links.len()];
    for (number, stage) in design.stages.iter().enumerate() {
        stage.inputs.iter().for_each(|&link| readers[link] = Some(number));
    }
    let mut lowering = Lowering {
        design: &design,
        parameters,
        settings: job::Settings::default(),
        flows: vec![None; design.links.len()],
        watches: Vec::new(),
        readers,
        names: HashSet::new(),
        stages: Map::new(),
        lowered,
    };
    let mut obstacles = lowering.read_settings();
    match lowering.flow_order() {
        Ok(order) => {
            lowering.watches = watch::of_links(&design, &order);
            let names: Vec<_> = design.stages.iter().map(|stage| lowering.unique_name(&stage.name)).collect();
            order.into_iter().for_each(|stage| Context::lower(&mut lowering, &design.stages[stage], &names[stage]));
        }
        Err(obstacle) => obstacles.push(obstacle),
    }
    lowering.lowered.drawn = design.stages.iter().map(|stage| lowering.drawn(stage)).collect();
    Ok(lowering.finish(obstacles))
}

impl Lowering<'_> {
    /// The stages in the design's order, except that each comes after its inputs.
    fn flow_order(&self) -> Done<Vec<usize>> {
        let Design { stages, links, .. } = self.design;
        if stages.is_empty() {
            return Err(Obstacle::design("the job has no stages"));
        }
        let mut writers = vec![None; links.len()];
        for (number, stage) in stages.iter().enumerate() {
            stage.outputs.iter().for_each(|&link| writers[link] = Some(number));
        }
        if let Some(loose) = (0..links.len()).find(|&link| writers[link].is_some() != self.readers[link].is_some()) {
            return Err(Obstacle::design(format!("the link `{}` is attached at only one end", links[loose].name)));
        }
        let (mut order, mut placed) = (Vec::new(), vec![false; stages.len()]);
        for root in 0..stages.len() {
            let mut path = vec![root];
            while let Some(&stage) = path.last().filter(|_| !placed[root]) {
                match stages[stage].inputs.iter().filter_map(|&link| writers[link]).find(|&input| !placed[input]) {
                    Some(_) if path.len() > stages.len() => return Err(Obstacle::design("the links form a cycle")),
                    Some(input) => path.push(input),
                    None => {
                        placed[stage] = true;
                        order.extend(path.pop());
                    }
                }
            }
        }
        Ok(order)
    }

    fn drawn(&self, stage: &crate::design::Stage) -> DrawnStage {
        let output = |link: usize| self.flows[link].as_ref().map(|flow| flow.from.clone()).unwrap_or_default();
        let links =
            |own: &[usize]| own.iter().map(|&link| (self.design.links[link].name.clone(), output(link))).collect();
        let (name, kind) = (stage.name.clone(), stage.kind.clone());
        DrawnStage { name, kind, inputs: links(&stage.inputs), outputs: links(&stage.outputs) }
    }

    /// A stage's name that no other has.
    fn unique_name(&mut self, wanted: &str) -> String {
        let base = if wanted.is_empty() { "stage".into() } else { plain_name(wanted) };
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let name =
            [base.clone()].into_iter().chain(numbered).find(|name| !self.names.contains(name)).unwrap_or_default();
        self.names.insert(name.clone());
        name
    }

    /// Records the obstacles, and returns the start of the stage that stands for them.
    fn block(&mut self, stage: Option<&str>, obstacles: Vec<Obstacle>) -> Map<String, Value> {
        let reasons: Vec<_> = obstacles.iter().map(|obstacle| obstacle.message.clone()).collect();
        let blocker = |Obstacle { cause, message }| Blocker { stage: stage.map(str::to_owned), cause, message };
        self.lowered.blockers.extend(obstacles.into_iter().map(blocker));
        tidy(json!({"type": "unsupported", "reasons": reasons}))
    }
}

/// Without what the name of a stage or output cannot hold.
fn plain_name(name: &str) -> String {
    name.replace(|c: char| c.is_control() || ".${}".contains(c), "_")
}

/// Options without those that are null, `false` or an empty list, which all stand for a default.
fn tidy(mut options: Value) -> Map<String, Value> {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(entries) => {
                let is_empty =
                    |key: &str, value: &Value| key != "values" && value.as_array().is_some_and(Vec::is_empty);
                entries
                    .retain(|key, value| !matches!(value, Value::Null | Value::Bool(false)) && !is_empty(key, value));
                entries.values_mut().for_each(prune);
            }
            _ => {}
        }
    }
    prune(&mut options);
    if let Value::Object(entries) = options { entries } else { Map::new() }
}

/// The entries of one mapping, and then those of another.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}
