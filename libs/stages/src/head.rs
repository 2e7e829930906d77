//! The Head stage, and the choice of rows by number that Peek and Tail share with it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Error, Result};

use crate::routing::router;
use crate::sort::contenders::{self, End};
use crate::sort::runs::RowCounter;
use crate::{Composer, Context, Input, MAIN, Names, Need, Operator, Stage, Step, Stream, only, wanted_and};

/// Keeps the first rows of the stream, or of each group. The rest are still read.
///
/// If the input has no order, as after a Join, rows that `order_by` leaves tied are ordered by their other columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Head {
    input: Input,
    /// How many rows to keep, or `all`. By default `10`.
    #[serde(default)]
    rows: RowLimit,
    /// How many rows to pass over first.
    #[serde(default)]
    skip: u64,
    /// After those, keeps the first of every this many rows. By default `1`.
    every: Option<u64>,
    /// Makes each group of rows that are equal in these columns a stream of its own.
    #[serde(default)]
    partition_by: Names,
    /// The order of the rows, written as a Sort's keys. Ties keep the input's order.
    #[serde(default)]
    order_by: Names,
    /// With `per_partition`, the partitions whose rows are kept, from 0. Left out, all of them.
    partitions: Option<Vec<usize>>,
}

/// A count of rows, or `None` for all.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "tutti_record::Text", inline)]
pub struct RowLimit(pub Option<u64>);

impl Default for RowLimit {
    fn default() -> Self {
        Self(Some(10))
    }
}

impl TryFrom<String> for RowLimit {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let count = (text != "all").then(|| text.parse()).transpose();
        count.map(Self).map_err(|_| format!("expected a whole number or `all`, but found `{text}`"))
    }
}

/// Some rows, by their numbers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Window {
    pub skip: u64,
    pub every: u64,
    pub rows: Option<u64>,
}

impl Window {
    pub fn new(skip: u64, every: Option<u64>, RowLimit(rows): RowLimit) -> Result<Self> {
        match every {
            Some(0) => Err(Error::invalid("`every` must be at least 1")),
            _ => Ok(Self { skip, every: every.unwrap_or(1), rows }),
        }
    }

    pub fn holds(self, number: u64) -> bool {
        let is_chosen =
            |after: u64| after.is_multiple_of(self.every) && self.rows.is_none_or(|rows| after / self.every < rows);
        number.checked_sub(self.skip).is_some_and(is_chosen)
    }

    /// A number that all its rows come before.
    pub fn end(self) -> Option<u64> {
        self.rows?.checked_mul(self.every)?.checked_add(self.skip)
    }

    pub fn describe(self) -> String {
        let rows = self.rows.map_or("all".into(), |rows| rows.to_string());
        let every = if self.every > 1 { format!(", one in {}", self.every) } else { String::new() };
        let skip = if self.skip > 0 { format!(", after {}", self.skip) } else { String::new() };
        format!("{rows} rows{every}{skip}")
    }
}

/// The partitions that a stage takes rows from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Partitions(Option<Vec<usize>>);

impl Partitions {
    pub fn new(listed: &Option<Vec<usize>>, composer: &dyn Composer) -> Result<Self> {
        if listed.is_some() && !composer.per_partition() {
            return Err(Error::invalid("`partitions` needs `per_partition: true`"));
        }
        Ok(Self(listed.clone()))
    }

    pub fn include(&self, context: &Context) -> bool {
        self.0.as_ref().is_none_or(|listed| listed.contains(&context.partition))
    }
}

impl Stage for Head {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    /// The first rows of each group are chosen for what they hold, such as the latest change to each key.
    fn thins_rows(&self) -> bool {
        self.partition_by.0.is_empty()
            && (self.rows.0.is_some() || self.skip > 0 || self.every > Some(1) || self.partitions.is_some())
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let mut input = only(inputs)?;
        let (groups, order_by) = (self.partition_by.keys(&input.schema)?, self.order_by.sort_keys(&input.schema)?);
        let (window, partitions) =
            (Window::new(self.skip, self.every, self.rows)?, Partitions::new(&self.partitions, composer)?);
        let is_plain = groups.is_empty() && order_by.is_empty() && !composer.per_partition();
        let can_trim = is_plain && input.has_order() && composer.stays_in_place(&input) && composer.partitions() > 1;
        if let Some(end) = window.end().filter(|_| can_trim) {
            input = composer.arrange(input, Need::Rows)?;
            let (window, shape) = (Window { skip: 0, every: 1, rows: Some(end) }, input.shape.clone());
            input = composer.chain(
                KeepRows { window, groups: Vec::new(), partitions: Partitions::default() },
                input,
                shape,
            );
            composer.because("no later row of a partition can be wanted".into());
        }
        input = contenders::narrow(input, &groups, &order_by, End::First, window.end(), composer)?;
        if groups.is_empty() {
            composer.depends_on_nodes("it keeps the first rows of each partition");
        }
        let input = composer.arrange(input, Need::InOrder { partition_by: groups.clone(), order_by })?;
        let shape = input.shape.clone();
        composer.finish(KeepRows { window, groups, partitions }, vec![input], vec![(MAIN, shape)]);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct KeepRows {
    pub window: Window,
    pub groups: Vec<Column>,
    pub partitions: Partitions,
}

#[typetag::serde]
impl Step for KeepRows {
    fn describe(&self) -> String {
        format!("keep {}{}", self.window.describe(), if self.groups.is_empty() { "" } else { ", of each group" })
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.groups.iter().map(|key| &key.name))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (window, included) = (self.window, self.partitions.include(context));
        let mut counter = RowCounter::new(&context.inputs[0], &self.groups)?;
        let port = move |number| (included && window.holds(number)).then_some(0);
        Ok(router(context, move |rows| Ok(counter.number(rows)?.into_iter().map(port).collect())))
    }
}
