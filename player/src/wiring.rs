//! Turns one player's part of the score into operators and channels.
//!
//! A link becomes a channel for each pair of partitions that it connects, with a partitioner before them if a producer
//! has several and a collector after them if a consumer has several. A channel with both ends here is a plain queue.

use std::collections::HashMap;
use std::sync::Arc;

use tutti_proto::StepCounts;
use tutti_record::spill::{Scratch, SpillQueue};
use tutti_record::{Budget, Error, Result};
use tutti_score::{Link, Partition, Score};
use tutti_stages::{Context, Operator, Out, Step};

use crate::channel::Channel;
use crate::driver::{Driver, Outlet, Task};
use crate::flight::{Network, Topic};
use crate::rejected::Sampler;
use crate::{Upward, exchange};

struct Wiring {
    driver: Driver,
    partition: usize,
    players_by_step: Vec<Vec<usize>>,
    /// The channels from a partition here to a partition here, by link, made by whichever end is wired first.
    local: HashMap<usize, usize>,
}

pub fn wire(score: &Arc<Score>, player: usize, network: Network, upward: Upward) -> Result<Driver> {
    let (part, out) = (&score.players[player], Out::default());
    let (tasks, channels, node) = (Vec::new(), Vec::new(), &score.nodes[part.node]);
    let scratches =
        part.steps.iter().map(|_| ["sort", "buffer"].map(|pool| Scratch::new(node.scratch_for(pool)))).collect();
    let own_spills = vec![0; part.steps.len()];
    let driver = Driver {
        score: score.clone(),
        player,
        tasks,
        may_move: Vec::new(),
        channels,
        scratches,
        own_spills,
        network,
        upward,
        out,
    };
    let mut wiring =
        Wiring { driver, partition: part.partition, players_by_step: score.players_by_step(), local: HashMap::new() };
    for (counted_at, &step) in part.steps.iter().enumerate() {
        wiring.add_step(score, step, counted_at).map_err(|error| error.in_stage(&score.stage_of(step).name))?;
    }
    wiring.driver.network.serve();
    Ok(wiring.driver)
}

impl Wiring {
    fn add_step(&mut self, score: &Score, number: usize, counted_at: usize) -> Result<()> {
        let (step, partition, peers) = (&score.steps[number], self.partition, self.players_by_step[number].clone());
        let task = |operator: Box<dyn Operator>, topic, inputs: Vec<usize>, outputs| Task {
            operator: Some(operator),
            step: number,
            counted_at,
            is_step: topic == Topic::Step(number),
            inputs: inputs.into_iter().map(Some).collect(),
            next_input: 0,
            outputs,
            topic,
            partition,
            peers: peers.clone(),
            sampler: (topic == Topic::Step(number)).then(|| Sampler::new(score, number)),
        };
        let [own_scratch, link_scratch] = self.driver.scratches[counted_at].clone();
        let counters: Arc<dyn tutti_stages::Counters> = Arc::new(self.driver.upward.clone());
        let widths = step.inputs.iter().map(|&link| score.links[link].schema.len());
        let sizes = score.sizes.for_columns(widths.max().unwrap_or(0));
        let context = |inputs, outputs, memory, scratch: &Scratch| Context {
            partition,
            partitions: step.nodes.len(),
            inputs,
            outputs,
            sizes,
            memory,
            scratch: scratch.clone(),
            run: score.run.clone(),
            counters: Some(counters.clone()),
        };

        let mut inputs = Vec::new();
        for (id, link) in step.inputs.iter().map(|&id| (id, &score.links[id])) {
            let mut channels = self.receiving_channels(id, link);
            if channels.len() > 1 {
                let context = context(vec![link.schema.clone(); channels.len()], Vec::new(), 0, &link_scratch);
                let collected = self.channel(link, link.buffered.then_some((link.memory / 2, &link_scratch)));
                let outputs = vec![vec![Outlet::new(collected, link.route.ordered)]];
                let sources = std::mem::replace(&mut channels, vec![collected]);
                self.driver.tasks.push(task(
                    exchange::collector(&link.route, &context)?,
                    Topic::Collector(id),
                    sources,
                    outputs,
                ));
            }
            inputs.extend(channels);
        }

        let (mut outputs, mut partitioners): (Vec<Vec<Outlet>>, _) =
            (step.outputs.iter().map(|_| Vec::new()).collect(), Vec::new());
        for (id, link) in score.links.iter().enumerate().filter(|(_, link)| link.from.step == number) {
            let outlet = |channel| Outlet::new(channel, link.route.ordered);
            let channels = self.sending_channels(id, link);
            if channels.len() == 1 || link.route.partition == Partition::Entire {
                outputs[link.from.index].extend(channels.into_iter().map(outlet));
                continue;
            }
            let context = context(
                vec![link.schema.clone()],
                vec![Some(link.schema.clone()); channels.len()],
                link.memory,
                &link_scratch,
            );
            let (undealt, ports) =
                (self.channel(link, None), channels.into_iter().map(|channel| vec![outlet(channel)]).collect());
            outputs[link.from.index].push(outlet(undealt));
            partitioners.push(task(
                exchange::partitioner(&link.route.partition, &context)?,
                Topic::Partitioner(id),
                vec![undealt],
                ports,
            ));
        }

        let options: Box<dyn Step> = serde_json::from_str(&step.options).map_err(Error::internal)?;
        let schemas = step.inputs.iter().map(|&link| score.links[link].schema.clone()).collect();
        let wanted = step.outputs.iter().map(|output| output.wanted.clone()).collect();
        let operator = options.start(&context(schemas, wanted, step.memory, &own_scratch))?;
        let counts = StepCounts {
            step: number as u32,
            inputs: vec![0; inputs.len()],
            outputs: vec![0; outputs.len()],
            ..Default::default()
        };
        let earlier = &score.players[self.driver.player].steps[..counted_at];
        let place = |&link: &usize| earlier.iter().position(|&step| step == score.links[link].from.step);
        self.driver.upward.meter().add_step(counts, &Vec::from_iter(step.inputs.iter().filter_map(place)));
        self.driver.tasks.push(task(operator, Topic::Step(number), inputs, outputs));
        self.driver.tasks.extend(partitioners);
        Ok(())
    }

