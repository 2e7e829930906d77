//! The Remove Duplicates stage.
//!
//! Rows whose duplicates are already their neighbours are thinned as they pass. Any others meet by hash, only the best
//! row of each key is held, and the survivors are sorted if an order is owed to a stage that observes it.

mod best_rows;

use schemars::JsonSchema;
use serde::Deserialize;
use tutti_record::keys::SortKey;
use tutti_record::{Column, Error, Result, Schema};

use crate::copy::CopyColumns;
use crate::matching::fold_keys;
use crate::selection::choose;
use crate::sort::runs::{Keep, KeepOnePerRun};
use crate::sort::{POSITION, Ties};
use crate::{Composer, Input, MAIN, Names, Need, Shape, Stage, Stream, UseOfOrder, only};
use best_rows::KeepBestPerKey;

/// Keeps one row of each key, wherever in the stream its duplicates are; null keys are equal. The input need not be
/// sorted. If it is, the result has the same order; otherwise it has no set order.
///
/// If the input has no order, as after a Join, rows that `order_by` leaves tied are ordered by their other columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveDuplicates {
    input: Input,
    /// The columns that duplicates are equal in. Each may be followed by `ignore case`. Left out, all of them.
    keys: Option<Names>,
    /// The order of a key's rows, written as a Sort's keys. Ties keep the input's order.
    #[serde(default)]
    order_by: Names,
    /// Which of a key's rows survives.
    #[serde(default)]
    keep: Keep,
    /// Takes only neighbouring rows to be duplicates, as DataStage does, and keeps the input's order.
    #[serde(default)]
    adjacent: bool,
}

impl Stage for RemoveDuplicates {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn use_of_order(&self) -> UseOfOrder {
        if self.adjacent { UseOfOrder::Observes } else { UseOfOrder::TakesOverSort }
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let (keys, order_by) = (self.keys(&input.schema)?, self.order_by.sort_keys(&input.schema)?);
        let schema = input.schema.clone();
        let mut survivors = if self.adjacent {
            composer.depends_on_nodes("it finds only the duplicates that are neighbours in one partition");
            let input = composer.arrange(input, Need::InOrder { partition_by: Vec::new(), order_by })?;
            KeepOnePerRun::add(keys, self.keep, input, composer)
        } else if order_by.is_empty() && has_whole_runs(&input, &keys) && composer.stays_in_place(&input) {
            let input = composer.arrange(input, Need::Rows)?;
            let thinned = KeepOnePerRun::add(keys, self.keep, input, composer);
            composer.because("duplicates are already neighbours".into());
            thinned
        } else if composer.per_partition() {
            let (input, partition_by) = fold_case(input, &keys, composer)?;
            let input = composer.arrange(input, Need::InOrder { partition_by, order_by })?;
            KeepOnePerRun::add(keys, self.keep, input, composer)
        } else {
            self.keep_best(input, &keys, order_by, composer)?
        };
        if survivors.schema != schema {
            let shape = survivors.derived(schema.clone(), |name| schema.get(name).map(|_| name.to_owned()));
            survivors = composer.chain(CopyColumns { chosen: choose(None, &schema)? }, survivors, shape);
        }
        composer.publish(MAIN, survivors);
        Ok(())
    }
}

impl RemoveDuplicates {
    fn keys(&self, schema: &Schema) -> Result<Vec<SortKey>> {
        let names = self.keys.clone().unwrap_or_else(|| Names(schema.names().map(Into::into).collect()));
        let keys = names.sort_keys(schema)?;
        for (number, (name, key)) in names.0.iter().zip(&keys).enumerate() {
            if key.descending || key.nulls_last || key.collation.ebcdic {
                return Err(name.error("`keys` only says which rows are equal").help("put an order under `order_by`"));
            }
            if keys[..number].iter().any(|earlier| earlier.column == key.column) {
                return Err(name.error(format!("`{}` is named twice", key.column)));
            }
        }
        if keys.is_empty() {
            return Err(Error::invalid("`keys` is empty").help("name the columns that duplicates are equal in"));
        }
        Ok(keys)
    }

    fn keep_best(
        &self,
        mut input: Stream,
        keys: &[SortKey],
        order_by: Vec<SortKey>,
        composer: &mut dyn Composer,
    ) -> Result<Stream> {
        let source = input.shape.clone();
        input.shape.postponed_sort.clear();
        // With the ties, these keys spell out the order that the input is meant to have.
        let (mut order, mut ties) = (source.postponed_sort.clone(), Ties::Contents);
        if source.has_order() {
            (input, ties) = (composer.note_positions(input), Ties::Position);
            order.extend(source.sorted_by.iter().filter(|_| !source.ordered).cloned());
        }
        let (input, columns) = fold_case(input, keys, composer)?;
        let input = composer.arrange(input, Need::Grouped(columns.clone()))?;
        let ranks = order_by.iter().chain(&order).filter(|rank| !keys.iter().any(|key| key.groups_like(rank)));
        let step = KeepBestPerKey { keys: columns, order_by: ranks.cloned().collect(), ties, keep: self.keep };
        let shape = Shape { ordered: false, sorted_by: Vec::new(), ..input.shape.clone() };
        let survivors = composer.chain(step, input, shape);

        let was_postponed = !source.postponed_sort.is_empty();
        let owed = if was_postponed { &source.postponed_sort } else { &source.sorted_by };
        let is_owed = !owed.is_empty() && (was_postponed || source.has_order());
        let is_observed = composer.uses_of_order().iter().any(|&used| used != UseOfOrder::Ignores);
        if !is_owed || !is_observed {
            composer.because(
                if is_owed { "nothing observes the order, so nothing is sorted" } else { "this needs no sort" }.into(),
            );
            return Ok(survivors);
        }
        if order.is_empty() {
            order.clone_from(owed);
        }
        order.extend((ties == Ties::Position).then(|| SortKey::ascending(POSITION)));
        let need = if source.ordered || was_postponed {
            Need::Sorted(order)
        } else {
            let groups = order.drain(..source.group_keys).filter_map(|key| source.schema.get(&key.column).cloned());
            Need::InOrder { partition_by: groups.collect(), order_by: order }
        };
        let sorted = composer.arrange(survivors, need)?;
        composer.because("the survivors keep the sorted order".into());
        Ok(sorted)
    }
}

/// The stream, not yet arranged, and the column by which each key can be hashed.
fn fold_case(mut input: Stream, keys: &[SortKey], composer: &mut dyn Composer) -> Result<(Stream, Vec<Column>)> {
    let mut columns: Vec<Column> = keys.iter().filter_map(|key| input.schema.get(&key.column).cloned()).collect();
    let ignores_case: Vec<bool> = keys.iter().map(|key| key.collation.ignore_case).collect();
    if ignores_case.contains(&true) {
        input = fold_keys(input, &mut columns, &ignores_case, composer)?;
    }
    Ok((input, columns))
}

/// Whether all the rows of each key are neighbours in one partition, and in the stream's order.
fn has_whole_runs(input: &Shape, keys: &[SortKey]) -> bool {
    let exact = keys.iter().filter(|key| !key.collation.ignore_case);
    let exact: Vec<Column> = exact.filter_map(|key| input.schema.get(&key.column).cloned()).collect();
    let leading = input.sorted_by.get(..keys.len()).unwrap_or_default();
    let leads = keys.iter().all(|key| leading.iter().any(|sorted| sorted.groups_like(key)));
    leads && input.postponed_sort.is_empty() && input.has_order() && input.is_grouped_by(&exact)
}
