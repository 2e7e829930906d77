//! The planner as one stage sees it.

use std::collections::BTreeSet;

use tutti_connectors::data_set::Placement;
use tutti_connectors::database::{Connection, Mentions};
use tutti_connectors::hosts::Finder;
use tutti_connectors::{Catalogue, Source, StoredSet, Target};
use tutti_record::{Column, Error, Result, Rules, Text};
use tutti_stages::{Composer, Need, Parameter, REJECTS, Shape, Step, Stream, UseOfOrder};

use super::place::{Cluster, Confinement};
use super::route::{Request, Spread};
use super::{Draft, DraftStep, PlannedTarget, Published, Settings};
use crate::job::JobStage;
use crate::{Configuration, Job, Link, MaxRejects, PlannedStage, Port, Route};

pub(super) struct Surroundings<'a> {
    pub job: &'a Job,
    pub stage: &'a JobStage,
    pub cluster: &'a Cluster<'a>,
    pub settings: &'a Settings,
    /// The outputs of this stage that others read.
    pub connected: Vec<&'a str>,
}

pub(super) struct StageComposer<'a> {
    pub draft: &'a mut Draft,
    pub around: Surroundings<'a>,
    pub finder: Finder<'a>,
    pub pool: Vec<usize>,
    pub confinement: Option<Confinement>,
    /// Where the stage's next step runs, unless its files are elsewhere.
    pub nodes: Vec<usize>,
    /// Why that is one node, whatever the configuration.
    pub sequential: Option<String>,
    /// By `Stream::handle`.
    pub flows: Vec<Flow>,
    pub first_step: usize,
    rejects_of: BTreeSet<usize>,
    published: Vec<Published>,
}

/// Where a stream comes from, and how it gets to the next step.
#[derive(Clone)]
pub(super) struct Flow {
    pub from: Port,
    /// What the job asks for, until the stream is arranged.
    pub request: Option<Request>,
    /// With its reason, once it is.
    pub route: Option<(Route, Option<String>)>,
}

pub(super) fn compose(draft: &mut Draft, around: Surroundings) -> Result<()> {
    let stage = around.stage;
    let pool = stage.common.node_pool.clone().unwrap_or(Configuration::DEFAULT_POOL.into());
    let nodes = match around.cluster.nodes.pool(&pool).map_err(|error| error.at(pool.place)) {
        // An imported job names the pools of a cluster that it has left.
        Err(error) if around.job.rules == Rules::DataStage && around.cluster.nodes.has_no_pools() => {
            draft.warnings.push(error.help("it runs on all the nodes instead").in_stage(&stage.name));
            around.cluster.nodes.pool(Configuration::DEFAULT_POOL)?
        }
        nodes => nodes?,
    };
    let finder = around.cluster.finder(&stage.name, &nodes, stage.common.node_pool.is_some())?;
    let (first_step, deferred_before) = (draft.steps.len(), draft.deferred.len());
    let mut composer = StageComposer {
        draft,
        around,
        finder,
        pool: nodes.clone(),
        confinement: None,
        nodes,
        sequential: None,
        flows: Vec::new(),
        first_step,
        rejects_of: BTreeSet::new(),
        published: Vec::new(),
    };
    if stage.common.sequential {
        composer.run_sequentially("the job says so");
    }

    let (mut streams, mut inputs, mut rejects_of_inputs) = (Vec::new(), Vec::new(), Vec::new());
    for (input, source) in stage.options.inputs().into_iter().zip(&stage.sources) {
        let output = composer.draft.output(source)?;
        let request = Request::of(&input.0, &output.shape.schema)?;
        if input.0.collect.is_some() && input.0.partition.is_none() {
            composer.run_sequentially("its input is collected");
        }
        if inputs.is_empty() || !stage.options.follows_main_input() {
            rejects_of_inputs.push(output.rejects_of);
        }
        inputs.push((source.text.clone(), output.port));
        streams.push(composer.stream(Flow { from: output.port, request, route: None }, output.shape));
    }
    // A failed run still writes its rejects, so a stream with any other row in it must not pass for them.
    if rejects_of_inputs.iter().all(|stages| !stages.is_empty()) {
        composer.rejects_of = rejects_of_inputs.into_iter().flatten().collect();
    }
    let (name, kind, place) = (stage.name.text.clone(), stage.kind.to_owned(), stage.name.place.clone());
    let max_rejects = stage.common.max_rejects;
    composer.draft.stages.push(PlannedStage {
        name,
        kind,
        place,
        inputs,
        outputs: Vec::new(),
        max_rejects,
        node_dependence: None,
    });
    stage.options.compose(streams, &mut composer)?;
    composer.move_to_files()?;

    if composer.draft.deferred.len() > deferred_before && !composer.has_steps() {
        return Ok(());
    }
    composer.check_outputs()?;
    let StageComposer { draft, published, .. } = composer;
    if let Some(planned) = draft.stages.last_mut() {
        planned.outputs = published.iter().map(|output| (output.name.clone(), output.port)).collect();
    }
    draft.published.insert(stage.name.text.clone(), published);
    Ok(())
}

