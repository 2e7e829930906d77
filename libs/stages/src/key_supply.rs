//! Handing out surrogate keys, for every stage that does.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::KeyState;
use tutti_connectors::database::Session;
use tutti_record::keys::canonical;
use tutti_record::{Error, Result, Text, Type};

use crate::database::{KeyQuery, KeySequence, Sequence, StartQuery};
use crate::{Composer, Counting, Resource, Use};

/// Reservations start at this size and double, so that a long run seldom waits for the disk.
const FIRST_RESERVATION: u64 = 1000;
const LARGEST_RESERVATION: u64 = 1 << 20;
/// From a database sequence. Those that are left over are a gap.
const KEYS_AT_ONCE: usize = 256;

/// The options are as in `surrogate_key`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeySource {
    /// The file that remembers which keys are taken.
    pub state: Option<Text>,
    /// Or a database sequence.
    pub sequence: Option<KeySequence>,
    /// A query for the greatest key in use.
    pub after: Option<KeyQuery>,
    /// Makes the state or sequence if it does not exist.
    #[serde(default)]
    pub create: bool,
    /// The least key to hand out.
    pub start: Option<u64>,
}

impl KeySource {
    pub fn uses(&self) -> Vec<Use> {
        let state = self.state.iter().map(|state| Use::writes(Resource::KeyState, state));
        let database = self.sequence.iter().map(KeySequence::uses).chain(self.after.iter().map(KeyQuery::uses));
        state.chain(database).collect()
    }

    pub fn plan(&self, composer: &mut dyn Composer) -> Result<KeyPlan> {
        if self.state.is_none() && self.sequence.is_none() {
            if self.after.is_none() {
                return Err(Error::invalid("the key `state` is missing").help("add `state:`, `sequence:` or `after:`"));
            }
            composer.run_sequentially("one counter gives the keys");
        }
        self.plan_or_count(composer)
    }

    /// With no state or sequence, the keys count up from `start`. That is only for a step with one partition.
    pub fn plan_or_count(&self, composer: &mut dyn Composer) -> Result<KeyPlan> {
        let source = self.source(composer)?;
        if self.start.is_some_and(|start| start == 0 || i64::try_from(start).is_err()) {
            return Err(Error::invalid(format!("`start` must be from 1 to {}", i64::MAX)));
        }
        let after = self.after.as_ref().map(|after| after.plan(composer)).transpose()?;
        Ok(KeyPlan { source, after, create: self.create, start: self.start.unwrap_or(1), greatest_in_use: 0 })
    }

    fn source(&self, composer: &mut dyn Composer) -> Result<Source> {
        match (&self.state, &self.sequence) {
            (Some(name), None) => {
                let at_state = |error: Error| error.at(name.place.clone());
                let (state, exists) = composer.catalogue().key_state(name).map_err(at_state)?;
                if !exists && !self.create {
                    composer.defer(at_state(state.missing()))?;
                }
                Ok(Source::State(state))
            }
            (None, Some(_)) if !self.create && (self.after.is_some() || self.start.is_some()) => {
                Err(Error::invalid("`start` and `after` only say where a new `sequence` begins")
                    .help("set `create: true`"))
            }
            (None, Some(sequence)) => sequence.plan(composer).map(Source::Sequence),
            (None, None) => Ok(Source::Counter),
            (Some(name), Some(_)) => Err(name.error("give `state` or `sequence`, not both")),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Source {
    State(KeyState),
    Sequence(Sequence),
    Counter,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeyPlan {
    source: Source,
    after: Option<StartQuery>,
    create: bool,
    start: u64,
    greatest_in_use: i64,
}

impl KeyPlan {
    pub fn describe(&self) -> String {
        match &self.source {
            Source::State(state) => state.name.clone(),
            Source::Sequence(sequence) => sequence.describe(),
            Source::Counter => "a counter that starts after a query's result".into(),
        }
    }

    /// `None` if a state or a sequence reserves the keys.
    pub fn counting(&self) -> Option<Counting> {
        let after = self.after.as_ref().map(StartQuery::describe).unwrap_or_default();
        let tables = self.after.as_ref().map(StartQuery::tables).unwrap_or_default();
        matches!(self.source, Source::Counter).then_some(Counting { after, tables, input: None, output: None })
    }

    /// Keeps clear of some keys that are in use. A sequence that exists is not ours to raise, so it is only checked.
    pub fn start_after(&mut self, in_use: &ArrayRef) -> Result<()> {
        let keys = canonical(in_use, &Type::Decimal { precision: 38, scale: 0 })?;
        let greatest = keys.as_primitive::<Decimal128Type>().iter().flatten().max().unwrap_or(0);
        self.greatest_in_use = self.greatest_in_use.max(greatest.clamp(0, i64::MAX.into()) as i64);
        Ok(())
    }

    /// Makes or raises the source.
    pub fn open(&self) -> Result<KeySupply> {
        let after = self.after.as_ref().map_or(Ok(1), StartQuery::first_key)?;
        let start = self.start.max(after).max(self.greatest_in_use as u64 + 1);
        let (mut session, mut reserved) = (None, 0..0);
        match &self.source {
            Source::State(state) => {
                if self.create {
                    state.create_from(start)?;
                }
                state.raise_to(start)?;
            }
            Source::Sequence(sequence) => session = Some(sequence.open(self.create.then_some(start))?),
            Source::Counter => reserved = start..1 << 63,
        }
        let (source, drawn, greatest_in_use) = (self.source.clone(), Default::default(), self.greatest_in_use);
        Ok(KeySupply { source, session, reserved, reservation: FIRST_RESERVATION, drawn, greatest_in_use })
    }
}

pub struct KeySupply {
    source: Source,
    session: Option<Session>,
    reserved: Range<u64>,
    reservation: u64,
    /// From a sequence, which cannot take keys back.
    drawn: std::vec::IntoIter<i64>,
    greatest_in_use: i64,
}

impl KeySupply {
    /// The next of about `expected` keys.
    #[inline]
    pub fn take(&mut self, expected: usize) -> Result<i64> {
        loop {
            if let Some(key) = self.reserved.next().map(|key| key as i64).or_else(|| self.drawn.next()) {
                return Ok(key);
            }
            match (&self.source, &mut self.session) {
                (Source::State(state), _) => {
                    self.reserved = state.reserve(self.reservation)?;
                    self.reservation = (2 * self.reservation).min(LARGEST_RESERVATION);
                }
                (Source::Sequence(sequence), Some(session)) => {
                    let (keys, greatest) = (sequence.take(session, expected)?, self.greatest_in_use);
                    if let Some(key) = keys.iter().find(|key| (1..=greatest).contains(*key)) {
                        let name = sequence.describe();
                        return Err(Error::failed(format!(
                            "{name} gave the key {key}, but keys up to {greatest} are in use"
                        ))
                        .help(format!("restart the sequence above {greatest}")));
                    }
                    self.drawn = keys.into_iter();
                }
                _ => return Err(Error::failed("there are no keys left below 2^63")),
            }
        }
    }

    /// The next key, where nobody knows how many will follow.
    pub fn take_unforeseen(&mut self) -> Result<i64> {
        self.take(KEYS_AT_ONCE)
    }

    /// Gives back the keys that were reserved and not taken.
    pub fn close(&mut self) -> Result<()> {
        match &self.source {
            Source::State(state) if !self.reserved.is_empty() => state.give_back(std::mem::take(&mut self.reserved)),
            _ => Ok(()),
        }
    }
}
