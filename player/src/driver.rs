//! Runs a player's operators on one thread, and owns their back-pressure, counts and timing.
//!
//! The last operator that can move always goes first, so a batch is carried to the end of the player while it is still
//! in cache, and queues stay nearly empty. Only when nothing can move do buffered channels take in what their consumers
//! refuse. That is enough to break every deadlock, since each has such a refusal in it, and it spills no sooner than
//! it must.
//!
//! An operator that could not move is not asked again until it hears or one of its channels changes. Other threads
//! change things unseen, so all are asked again every so often, and before the driver concludes that nothing can move.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use tutti_proto::Log;
use tutti_proto::report::Kind;
use tutti_record::batch::Projection;
use tutti_record::spill::Scratch;
use tutti_record::{Error, Result};
use tutti_score::Score;
use tutti_stages::{Effect, Operator, Out, Severity, Want};

use crate::Upward;
use crate::channel::{Channel, Item};
use crate::flight::{Network, PeerMessage, Topic};
use crate::meter::Doing;
use crate::rejected::Sampler;

pub struct Task {
    /// `None` once it has finished.
    pub operator: Option<Box<dyn Operator>>,
    /// The step that its time and errors belong to, and that step's place in the player's counts.
    pub step: usize,
    pub counted_at: usize,
    /// Whether this is the step's own operator, rather than a partitioner or collector.
    pub is_step: bool,
    /// The channel of each input, until it ends.
    pub inputs: Vec<Option<usize>>,
    /// The input to try first, so that none is starved.
    pub next_input: usize,
    pub outputs: Vec<Vec<Outlet>>,
    pub topic: Topic,
    pub partition: usize,
    /// The player of each of its partitions.
    pub peers: Vec<usize>,
    /// If it is a step's own operator.
    pub sampler: Option<Sampler>,
}

impl Task {
    fn has_room(&self, channels: &[Channel]) -> bool {
        self.outputs.iter().flatten().all(|outlet| channels[outlet.channel].has_room())
    }
}

pub struct Outlet {
    channel: usize,
    ordered: bool,
    /// From the schema that the operator last used to that of the channel.
    projection: Option<(SchemaRef, Projection)>,
}

impl Outlet {
    pub fn new(channel: usize, ordered: bool) -> Self {
        Self { channel, ordered, projection: None }
    }

    fn send(&mut self, item: Item, channel: &mut Channel) -> Result<()> {
        let Item::Rows(batch) = &item else { return channel.send(item) };
        let schema = batch.schema_ref();
        let projection = match self.projection.take().filter(|(known, _)| Arc::ptr_eq(known, schema) || known == schema)
        {
            Some(known) => known,
            None => {
                let positions: std::collections::HashMap<&str, usize> =
                    schema.fields().iter().map(|field| field.name().as_str()).zip(0..).collect();
                let position = |name| {
                    positions
                        .get(name)
                        .copied()
                        .ok_or_else(|| Error::internal(format!("column `{name}` was not produced")))
                };
                (
                    schema.clone(),
                    Projection::of(channel.schema.names().map(position).collect::<Result<_>>()?, &channel.schema),
                )
            }
        };
        channel.send(Item::Rows(self.projection.insert(projection).1.apply(batch)?))
    }
}

pub struct Driver {
    pub score: Arc<Score>,
    pub player: usize,
    /// Each comes after those that feed it.
    pub tasks: Vec<Task>,
    pub may_move: Vec<bool>,
    pub channels: Vec<Channel>,
    /// By place in the counts: the scratch space of the step, and of its links.
    pub scratches: Vec<[Scratch; 2]>,
    /// And what its operator has spilled in files of its own.
    pub own_spills: Vec<u64>,
    pub network: Network,
    pub upward: Upward,
    pub out: Out,
}

/// What an operator is called for.
enum Call {
    Take(usize, Item),
    Work,
    Hear(PeerMessage),
}

impl Driver {
    pub fn run(&mut self) -> Result<()> {
        for (number, task) in self.tasks.iter().enumerate() {
            task.inputs.iter().flatten().for_each(|&channel| self.channels[channel].consumer = Some(number));
            task.outputs.iter().flatten().for_each(|outlet| self.channels[outlet.channel].producer = Some(number));
        }
        let result = self.play();
        for task in self.tasks.iter_mut().filter(|_| result.is_err()) {
            for message in task.operator.iter_mut().flat_map(|operator| operator.last_words()) {
                self.upward.send(Kind::Log(Log { step: Some(task.step as u32), warning: false, topic: None, message }));
            }
        }
        result
    }

