//! The Lookup stage.

use schemars::JsonSchema;
use serde::Deserialize;
use tutti_record::{Error, Result};

use crate::copy::{Chosen, Selection, choose};
use crate::matching::{IfClash, IfMissing, IfRepeated, Keys, Level, Match, Origin, added_columns, key_pairs};
use crate::{Composer, Input, MAIN, Need, REJECTS, Shape, Stage, Stream};

/// Adds columns from references, which every partition holds in memory. Rows keep their order.
///
/// A null key matches nothing. The `rejects` output has the input's columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    input: Input,
    /// Looked up in turn, so a later one's keys can use what an earlier one added.
    references: Vec<Reference>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reference {
    /// The stage that has the reference's rows.
    input: Input,
    /// `input_column: reference_column` entries, or a list of names that both have.
    keys: Keys,
    /// The columns to add: a list, or `new_name: reference_column` entries. Left out, all but the keys.
    columns: Option<Selection>,
    /// For a row with no match: `fail` the run, `continue` with nulls, `drop` the row, or `reject` it.
    #[serde(default)]
    if_missing: IfMissing,
    /// For a key that the reference has more than once: `fail`, or use the `first`, the `last` or `all` of its rows.
    #[serde(default)]
    if_repeated: IfRepeated,
    /// For an added column whose name is taken: `fail`, `keep` the input's, or `replace` it.
    #[serde(default)]
    if_clash: IfClash,
}

impl Stage for Lookup {
    fn inputs(&self) -> Vec<&Input> {
        [&self.input].into_iter().chain(self.references.iter().map(|reference| &reference.input)).collect()
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let [input, references @ ..] = &inputs[..] else { return Err(Error::internal("a lookup lost its input")) };
        if references.is_empty() {
            return Err(Error::invalid("`references` is empty"));
        }
        let mut arranged = vec![composer.arrange(input.clone(), Need::Rows)?];
        let (mut output, mut levels) = (arranged[0].shape.clone(), Vec::new());
        let mut originals = choose(None, &input.schema)?;
        for (reference, held) in self.references.iter().zip(references) {
            let level = reference.level(&output, held, &mut originals, composer)?;
            let in_order = reference.if_repeated != IfRepeated::Fail;
            arranged.push(composer.arrange(held.clone(), Need::Entire { in_order })?);
            output = output.derived(level.schema(), |name| level.carried(name));
            levels.push(level);
        }
        output = output
            .derived(output.schema.iter().filter(|column| !column.name.starts_with(' ')).cloned().collect(), |name| {
                (!name.starts_with(' ')).then(|| name.to_owned())
            });

        let mut rejects = arranged[0].shape.clone();
        let rejecting = self.references.iter().filter(|reference| reference.if_missing == IfMissing::Reject).count();
        if rejecting > 1 {
            rejects = Shape { ordered: false, sorted_by: Vec::new(), ..rejects };
        }
        let names: Vec<&str> = levels.iter().map(|level| level.held_name.as_str()).collect();
        let step = Match { description: format!("look up {}", names.join(", ")), levels };
        composer.finish(step, arranged, vec![(MAIN, output), (REJECTS, rejects)]);
        Ok(())
    }
}

impl Reference {
    /// `originals` says where the stage's input columns are now; a replaced one lives on under a hidden name.
    fn level(
        &self,
        streamed: &Shape,
        held: &Shape,
        originals: &mut [Chosen],
        composer: &dyn Composer,
    ) -> Result<Level> {
        let name = &self.input.0.from;
        if self.if_missing == IfMissing::Reject && !composer.is_connected(REJECTS) {
            return Err(name.error("rows with no match are to be rejected, but nothing reads the rejects").help(
                format!("add a stage with `input: {}.rejects`, or use `if_missing: drop`", composer.stage_name()),
            ));
        }
        let [streamed_keys, held_keys] = key_pairs(&self.keys, [&streamed.schema, &held.schema], name)?;
        let added =
            added_columns(&streamed.schema, (&held.schema, &held_keys), self.columns.as_ref(), self.if_clash, name)?;
        let rejected = if self.if_missing == IfMissing::Reject { originals.to_vec() } else { Vec::new() };

        let mut outputs: Vec<_> =
            streamed.schema.iter().map(|column| (column.clone(), Origin::Streamed(column.name.clone()))).collect();
        for Chosen { column, from } in added {
            let nullable = column.nullable || self.if_missing == IfMissing::Continue;
            let (position, mut entry) =
                (streamed.schema.position(&column.name), (column.nullable(nullable), Origin::Held(from)));
            if let Some(position) = position {
                std::mem::swap(&mut outputs[position], &mut entry);
                let Some(original) = originals.iter_mut().find(|original| original.from == entry.0.name) else {
                    continue;
                };
                original.from.insert_str(0, " replaced ");
                entry.0.name.clone_from(&original.from);
            }
            outputs.push(entry);
        }
        Ok(Level {
            held_name: name.text.clone(),
            streamed_keys,
            held_keys,
            outputs,
            if_missing: self.if_missing,
            if_repeated: self.if_repeated,
            keeps_unmatched_held: false,
            rejected,
        })
    }
}
