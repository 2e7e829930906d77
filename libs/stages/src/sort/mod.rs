//! The Sort stage, and the steps that the planner uses wherever it needs an order.

mod merge;
mod position;
mod sorter;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::keys::SortKey;
use tutti_record::{ColumnSet, Error, Result};

pub use merge::Merger;
pub use position::{NumberRows, POSITION};

use crate::copy::{CopyColumns, choose};
use crate::{Composer, Context, Input, MAIN, Names, Need, Operator, Stage, Step, Stream, only, wanted_and};

/// Sorts the whole stream, using scratch disks if it outgrows memory. Strings compare by their UTF-8 bytes.
///
/// Ties keep the input's order. If the input has none, as after a Join, they are ordered by their other columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sort {
    input: Input,
    /// Each is `column`, then optionally `desc`, then optionally `nulls first` or `nulls last`. Unless a key says
    /// otherwise, null is the least value.
    keys: Names,
    /// Sorts only within each group of rows that are equal in these columns. The groups come in no set order.
    #[serde(default)]
    partition_by: Names,
}

impl Stage for Sort {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let (order_by, partition_by) = (self.keys.sort_keys(&input.schema)?, self.partition_by.keys(&input.schema)?);
        if order_by.is_empty() {
            return Err(Error::invalid("`keys` is empty").help("name the columns to sort by"));
        }
        let need =
            if partition_by.is_empty() { Need::Sorted(order_by) } else { Need::InOrder { partition_by, order_by } };
        let mut sorted = composer.arrange(input, need)?;
        if !composer.has_steps() {
            let (copy, shape) = (CopyColumns { chosen: choose(None, &sorted.schema)? }, sorted.shape.clone());
            sorted = composer.chain(copy, sorted, shape);
            composer.because("the rows are already in this order".into());
        }
        composer.publish(MAIN, sorted);
        Ok(())
    }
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

/// Sorts each partition.
#[derive(Serialize, Deserialize)]
pub struct SortRows {
    pub keys: Vec<SortKey>,
    pub ties: Ties,
}

#[typetag::serde]
impl Step for SortRows {
    fn describe(&self) -> String {
        let mut keys: Vec<String> = self.keys.iter().map(ToString::to_string).collect();
        keys.extend(match self.ties {
            Ties::Arrival => None,
            Ties::Position => Some("source position".into()),
            Ties::Contents => Some("every column".into()),
        });
        format!("sort by {}", keys.join(", "))
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.keys.iter().map(|key| key.column.as_str()).chain([POSITION]))
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let mut keys = self.keys.clone();
        match self.ties {
            Ties::Arrival => {}
            Ties::Position => keys.push(SortKey::ascending(POSITION)),
            Ties::Contents => {
                let others = context.inputs[0].names().filter(|&name| self.keys.iter().all(|key| key.column != name));
                keys.extend(others.map(SortKey::ascending));
            }
        }
        Ok(Box::new(sorter::Sorter::new(keys, context)?))
    }
}