    fn play(&mut self) -> Result<()> {
        // Asking them all then costs a move no more than asking this many.
        const ASKED_PER_MOVE: usize = 32;
        while self.tasks.iter().rev().any(|task| task.operator.is_some()) {
            self.may_move.clear();
            self.may_move.resize(self.tasks.len(), true);
            let mut moves = 0;
            while moves <= self.tasks.len() / ASKED_PER_MOVE && self.make_move()? {
                moves += 1;
            }
            if moves == 0 && !self.absorb_any()? {
                self.sleep();
            }
        }
        Ok(())
    }

    /// Delivers the messages that have come, and then tries the tasks from last to first, until one moves.
    fn make_move(&mut self) -> Result<bool> {
        while let Some(message) = self.network.hear() {
            let task = self.tasks.iter().position(|task| task.topic == message.topic);
            let task = task.ok_or_else(|| Error::internal("a message came for an operator that is not here"))?;
            self.may_move[task] = true;
            self.call(task, Call::Hear(message)).map_err(|error| self.blame(task, error))?;
        }
        let mut untried = self.tasks.len();
        while let Some(task) = self.may_move[..untried].iter().rposition(|&may_move| may_move) {
            if self.advance(task).map_err(|error| self.blame(task, error))? {
                return Ok(true);
            }
            (self.may_move[task], untried) = (false, task);
        }
        Ok(false)
    }

    fn sleep(&self) {
        let unfinished = self.tasks.iter().filter(|task| task.operator.is_some());
        let doing = |task: &Task| if task.has_room(&self.channels) { Doing::Starved } else { Doing::Blocked };
        self.upward.meter().fall_asleep(unfinished.map(|task| (task.counted_at, doing(task))));
        std::thread::park();
        self.upward.meter().wake();
    }

