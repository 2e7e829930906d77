//! The stages that compare two versions of some rows: Change Capture, Change Apply, Difference and Compare.
//!
//! Each first lays the two inputs side by side, by key or by position, in [`Pairs`]. A [`Judge`](judge::Judge) then
//! looks at each pair and makes the output's rows from its two sides.

/// Puts the options that name the keys and values between a stage's inputs and its own, which include `if_repeated`.
macro_rules! with_versions {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident { $($inputs:tt)* } and { $($own:tt)* }) => {
        $(#[$attribute])*
        $visibility struct $name {
            $($inputs)*
            /// The columns that identify a row. Left out, all that are not in `values` or `ignore`.
            #[serde(default)]
            keys: Names,
            /// The columns that are compared. Left out, all that are not in `keys` or `ignore`; with `[]`, none.
            values: Option<Names>,
            /// Columns that are neither keys nor values.
            #[serde(default)]
            ignore: Names,
            /// Keys and values that are equal whatever their case.
            #[serde(default)]
            ignore_case: Names,
            $($own)*
        }

        impl $name {
            fn versions<'a>(&'a self, inputs: [&'a Input; 2]) -> Versions<'a> {
                let (keys, values, ignore) = (&self.keys, self.values.as_ref(), &self.ignore);
                Versions { inputs, keys, values, ignore, ignore_case: &self.ignore_case, if_repeated: self.if_repeated }
            }
        }
    };
}

mod apply;
mod capture;
mod compare;
mod judge;

pub use apply::ChangeApply;
pub use capture::{ChangeCapture, Difference};
pub use compare::Compare;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, Error, Result, Schema, Text, Type};

use crate::matching::{Fill, IfMissing, IfRepeated, IfUnused, KeyPairs, Match, Origin, Reuse, is_text};
use crate::{Composer, Either, Input, Names, Stream, distinct};
use judge::{Compared, Drawn};
use tutti_record::keys::shared_type;

/// The sides of a pair: before and after, or first and second.
const OLD: usize = 0;
const NEW: usize = 1;

/// The layout of two streams side by side. A side that a pair lacks is null.
struct Pairs;

impl Pairs {
    fn column(side: usize, name: &str) -> String {
        format!(" {} {name}", ["old", "new"][side])
    }

    /// Whether the pair has the side.
    fn flag(side: usize) -> &'static str {
        [" has old", " has new"][side]
    }

    /// `roles` says which input of the pairing step each side is.
    fn outputs(schemas: [&Schema; 2], roles: [usize; 2]) -> Vec<(Column, Origin)> {
        let of_side = |side: usize| {
            let place = move |column: &Column| {
                let hidden = column.renamed(&Self::column(side, &column.name)).nullable(true);
                (hidden, Origin::Column(roles[side], column.name.clone()))
            };
            schemas[side]
                .iter()
                .map(place)
                .chain([(Column::new(Self::flag(side), Type::Bool), Origin::Has(roles[side]))])
        };
        of_side(OLD).chain(of_side(NEW)).collect()
    }
}

/// The number that stands for each kind of change.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Codes {
    /// For a row that is in both, unchanged.
    copy: Option<i8>,
    /// For a row that is new.
    insert: Option<i8>,
    /// For a row that is gone.
    delete: Option<i8>,
    /// For a row whose values have changed.
    edit: Option<i8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Change {
    Copy,
    Insert,
    Delete,
    Edit,
}

impl Change {
    const ALL: [Self; 4] = [Self::Copy, Self::Insert, Self::Delete, Self::Edit];
    const CODES: [i8; 4] = [0, 1, 2, 3];
    const COLUMN: &str = "change_code";
}