impl StageComposer<'_> {
    pub fn stream(&mut self, flow: Flow, shape: Shape) -> Stream {
        self.flows.push(flow);
        Stream { handle: self.flows.len() - 1, shape }
    }

    pub fn warn(&mut self, warning: Error) {
        let name = &self.around.stage.name;
        self.draft.warnings.push(warning.at(name.place.clone()).in_stage(name));
    }

    fn check_outputs(&mut self) -> Result<()> {
        let stage = self.around.stage;
        // Such names are kept for the columns that steps pass between themselves.
        if let Some(name) =
            self.published.iter().flat_map(|output| output.shape.schema.names()).find(|name| name.starts_with(' '))
        {
            return Err(
                Error::invalid(format!("the name of the column `{name}` starts with a blank")).help("remove the blank")
            );
        }
        if !matches!(stage.common.max_rejects, MaxRejects::NotAll | MaxRejects::All) && !self.is_connected(REJECTS) {
            return Err(Error::invalid("`max_rejects` is set, but nothing reads the rejects")
                .help(format!("add a stage with `input: {}.rejects`, so that they are kept", stage.name)));
        }
        if !self.published.is_empty() && self.around.connected.is_empty() && !stage.options.may_go_unread() {
            self.warn(
                Error::invalid("nothing reads this stage").help("name it as another stage's `input`, or remove it"),
            );
        }
        Ok(())
    }
}

