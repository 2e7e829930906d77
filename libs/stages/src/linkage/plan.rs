//! A match as the players get it, and the columns of its outputs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Result, Schema, Type};

use super::levels::{Level, Tolerance};
use super::operator::Matcher;
use super::spelling::Kind;
use crate::selection::{Chosen, still_wanted};
use crate::{Context, Operator, Step};

pub const ROWS: usize = 0;
pub const PAIRS: usize = 1;
pub const MODEL: usize = 2;
pub const UNMATCHED_REFERENCES: usize = 3;

/// Its inputs are the rows, any reference and any frequencies.
#[derive(Clone, Serialize, Deserialize)]
pub struct MatchRows {
    /// One for each comparison, and then the other keys of the passes.
    pub fields: Vec<Field>,
    pub comparisons: Vec<Comparison>,
    /// The fields of each.
    pub passes: Vec<Vec<usize>>,
    pub max_block: usize,
    pub if_oversized: IfOversized,
    pub match_at: Cutoff,
    pub clerical_at: Cutoff,
    pub prior: Option<f64>,
    /// `None` for one source.
    pub link: Option<LinkKind>,
    pub prefix: String,
    /// The columns of the left and the right row in `pairs`.
    pub shown: [Vec<Chosen>; 2],
    /// The columns of the reference that are added to a matched row.
    pub added: Vec<Chosen>,
}

/// A column that is spelt and coded.
#[derive(Clone, Serialize, Deserialize)]
pub struct Field {
    /// As the job writes it.
    pub label: String,
    /// In each source.
    pub columns: Vec<String>,
    pub kind: Kind,
    /// Spelt values that stand for no value.
    pub missing: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Comparison {
    pub kind: Kind,
    pub within: Vec<Tolerance>,
    /// Those of the first levels that the job gives.
    pub m: Vec<f64>,
    pub u: Vec<f64>,
    pub by_frequency: bool,
    /// The comparison whose values may have changed places with this one's. Only one of the two says so.
    pub swaps_with: Option<usize>,
}

/// What becomes of a block that has more than `max_block` rows.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfOversized {
    #[default]
    Split,
    Skip,
    Fail,
}

/// Whether several rows may match one row of the reference.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkKind {
    #[default]
    ManyToOne,
    OneToOne,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Cutoff {
    Probability(f64),
    Weight(f64),
}

impl Comparison {
    /// The last level of a column's own. The two levels of a swap follow it.
    pub fn different(&self) -> Level {
        (1 + self.kind.levels().len() + self.within.len()) as Level
    }

    pub fn level_names(&self) -> Vec<String> {
        let own = ["equal"].iter().chain(self.kind.levels()).map(ToString::to_string);
        let swaps = self.swaps_with.iter().flat_map(|_| ["swapped", "half swapped"]);
        let last = ["different"].into_iter().chain(swaps).map(String::from);
        own.chain(self.within.iter().map(ToString::to_string)).chain(last).collect()
    }
}

impl MatchRows {
    pub fn sources(&self) -> usize {
        1 + usize::from(self.link.is_some())
    }

    /// What is added to each row, but for the columns of the reference.
    pub fn verdict_columns(&self) -> Vec<Column> {
        let column = |name: &str, ty| Column::new(&format!("{}{name}", self.prefix), ty);
        let cluster = ["cluster", "size"].into_iter().filter(|_| self.link.is_none());
        let scores = ["weight", "probability"].map(|name| column(name, Type::Float64).nullable(true));
        cluster.map(|name| column(name, Type::Int64)).chain([column("type", Type::STRING)]).chain(scores).collect()
    }

    /// Those of `pairs`, but for the rows' own.
    pub fn pair_columns(&self) -> Vec<Column> {
        let columns = [
            ("left_row", Type::Int64),
            ("right_row", Type::Int64),
            ("decision", Type::STRING),
            ("pass", Type::Int64),
            ("weight", Type::Float64),
            ("probability", Type::Float64),
        ];
        let explained = self.fields[..self.comparisons.len()].iter().flat_map(|field| {
            [("level", Type::STRING), ("weight", Type::Float64)]
                .map(|(what, ty)| Column::new(&format!("{}_{what}", field.label), ty))
        });
        columns.into_iter().map(|(name, ty)| Column::new(name, ty)).chain(explained).collect()
    }

    pub fn model_schema() -> Schema {
        let names = ["column", "level", "given"].map(|name| Column::new(name, Type::STRING).nullable(name != "level"));
        let figures = ["m", "u", "weight"].map(|name| Column::new(name, Type::Float64).nullable(name != "weight"));
        names.into_iter().chain(figures).collect()
    }

    /// The columns of a source that other partitions need, of the rows that are in pairs.
    pub fn shared_columns(&self, source: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let right = self.sources() - 1;
        let uses = [(0, &self.shown[0], PAIRS), (right, &self.shown[1], PAIRS), (right, &self.added, ROWS)];
        let own = uses.into_iter().filter(|&(of, ..)| of == source);
        own.flat_map(|(_, chosen, port)| wanted[port].iter().flat_map(|wanted| still_wanted(chosen, wanted)))
            .map(|chosen| chosen.from.clone())
            .collect()
    }
}

/// The output that passes on the rows of a source.
pub fn port_of(source: usize) -> usize {
    if source == 0 { ROWS } else { UNMATCHED_REFERENCES }
}

#[typetag::serde]
impl Step for MatchRows {
    fn describe(&self) -> String {
        let (columns, passes) = (self.comparisons.len(), self.passes.len());
        let sources = if self.link.is_some() { "two sources" } else { "one source" };
        format!("match {sources}; columns compared: {columns}, passes: {passes}")
    }

    fn reads(&self, input: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        if input == self.sources() {
            return super::frequency::COLUMNS.map(String::from).into();
        }
        let mut columns = self.shared_columns(input, wanted);
        columns.extend(self.fields.iter().map(|field| field.columns[input].clone()));
        columns.extend(wanted[port_of(input)].iter().flatten().cloned());
        columns
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Matcher::new(self, context)?))
    }
}
