//! Matching rows by equal keys through a hash table: the mechanism of Join, Lookup, Merge and the change stages.
//!
//! One input is held while the other streams past it. If the held one outgrows memory, both go to scratch files by the
//! hash of their keys and are matched a file at a time, which gives the same rows.

mod held;
mod keys;
mod matcher;
mod options;
mod prober;
mod ranges;
mod reorder;
mod spilled;
mod table;

pub use keys::{KeyPairs, describe_key, fold_keys, folded, is_text};
pub use options::*;
pub use ranges::Bound;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Result, Schema};

use crate::selection::Chosen;
use crate::{Composer, Context, Feed, Operator, Provenance, Shape, Step, Stream};

/// The inputs of a match, and the order of everything that comes in pairs.
pub const STREAMED: usize = 0;
pub const HELD: usize = 1;

/// The outputs of a match.
const PAIRS: usize = 0;
const REJECTED: usize = 1;
const UNUSED: usize = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Match {
    pub description: String,
    /// The inputs, as the job names them.
    pub names: [String; 2],
    pub keys: KeyPairs,
    pub bounds: Vec<Bound>,
    /// A streamed column that must be true for its row to be looked for, and what becomes of the row otherwise.
    pub condition: Option<(String, IfMissing)>,
    pub outputs: Vec<(Column, Origin)>,
    /// The columns of a rejected row, among the streamed ones.
    pub rejected: Vec<Chosen>,
    pub if_missing: IfMissing,
    /// Streamed columns of which any, if true, lets a row with no match continue.
    pub excused_by: Vec<String>,
    pub if_repeated: IfRepeated,
    pub reuse: Reuse,
    /// What the user can do about a repeated key, by the side that has it.
    pub repeat_advice: [String; 2],
    pub if_unused: IfUnused,
    /// The sides whose unmatched rows are worth a warning.
    pub warns: [bool; 2],
    /// Whether the outputs follow the rows and blocks of the streamed input even after spilling.
    pub keeps_order: bool,
    /// For the type default of a fixed-length string.
    pub pad: char,
}

/// Whether a held row can match more than one streamed row.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Reuse {
    #[default]
    Freely,
    Never,
    Fail,
}

/// What becomes of a held row that nothing matched.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum IfUnused {
    #[default]
    Drop,
    /// It joins the pairs, with no streamed side.
    Keep,
    /// It leaves, as it came, by an output of its own.
    Reject,
    Fail,
}

/// Where an output column comes from. A side that a row lacks gives null, or if that is not allowed the type default.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Column(usize, String),
    /// A key, from the preferred side if the row has it, and else from the other.
    Key {
        number: usize,
        preferred: usize,
    },
    /// Whether the row has this side.
    Has(usize),
}

/// The outputs of a match that has been added to the plan.
pub struct Matched {
    pub pairs: Stream,
    pub rejected: Stream,
    pub unused: Stream,
}

impl Match {
    /// Every column of a side, unchanged.
    pub fn carrying(side: usize, schema: &Schema) -> Vec<(Column, Origin)> {
        schema.iter().map(|column| (column.clone(), Origin::Column(side, column.name.clone()))).collect()
    }

    /// Adds the step on arranged inputs.
    pub fn add(mut self, inputs: [Stream; 2], composer: &mut dyn Composer) -> Matched {
        self.pad = composer.rules().table().pad;
        let mut streamed = inputs[STREAMED].shape.clone();
        if !self.keeps_order {
            let bytes = streamed.bytes.saturating_add(inputs[HELD].bytes);
            streamed = Shape { ordered: false, sorted_by: Vec::new(), group_keys: 0, bytes, ..streamed };
        }

        let unused = inputs[HELD].schema.iter().filter(|column| !column.is_hidden()).cloned().collect();
        let [pairs, rejected] = self.shapes(&streamed);
        let shapes = vec![pairs, rejected, Shape { schema: unused, bytes: inputs[HELD].bytes, ..Shape::default() }];
        let outputs = composer.add(Box::new(self), inputs.into(), shapes);
        Matched { pairs: outputs[PAIRS].clone(), rejected: outputs[REJECTED].clone(), unused: outputs[UNUSED].clone() }
    }

