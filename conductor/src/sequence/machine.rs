//! What a sequence does next. It has no I/O: it is told how turns end, and says which begin.
//!
//! An activity has at most one turn in each pass of its loops, whatever the order in which others end. So a turn has the
//! same name in every run, and a run resumes by starting from the beginning and giving each turn its checkpoint.

use std::collections::{BTreeMap, BTreeSet};

use tutti_record::{Error, ErrorKind};
use tutti_score::sequence::{Action, Join, On, OnFailure, Passes, Sequence, Values};

use super::passes::is_in_finished_pass;
use super::turn::{Checkpoint, Ending, Order, Outcome, Turn};

pub enum Command {
    Begin(Order),
    /// Nothing more will begin, so no file is worth waiting for.
    EndWaits,
    StopAll,
}

/// The triggers that have fired for a turn.
#[derive(Default)]
struct Arrivals {
    /// By their places in the activity's `after`. One that leaves a loop can fire in each pass.
    triggers: BTreeSet<usize>,
    follows_failure: bool,
}

pub struct Machine<'a> {
    sequence: &'a Sequence,
    /// By the name of the turn.
    earlier: BTreeMap<String, Checkpoint>,
    arrivals: BTreeMap<Turn, Arrivals>,
    /// Each with whether it follows a failure that fails the run.
    running: BTreeMap<Turn, bool>,
    loops: BTreeMap<Turn, (Passes, bool)>,
    /// By activity and pass.
    values: Vec<BTreeMap<Vec<u64>, Values>>,
    exceptions: u64,
    is_abandoning: bool,
    /// The first cause.
    failure: Option<Error>,
    commands: Vec<Command>,
}

impl<'a> Machine<'a> {
    pub fn new(sequence: &'a Sequence, earlier: BTreeMap<String, Checkpoint>) -> Self {
        let (arrivals, running, loops, exceptions, is_abandoning, failure, commands) = Default::default();
        let values = vec![BTreeMap::new(); sequence.activities.len()];
        let mut machine =
            Self { sequence, earlier, arrivals, running, loops, values, exceptions, is_abandoning, failure, commands };
        for (activity, own) in sequence.activities.iter().enumerate() {
            if own.after.is_empty() && !sequence.is_in_handler(activity) {
                machine.begin(Turn { activity, pass: Vec::new() }, false, Values::new());
            }
        }
        machine
    }

