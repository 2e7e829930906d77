//! The tables that a run must have to itself, since it fills them with keys that it counts on from those in use.

use std::collections::BTreeSet;

use tutti_connectors::Target;
use tutti_connectors::database::TableName;
use tutti_connectors::database::load::{Claim, Load};
use tutti_record::{Error, Result};
use tutti_stages::{Counting, Step};

use super::Plan;
use crate::{Link, Score};

/// A step that counts keys.
struct Counter<'a> {
    stage: &'a str,
    after: String,
    /// The tables that the keys in use are found in.
    tables: Vec<TableName>,
    /// The names of those, and of any files and stages that they come from.
    origins: BTreeSet<String>,
    /// Where its keys come into use.
    targets: Vec<&'a Target>,
}

impl Plan {
    /// Each with the stage that counts. They are in an order that is the same for all runs, so that no two wait for
    /// each other.
    pub fn claims(&self) -> Result<Vec<(Claim, &str)>> {
        let steps = self.score.steps.iter().map(|step| serde_json::from_str(&step.options).map_err(Error::internal));
        let (steps, mut claims, mut earlier) = (steps.collect::<Result<Vec<Box<dyn Step>>>>()?, Vec::new(), Vec::new());
        for (number, step) in steps.iter().enumerate() {
            let Some(counting) = step.counts_keys() else { continue };
            let (stage, counter) = (self.score.stage_of(number), self.counter(&steps, number, counting));
            let located = |error: Error| error.at(stage.place.clone()).in_stage(&stage.name);
            earlier.iter().try_for_each(|other| counter.refuse_clash(other)).map_err(located)?;
            for load in counter.targets.iter().filter_map(|target| target.load.as_deref()) {
                for table in counter.tables_in(load).map_err(located)? {
                    claims.push((Claim::of(load, table).map_err(located)?, counter.stage));
                }
            }
            earlier.push(counter);
        }
        claims.sort_by_cached_key(|(Claim { marker, table, connection }, _)| {
            (marker.bare().to_owned(), table.to_string().to_lowercase(), format!("{:?}", connection.server))
        });
        claims.dedup();
        Ok(claims)
    }

    fn counter(&self, steps: &[Box<dyn Step>], number: usize, counting: Counting) -> Counter<'_> {
        let (score, Counting { after, mut tables, input, output }) = (&self.score, counting);
        let mut origins = BTreeSet::from_iter(input.is_none().then(|| after.clone()));
        for source in input.map(|input| sources_of(score, number, input)).unwrap_or_default() {
            let files = self.sources.iter().filter(|(_, stage)| *stage == score.steps[source].stage);
            origins.extend(files.map(|(file, _)| file.name.clone()).chain([score.stage_of(source).name.clone()]));
            tables.extend(steps[source].tables());
        }
        origins.extend(tables.iter().map(|table| table.bare().to_lowercase()));

        let reached = stages_after(score, number, output);
        let reached = self.targets.iter().filter(|planned| reached[planned.stage]).map(|planned| &planned.target);
        let is_counted_from =
            |load: &Load| load.written_tables().iter().any(|own| tables.iter().any(|table| own.may_be(table)));
        let may_be_counted_from = |target: &&Target| {
            target.load.as_ref().is_some_and(|load| tables.iter().any(|table| load.may_write(table)))
        };
        // If the keys go back to the table that they are counted from, other targets only mention them.
        let goes_back = reached.clone().any(|target| target.load.as_deref().is_some_and(is_counted_from));
        let targets = reached.filter(|target| !goes_back || may_be_counted_from(target)).collect();
        Counter { stage: &score.stage_of(number).name, after, tables, origins, targets }
    }
}

impl Counter<'_> {
    fn refuse_clash(&self, other: &Self) -> Result<()> {
        let starts_alike = self.after == other.after && !self.origins.is_disjoint(&other.origins);
        let is_shared = |own: &&&Target| other.targets.iter().any(|theirs| theirs.name == own.name);
        let Some(target) = self.targets.iter().find(is_shared).filter(|_| starts_alike && self.stage != other.stage)
        else {
            return Ok(());
        };
        let message =
            format!("`{}` also counts on from {}, so {} would get keys twice", other.stage, self.after, target.name);
        Err(Error::invalid(message).help("give both stages one `state` or `sequence`"))
    }

    /// The tables that a load may put the keys in.
    fn tables_in(&self, load: &Load) -> Result<Vec<TableName>> {
        let written = load.written_tables();
        let as_written = |table: &TableName| written.iter().find(|own| own.may_be(table)).unwrap_or(table).clone();
        let counted: Vec<_> = self.tables.iter().filter(|table| load.may_write(table)).map(as_written).collect();
        let tables =
            if counted.iter().any(|own| written.contains(own)) { counted } else { [counted, written].concat() };
        if tables.is_empty() {
            let message = format!(
                "the SQL of `{}` does not say which table gets the keys, so runs cannot take turns",
                load.stage
            );
            return Err(
                Error::invalid(message).help("name it in that stage's `table`, or use a `state` or a `sequence`")
            );
        }
        Ok(tables)
    }
}

/// The steps without inputs whose rows reach an input of a step.
fn sources_of(score: &Score, step: usize, input: usize) -> Vec<usize> {
    let mut feeds = vec![false; step];
    score.steps[step].inputs.get(input).into_iter().for_each(|&link| feeds[score.links[link].from.step] = true);
    for number in (0..step).rev() {
        if feeds[number] {
            score.steps[number].inputs.iter().for_each(|&link| feeds[score.links[link].from.step] = true);
        }
    }
    (0..step).filter(|&number| feeds[number] && score.steps[number].inputs.is_empty()).collect()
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
