//! The Change Capture and Difference stages, which differ only in their defaults and their columns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Result, Text};

use super::judge::{Drawn, Judge, Judged, Rule, Verdicts};
use super::{Change, Codes, NEW, OLD, Repeats, Versions, all_names, code_column, drawn, two};
use crate::matching::Fill;
use crate::{Composer, Input, Names, Stage, Stream};

/// Finds the rows that were inserted, deleted and edited between two versions of a table. Neither need be sorted, and
/// the result has no set order. Null equals null.
///
/// The output has the columns of `after`, which for a delete come from `before`, and `change_code`: 1 for an insert, 2
/// for a delete, 3 for an edit, which differs in the `values`, and 0 for a copy, an unchanged row. Copies are left out.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ChangeCapture(Options);

/// Tells for every row of two versions of a table whether it has changed. Neither need be sorted, and the result has no
/// set order. Null equals null.
///
/// The output has the columns of `after`, which for a delete come from `before`, those that only `before` has, and
/// `diff`: 0 for an insert, 1 for a delete, 2 for a copy, an unchanged row, and 3 for an edit.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Difference(Options);

with_versions! {
    #[derive(Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[schemars(inline)]
    struct Options {
        /// The stage that has the old rows.
        before: Input,
        /// The stage that has the new rows.
        after: Input,
    } and {
        /// For a key of `before` that either input has more than once: `fail`, or `pair` its rows off in their order,
        /// which takes a sort. Those left over are inserts or deletes.
        #[serde(default)]
        if_repeated: Repeats,
        /// The kinds of change to give, of `insert`, `delete`, `edit` and `copy`.
        keep: Option<Vec<Change>>,
        /// Another name for the column of codes.
        code_column: Option<Text>,
        /// Other codes.
        #[serde(default)]
        codes: Codes,
        /// Gives a delete only its keys and values, as DataStage's Change Capture does.
        #[serde(default)]
        bare_deletes: bool,
        /// What a row has in columns that are not nullable and that its input lacks: `nulls`, or DataStage's
        /// `type_defaults`.
        #[serde(default)]
        fill: Fill,
    }
}

struct Defaults {
    column: &'static str,
    codes: [i8; 4],
    keeps_copies: bool,
    has_old_columns: bool,
}

impl Stage for ChangeCapture {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.0.after, &self.0.before]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let usual =
            Defaults { column: Change::COLUMN, codes: Change::CODES, keeps_copies: false, has_old_columns: false };
        self.0.compose(usual, inputs, composer)
    }
}

impl Stage for Difference {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.0.after, &self.0.before]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let usual = Defaults { column: "diff", codes: [2, 0, 1, 3], keeps_copies: true, has_old_columns: true };
        self.0.compose(usual, inputs, composer)
    }
}

impl Options {
    fn compose(&self, usual: Defaults, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let [after, before] = two(inputs)?;
        let (inputs, schemas) = ([&self.before, &self.after], [&before.schema, &after.schema]);
        let versions = self.versions(inputs);
        let (keys, values) = versions.columns(schemas)?;
        let keeps = |change: Change| match &self.keep {
            Some(kept) => kept.contains(&change),
            None => change != Change::Copy || usual.keeps_copies,
        };

        let is_compared = |name: &str| {
            keys.iter().any(|key| key.as_str() == name) || values.iter().any(|value| value.column.name == name)
        };
        let carried = before.schema.iter().filter(|column| !self.bare_deletes || is_compared(&column.name));
        let (carried, may_lack) = (carried.cloned().collect(), [keeps(Change::Insert), keeps(Change::Delete)]);
        let names = all_names(&after.schema, &carried);
        let mut outputs: Vec<Drawn> = names
            .filter(|name| usual.has_old_columns || after.schema.get(name).is_some())
            .map(|name| drawn(name, [&carried, &after.schema], may_lack, self.fill, inputs))
            .collect::<Result<_>>()?;
        outputs.push(code_column(self.code_column.as_ref(), usual.column, &outputs)?);

        let codes = self.codes.or(usual.codes)?;
        let rule = Capturing { codes: Change::ALL.map(|change| keeps(change).then_some(codes[change as usize])) };
        let pairs = versions.pair([before, after], &keys, OLD, composer)?;
        Judge::add(Rule::Capture(rule), values, outputs, pairs, composer);
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Capturing {
    /// For each kind of change that is kept.
    codes: [Option<i8>; 4],
}

impl Capturing {
    pub fn judge(&self, pairs: &Judged, verdicts: &mut Verdicts) -> Result<()> {
        let differs = pairs.differs()?;
        for row in 0..pairs.count() {
            let (change, side) = match (pairs.has[OLD].value(row), pairs.has[NEW].value(row)) {
                (false, _) => (Change::Insert, NEW),
                (_, false) => (Change::Delete, OLD),
                _ if differs.value(row) => (Change::Edit, NEW),
                _ => (Change::Copy, NEW),
            };
            match self.codes[change as usize] {
                Some(code) => verdicts.emit(row, side, code),
                None => verdicts.dropped += usize::from(side == NEW),
            }
        }
        Ok(())
    }
}
