//! Matching rows by equal keys through a hash table: the mechanism of Join and Lookup.
//!
//! Input 0 streams past one or more levels. Each level holds another input in memory and adds columns from it.

mod matcher;
mod table;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::keys::common_type;
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text};

use crate::copy::{Chosen, Selection, choose};
use crate::{Context, Either, Names, Operator, Step};

/// Columns that must be equal: a list of shared names, or `input_column: other_column` entries.
pub type Keys = Either<Names, IndexMap<Text, Text>>;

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

/// The key columns of each side, under their own names and with their common types.
pub fn key_pairs(keys: &Keys, schemas: [&Schema; 2], at: &Text) -> Result<[Vec<Column>; 2]> {
    let pairs: Vec<[&Text; 2]> = match keys {
        Either::Short(Names(names)) => names.iter().map(|name| [name, name]).collect(),
        Either::Long(pairs) => pairs.iter().map(<[_; 2]>::from).collect(),
    };
    if pairs.is_empty() {
        return Err(at.error("`keys` is empty").help("name the columns that must be equal"));
    }
    let mut sides = [Vec::new(), Vec::new()];
    for [ours, theirs] in pairs {
        let other = schemas[1].find_key(theirs).map_err(|error| error.context(format!("in `{at}`")))?;
        let columns = [schemas[0].find_key(ours)?, other];
        let ty = common_type(&columns[0].ty, &columns[1].ty).ok_or_else(|| {
            theirs
                .error(format!("`{ours}` is {}, but `{theirs}` of `{at}` is {}", columns[0].ty, columns[1].ty))
                .help("declare both with one type, or convert one in a transformer")
        })?;
        sides.iter_mut().zip(columns).for_each(|(side, column)| side.push(Column::new(&column.name, ty.clone())));
    }
    Ok(sides)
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

#[derive(Clone, Serialize, Deserialize)]
pub struct Match {
    pub description: String,
    pub levels: Vec<Level>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Level {
    /// The held input, as the job names it.
    pub held_name: String,
    pub streamed_keys: Vec<Column>,
    pub held_keys: Vec<Column>,
    pub outputs: Vec<(Column, Origin)>,
    pub if_missing: IfMissing,
    pub if_repeated: IfRepeated,
    /// Whether held rows that nothing matched come out at the end. Only in a last level.
    pub keeps_unmatched_held: bool,
    /// The columns of a rejected row, among those that reach this level.
    pub rejected: Vec<Chosen>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Streamed(String),
    Held(String),
    /// The key of this number, from whichever side has the row.
    Key(usize),
}

impl Level {
    pub fn schema(&self) -> Schema {
        self.outputs.iter().map(|(column, _)| column.clone()).collect()
    }

    /// The name under which a streamed column leaves.
    pub fn carried(&self, name: &str) -> Option<String> {
        let carries = |origin: &Origin| matches!(origin, Origin::Streamed(from) if from == name);
        self.outputs.iter().find(|(_, origin)| carries(origin)).map(|(column, _)| column.name.clone())
    }

    /// The columns needed from the streamed side and from the held side.
    fn reads(&self) -> [ColumnSet; 2] {
        let names = |keys: &[Column]| keys.iter().map(|key| key.name.clone()).collect::<ColumnSet>();
        let [mut streamed, mut held] = [names(&self.streamed_keys), names(&self.held_keys)];
        streamed.extend(self.rejected.iter().map(|chosen| chosen.from.clone()));
        for (_, origin) in &self.outputs {
            match origin {
                Origin::Streamed(name) => streamed.extend([name.clone()]),
                Origin::Held(name) => held.extend([name.clone()]),
                Origin::Key(_) => {}
            }
        }
        [streamed, held]
    }
}

impl Match {
    /// The levels without the columns that nobody wants.
    fn pruned(&self, wanted: &[Option<ColumnSet>]) -> Vec<Level> {
        let of_port = |port: usize| wanted.get(port).cloned().flatten().unwrap_or_default();
        let (mut levels, mut needed, in_rejects) = (self.levels.clone(), of_port(0), of_port(1));
        for level in levels.iter_mut().rev() {
            level.outputs.retain(|(column, _)| needed.contains(&column.name));
            level.rejected.retain(|chosen| in_rejects.contains(&chosen.column.name));
            [needed, _] = level.reads();
        }
        levels
    }
}

#[typetag::serde]
impl Step for Match {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn reads(&self, input: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let [streamed, held] = self.pruned(wanted)[input.saturating_sub(1)].reads();
        if input == 0 { streamed } else { held }
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        if context.inputs.len() != self.levels.len() + 1 {
            return Err(Error::internal("a match has the wrong number of inputs"));
        }
        let wanted: Vec<_> = context.outputs.iter().map(|output| output.as_ref().map(Schema::name_set)).collect();
        Ok(Box::new(matcher::Matcher::new(self.pruned(&wanted), context)))
    }
}