    fn absorb_any(&mut self) -> Result<bool> {
        for task in (0..self.tasks.len()).rev() {
            if self.absorb_refused(task).map_err(|error| self.blame(task, error))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn blame(&self, task: usize, mut error: Error) -> Error {
        let mut operators = self.tasks.iter().filter_map(|task| task.operator.as_ref());
        if let Some((batch, row)) = &self.out.culprit
            && let Some(origin) = operators.find_map(|operator| operator.locate(batch, *row))
        {
            (error.origin, error.block) = (Some(origin.place), Some(origin.block));
        }
        error.in_stage(&self.score.stage_of(self.tasks[task].step).name)
    }

    fn advance(&mut self, number: usize) -> Result<bool> {
        let task = &mut self.tasks[number];
        let Some(want) = task.operator.as_ref().map(|operator| operator.wants()) else { return Ok(false) };
        if want == Want::Any && task.inputs.iter().all(Option::is_none) {
            task.operator = None;
            if task.is_step {
                self.upward.meter().finish(task.counted_at);
            }
            return self.carry_out(number, Effect::Close).map(|()| true);
        }
        if !task.has_room(&self.channels) {
            return Ok(false);
        }
        let (first, count) = match want {
            Want::Work => return self.call(number, Call::Work).map(|()| true),
            Want::Peers => return Ok(false),
            Want::Input(input) if task.inputs[input].is_none() => {
                return Err(Error::internal("an ended input is wanted"));
            }
            Want::Input(input) => (input, 1),
            Want::Any => (task.next_input, task.inputs.len()),
        };
        for input in (first..first + count).map(|input| input % task.inputs.len()) {
            if let Some(channel) = task.inputs[input].map(|channel| &mut self.channels[channel])
                && let Some(item) = channel.receive()?
            {
                channel.producer.inspect(|&producer| self.may_move[producer] = true);
                task.next_input = input + 1;
                return self.call(number, Call::Take(input, item)).map(|()| true);
            }
        }
        Ok(false)
    }

    fn absorb_refused(&mut self, number: usize) -> Result<bool> {
        let task = &self.tasks[number];
        let Some(Want::Input(wanted)) = task.operator.as_ref().map(|operator| operator.wants()) else {
            return Ok(false);
        };
        // A consumer that is held up by its own outputs is back-pressure, not a deadlock.
        if !task.has_room(&self.channels) {
            return Ok(false);
        }
        let mut absorbed = false;
        for &channel in task.inputs.iter().flatten().filter(|&&channel| Some(channel) != task.inputs[wanted]) {
            absorbed |= self.channels[channel].absorb()?;
        }
        Ok(absorbed)
    }

    fn call(&mut self, number: usize, call: Call) -> Result<()> {
        let (task, out) = (&mut self.tasks[number], &mut self.out);
        self.upward.meter().turn_to(task.counted_at);
        let operator = task.operator.as_mut().ok_or_else(|| Error::internal("a finished operator was called"))?;
        let mut taken = None;
        match call {
            Call::Take(input, Item::Rows(batch)) => {
                taken = Some((input, batch.num_rows() as u64));
                operator.push(input, batch, out)?;
            }
            Call::Take(input, Item::EndBlock) => operator.end_block(input, out)?,
            Call::Take(input, Item::End) => {
                task.inputs[input] = None;
                operator.end_input(input, out)?;
            }
            Call::Work => operator.work(out)?,
            Call::Hear(message) => operator.hear(message.from, &message.bytes, out)?,
        }

        let (mut effects, tally) = (std::mem::take(&mut out.effects), std::mem::take(&mut out.tally));
        let given: Vec<(usize, usize)> = effects.iter().filter_map(rows_given).collect();
        effects.drain(..).try_for_each(|effect| self.carry_out(number, effect))?;
        self.out.effects = effects;

        let (task, mut meter) = (&self.tasks[number], self.upward.meter());
        meter.settle();
        let counts = &mut meter.counts.steps[task.counted_at];
        let (spilled, own) = (&mut self.own_spills[task.counted_at], task.operator.as_ref());
        *spilled = own.map_or(0, |operator| operator.spilled_bytes()).max(*spilled);
        counts.spilled_bytes =
            *spilled + self.scratches[task.counted_at].iter().map(Scratch::bytes_spilled).sum::<u64>();
        if task.is_step {
            taken.inspect(|&(input, rows)| counts.inputs[input] += rows);
            given.into_iter().for_each(|(port, rows)| counts.outputs[port] += rows as u64);
            counts.read += tally.read;
            counts.written += tally.written;
            counts.filtered += tally.filtered;
            let queued: u64 = self.scratches[task.counted_at].iter().map(Scratch::bytes_queued).sum();
            counts.held_bytes = queued + task.operator.as_ref().map_or(0, |operator| operator.held_bytes()) as u64;
            counts.peak_held_bytes = counts.peak_held_bytes.max(counts.held_bytes);
        }
        Ok(())
    }

    fn carry_out(&mut self, number: usize, effect: Effect) -> Result<()> {
        let (task, channels, may_move) = (&mut self.tasks[number], &mut self.channels, &mut self.may_move);
        let mut send = |outlet: &mut Outlet, item| {
            let channel = &mut channels[outlet.channel];
            channel.consumer.inspect(|&consumer| may_move[consumer] = true);
            outlet.send(item, channel)
        };
        match effect {
            Effect::Rows { port, batch } => {
                if let Some(sample) = task.sampler.as_mut().and_then(|sampler| sampler.of_output(port, &batch)) {
                    self.upward.send(Kind::Rejected(sample));
                }
                let outlets =
                    task.outputs.get_mut(port).ok_or_else(|| Error::internal("rows were given to no output"))?;
                outlets.iter_mut().try_for_each(|outlet| send(outlet, Item::Rows(batch.clone())))?;
            }
            Effect::EndBlock { port } => {
                let ports = task.outputs.iter_mut().enumerate().filter(|&(own, _)| port.is_none_or(|port| port == own));
                let mut outlets = ports.flat_map(|(_, outlets)| outlets).filter(|outlet| outlet.ordered);
                outlets.try_for_each(|outlet| send(outlet, Item::EndBlock))?;
            }
            Effect::Close => {
                let mut outlets = task.outputs.iter_mut().flat_map(std::mem::take);
                outlets.try_for_each(|mut outlet| send(&mut outlet, Item::End))?;
            }
            Effect::Tell { partition, message } => {
                let message = PeerMessage { topic: task.topic, from: task.partition, bytes: message.into() };
                match task.peers[partition] {
                    player if player == self.player => self.network.tell_self(message),
                    player => self.network.tell(player, message),
                }
            }
            Effect::Log { severity, topic, message } => {
                self.upward.send(Kind::Log(Log {
                    step: Some(task.step as u32),
                    warning: severity == Severity::Warning,
                    topic: topic.map(|topic| topic.name().into()),
                    message,
                }));
            }
            Effect::Dropped { schema, batch } => {
                self.upward.meter().counts.steps[task.counted_at].dropped += batch.num_rows() as u64;
                if let Some(sample) = task.sampler.as_mut().and_then(|sampler| sampler.of_rows(&schema, &batch)) {
                    self.upward.send(Kind::Rejected(sample));
                }
            }
            Effect::Staged(commit) => {
                self.upward.send(Kind::Staged(serde_json::to_string(&commit).map_err(Error::internal)?))
            }
        }
        Ok(())
    }
}

fn rows_given(effect: &Effect) -> Option<(usize, usize)> {
    match effect {
        Effect::Rows { port, batch } => Some((*port, batch.num_rows())),
        _ => None,
    }
}