    /// A new channel, which may overflow into that much memory and then that scratch space.
    fn channel(&mut self, link: &Link, overflow: Option<(usize, &Scratch)>) -> usize {
        let overflow = overflow.map(|(memory, scratch)| SpillQueue::new(Budget::new(memory), scratch.clone()));
        self.driver.channels.push(Channel::new(&link.schema, overflow));
        self.driver.channels.len() - 1
    }

    /// A channel that ends in this player.
    fn arriving_channel(&mut self, link: &Link) -> usize {
        let consumer =
            self.driver.score.players[self.driver.player].steps.iter().position(|&step| step == link.to.step);
        let [_, scratch] = &self.driver.scratches[consumer.unwrap_or(0)].clone();
        let producers = self.counterparts(link, link.from.step).len();
        let memory = if producers == 1 { link.memory } else { link.memory / 2 / producers };
        self.channel(link, link.buffered.then_some((memory, scratch)))
    }

    /// The partitions of `step`, at the other end of the link, that this one is connected to, each with its player.
    fn counterparts(&self, link: &Link, step: usize) -> Vec<(usize, usize)> {
        let all = self.players_by_step[step].iter().copied().enumerate();
        all.filter(|&(partition, _)| link.route.partition != Partition::Same || partition == self.partition).collect()
    }

    fn local_channel(&mut self, id: usize, link: &Link) -> usize {
        let channel = self.local.get(&id).copied().unwrap_or_else(|| self.arriving_channel(link));
        *self.local.entry(id).or_insert(channel)
    }

    fn receiving_channels(&mut self, id: usize, link: &Link) -> Vec<usize> {
        let producers = self.counterparts(link, link.from.step);
        let channel = |(producer, player)| {
            if player == self.driver.player {
                return self.local_channel(id, link);
            }
            let channel = self.arriving_channel(link);
            self.driver.channels[channel].inbound = Some(self.driver.network.expect(id, producer, player));
            channel
        };
        producers.into_iter().map(channel).collect()
    }

    fn sending_channels(&mut self, id: usize, link: &Link) -> Vec<usize> {
        let consumers = self.counterparts(link, link.to.step);
        let channel = |(_, player)| {
            if player == self.driver.player {
                return self.local_channel(id, link);
            }
            let channel = self.channel(link, None);
            self.driver.channels[channel].outbound = Some(self.driver.network.connect(id, self.partition, player));
            channel
        };
        consumers.into_iter().map(channel).collect()
    }
}
