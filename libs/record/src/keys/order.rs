//! Sort keys, and their encoding as bytes that compare in the same order.

use std::fmt::{self, Display};

use arrow_array::{ArrayRef, RecordBatch, UInt8Array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, SortOptions};
use serde::{Deserialize, Serialize};

use crate::{Result, Schema, Text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    pub column: String,
    pub descending: bool,
    pub nulls_last: bool,
}

impl SortKey {
    pub fn ascending(column: &str) -> Self {
        Self { column: column.to_owned(), descending: false, nulls_last: false }
    }

    /// Reads `name [asc | desc] [nulls first | nulls last]`. Unless it says otherwise, null is the least value.
    pub fn parse(text: &Text, schema: &Schema) -> Result<Self> {
        let mut name = text.trim_end();
        let mut take_suffix = |suffix: &str| {
            let split = name.len().checked_sub(suffix.len()).and_then(|at| name.split_at_checked(at));
            let found = split.filter(|(_, end)| end.eq_ignore_ascii_case(suffix) && schema.get(name).is_none());
            found.map(|(rest, _)| name = rest.trim_end()).is_some()
        };
        let (nulls_last, nulls_first) = (take_suffix(" nulls last"), take_suffix(" nulls first"));
        let descending = take_suffix(" desc") || take_suffix(" descending");
        let _ascending = descending || take_suffix(" asc") || take_suffix(" ascending");
        let column = schema.find_key(&text.part(0..name.len()))?.name.clone();
        Ok(Self { column, descending, nulls_last: nulls_last || (descending && !nulls_first) })
    }
}

impl Display for SortKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.column)?;
        f.write_str(match (self.descending, self.nulls_last) {
            (false, false) => "",
            (false, true) => " nulls last",
            (true, false) => " desc nulls first",
            (true, true) => " desc",
        })
    }
}

pub struct KeyEncoder {
    converter: RowConverter,
    columns: Vec<usize>,
}

impl KeyEncoder {
    pub fn new(schema: &Schema, keys: &[SortKey]) -> Result<Self> {
        let columns = schema.indexes_of(keys.iter().map(|key| &key.column))?;
        let field = |(key, &index): (&SortKey, &usize)| {
            let options = SortOptions { descending: key.descending, nulls_first: !key.nulls_last };
            SortField::new_with_options(schema[index].ty.arrow(), options)
        };
        let mut fields: Vec<SortField> = keys.iter().zip(&columns).map(field).collect();
        // With no keys all rows are equal, and the converter needs a column to say so.
        if fields.is_empty() {
            fields.push(SortField::new(DataType::UInt8));
        }
        Ok(Self { converter: RowConverter::new(fields)?, columns })
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        let mut columns: Vec<ArrayRef> =
            self.columns.iter().map(|&index| super::canonical_floats(batch.column(index))).collect();
        if columns.is_empty() {
            columns.push(std::sync::Arc::new(UInt8Array::from(vec![0; batch.num_rows()])));
        }
        Ok(self.converter.convert_columns(&columns)?)
    }
}
