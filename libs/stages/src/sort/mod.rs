//! The Sort stage, and the steps that the planner uses wherever it needs an order.

pub(crate) mod contenders;
mod merge;
mod position;
mod ranges;
pub(crate) mod runs;
mod sampling;
mod sorter;
pub(crate) mod spilled;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::keys::{Collation, SortKey};
use tutti_record::{ColumnSet, Error, Result, Schema, Text};

pub use merge::Merger;
pub use position::{NumberRows, POSITION};
pub use ranges::{SortIntoRanges, TakeRanges};
use runs::{CheckOrder, Keep, KeepOnePerRun, Mark, MarkRuns, RUN};
pub use sampling::Sampler;

use crate::copy::CopyColumns;
use crate::selection::choose;
use crate::{
    Composer, Context, Input, MAIN, Names, Need, Operator, Shape, Stage, Step, Stream, UseOfOrder, only, wanted_and,
};

/// Sorts the whole stream, using scratch disks if it outgrows memory. Strings compare by their UTF-8 bytes.
///
/// Ties keep the input's order. If the input has none, as after a Join, they are ordered by their other columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sort {
    input: Input,
    /// Each is a column, followed by any of `desc`, `nulls first` or `nulls last`, `ignore case`, and `ebcdic` for
    /// the order of code page 037. Unless a key says otherwise, null is the least value.
    #[serde(default)]
    keys: Names,
    /// Sorts only within each group of rows that are equal in these columns. The groups come in no set order.
    #[serde(default)]
    partition_by: Names,
    /// Keys that come before `keys`, and that the input is in order of already; the run fails if it is not. Each run of
    /// rows that are equal in them is sorted and passed on as it ends, on one node.
    #[serde(default)]
    already_sorted: Names,
    /// Like `already_sorted`, and after those keys, but the runs may come in any order, so nothing is checked.
    #[serde(default)]
    already_grouped: Names,
    /// Keeps only the first of the rows that are equal in all the keys.
    #[serde(default)]
    unique: bool,
    /// Adds an `int8` column of this name: 1 on the first of the rows that are equal in all the keys, else 0.
    key_change: Option<Text>,
    /// Like `key_change`, for the keys of `partition_by`, `already_sorted` and `already_grouped` alone.
    group_change: Option<Text>,
}

impl Stage for Sort {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let (order_by, partition_by) = (self.keys.sort_keys(&input.schema)?, self.partition_by.keys(&input.schema)?);
        let sorted = self.already_sorted.sort_keys(&input.schema)?;
        let given = [sorted.clone(), self.already_grouped.sort_keys(&input.schema)?].concat();
        let groups = [partition_by.iter().map(|key| SortKey::ascending(&key.name)).collect(), given.clone()].concat();
        let all_keys = [&groups[..], &order_by].concat();
        if order_by.is_empty() && given.is_empty() {
            return Err(Error::invalid("`keys` is empty").help("name the columns to sort by"));
        }
        if let Some(name) = self.group_change.as_ref().filter(|_| groups.is_empty()) {
            return Err(name.error("`group_change` needs `partition_by`, `already_sorted` or `already_grouped`"));
        }

        let mut stream = match (self.partition_by.0.first(), given.is_empty()) {
            (Some(key), false) => {
                return Err(key.error("`partition_by` cannot go with `already_sorted` or `already_grouped`"));
            }
            (None, false) => sort_runs(input, sorted, given, order_by, composer)?,
            (None, true) if self.can_be_postponed(&input, composer) => {
                let input = composer.arrange(input, Need::Rows)?;
                let mut postponed = pass_on(input, "the next stage sorts only the rows that it keeps", composer)?;
                postponed.shape.postponed_sort = order_by;
                postponed
            }
            (None, true) => composer.arrange(input, Need::Sorted(order_by))?,
            (Some(_), true) => composer.arrange(input, Need::InOrder { partition_by, order_by })?,
        };
        if !composer.has_steps() {
            stream = pass_on(stream, "the rows are already in this order", composer)?;
        }

        if self.unique {
            stream = with_whole_runs(stream, &all_keys, composer)?;
            stream = KeepOnePerRun::add(all_keys.clone(), Keep::First, stream, composer);
        }
        for (name, keys) in [(&self.key_change, all_keys), (&self.group_change, groups)] {
            if let Some(name) = name {
                crate::unused(name, &stream.schema)?;
                stream = with_whole_runs(stream, &keys, composer)?;
                stream = MarkRuns { keys, mark: Mark::Start, name: name.text.clone() }.add(stream, composer);
            }
        }
        composer.publish(MAIN, stream);
        Ok(())
    }
}

