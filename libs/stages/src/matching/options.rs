//! Options that the matching stages share.

use arrow_array::{Array, ArrayRef, BooleanArray, Scalar};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::text::parse_value;
use tutti_record::{Column, Length, Result, Schema, Text, Type};

use super::Origin;
use crate::selection::{Chosen, Selection, choose};
use crate::{Composer, Either, Names, REJECTS};

/// Columns that must be equal: a list of shared names, or `input_column: other_column` entries.
pub type Keys = Either<Names, IndexMap<Text, Text>>;

/// Each key's name in the input and in the other stream.
pub fn name_pairs(keys: &Keys) -> Vec<[&Text; 2]> {
    match keys {
        Either::Short(Names(names)) => names.iter().map(|name| [name, name]).collect(),
        Either::Long(pairs) => pairs.iter().map(<[_; 2]>::from).collect(),
    }
}

/// Declares the options of a match, followed by those that every match has. `serde(flatten)` would lose the places of
/// their values, and accept unknown keys.
macro_rules! matching_options {
    ($(#[$about:meta])* $visibility:vis struct $name:ident { $($own:tt)* }) => {
        $(#[$about])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        $visibility struct $name {
            $($own)*
            /// Keys of the input that match whatever their case.
            #[serde(default)]
            ignore_case: $crate::Names,
            /// Lets a null key match a null key, as DataStage does.
            #[serde(default)]
            nulls_match: bool,
            /// What a row with no match has in the missing side's columns that are not nullable: `nulls`, or
            /// DataStage's `type_defaults`.
            #[serde(default)]
            fill: $crate::matching::Fill,
        }
    };
}
pub(crate) use matching_options;

/// Which of two columns with one name survives.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfClash {
    #[default]
    Fail,
    Keep,
    Replace,
}

/// What becomes of a streamed row that matches nothing.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfMissing {
    #[default]
    Fail,
    Continue,
    Drop,
    Reject,
}

impl IfMissing {
    /// Refuses to reject rows that nobody would get.
    pub fn check(self, rows: &str, option: &str, at: &Text, composer: &dyn Composer) -> Result<()> {
        if self == Self::Reject && !composer.is_connected(REJECTS) {
            return Err(at.error(format!("rows {rows} are to be rejected, but nothing reads the rejects")).help(
                format!("add a stage with `input: {}.rejects`, or use `{option}: drop`", composer.stage_name()),
            ));
        }
        Ok(())
    }
}

/// Which of several held rows with one key are matched.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfRepeated {
    #[default]
    Fail,
    First,
    Last,
    All,
}

pub const CHOOSE_A_REPEAT: &str = "say which to use with `if_repeated: first`, `last` or `all`";

/// What stands in a column that is not nullable, for a row that lacks the column's side.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fill {
    #[default]
    Nulls,
    TypeDefaults,
}

impl Fill {
    /// The column as it is declared in an output where its side `may_lack`.
    pub fn declare(self, column: &Column, may_lack: bool) -> Column {
        column.clone().nullable(column.nullable || (may_lack && (self == Self::Nulls || column.ty.is_nested())))
    }
}

/// Puts the type default in place of any nulls that `column` does not allow.
pub fn filled(values: ArrayRef, column: &Column, pad: char) -> Result<ArrayRef> {
    let Some(nulls) = values.nulls().filter(|nulls| !column.nullable && nulls.null_count() > 0) else {
        return Ok(values);
    };
    let text = match column.ty {
        Type::String(Length::Fixed(length)) => pad.to_string().repeat(length as usize),
        Type::Raw(Length::Fixed(length)) => "\0".repeat(length as usize),
        Type::String(_) | Type::Raw(_) => String::new(),
        Type::Bool => "false".into(),
        Type::Date => "0001-01-01".into(),
        Type::Time { .. } => "00:00:00".into(),
        Type::Timestamp { .. } => "0001-01-01 00:00:00".into(),
        _ => "0".into(),
    };
    let (is_valid, default) = (BooleanArray::new(nulls.inner().clone(), None), parse_value(&text, &column.ty)?);
    Ok(arrow_select::zip::zip(&is_valid, &values, &Scalar::new(default))?)
}

/// The columns that `other` adds to `own`: those selected, or else all but its keys.
pub fn added_columns(
    own: &Schema,
    (other, other_keys): (&Schema, &[Column]),
    selection: Option<&Selection>,
    if_clash: IfClash,
    at: &Text,
) -> Result<Vec<Chosen>> {
    let mut added = choose(selection, other)?;
    added.retain(|chosen| selection.is_some() || other_keys.iter().all(|key| key.name != chosen.from));
    match (added.iter().map(|chosen| &chosen.column.name).find(|name| own.get(name).is_some()), if_clash) {
        (Some(name), IfClash::Fail) => {
            Err(at.error(format!("both the input and `{at}` have a column `{name}`")).help(format!(
                "choose or rename what to add, as in `columns: {{other_{name}: {name}}}`, or say who wins with \
             `if_clash: keep` or `if_clash: replace`"
            )))
        }
        (_, IfClash::Keep) => Ok(added.into_iter().filter(|chosen| own.get(&chosen.column.name).is_none()).collect()),
        _ => Ok(added),
    }
}

/// Adds an output column, in the place of any that has its name. That one is returned.
pub fn put(outputs: &mut Vec<(Column, Origin)>, entry: (Column, Origin)) -> Option<(Column, Origin)> {
    match outputs.iter_mut().find(|(column, _)| column.name == entry.0.name) {
        Some(taken) => Some(std::mem::replace(taken, entry)),
        None => {
            outputs.push(entry);
            None
        }
    }
}

/// Adds an output column. If it replaces one of the stage's own input, which `originals` keep track of for the
/// rejects, that one lives on under a hidden name.
pub fn put_sparing(outputs: &mut Vec<(Column, Origin)>, entry: (Column, Origin), originals: &mut [Chosen]) {
    if let Some((replaced, origin)) = put(outputs, entry)
        && let Some(original) = originals.iter_mut().find(|original| original.from == replaced.name)
    {
        original.from.insert_str(0, " replaced ");
        outputs.push((replaced.renamed(&original.from), origin));
    }
}
