//! The passes over a complete graph of steps: pruning, buffers, combination and memory.

use tutti_connectors::Hosts;
use tutti_record::{ColumnSet, Error, Result};
use tutti_stages::sort::POSITION;

use super::memory::Shares;
use super::{Draft, Plan, Settings};
use crate::{Collect, Configuration, Link, Output, Partition, PlannedStep, Player, Score};

const MAX_PLAYERS: usize = 4096;

pub(super) fn finish(
    mut draft: Draft,
    configuration: &Configuration,
    hosts: &Hosts,
    settings: &Settings,
) -> Result<Plan> {
    let wanted = prune(&mut draft);
    super::outlook::share(&mut draft, &wanted);
    mark_buffers(&mut draft.links, draft.steps.len());
    let players = combine(&draft);
    if players.len() > MAX_PLAYERS {
        return Err(Error::invalid(format!(
            "the run would start {} players, and the limit is {MAX_PLAYERS}",
            players.len()
        ))
        .help("use fewer nodes, or let operators combine"));
    }
    let shares = Shares::new(&draft, &players, configuration, settings);
    draft.links.iter_mut().for_each(|link| link.memory = shares.of_link(link));

    let mut steps = Vec::new();
    for (step, wanted) in draft.steps.into_iter().zip(wanted) {
        let outputs = step.outputs.iter().zip(wanted);
        steps.push(PlannedStep {
            stage: step.stage,
            options: serde_json::to_string(&step.step)
                .map_err(|cause| Error::failed(format!("cannot write the score: {cause}")))?,
            description: step.step.describe(),
            reason: step.reason,
            nodes: step.nodes,
            inputs: step.inputs,
            outputs: outputs
                .map(|(shape, wanted)| Output {
                    wanted: wanted.map(|wanted| shape.schema.keep(&wanted)),
                    width: shape.schema.len(),
                })
                .collect(),
            memory: shares.of_step(step.step.as_ref()),
        });
    }
    let (run, sizes, nodes) = (settings.run.clone(), settings.sizes, configuration.nodes.clone());
    let Shares { window_bytes, is_short_of_memory, .. } = shares;
    let score = Score {
        run,
        sizes,
        nodes,
        stages: draft.stages,
        steps,
        links: draft.links,
        players,
        window_bytes,
        is_short_of_memory,
    };
    Ok(Plan {
        score,
        sources: draft.sources,
        source_hosts: draft.source_hosts,
        hosts: hosts.clone(),
        targets: draft.targets,
        deferred: draft.deferred,
        warnings: draft.warnings,
    })
}

/// Narrows each link to the columns that are used after it, and returns what is wanted of each step's outputs.
fn prune(draft: &mut Draft) -> Vec<Vec<Option<ColumnSet>>> {
    let mut wanted: Vec<Vec<Option<ColumnSet>>> =
        draft.steps.iter().map(|step| vec![None; step.outputs.len()]).collect();
    for (number, step) in draft.steps.iter().enumerate().rev() {
        for (input, &link) in step.inputs.iter().enumerate() {
            let (link, mut columns) = (&mut draft.links[link], step.step.reads(input, &wanted[number]));
            match &link.route.partition {
                Partition::Hash(keys) => columns.extend(keys.iter().map(|key| key.name.clone())),
                Partition::Modulus(key) => columns.extend([key.name.clone()]),
                Partition::Range(keys) => columns.extend(keys.iter().map(|key| key.column.clone())),
                _ => {}
            }
            if let Collect::SortMerge(keys) | Collect::Ranges(keys, _) = &link.route.collect {
                columns.extend(keys.iter().map(|key| key.column.clone()));
            }
            if let Collect::Ranges(..) = link.route.collect {
                columns.insert(POSITION.into());
            }
            link.schema = link.schema.keep(&columns);
            wanted[link.from.step][link.from.index].get_or_insert_default().extend(link.schema.name_set());
        }
    }
    wanted
}

/// Disjoint sets of steps.
struct Groups(Vec<usize>);

impl Groups {
    fn joined_by<'a>(links: impl Iterator<Item = &'a Link>, steps: usize) -> Self {
        let mut groups = Self((0..steps).collect());
        for link in links {
            let (from, to) = (groups.of(link.from.step), groups.of(link.to.step));
            groups.0[from.max(to)] = from.min(to);
        }
        groups
    }

    /// The first step of the group.
    fn of(&mut self, mut step: usize) -> usize {
        while self.0[step] != step {
            self.0[step] = self.0[self.0[step]];
            step = self.0[step];
        }
        step
    }
}

/// Bounded queues can deadlock only through a consumer that refuses one input while it waits for another, and only if
/// the two are connected some other way: by a loop in the graph, taken without direction, or by a shared producer.
fn mark_buffers(links: &mut [Link], steps: usize) {
    for number in 0..links.len() {
        let link = &links[number];
        let has_sibling = links.iter().any(|other| other.to.step == link.to.step && other.to != link.to);
        let is_on_a_loop = || {
            let mut groups = Groups::joined_by(links.iter().filter(|other| other.to != link.to), steps);
            groups.of(link.from.step) == groups.of(link.to.step)
        };
        let merges = matches!(link.route.collect, Collect::RoundRobin | Collect::Ordered | Collect::SortMerge(_));
        links[number].buffered = merges || (has_sibling && is_on_a_loop());
    }
}

/// Steps with no repartitioning between them share their players.
fn combine(draft: &Draft) -> Vec<Player> {
    let combines = |link: &&Link| {
        let (from, to) = (&draft.steps[link.from.step], &draft.steps[link.to.step]);
        link.route.partition == Partition::Same && from.nodes == to.nodes && from.combinable && to.combinable
    };
    let mut groups = Groups::joined_by(draft.links.iter().filter(combines), draft.steps.len());
    let mut members = vec![Vec::new(); draft.steps.len()];
    (0..draft.steps.len()).for_each(|step| members[groups.of(step)].push(step));
    let mut players = Vec::new();
    for (first, steps) in members.iter().enumerate().filter(|(_, steps)| !steps.is_empty()) {
        let nodes = draft.steps[first].nodes.iter().enumerate();
        players.extend(nodes.map(|(partition, &node)| Player { node, partition, steps: steps.clone() }));
    }
    players
}
