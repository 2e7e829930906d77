//! What the formats with typed or nested values share.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_formats::cells::{BadRow, Rows};
use tutti_record::{Result, Schema, Text};

use super::Decoded;
use crate::Either;
use crate::typed_columns;

/// A column's type, and where its value is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "column at a path")]
pub struct Located {
    #[serde(rename = "type")]
    ty: Text,
    /// By default the column's name.
    path: Option<Text>,
}

pub type LocatedColumns = IndexMap<Text, Either<Text, Located>>;
type NameAndPath<'a> = (&'a Text, Option<&'a Text>);

pub fn located<'a>(columns: &'a LocatedColumns, at: &Text) -> Result<(Schema, Vec<NameAndPath<'a>>)> {
    let parts = columns.iter().map(|(name, column)| match column {
        Either::Short(ty) => ((name, ty), (name, None)),
        Either::Long(Located { ty, path }) => ((name, ty), (name, path.as_ref())),
    });
    let (types, paths): (Vec<_>, _) = parts.unzip();
    Ok((typed_columns(types.into_iter(), at)?, paths))
}

impl Decoded {
    /// Says whether there were any.
    pub(super) fn take(&mut self, rows: Option<Rows>) -> bool {
        let Some(Rows { batch, bad }) = rows else { return false };
        self.rows(batch);
        for (line, text, BadRow { column, fault }) in bad {
            self.reject_at(line, &text, column, fault.reason, fault.advice);
        }
        true
    }
}
