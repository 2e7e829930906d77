//! Which failures a resumed run leaves as they were, because other work has taken their place.
//!
//! A fallback is a job, command or routine that only the failure leads to. Once one has done its work, a new try that
//! succeeded would do that work a second time. A branch that ends in a `terminate` only reports the failure, and is none.

use std::collections::{BTreeMap, BTreeSet};

use tutti_record::Result;
use tutti_score::sequence::{Action, On, Sequence, Trigger};

use super::turn::{Checkpoint, Turn};

/// The activities that follow `start` by one of its `first` triggers, and then by any that is `later`.
fn reached(
    sequence: &Sequence,
    start: usize,
    first: impl Fn(&Trigger) -> bool,
    later: impl Fn(&Trigger) -> bool,
) -> BTreeSet<usize> {
    let (mut found, mut open) = (BTreeSet::new(), vec![start]);
    while let Some(from) = open.pop() {
        for &(target, index) in &sequence.activities[from].next {
            let trigger = &sequence.activities[target].after[index];
            let is_followed = if from == start { first(trigger) } else { later(trigger) };
            open.extend((is_followed && found.insert(target)).then_some(target));
        }
    }
    found
}

fn fallbacks_of(sequence: &Sequence, activity: usize) -> BTreeSet<usize> {
    let on_success = |trigger: &Trigger| matches!(trigger.on, On::Succeeded | On::Ok | On::Warning);
    let on_failure = |trigger: &Trigger| !on_success(trigger) && (trigger.on != On::Always || trigger.when.is_some());
    let is_usual =
        |trigger: &Trigger| matches!(trigger.on, On::Succeeded | On::Ok | On::Always) && trigger.when.is_none();
    let action = |activity: &usize| &sequence.activities[*activity].action;
    if reached(sequence, activity, on_failure, is_usual).iter().any(|own| matches!(action(own), Action::Terminate(_))) {
        return BTreeSet::new();
    }
    let mut only =
        &reached(sequence, activity, on_failure, |_| true) - &reached(sequence, activity, on_success, |_| true);
    only.retain(|own| matches!(action(own), Action::Job(_) | Action::Command(_) | Action::Routine(_)));
    only
}

/// Lets each failure stand that has a fallback of which `has_worked` holds.
pub fn settle(
    sequence: &Sequence,
    checkpoints: &mut BTreeMap<String, Checkpoint>,
    has_worked: impl Fn(&Checkpoint) -> Result<bool>,
) -> Result<()> {
    let turns: Vec<(Turn, &Checkpoint)> =
        checkpoints.iter().filter_map(|(name, own)| Some((Turn::named(name, sequence)?, own))).collect();
    let failed = turns.iter().filter(|(_, own)| matches!(own, Checkpoint::Failed { .. }));
    // Each has only the passes of the loops that its fallback is in too.
    let mut replaced = BTreeSet::new();
    for activity in failed.map(|(turn, _)| turn.activity).collect::<BTreeSet<_>>() {
        let (fallbacks, loops) = (fallbacks_of(sequence, activity), &sequence.activities[activity].loops);
        for (turn, checkpoint) in turns.iter().filter(|(turn, _)| fallbacks.contains(&turn.activity)) {
            let shared = loops.iter().zip(&sequence.activities[turn.activity].loops).take_while(|(a, b)| a == b);
            let pass = turn.pass.iter().take(shared.count()).copied().collect();
            replaced.extend(has_worked(checkpoint)?.then_some(Turn { activity, pass }));
        }
    }
    for (name, checkpoint) in checkpoints {
        if let (Checkpoint::Failed { stands, .. }, Some(turn)) = (checkpoint, Turn::named(name, sequence)) {
            let outer = |depth| Turn { activity: turn.activity, pass: turn.pass[..depth].to_vec() };
            *stands = (0..=turn.pass.len()).any(|depth| replaced.contains(&outer(depth)));
        }
    }
    Ok(())
}
