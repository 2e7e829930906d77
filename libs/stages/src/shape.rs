//! What the planner knows about a stream of rows before it runs.

use serde::{Deserialize, Serialize};
use tutti_record::keys::SortKey;
use tutti_record::{Column, Schema};

/// Rows at some point of the plan.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The planner's name for it.
    pub handle: usize,
    pub shape: Shape,
}

impl std::ops::Deref for Stream {
    type Target = Shape;
    fn deref(&self) -> &Shape {
        &self.shape
    }
}

/// What is known about a stream before it runs.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub schema: Schema,
    /// Whether the rows have one order, kept in blocks. This never depends on the number of nodes.
    pub ordered: bool,
    /// Rows that are equal in these columns are in one partition.
    pub partitioned_by: Option<Keyed>,
    /// The order within each partition.
    pub sorted_by: Vec<SortKey>,
    /// If the stream was sorted within groups, how many of the first sort keys make the groups. Unlike
    /// `partitioned_by`, this never depends on the number of nodes.
    pub group_keys: usize,
    /// The rows are to be taken as if they had been sorted by these keys.
    pub postponed_sort: Vec<SortKey>,
    /// A rough size of the source data behind it. It guides choices that do not change the rows.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Keyed {
    pub method: KeyedMethod,
    /// With the types that they were hashed in.
    pub keys: Vec<Column>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyedMethod {
    Hash,
    Modulus,
    Range,
}

impl Shape {
    /// Whether rows that are equal in `keys` are sure to be in one partition.
    pub fn is_grouped_by(&self, keys: &[Column]) -> bool {
        let is_key = |column: &Column| keys.iter().any(|key| key.name == column.name);
        self.partitioned_by.as_ref().is_some_and(|keyed| keyed.keys.iter().all(is_key))
    }

    /// Whether each group of an unordered stream is in one partition and sorted there. A merge then gives one order.
    pub fn is_sorted_in_groups(&self) -> bool {
        let exact = self.sorted_by.iter().filter(|key| !key.collation.ignore_case);
        !self.ordered
            && (1..=self.sorted_by.len()).contains(&self.group_keys)
            && self.is_grouped_by(&exact.filter_map(|key| self.schema.get(&key.column).cloned()).collect::<Vec<_>>())
    }

    /// Whether there is an order to keep, which is the same on any number of nodes.
    pub fn has_order(&self) -> bool {
        self.ordered || self.is_sorted_in_groups()
    }

    /// The shape of rows that are made from these, in place and in order. `carried` gives the new name of a column
    /// whose values pass unchanged.
    pub fn derived(&self, schema: Schema, carried: impl Fn(&str) -> Option<String>) -> Self {
        let partitioned_by = self.partitioned_by.as_ref().and_then(|keyed| {
            let keys = keyed.keys.iter().map(|key| Some(key.renamed(&carried(&key.name)?)));
            Some(Keyed { method: keyed.method, keys: keys.collect::<Option<_>>()? })
        });
        let sorted_by = self.sorted_by.iter().map_while(|key| Some(SortKey { column: carried(&key.column)?, ..*key }));
        Self { schema, partitioned_by, sorted_by: sorted_by.collect(), postponed_sort: Vec::new(), ..*self }
    }
}
