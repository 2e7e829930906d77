//! Taking up the checkpoints of a run that did not finish, if this run is the same work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tutti_record::{Error, Result, secrets};
use tutti_score::sequence::{Action, Sequence};

use super::child::what_it_wrote;
use super::turn::{Checkpoint, Turn};
use super::{fallbacks, passes};
use crate::history::{Filter, Mode, RunStatus, json};
use crate::operations::Controller;

/// No turn has this name.
const HEADING: &str = "#run";

/// What the command line says about checkpoints.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resuming {
    pub fresh: bool,
    /// Even where that is in doubt.
    pub resume: bool,
    /// Activities that count as done.
    pub skip: Vec<String>,
}

/// The last run that wrote checkpoints.
#[derive(Serialize, Deserialize)]
struct Heading {
    run: u64,
    /// Outside a project, its file and directory, since a name alone could be anyone's.
    origin: String,
    /// Masked, so that a new password changes nothing.
    parameters: BTreeMap<String, String>,
}

fn read<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let unreadable =
        |error| Error::failed(format!("a checkpoint cannot be read: {error}")).help("`--fresh` forgets them all");
    serde_json::from_str(text).map_err(unreadable)
}

/// The checkpoints that count, by turn, and the run that left them. The history lets no other run have them now.
pub(super) fn take_up(
    sequence: &Sequence,
    controller: &Controller,
    origin: &str,
) -> Result<(BTreeMap<String, Checkpoint>, Option<u64>)> {
    let resuming = &controller.start.resuming;
    let can_skip =
        sequence.activities.iter().filter(|own| !matches!(own.action, Action::Loop(_) | Action::Terminate(_)));
    let names: Vec<&str> = can_skip.map(|own| own.name.as_str()).collect();
    if let Some(name) = resuming.skip.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(Error::unknown("activity to skip", name, names));
    }
    let (operations, instance) = (&controller.operations, controller.run.instance());
    let earlier = operations.list(&Filter { before: Some(controller.run.id), ..Filter::of(&instance) }, 16)?;
    let is_reset = earlier.iter().find(|run| run.mode != Mode::Validate).is_some_and(|run| run.mode == Mode::Reset);
    // DataStage resets only the sequence that it is asked to.
    if resuming.fresh || (is_reset && !sequence.is_classic()) {
        forget_inner_sequences(controller)?;
    }
    if !sequence.has_checkpoints {
        return Ok(Default::default());
    }
    let mut stored = operations.checkpoints(&instance)?;
    let heading = stored.remove(HEADING).filter(|_| !resuming.fresh).map(|text| read::<Heading>(&text)).transpose()?;
    if resuming.fresh {
        operations.clear_checkpoints(&instance)?;
        stored.clear();
    }
    let mut checkpoints =
        stored.into_iter().map(|(turn, text)| Ok((turn, read(&text)?))).collect::<Result<BTreeMap<_, _>>>()?;
    checkpoints.retain(|_, own| !matches!(own, Checkpoint::Reopened));
    let parameters = sequence.parameters.iter().map(|own| (own.name.clone(), secrets::mask(&own.value).into_owned()));
    let own = Heading { run: controller.run.id, origin: origin.to_owned(), parameters: parameters.collect() };
    let heading = heading.filter(|_| !checkpoints.is_empty());
    if let Some(heading) = heading.as_ref().filter(|_| !resuming.resume) {
        heading.check_is_same_work(&own, sequence, controller, &checkpoints)?;
    }
    operations.set_checkpoint(&instance, HEADING, &json(&own))?;
    if !sequence.is_classic() {
        fallbacks::settle(sequence, &mut checkpoints, |checkpoint| has_worked(checkpoint, controller))?;
    }
    for end in passes::reopen(sequence, &mut checkpoints) {
        operations.set_checkpoint(&instance, &end, &json(&Checkpoint::Reopened))?;
    }
    Ok((checkpoints, heading.map(|heading| heading.run)))
}

/// Whether its turn has succeeded, may still do so, or wrote rows before it failed.
fn has_worked(checkpoint: &Checkpoint, Controller { operations, .. }: &Controller) -> Result<bool> {
    let failed = match checkpoint {
        Checkpoint::Succeeded(_) => return Ok(true),
        Checkpoint::Started { key } => match operations.run_with_key(key)? {
            Some(run) if !matches!(run.status, RunStatus::Failed | RunStatus::Stopped) => return Ok(true),
            run => run.map(|run| run.id),
        },
        Checkpoint::Failed { ending, .. } => ending.run,
        Checkpoint::Reopened => None,
    };
    let report = failed.map(|run| operations.look(run, i64::MAX as u64)).transpose()?.and_then(|seen| seen.report);
    Ok(report.is_some_and(|report| what_it_wrote(&report).is_some()))
}

/// What they had done may be undone by a run from the beginning, so they must not skip it.
fn forget_inner_sequences(Controller { run, operations, .. }: &Controller) -> Result<()> {
    let mut others = operations.latest(&run.project, None)?;
    others.retain(|other| other.is_sequence && other.status.is_final());
    let mut outer = vec![run.instance()];
    while let Some(name) = outer.pop().map(|instance| instance.to_string()) {
        for inner in others.extract_if(.., |other| other.controller.as_ref() == Some(&name)) {
            operations.clear_checkpoints(&inner.instance())?;
            outer.push(inner.instance());
        }
    }
    Ok(())
}

impl Heading {
    fn check_is_same_work(
        &self,
        own: &Self,
        sequence: &Sequence,
        controller: &Controller,
        checkpoints: &BTreeMap<String, Checkpoint>,
    ) -> Result<()> {
        let (run, otherwise) = (self.run, "`--fresh` starts from the beginning, and `--resume` goes on all the same");
        if self.origin != own.origin {
            let error =
                Error::failed(format!("run {run}, which did not finish, had the same name but was {}", self.origin));
            return Err(error.help(format!("an `--invocation` keeps the two apart; {otherwise}")));
        } else if sequence.is_classic() {
            return Ok(());
        }
        for (turn, checkpoint) in checkpoints {
            let Some(activity) = Turn::named(turn, sequence).map(|turn| &sequence.activities[turn.activity]) else {
                continue;
            };
            let was = |name: &String| self.parameters.get(name).filter(|was| own.parameters.get(name) != Some(was));
            let Some((name, was)) = activity.parameters.iter().find_map(|name| Some((name, was(name)?))) else {
                continue;
            };
            let is_done = match checkpoint {
                Checkpoint::Started { key } => controller
                    .operations
                    .run_with_key(key)?
                    .is_some_and(|run| !matches!(run.status, RunStatus::Failed | RunStatus::Stopped)),
                Checkpoint::Succeeded(_) => true,
                Checkpoint::Failed { .. } | Checkpoint::Reopened => false,
            };
            if is_done {
                let error = Error::failed(format!(
                    "run {run} did not finish, and did `{}` when `{name}` was `{was}`",
                    activity.name
                ));
                return Err(error.help(format!("`-p {name}={was}` finishes that run; {otherwise}")));
            }
        }
        Ok(())
    }
}
