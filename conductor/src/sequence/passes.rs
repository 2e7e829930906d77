//! Which passes of a loop a resumed run does again.
//!
//! A failure that a loop went on from is tried again, unless a later pass has begun its work and not ended. That pass may
//! have left the loop, as the one that succeeds leaves a loop of tries, and an earlier pass that succeeded now would do
//! the same work a second time.

use std::collections::{BTreeMap, BTreeSet};

use tutti_score::sequence::Sequence;

use super::turn::{Checkpoint, Turn};

/// The turn that ends each of the passes that a turn is in.
fn ends_around(turn: &Turn, sequence: &Sequence) -> Vec<Turn> {
    let loops = sequence.activities[turn.activity].loops.iter().take(turn.pass.len()).enumerate();
    let end = |(depth, &start): (usize, &usize)| {
        Some(Turn { activity: sequence.activities[start].partner?, pass: turn.pass[..=depth].to_vec() })
    };
    loops.filter_map(end).collect()
}

pub fn is_in_finished_pass(turn: &Turn, sequence: &Sequence, checkpoints: &BTreeMap<String, Checkpoint>) -> bool {
    ends_around(turn, sequence).iter().any(|end| checkpoints.contains_key(&end.name(sequence)))
}

/// Decides which failures stand. Takes away the ends of the passes that have another, and returns their names.
pub fn reopen(sequence: &Sequence, checkpoints: &mut BTreeMap<String, Checkpoint>) -> Vec<String> {
    let ends_of = |name: &str| Turn::named(name, sequence).map(|turn| ends_around(&turn, sequence)).unwrap_or_default();
    let begun = checkpoints.iter().filter(|(_, own)| !matches!(own, Checkpoint::Failed { .. }));
    let unfinished: BTreeSet<Turn> = begun
        .flat_map(|(name, _)| ends_of(name))
        .filter(|end| !checkpoints.contains_key(&end.name(sequence)))
        .collect();
    let is_followed = |end: &Turn| {
        let last = Turn { activity: end.activity, pass: [&end.pass[..end.pass.len() - 1], &[u64::MAX]].concat() };
        unfinished.range(end..=&last).any(|other| other != end)
    };
    let mut reopened: Vec<String> = Vec::new();
    for (name, checkpoint) in checkpoints.iter_mut() {
        if let Checkpoint::Failed { stands, .. } = checkpoint {
            let ends = ends_of(name);
            *stands |= ends.iter().any(is_followed);
            reopened.extend(ends.iter().filter(|_| !*stands).map(|end| end.name(sequence)));
        }
    }
    reopened.retain(|name| checkpoints.remove(name).is_some());
    reopened
}
