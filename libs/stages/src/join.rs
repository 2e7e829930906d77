//! The Join stage.

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, Error, Result, Schema};

use crate::copy::{Chosen, Selection};
use crate::matching::{IfClash, IfMissing, IfRepeated, Keys, Level, Match, Origin, added_columns, key_pairs};
use crate::{Composer, Input, MAIN, Need, Shape, Stage, Stream};

/// Pairs every row of the input with every row of another stream that has equal keys. The result has no set order.
///
/// A null key matches nothing, and the unmatched side of an outer join is null. The keys appear once, under the
/// input's names.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    input: Input,
    /// The other side. Several are joined in turn, from left to right.
    with: Vec<Side>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Side {
    /// The stage that has this side's rows.
    input: Input,
    /// `input_column: other_column` entries, or a list of names that both have.
    keys: Keys,
    /// Whose unmatched rows are kept: nobody's (`inner`), the input's (`left`), this side's (`right`) or both (`full`).
    #[serde(default)]
    kind: Kind,
    /// The columns to add: a list, or `new_name: other_column` entries. Left out, all but the keys.
    columns: Option<Selection>,
    /// For an added column whose name is taken: `fail`, `keep` the input's, or `replace` it.
    #[serde(default)]
    if_clash: IfClash,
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
    fn join(&self, sides: [Stream; 2], left_name: &str, composer: &mut dyn Composer) -> Result<Stream> {
        let names = [left_name, &self.input.0.from];
        let keys = key_pairs(&self.keys, [&sides[0].schema, &sides[1].schema], &self.input.0.from)?;
        let keeps = [matches!(self.kind, Kind::Left | Kind::Full), matches!(self.kind, Kind::Right | Kind::Full)];
        let (streamed, held) = if sides[0].bytes < sides[1].bytes { (1, 0) } else { (0, 1) };
        let level = Level {
            held_name: names[held].to_owned(),
            streamed_keys: keys[streamed].clone(),
            held_keys: keys[held].clone(),
            outputs: self.outputs([&sides[0].schema, &sides[1].schema], &keys, keeps, held)?,
            if_missing: if keeps[streamed] { IfMissing::Continue } else { IfMissing::Drop },
            if_repeated: IfRepeated::All,
            keeps_unmatched_held: keeps[held],
            rejected: Vec::new(),
        };

        let (held_bytes, partitions) = (sides[held].bytes, composer.partitions() as u64);
        let broadcast = !keeps[held]
            && held_bytes <= MAX_BROADCAST_BYTES.min(sides[streamed].bytes / partitions)
            && !sides.iter().any(|side| composer.is_partitioned_by_hand(side));
        let [streamed_side, held_side] = [streamed, held].map(|side| sides[side].clone());
        let inputs = if broadcast {
            [
                composer.arrange(streamed_side, Need::Rows)?,
                composer.arrange(held_side, Need::Entire { in_order: false })?,
            ]
        } else {
            composer.pair([streamed_side, held_side], [&keys[streamed], &keys[held]])?
        };

        let carried = |name: &str| level.carried(name).filter(|_| !keeps[held]);
        let output = Shape {
            ordered: false,
            sorted_by: Vec::new(),
            bytes: sides[0].bytes.saturating_add(sides[1].bytes),
            ..inputs[0].derived(level.schema(), carried)
        };
        let description = format!("{} hash join, holding {}", format!("{:?}", self.kind).to_lowercase(), names[held]);
        let step = Box::new(Match { description, levels: vec![level] });
        let joined = composer.add(step, inputs.into(), vec![output]).swap_remove(0);
        let sizes = [held, streamed].map(|side| ByteSize(sides[side].bytes));
        composer.because(format!(
            "`{}` is the smaller side: {} of source data against {}",
            names[held], sizes[0], sizes[1]
        ));
        Ok(joined)
    }

    fn outputs(
        &self,
        schemas: [&Schema; 2],
        keys: &[Vec<Column>; 2],
        keeps: [bool; 2],
        held: usize,
    ) -> Result<Vec<(Column, Origin)>> {
        let from = |side: usize, column: &Column, name: &str| {
            let origin = if side == held { Origin::Held(name.into()) } else { Origin::Streamed(name.into()) };
            (column.clone().nullable(column.nullable || keeps[1 - side]), origin)
        };
        let left = |column: &Column| match keys[0].iter().position(|key| key.name == column.name).filter(|_| keeps[1]) {
            Some(key) => {
                let nullable =
                    column.nullable || schemas[1].get(&keys[1][key].name).is_some_and(|other| other.nullable);
                (keys[0][key].clone().nullable(nullable), Origin::Key(key))
            }
            None => from(0, column, &column.name),
        };
        let mut outputs: Vec<_> = schemas[0].iter().map(left).collect();
        let added = added_columns(
            schemas[0],
            (schemas[1], &keys[1]),
            self.columns.as_ref(),
            self.if_clash,
            &self.input.0.from,
        )?;
        for Chosen { column, from: name } in added {
            match schemas[0].position(&column.name) {
                Some(position) => outputs[position] = from(1, &column, &name),
                None => outputs.push(from(1, &column, &name)),
            }
        }
        Ok(outputs)
    }
}
