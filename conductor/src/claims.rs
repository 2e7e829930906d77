//! The tables that a run must have to itself, since it fills them with keys that it counts on from those in use.

use std::time::{Duration, Instant};

use tutti_connectors::database::load::Claim;
use tutti_record::{Error, Result};
use tutti_score::{Link, Plan, PlannedTarget, Score};
use tutti_stages::Step;

pub struct Wanted<'a> {
    pub claim: Claim,
    table: &'a str,
    stage: &'a str,
}

/// In an order that is the same for all runs, so that no two wait for each other.
pub fn of(plan: &Plan) -> Result<Vec<Wanted<'_>>> {
    let (score, mut wanted, mut earlier) = (&plan.score, Vec::new(), Vec::new());
    for (number, step) in score.steps.iter().enumerate() {
        let own: Box<dyn Step> = serde_json::from_str(&step.options).map_err(Error::internal)?;
        let Some(counting) = own.counts_keys() else { continue };
        let (stage, reached) = (&score.stages[step.stage], stages_after(score, number, counting.output));
        let located = |error: Error| error.at(stage.place.clone()).in_stage(&stage.name);
        for PlannedTarget { target, .. } in plan.targets.iter().filter(|planned| reached[planned.stage]) {
            let keys = (counting.after.clone(), &target.name);
            if let Some((_, other)) = earlier.iter().find(|(own, other)| *own == keys && *other != &stage.name) {
                let message = format!("`{other}` also counts on from {}, so {} would get keys twice", keys.0, keys.1);
                return Err(located(Error::invalid(message).help("give both stages one `state` or `sequence`")));
            }
            earlier.push((keys, &stage.name));
            if let Some(load) = &target.load {
                wanted.push(Wanted {
                    claim: Claim::of(load).map_err(located)?,
                    table: &target.name,
                    stage: &stage.name,
                });
            }
        }
    }
    wanted.sort_by(|one, other| one.claim.marker.bare().cmp(other.claim.marker.bare()));
    Ok(wanted)
}

/// For each stage, whether rows reach it from some output of a step, or from any.
fn stages_after(score: &Score, step: usize, output: Option<usize>) -> Vec<bool> {
    let (mut steps, mut stages) = (vec![false; score.steps.len()], vec![false; score.stages.len()]);
    for (number, later) in score.steps.iter().enumerate().skip(step + 1) {
        let brings_rows = |Link { from, .. }: &Link| {
            steps[from.step] || (from.step == step && output.is_none_or(|output| output == from.index))
        };
        steps[number] = later.inputs.iter().any(|&link| brings_rows(&score.links[link]));
        stages[later.stage] |= steps[number];
    }
    stages
}

impl Wanted<'_> {
    /// Waits for its turn. `pause` is told the first time why.
    pub fn take(&self, run: &str, mut pause: impl FnMut(Option<String>) -> Result<()>) -> Result<()> {
        let (started, seconds) = (Instant::now(), self.claim.connection.lock_seconds);
        let mut note = Some(format!("waiting for another run that is giving keys to {}", self.table));
        while !self.claim.take(run).map_err(|error| error.in_stage(self.stage))? {
            if started.elapsed() >= Duration::from_secs(seconds.into()) {
                let message = format!("after {seconds} seconds, another run is still giving keys to {}", self.table);
                let help = format!(
                    "wait for it, or raise the connection's `lock_timeout`. If it crashed, the next run with its \
                     TUTTI_HOME puts that right; if that is gone, drop the table {}",
                    self.claim.marker
                );
                return Err(Error::failed(message).help(help).in_stage(self.stage));
            }
            pause(note.take())?;
        }
        Ok(())
    }
}