impl Sort {
    fn can_be_postponed(&self, input: &Stream, composer: &dyn Composer) -> bool {
        let is_plain = !self.unique && self.key_change.is_none() && !composer.per_partition();
        is_plain && !composer.is_partitioned_by_hand(input) && composer.uses_of_order() == [UseOfOrder::TakesOverSort]
    }
}

/// A step that does nothing, on an arranged stream.
fn pass_on(stream: Stream, reason: &str, composer: &mut dyn Composer) -> Result<Stream> {
    let (copy, shape) = (CopyColumns { chosen: choose(None, &stream.schema)? }, stream.shape.clone());
    let copied = composer.chain(copy, stream, shape);
    composer.because(reason.into());
    Ok(copied)
}

/// Arranges sorted rows so that no run of equal `keys` straddles two partitions.
fn with_whole_runs(stream: Stream, keys: &[SortKey], composer: &mut dyn Composer) -> Result<Stream> {
    let columns: Vec<_> = keys.iter().filter_map(|key| stream.schema.get(&key.column).cloned()).collect();
    if !stream.is_grouped_by(&columns) {
        composer.depends_on_nodes("rows with equal keys may be in several partitions");
    }
    if composer.per_partition() || stream.is_grouped_by(&columns) {
        return composer.arrange(stream, Need::Rows);
    }
    composer.arrange(stream, Need::IN_SEQUENCE)
}

/// Sorts within each run of rows that are equal in the `given` keys, of which the first are `sorted`.
fn sort_runs(
    input: Stream,
    sorted: Vec<SortKey>,
    given: Vec<SortKey>,
    order_by: Vec<SortKey>,
    composer: &mut dyn Composer,
) -> Result<Stream> {
    if !input.has_order() && !composer.per_partition() {
        return Err(Error::invalid("the input has no order, so it cannot be sorted or grouped already")
            .help("list all the keys under `keys`"));
    }
    let mut stream = composer.arrange(input, Need::IN_SEQUENCE)?;
    if !sorted.is_empty() {
        let shape = Shape { sorted_by: sorted.clone(), ..stream.shape.clone() };
        stream = composer.chain(CheckOrder { keys: sorted.clone() }, stream, shape);
    }
    if order_by.is_empty() {
        return Ok(stream);
    }
    let sorted_by = if sorted == given { [&sorted[..], &order_by].concat() } else { sorted };
    let shape = Shape { sorted_by, ordered: !composer.per_partition(), ..stream.shape.clone() };
    stream = MarkRuns { keys: given, mark: Mark::Number, name: RUN.into() }.add(stream, composer);
    let keys = [vec![SortKey::ascending(RUN)], order_by].concat();
    Ok(composer.chain(SortRows { keys, ties: Ties::Arrival }, stream, shape))
}

/// How a sort settles rows whose keys are equal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ties {
    Arrival,
    /// By the [`POSITION`] column.
    Position,
    /// By all the columns that are wanted downstream.
    Contents,
}

impl Ties {
    /// `keys`, and then those that settle their ties.
    pub fn settle(self, keys: &[SortKey], schema: &Schema) -> Vec<SortKey> {
        let is_open = |name: &&str| keys.iter().all(|key| !key.groups_like(&SortKey::ascending(name)));
        let more = match self {
            Self::Arrival => Vec::new(),
            Self::Position => vec![SortKey::ascending(POSITION)],
            Self::Contents => {
                let collation = Collation { signed_zero: true, ..Collation::default() };
                let floats = schema.iter().filter(|column| column.ty.is_float());
                let signs = floats.map(|column| SortKey { collation, ..SortKey::ascending(&column.name) });
                schema.names().filter(is_open).map(SortKey::ascending).chain(signs).collect()
            }
        };
        [keys, &more].concat()
    }

    /// `keys` and these ties, for the score.
    pub fn describe(self, keys: &[SortKey]) -> String {
        let last = match self {
            Self::Arrival => None,
            Self::Position => Some("source position".into()),
            Self::Contents => Some("every column".into()),
        };
        keys.iter().map(ToString::to_string).chain(last).collect::<Vec<_>>().join(", ")
    }
}

/// Sorts each partition.
#[derive(Serialize, Deserialize)]
pub struct SortRows {
    pub keys: Vec<SortKey>,
    pub ties: Ties,
}

#[typetag::serde]
impl Step for SortRows {
    fn describe(&self) -> String {
        format!("sort by {}", self.ties.describe(&self.keys))
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.keys.iter().map(|key| key.column.as_str()).chain([POSITION]))
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(sorter::Sorter::new(self.ties.settle(&self.keys, &context.inputs[0]), context)?))
    }
}