impl Codes {
    /// In the order of `Change`.
    fn or(self, usual: [i8; 4]) -> Result<[i8; 4]> {
        let given = [self.copy, self.insert, self.delete, self.edit];
        let codes: [i8; 4] = std::array::from_fn(|change| given[change].unwrap_or(usual[change]));
        match (1..codes.len()).find(|&at| codes[..at].contains(&codes[at])) {
            Some(at) => Err(Error::invalid(format!("`codes` gives {} two meanings", codes[at]))),
            None => Ok(codes),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Repeats {
    #[default]
    Fail,
    Pair,
}

/// What a stage says about which rows are versions of each other, and which of their columns count.
struct Versions<'a> {
    inputs: [&'a Input; 2],
    keys: &'a Names,
    values: Option<&'a Names>,
    ignore: &'a Names,
    ignore_case: &'a Names,
    if_repeated: Repeats,
}

impl Versions<'_> {
    /// The keys and the values. Either, left out, is every other column of the new side that is not ignored.
    fn columns(&self, schemas: [&Schema; 2]) -> Result<(Vec<Text>, Vec<Compared>)> {
        let named = || self.keys.0.iter().chain(self.values.iter().flat_map(|values| &values.0)).chain(&self.ignore.0);
        distinct(named())?;
        let is_known = |name: &&Text| schemas[OLD].get(name).is_some();
        self.ignore.0.iter().filter(|name| !is_known(name)).try_for_each(|name| schemas[NEW].find(name).map(drop))?;
        let at = &self.inputs[NEW].0.from;
        let others = schemas[NEW].names().filter(|&name| named().all(|own| own.as_str() != name));
        let others: Vec<Text> = others.map(|name| Text { text: name.into(), place: at.place.clone() }).collect();
        let (keys, values) = match (&self.keys.0, self.values) {
            (keys, Some(Names(values))) => (if keys.is_empty() { others } else { keys.clone() }, values.clone()),
            (keys, None) if keys.is_empty() => {
                return Err(Error::invalid("this stage needs `keys` or `values`")
                    .help("name the columns that identify a row, as in `keys: id`"));
            }
            (keys, None) => match others.iter().find(|name| !is_known(name)) {
                Some(name) => {
                    return Err(at
                        .error(format!("`{at}` has a column `{name}`, but `{}` has not", self.inputs[OLD].0.from))
                        .help("list the columns to compare in `values`, or this one in `ignore`"));
                }
                None => (keys.clone(), others),
            },
        };
        let cased = Names(self.ignore_case.0.iter().filter(|name| !keys.contains(name)).cloned().collect());
        Ok((keys, compared(&values, &cased, schemas, self.inputs)?))
    }

    /// Lays the sides of each key together. The side that is `held` should be the smaller.
    fn pair(&self, mut sides: [Stream; 2], keys: &[Text], held: usize, composer: &mut dyn Composer) -> Result<Stream> {
        let (schemas, mut names) = ([&sides[OLD].schema, &sides[NEW].schema], self.inputs.map(|input| &input.0.from));
        let cased = Names(self.ignore_case.0.iter().filter(|name| keys.contains(name)).cloned().collect());
        let mut keys = KeyPairs::new(&Either::Short(Names(keys.to_vec())), &cased, true, schemas, names[NEW])?;
        let outputs = Pairs::outputs(schemas, [1 - held, held]);
        if held == OLD {
            keys = keys.swapped();
            sides.reverse();
            names.reverse();
        }
        let in_turn = self.if_repeated == Repeats::Pair;
        let sides = keys.meet(sides, [in_turn; 2], composer)?;
        let advice = "add to `keys` until they tell rows apart, or pair them off in order with `if_repeated: pair`";
        let plan = Match {
            description: format!("pair rows by key, holding {}", names[1]),
            names: names.map(|name| name.text.clone()),
            keys,
            outputs,
            if_missing: IfMissing::Continue,
            if_repeated: if in_turn { IfRepeated::First } else { IfRepeated::Fail },
            reuse: if in_turn { Reuse::Never } else { Reuse::Fail },
            repeat_advice: [advice; 2].map(Into::into),
            if_unused: IfUnused::Keep,
            ..Match::default()
        };
        Ok(plan.add(sides, composer).pairs)
    }
}

/// Checks that both sides have each of `names`, in types that can be compared.
fn compared(names: &[Text], ignore_case: &Names, schemas: [&Schema; 2], inputs: [&Input; 2]) -> Result<Vec<Compared>> {
    let check = |name: &Text| {
        let find =
            |side: usize| schemas[side].find(name).map_err(|e| e.context(format!("in `{}`", inputs[side].0.from)));
        let column = both(find(OLD)?, find(NEW)?, inputs)?;
        Ok(Compared { ignores_case: ignore_case.0.contains(name), column })
    };
    let compared = names.iter().map(check).collect::<Result<Vec<_>>>()?;
    let has_case = |name: &str| compared.iter().any(|each| each.column.name == name && is_text(&each.column));
    match ignore_case.0.iter().find(|name| !has_case(name)) {
        Some(name) => Err(name.error(format!("`{name}` is not a compared string, so it has no case to ignore"))),
        None => Ok(compared),
    }
}

/// A column that holds the values of both sides' columns.
fn both(old: &Column, new: &Column, inputs: [&Input; 2]) -> Result<Column> {
    let [old_name, new_name] = inputs.map(|input| &input.0.from);
    let ty = shared_type(&old.ty, &new.ty).ok_or_else(|| {
        new_name
            .error(format!("`{}` is {} in `{old_name}`, but {} in `{new_name}`", old.name, old.ty, new.ty))
            .help("declare both with one type, or convert one in a transformer")
    })?;
    Ok(Column::new(&new.name, ty).nullable(old.nullable || new.nullable))
}

/// An output column that comes from whichever of `schemas` has it. `may_lack` says by side whether some rows have none.
fn drawn(name: &str, schemas: [&Schema; 2], may_lack: [bool; 2], fill: Fill, inputs: [&Input; 2]) -> Result<Drawn> {
    let sides = schemas.map(|schema| schema.get(name));
    let column = match sides {
        [Some(old), Some(new)] => both(old, new, inputs)?,
        [Some(old), None] => fill.declare(old, may_lack[OLD]),
        [None, Some(new)] => fill.declare(new, may_lack[NEW]),
        [None, None] => return Err(Error::internal(format!("neither input has `{name}`"))),
    };
    Ok(Drawn::Either { column, sides: sides.map(|side| side.is_some()) })
}

/// The names of one side's columns, and then those that only the other has.
fn all_names<'a>(first: &'a Schema, second: &'a Schema) -> impl Iterator<Item = &'a str> {
    first.names().chain(second.names().filter(|name| first.get(name).is_none()))
}

/// The column that a stage adds for its codes.
fn code_column(name: Option<&Text>, usual: &str, others: &[Drawn]) -> Result<Drawn> {
    let name = name.cloned().unwrap_or_else(|| usual.into());
    if others.iter().any(|other| other.column().name == name.as_str()) {
        return Err(name
            .error(format!("there is a column `{name}` already"))
            .help("choose another with `code_column`"));
    }
    Ok(Drawn::Code(Column::new(&name, Type::Int8)))
}

fn two(inputs: Vec<Stream>) -> Result<[Stream; 2]> {
    inputs.try_into().map_err(|_| Error::internal("a comparison lost an input"))
}