impl Composer for StageComposer<'_> {
    fn stage_name(&self) -> &str {
        &self.around.stage.name
    }

    fn rules(&self) -> Rules {
        self.around.job.rules
    }

    fn parameters(&self) -> &[Parameter] {
        &self.around.stage.environment.parameters
    }

    fn functions(&self) -> &[tutti_expr::UserFunction] {
        &self.around.stage.environment.functions
    }

    fn catalogue(&self) -> &dyn Catalogue {
        &self.finder
    }

    fn is_connected(&self, output: &str) -> bool {
        self.around.connected.contains(&output)
    }

    fn per_partition(&self) -> bool {
        self.around.stage.common.per_partition
    }

    fn depends_on_nodes(&mut self, how: &str) {
        let is_spread = self.per_partition() && self.sequential.is_none();
        if let Some(stage) = self.draft.stages.last_mut().filter(|_| is_spread) {
            stage.node_dependence.get_or_insert_with(|| how.to_owned());
        }
    }

    fn partitions(&self) -> usize {
        self.nodes.len()
    }

    fn memory(&self) -> u64 {
        self.around.settings.memory
    }

    fn run_sequentially(&mut self, reason: &str) {
        self.nodes.truncate(1);
        self.sequential.get_or_insert_with(|| reason.to_owned());
    }

    fn run_in_partitions(&mut self, count: usize) {
        self.nodes = self.nodes.iter().copied().cycle().take(count).collect();
    }

    fn placements(
        &mut self,
        target: &Target,
        extend: Option<&StoredSet>,
        disk_pool: Option<&Text>,
    ) -> Result<Vec<Placement>> {
        self.place_segments(target, extend, disk_pool)
    }

    fn arrange(&mut self, stream: Stream, need: Need) -> Result<Stream> {
        match need {
            Need::Rows => self.route(stream, &Spread::Anywhere),
            Need::Grouped(keys) => self.route(stream, &Spread::Grouped(keys)),
            Need::Entire { in_order } => self.broadcast(stream, in_order),
            Need::Sorted(keys) => self.sort(stream, &[], keys),
            Need::InOrder { partition_by, order_by } => self.put_in_order(stream, &partition_by, order_by),
        }
    }

    fn pair(&mut self, streams: [Stream; 2], keys: [&[Column]; 2]) -> Result<[Stream; 2]> {
        self.route_pair(streams, keys)
    }

    fn is_partitioned_by_hand(&self, stream: &Stream) -> bool {
        self.flows[stream.handle].request.is_some()
    }

    fn stays_in_place(&self, stream: &Stream) -> bool {
        self.lines_up(stream) && !self.is_partitioned_by_hand(stream)
    }

    fn note_positions(&mut self, stream: Stream) -> Stream {
        self.number_rows(stream)
    }

    fn uses_of_order(&self) -> Vec<UseOfOrder> {
        let mut uses = Vec::new();
        for reader in &self.around.job.stages {
            for (link, source) in reader.options.inputs().into_iter().map(|input| &input.0).zip(&reader.sources) {
                if crate::split_output(source) == (self.stage_name(), tutti_stages::MAIN) {
                    let is_planned = link.partition.is_none() && link.collect.is_none() && !reader.common.per_partition;
                    uses.push(if is_planned { reader.options.use_of_order() } else { UseOfOrder::Observes });
                }
            }
        }
        uses
    }

    fn add(&mut self, step: Box<dyn Step>, inputs: Vec<Stream>, outputs: Vec<Shape>) -> Vec<Stream> {
        let (number, mut links) = (self.draft.steps.len(), Vec::new());
        for (index, input) in inputs.into_iter().enumerate() {
            let Flow { from, route, .. } = self.flows[input.handle].clone();
            let (route, reason) = route.unwrap_or_else(|| self.plain_route(&input).0);
            let to = Port { step: number, index };
            links.push(self.draft.links.len());
            self.draft.links.push(Link {
                from,
                to,
                schema: input.shape.schema,
                route,
                reason,
                buffered: false,
                memory: 0,
            });
        }
        self.draft.steps.push(DraftStep {
            step,
            stage: self.draft.stages.len() - 1,
            reason: self.sequential.as_ref().map(|reason| format!("on one node: {reason}")),
            nodes: self.nodes.clone(),
            inputs: links,
            outputs: outputs.clone(),
            combinable: self.around.settings.combine && self.around.stage.common.combine != Some(false),
            is_inserted: false,
        });
        let flow = |index| Flow { from: Port { step: number, index }, request: None, route: None };
        outputs.into_iter().enumerate().map(|(index, shape)| self.stream(flow(index), shape)).collect()
    }

    fn add_beside(
        &mut self,
        target: &Target,
        step: Box<dyn Step>,
        inputs: Vec<Stream>,
        outputs: Vec<Shape>,
    ) -> Result<Vec<Stream>> {
        let node = self.node_on(&[self.writing_host(target)], self.nodes[0], 0, &target.name)?;
        let own = std::mem::replace(&mut self.nodes, vec![node]);
        let streams = self.add(step, inputs, outputs);
        self.nodes = own;
        Ok(streams)
    }

    fn has_steps(&self) -> bool {
        self.draft.steps.len() > self.first_step
    }

    fn because(&mut self, reason: String) {
        if let Some(step) = self.draft.steps.last_mut() {
            step.reason = Some(step.reason.take().map_or(reason.clone(), |earlier| format!("{reason}; {earlier}")));
        }
    }

    fn publish(&mut self, output: &str, stream: Stream) {
        let port = self.flows[stream.handle].from;
        self.published.push(Published {
            name: output.to_owned(),
            port,
            shape: stream.shape,
            rejects_of: self.rejects_of.clone(),
        });
    }

    fn reads(&mut self, source: Source) -> Result<()> {
        let is_same_pipe =
            |other: &Source| other.path == source.path && source.path != std::path::Path::new("/dev/null");
        if source.stamp.is_none()
            && let Some((_, stage)) = self.draft.sources.iter().find(|(other, _)| is_same_pipe(other))
        {
            let other = &self.draft.stages[*stage].name;
            return Err(Error::invalid(format!(
                "`{other}` reads {} too, and each would get only some of its rows",
                source.name
            ))
            .help(format!("read a pipe once; any number of stages can have `input: {other}`")));
        }
        let host = self.place_reader(&source)?;
        self.draft.source_hosts.push(host);
        self.draft.sources.push((source, self.draft.stages.len() - 1));
        Ok(())
    }

    fn reads_set(&mut self, set: &StoredSet) -> Result<()> {
        self.run_in_partitions(set.descriptor.partitions());
        self.place_set_readers(set)
    }

    fn shares_with_conductor(&mut self, path: &std::path::Path) -> Result<()> {
        self.place_with_conductor(&path.to_string_lossy())
    }

    fn writes(&mut self, target: Target, named_at: &Text) -> Result<()> {
        let is_shared = target.path == std::path::Path::new("/dev/null") || target.path.as_os_str().is_empty();
        let is_same = |other: &Target| other.path == target.path && self.sees(&other.host, &target);
        if let Some(other) = self.draft.targets.iter().find(|other| !is_shared && is_same(&other.target)) {
            let message = format!("`{}` writes {} too", self.draft.stages[other.stage].name, target.name);
            return Err(named_at.error(message).help("give each stage a file of its own"));
        }
        self.place_writer(&target)?;
        self.draft.targets.push(PlannedTarget {
            target,
            stage: self.draft.stages.len() - 1,
            rejects_of: self.rejects_of.clone(),
        });
        Ok(())
    }

    fn tables_read(&mut self) -> &mut Vec<(Connection, Mentions)> {
        &mut self.draft.tables_read
    }

    fn targets(&self) -> Vec<&Target> {
        self.draft.targets.iter().map(|planned| &planned.target).collect()
    }

    fn defer(&mut self, problem: Error) -> Result<()> {
        if !self.around.settings.deferring {
            return Err(problem);
        }
        self.draft.deferred.push(problem.in_stage(&self.around.stage.name));
        Ok(())
    }
}
