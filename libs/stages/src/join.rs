//! The Join stage.

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, Error, Result, Schema};

use crate::matching::{
    HELD, IfClash, IfMissing, IfRepeated, IfUnused, KeyPairs, Keys, Match, Origin, STREAMED, added_columns,
    matching_options, put,
};
use crate::selection::{Chosen, Selection};
use crate::{Composer, Input, MAIN, Need, Stage, Stream};

/// Pairs every row of the input with every row of another stream that has equal keys. The result has no set order.
///
/// A null key matches nothing, and the unmatched side of an outer join is null. The keys appear once, under the
/// input's names. The smaller side is held in memory, or on scratch disks if it does not fit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    input: Input,
    /// The other side. Several are joined in turn, from left to right.
    with: Vec<Side>,
}

matching_options! {
    struct Side {
        /// The stage that has this side's rows.
        input: Input,
        /// `input_column: other_column` entries, or a list of names that both have.
        keys: Keys,
        /// Whose unmatched rows are kept: nobody's (`inner`), the input's (`left`), this side's (`right`) or both
        /// (`full`).
        #[serde(default)]
        kind: Kind,
        /// The columns to add: a list, or `new_name: other_column` entries. Left out, all but the keys.
        columns: Option<Selection>,
        /// For an added column whose name is taken: `fail`, `keep` the input's, or `replace` it.
        #[serde(default)]
        if_clash: IfClash,
        /// Keeps the input's keys from taking this side's values in rows that only this side has.
        #[serde(default)]
        separate_keys: bool,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Inner,
    Left,
    Right,
    Full,
}

/// A side whose sources are larger than this is never copied to every partition.
const MAX_BROADCAST_BYTES: u64 = 256 << 20;

impl Stage for Join {
    fn inputs(&self) -> Vec<&Input> {
        [&self.input].into_iter().chain(self.with.iter().map(|side| &side.input)).collect()
    }

    fn follows_main_input(&self) -> bool {
        self.with.iter().all(|side| matches!(side.kind, Kind::Inner | Kind::Left))
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let [first, others @ ..] = &inputs[..] else { return Err(Error::internal("a join lost its input")) };
        if others.is_empty() {
            return Err(Error::invalid("`with` is empty"));
        }
        let (mut joined, mut name) = (first.clone(), self.input.0.from.text.clone());
        for (side, other) in self.with.iter().zip(others) {
            joined = side.join([joined, other.clone()], &name, composer)?;
            name = format!("{name} with {}", side.input.0.from);
        }
        composer.publish(MAIN, joined);
        Ok(())
    }
}

impl Side {
    fn join(&self, mut sides: [Stream; 2], left_name: &str, composer: &mut dyn Composer) -> Result<Stream> {
        let (at, schemas) = (&self.input.0.from, [&sides[0].schema, &sides[1].schema]);
        let mut names = [left_name.to_owned(), at.text.clone()];
        let mut keys = KeyPairs::new(&self.keys, &self.ignore_case, self.nulls_match, schemas, at)?;
        let mut keeps = [matches!(self.kind, Kind::Left | Kind::Full), matches!(self.kind, Kind::Right | Kind::Full)];
        let holds_left = sides[0].bytes < sides[1].bytes;
        let roles = if holds_left { [HELD, STREAMED] } else { [STREAMED, HELD] };
        let outputs = self.outputs(schemas, &keys.sides, keeps, roles)?;
        if holds_left {
            keys = keys.swapped();
            sides.reverse();
            names.reverse();
            keeps.reverse();
        }

        let ([streamed_bytes, held_bytes], partitions) =
            (sides.each_ref().map(|side| side.bytes), composer.partitions());
        let broadcast = !keeps[HELD]
            && held_bytes <= MAX_BROADCAST_BYTES.min(streamed_bytes.min(composer.memory() / 2) / partitions as u64)
            && !sides.iter().any(|side| composer.is_partitioned_by_hand(side));
        let inputs = if broadcast {
            let [streamed, held] = sides;
            [composer.arrange(streamed, Need::Rows)?, composer.arrange(held, Need::Entire { in_order: false })?]
        } else {
            keys.meet(sides, [false; 2], composer)?
        };
        let (kind, held) = (format!("{:?}", self.kind).to_lowercase(), names[HELD].clone());
        let plan = Match {
            description: format!("{kind} hash join, holding {held}"),
            names,
            keys,
            outputs,
            if_missing: if keeps[STREAMED] { IfMissing::Continue } else { IfMissing::Drop },
            if_repeated: IfRepeated::All,
            if_unused: if keeps[HELD] { IfUnused::Keep } else { IfUnused::Drop },
            ..Match::default()
        };
        let joined = plan.add(inputs, composer).pairs;
        let sizes = [held_bytes, streamed_bytes].map(ByteSize);
        composer.because(format!("`{held}` is the smaller side: {} of source data against {}", sizes[0], sizes[1]));
        Ok(joined)
    }

    /// Everything that comes in pairs here is left, then right.
    fn outputs(
        &self,
        schemas: [&Schema; 2],
        keys: &[Vec<Column>; 2],
        keeps: [bool; 2],
        roles: [usize; 2],
    ) -> Result<Vec<(Column, Origin)>> {
        let from = |side: usize, column: &Column, name: &str| {
            (self.fill.declare(column, keeps[1 - side]), Origin::Column(roles[side], name.into()))
        };
        let merges_keys = keeps[1] && !self.separate_keys;
        let left = |column: &Column| match keys[0].iter().position(|key| key.name == column.name && merges_keys) {
            Some(key) => {
                let nullable =
                    column.nullable || schemas[1].get(&keys[1][key].name).is_some_and(|other| other.nullable);
                (keys[0][key].clone().nullable(nullable), Origin::Key { number: key, preferred: roles[0] })
            }
            None => from(0, column, &column.name),
        };
        let (mut outputs, at) = (schemas[0].iter().map(left).collect(), &self.input.0.from);
        let added = added_columns(schemas[0], (schemas[1], &keys[1]), self.columns.as_ref(), self.if_clash, at)?;
        for Chosen { column, from: name } in added {
            put(&mut outputs, from(1, &column, &name));
        }
        Ok(outputs)
    }
}
