//! The Merge stage.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, Error, Result, Text, Type};

use crate::matching::{
    CHOOSE_A_REPEAT, HELD, IfClash, IfMissing, IfRepeated, IfUnused, KeyPairs, Keys, Match, Origin, Reuse, STREAMED,
    added_columns, matching_options, put_sparing,
};
use crate::selection::{Selection, choose};
use crate::transformer::check_output_name;
use crate::{Composer, Input, MAIN, REJECTS, Stage, Stream};

matching_options! {
    /// Adds to each row of the input, the master, the columns of its row in each update, and accounts for update rows
    /// that have no master. The result has no set order.
    ///
    /// A null key matches nothing. The `rejects` output has the master's columns.
    pub struct Merge {
        input: Input,
        /// The streams that add columns.
        updates: Vec<Update>,
        /// A list of names that all the streams have, or `master_column: update_column` entries.
        keys: Keys,
        /// For a master row that no update matches: `continue` with nulls, `drop` the row, `reject` it, or `fail` the
        /// run.
        #[serde(default = "keep_masters")]
        if_missing: IfMissing,
        /// For an update whose key several master rows have: `fail`, give it to `all`, or only to the `first`, as
        /// DataStage does.
        #[serde(default)]
        if_repeated: RepeatedMaster,
        /// Warns of master rows that no update matches.
        #[serde(default)]
        warn: bool,
    }
}

fn keep_masters() -> IfMissing {
    IfMissing::Continue
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RepeatedMaster {
    #[default]
    Fail,
    First,
    All,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    /// The stage that has the update's rows.
    input: Input,
    /// The columns to add: a list, or `new_name: update_column` entries. Left out, all but the keys.
    columns: Option<Selection>,
    /// A name for the output that gets the update's rows that no master takes. Other stages read it as `stage.name`.
    rejects: Option<Text>,
    /// Without `rejects`, such a row will `fail` the run, or the stage can `drop` it.
    #[serde(default)]
    if_unused: Unused,
    /// Warns of such rows.
    #[serde(default)]
    warn: bool,
    /// For a key that the update has more than once: `fail`, or use the `first`, the `last` or `all` of its rows. Only
    /// the last update can have `all`.
    #[serde(default)]
    if_repeated: IfRepeated,
    /// For an added column whose name is taken: `fail`, `keep` the earlier one, or `replace` it.
    #[serde(default)]
    if_clash: IfClash,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unused {
    #[default]
    Fail,
    Drop,
}

impl Stage for Merge {
    fn inputs(&self) -> Vec<&Input> {
        [&self.input].into_iter().chain(self.updates.iter().map(|update| &update.input)).collect()
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let [master, updates @ ..] = &inputs[..] else { return Err(Error::internal("a merge lost its input")) };
        if updates.is_empty() {
            return Err(Error::invalid("`updates` is empty"));
        }
        self.if_missing.check("with no update", "if_missing", &self.input.0.from, composer)?;
        crate::distinct(self.updates.iter().flat_map(|update| &update.rejects))?;
        let (mut stream, mut originals) = (master.clone(), choose(None, &master.schema)?);
        let (mut flags, mut unused) = (Vec::new(), Vec::new());
        for (number, (update, held)) in self.updates.iter().zip(updates).enumerate() {
            let (name, is_last) = (&update.input.0.from, number + 1 == updates.len());
            let schemas = [&stream.schema, &held.schema];
            let keys = KeyPairs::new(&self.keys, &self.ignore_case, self.nulls_match, schemas, name)?;
            let mut plan = Match { rejected: originals.clone(), ..self.plan(update, is_last, composer)? };
            plan.outputs = Match::carrying(STREAMED, &stream.schema);
            let may_lack = updates.len() > 1 || self.if_missing == IfMissing::Continue;
            let other = (&held.schema, &keys.sides[HELD][..]);
            for added in added_columns(&stream.schema, other, update.columns.as_ref(), update.if_clash, name)? {
                let entry = (self.fill.declare(&added.column, may_lack), Origin::Column(HELD, added.from));
                put_sparing(&mut plan.outputs, entry, &mut originals);
            }
            if is_last {
                plan.outputs.retain(|(column, _)| !column.is_hidden());
                plan.excused_by = std::mem::take(&mut flags);
            } else {
                let flag = Column::new(&format!(" has update {}", number + 1), Type::Bool);
                flags.push(flag.name.clone());
                plan.outputs.push((flag, Origin::Has(HELD)));
            }

            // Once a key's masters are in order, each match keeps them so.
            let picks_master = self.if_repeated == RepeatedMaster::First && number == 0;
            let picks_update = matches!(update.if_repeated, IfRepeated::First | IfRepeated::Last);
            let sides = keys.meet([stream, held.clone()], [picks_master, picks_update], composer)?;
            let matched = Match { keys, ..plan }.add(sides, composer);
            unused.extend(update.rejects.as_ref().map(|name| (name, matched.unused)));
            stream = matched.pairs;
            if is_last {
                composer.publish(MAIN, stream.clone());
                composer.publish(REJECTS, matched.rejected);
            }
        }
        unused.into_iter().for_each(|(name, stream)| composer.publish(name, stream));
        Ok(())
    }
}

impl Merge {
    /// What becomes of the rows of one update and of the masters. Only the last update can tell that a master has none.
    fn plan(&self, update: &Update, is_last: bool, composer: &dyn Composer) -> Result<Match> {
        let name = &update.input.0.from;
        if update.if_repeated == IfRepeated::All && !is_last {
            return Err(name.error("only the last update can have `if_repeated: all`").help("use a join"));
        }
        if self.if_repeated == RepeatedMaster::First
            && matches!(update.if_repeated, IfRepeated::First | IfRepeated::Last)
        {
            return Err(name
                .error("the master and an update cannot both choose among their repeated rows")
                .help("remove the update's duplicates first"));
        }
        let if_unused = match (&update.rejects, update.if_unused) {
            (Some(output), _) if !composer.is_connected(output) => {
                return Err(output
                    .error(format!("nothing reads `{output}`"))
                    .help(format!("add a stage with `input: {}.{output}`", composer.stage_name())));
            }
            (Some(output), _) => check_output_name(output, &[]).map(|()| IfUnused::Reject)?,
            (None, Unused::Fail) => IfUnused::Fail,
            (None, Unused::Drop) => IfUnused::Drop,
        };
        Ok(Match {
            description: format!("merge {name}"),
            names: [self.input.0.from.text.clone(), name.text.clone()],
            if_missing: if is_last { self.if_missing } else { IfMissing::Continue },
            if_repeated: update.if_repeated,
            reuse: match self.if_repeated {
                RepeatedMaster::Fail => Reuse::Fail,
                RepeatedMaster::First => Reuse::Never,
                RepeatedMaster::All => Reuse::Freely,
            },
            repeat_advice: ["say which get the update with `if_repeated: first` or `all`", CHOOSE_A_REPEAT]
                .map(Into::into),
            if_unused,
            warns: [self.warn && is_last, update.warn],
            ..Match::default()
        })
    }
}
