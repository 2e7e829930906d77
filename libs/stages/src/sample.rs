//! The Sample stage. A row's fate depends only on the seed and its number in the stream.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{ColumnSet, Error, Result, Text};

use crate::generator::{branch, draw, fraction};
use crate::head::{KeepRows, Partitions, RowLimit, Window};
use crate::routing::router;
use crate::transformer::check_output_name;
use crate::{Composer, Context, Input, MAIN, Need, Operator, Stage, Step, Stream, all_wanted, only};

/// Keeps some of the rows, at random or at fixed intervals. One seed gives the same rows in every run, on any number
/// of nodes. An input that has no order, as after a Join, is first ordered by its columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    input: Input,
    /// Each row's chance of going to the plain output.
    percent: Option<f64>,
    /// More outputs, as `name: percent`, which other stages read as `stage.name`. No row goes to two outputs, and none
    /// is left out if the percents add up to 100.
    #[serde(default)]
    outputs: IndexMap<Text, f64>,
    /// Another seed gives another sample.
    #[serde(default)]
    seed: u64,
    /// In place of percents, keeps the first of every this many rows.
    every: Option<u64>,
    /// The most rows that an output gets. They are its first.
    max_rows: Option<u64>,
}

impl Stage for Sample {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn thins_rows(&self) -> bool {
        let percents: Vec<f64> = self.percent.into_iter().chain(self.outputs.values().copied()).collect();
        let shares_out_all = bounds(&percents).is_ok_and(|bounds| bounds.last() == Some(&1.0));
        self.max_rows.is_some() || !(shares_out_all || self.every == Some(1))
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        self.outputs.keys().try_for_each(|name| check_output_name(name, &[]))?;
        let named = self.outputs.iter().map(|(name, &percent)| (name.as_str(), percent));
        let (names, percents): (Vec<&str>, Vec<f64>) =
            self.percent.map(|percent| (MAIN, percent)).into_iter().chain(named).unzip();
        if self.every.is_some() != names.is_empty() {
            return Err(Error::invalid("a sample needs either `every`, or `percent` or `outputs`"));
        }
        composer.depends_on_nodes("it samples each partition by itself");
        let input = composer.arrange(only(inputs)?, Need::IN_SEQUENCE)?;
        let shape = input.shape.clone();
        if self.every.is_some() {
            let window = Window::new(0, self.every, RowLimit(self.max_rows))?;
            let step = KeepRows { window, groups: Vec::new(), partitions: Partitions::default() };
            composer.finish(step, vec![input], vec![(MAIN, shape)]);
            return Ok(());
        }
        let step = SampleRows { bounds: bounds(&percents)?, seed: self.seed, max_rows: self.max_rows };
        composer.finish(step, vec![input], names.into_iter().map(|name| (name, shape.clone())).collect());
        Ok(())
    }
}

/// The running totals of the percents, as shares of 1.
fn bounds(percents: &[f64]) -> Result<Vec<f64>> {
    /// Decimal percents that add up to 100 may miss it by this much as floats.
    const SLACK: f64 = 1e-9;
    let mut total = 0.0;
    let bound = |&percent: &f64| {
        total += percent;
        if !(percent >= 0.0 && total <= 100.0 + SLACK) {
            return Err(Error::invalid("the percents must not be negative, and must add up to at most 100"));
        }
        Ok(if total >= 100.0 - SLACK { 1.0 } else { total / 100.0 })
    };
    percents.iter().map(bound).collect()
}

#[derive(Serialize, Deserialize)]
struct SampleRows {
    /// A row goes to the first output whose bound is above its draw.
    bounds: Vec<f64>,
    seed: u64,
    max_rows: Option<u64>,
}

#[typetag::serde]
impl Step for SampleRows {
    fn describe(&self) -> String {
        format!("sample with seed {}", self.seed)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        all_wanted(wanted)
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (bounds, seed) = (self.bounds.clone(), branch(self.seed, (context.partition as u64).to_le_bytes()));
        let (mut room, mut numbers) = (vec![self.max_rows.unwrap_or(u64::MAX); bounds.len()], 0..);
        let mut port = move |number: u64| {
            let drawn = fraction(draw(seed, number));
            let port = bounds.iter().position(|&bound| drawn < bound)?;
            room[port] = room[port].checked_sub(1)?;
            Some(port)
        };
        Ok(router(context, move |rows| Ok(numbers.by_ref().take(rows.num_rows()).map(&mut port).collect())))
    }
}