    pub fn take_commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.commands)
    }

    pub fn is_over(&self) -> bool {
        self.running.is_empty()
    }

    pub fn jobs_running(&self) -> usize {
        let is_job = |turn: &&Turn| matches!(self.sequence.activities[turn.activity].action, Action::Job(_));
        self.running.keys().filter(is_job).count()
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Whether the run leaves nothing for the next to resume.
    pub fn is_complete(&self) -> bool {
        self.failure.is_none() && self.exceptions == 0
    }

    /// The activities that had some of their triggers, but never all.
    pub fn stalled(&self) -> BTreeSet<usize> {
        let is_short = |(turn, arrivals): &(&Turn, &Arrivals)| arrivals.triggers.len() < self.awaited(turn.activity);
        self.arrivals.iter().filter(is_short).map(|(turn, _)| turn.activity).collect()
    }

    pub fn stop(&mut self, request: Error) {
        self.failure = Some(request);
        self.abandon(Command::StopAll);
    }

    /// `conditions` says, for each of the activity's `next`, whether its `when` holds.
    pub fn end(&mut self, turn: Turn, ending: Ending, conditions: &[bool]) {
        let Some(follows_failure) = self.running.remove(&turn) else { return };
        let activity = &self.sequence.activities[turn.activity];
        self.values[turn.activity].insert(turn.pass.clone(), ending.values.clone());
        match (&activity.action, ending.outcome) {
            _ if self.is_abandoning => {}
            (Action::Terminate(options), _) => {
                let error = ending.error.unwrap_or_else(|| Error::failed("the sequence was terminated"));
                self.failure.get_or_insert(error.in_stage(&activity.name));
                self.abandon(if options.let_finish { Command::EndWaits } else { Command::StopAll });
            }
            (_, Outcome::Failed | Outcome::Stopped | Outcome::Running) => {
                self.fail(turn, ending, conditions, follows_failure)
            }
            (Action::Loop(_), _) => {
                self.loops.insert(turn.clone(), (ending.passes.unwrap_or(Passes::List(Vec::new())), follows_failure));
                self.begin_pass(turn, 0);
            }
            (Action::EndLoop(_), _) => {
                if let (Some(start), Some((last, outer))) = (activity.partner, turn.pass.split_last()) {
                    self.begin_pass(Turn { activity: start, pass: outer.to_vec() }, last + 1);
                }
            }
            (_, outcome) => self.fire(&turn, outcome, conditions, follows_failure),
        }
    }

    fn fail(&mut self, turn: Turn, ending: Ending, conditions: &[bool], follows_failure: bool) {
        let activity = &self.sequence.activities[turn.activity];
        let error = ending.error.unwrap_or_else(|| Error::failed("the activity failed"));
        let error = error.with_kind(ErrorKind::Failed).in_stage(&activity.name);
        let has_triggers = !matches!(activity.action, Action::Loop(_) | Action::EndLoop(_));
        let handler = self.sequence.handler().filter(|_| !self.sequence.is_in_handler(turn.activity));
        match activity.on_failure {
            OnFailure::Continue if !ending.is_exception => {
                return self.fire(&turn, Outcome::Failed, conditions, follows_failure);
            }
            OnFailure::Raise if handler.is_some() => {}
            OnFailure::Continue if handler.is_some() && self.sequence.is_classic() => {}
            OnFailure::Raise | OnFailure::Continue if handler.is_none() => {
                self.failure.get_or_insert(error);
                return self.abandon(Command::EndWaits);
            }
            _ => {
                self.failure.get_or_insert_with(|| error.clone());
                if has_triggers {
                    self.fire(&turn, Outcome::Failed, conditions, true);
                }
            }
        }
        if let Some(handler) = handler {
            let number = if ending.is_exception { "-1" } else { "1" };
            let given = [("source", activity.name.as_str()), ("number", number), ("message", &error.message)];
            self.exceptions += 1;
            let turn = Turn { activity: handler, pass: vec![self.exceptions - 1] };
            self.begin(turn, true, given.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
        }
    }

    fn abandon(&mut self, command: Command) {
        self.is_abandoning = true;
        self.commands.push(command);
    }

    fn begin_pass(&mut self, start: Turn, number: u64) {
        let Some((passes, follows_failure)) = self.loops.get(&start) else { return };
        let (follows_failure, mut from) = (*follows_failure, start.clone());
        if let Some(value) = passes.value(number) {
            from.pass.push(number);
            let values = [("value".into(), value), ("pass".into(), (number + 1).to_string())];
            self.values[start.activity].insert(from.pass.clone(), values.into());
        } else {
            self.loops.remove(&start);
            from.activity = self.sequence.activities[start.activity].partner.unwrap_or(start.activity);
        }
        for &target in &self.sequence.activities[from.activity].next {
            self.arrive(target, &from.pass, follows_failure);
        }
    }

    fn fire(&mut self, turn: &Turn, outcome: Outcome, conditions: &[bool], follows_failure: bool) {
        let activities = &self.sequence.activities;
        let next = activities[turn.activity].next.iter().zip(conditions).filter(|(_, holds)| **holds);
        let triggers: Vec<_> = next.map(|(&target, _)| (target, &activities[target.0].after[target.1])).collect();
        let fits = |on: On| on != On::Otherwise && outcome.may_fire(on);
        let has_chosen = triggers.iter().any(|(_, own)| fits(own.on) && (own.on != On::Always || own.when.is_some()));
        for (target, trigger) in triggers {
            if fits(trigger.on) || (trigger.on == On::Otherwise && !has_chosen) {
                self.arrive(target, &turn.pass, follows_failure);
            }
        }
    }

    fn awaited(&self, activity: usize) -> usize {
        let activity = &self.sequence.activities[activity];
        if activity.join == Join::Any { 1 } else { activity.after.len() }
    }

    fn arrive(&mut self, (activity, trigger): (usize, usize), pass: &[u64], follows_failure: bool) {
        let depth = self.sequence.activities[activity].loops.len().min(pass.len());
        let (turn, awaited) = (Turn { activity, pass: pass[..depth].to_vec() }, self.awaited(activity));
        let arrivals = self.arrivals.entry(turn.clone()).or_default();
        let is_new = arrivals.triggers.insert(trigger);
        arrivals.follows_failure |= follows_failure;
        if is_new && arrivals.triggers.len() == awaited {
            let follows_failure = arrivals.follows_failure;
            self.begin(turn, follows_failure, Values::new());
        }
    }

    fn begin(&mut self, turn: Turn, follows_failure: bool, given: Values) {
        let (sequence, activity) = (self.sequence, &self.sequence.activities[turn.activity]);
        let is_worth_recording = match activity.action {
            Action::Condition(_) | Action::Sequencer(_) | Action::Terminate(_) => false,
            // What answers a failure must answer the next one too, but rows must not be loaded again.
            Action::Job(_) | Action::Loop(_) => true,
            _ => !follows_failure,
        };
        let is_recorded = is_worth_recording
            && sequence.has_checkpoints
            && !sequence.is_in_handler(turn.activity)
            && (activity.has_checkpoint || !turn.pass.is_empty());
        let counts = is_recorded && (activity.has_checkpoint || is_in_finished_pass(&turn, sequence, &self.earlier));
        let earlier = self.earlier.get(&turn.name(sequence)).filter(|_| counts).cloned();
        let known = activity.reads.iter().map(|&other| (other, self.values_for(&turn, other))).collect();
        self.running.insert(turn.clone(), follows_failure);
        self.commands.push(Command::Begin(Order { turn, is_recorded, earlier, known, given }));
    }

    /// Those of the reader's own pass, in the loops that the two share. In BASIC a value lasts into later passes.
    fn values_for(&self, reader: &Turn, other: usize) -> Values {
        let activities = &self.sequence.activities;
        let theirs = activities[other].loops.iter().chain([&other]);
        let shared =
            activities[reader.activity].loops.iter().zip(theirs).take_while(|(own, theirs)| own == theirs).count();
        let pass = &reader.pass[..shared];
        let latest = self.values[other].range(..[pass, &[u64::MAX]].concat()).next_back();
        let found = latest.filter(|(own, _)| self.sequence.is_classic() || own.starts_with(pass));
        found.map(|(_, values)| values.clone()).unwrap_or_default()
    }
}