    /// Of the pairs and the rejected rows that come of `streamed`.
    pub fn shapes(&self, streamed: &Shape) -> [Shape; 2] {
        let carried = |name: &str| {
            let carries = |origin: &Origin| matches!(origin, Origin::Column(STREAMED, from) if from == name);
            let found = self.outputs.iter().find(|(_, origin)| carries(origin));
            found.filter(|_| self.if_unused != IfUnused::Keep).map(|(column, _)| column.name.clone())
        };
        let rejected_as = |name: &str| {
            self.rejected.iter().find(|chosen| chosen.from == name).map(|chosen| chosen.column.name.clone())
        };
        [streamed.derived(self.schema(), carried), streamed.derived(self.rejected_schema(), rejected_as)]
    }

    pub fn schema(&self) -> Schema {
        self.outputs.iter().map(|(column, _)| column.clone()).collect()
    }

    pub fn rejected_schema(&self) -> Schema {
        self.rejected.iter().map(|chosen| chosen.column.clone()).collect()
    }

    /// Without the columns that nobody wants.
    pub fn pruned(&self, wanted: &[Option<ColumnSet>]) -> Self {
        let wants = |port: usize, name: &str| wanted[port].as_ref().is_some_and(|wanted| wanted.contains(name));
        let mut pruned = self.clone();
        pruned.outputs.retain(|(column, _)| wants(PAIRS, &column.name));
        pruned.rejected.retain(|chosen| wants(REJECTED, &chosen.column.name));
        pruned
    }
}

#[typetag::serde]
impl Step for Match {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn provenance(&self) -> Vec<Provenance> {
        let keys = |number: Option<usize>| -> Vec<Feed> {
            let sides = self.keys.sides.iter().enumerate();
            let all = sides.flat_map(|(side, keys)| keys.iter().enumerate().map(move |(at, key)| (side, at, key)));
            let chosen = all.filter(|&(_, at, _)| number.is_none_or(|number| number == at));
            chosen.map(|(side, _, key)| Feed::Input(side, key.name.clone())).collect()
        };
        let paired = self.outputs.iter().map(|(column, origin)| {
            let (from, how) = match origin {
                Origin::Column(side, name) => (vec![Feed::Input(*side, name.clone())], None),
                Origin::Key { number, .. } => (keys(Some(*number)), None),
                Origin::Has(side) => (keys(None), Some(format!("whether `{}` has a row", self.names[*side]))),
            };
            Provenance { output: Some(PAIRS), column: column.name.clone(), from, how }
        });
        let rejected =
            self.rejected.iter().map(|chosen| Provenance::new(REJECTED, &chosen.column.name, [&chosen.from]));
        paired.chain(rejected).collect()
    }

    fn reads(&self, input: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let pruned = self.pruned(wanted);
        let compared = self.keys.sides[input].iter().chain(self.bounds.iter().map(|bound| &bound.columns[input]));
        let mut names: ColumnSet = compared.map(|column| column.name.clone()).collect();
        names.extend(pruned.outputs.into_iter().filter_map(|(_, origin)| match origin {
            Origin::Column(side, name) if side == input => Some(name),
            _ => None,
        }));
        if input == STREAMED {
            names.extend(pruned.rejected.into_iter().map(|chosen| chosen.from));
            names.extend(pruned.condition.map(|(name, _)| name).into_iter().chain(pruned.excused_by));
        } else {
            names.extend(wanted[UNUSED].iter().flatten().cloned());
        }
        names
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let wanted: Vec<_> = context.outputs.iter().map(|output| output.as_ref().map(Schema::name_set)).collect();
        Ok(Box::new(matcher::Matcher::new(self.pruned(&wanted), context)))
    }
}
