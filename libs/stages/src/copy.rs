//! The Copy stage.

use arrow_array::RecordBatch;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_expr::transform::{Derivation, Source};
use tutti_record::batch::Projection;
use tutti_record::{ColumnSet, Result, Schema, Text};

use crate::mapping::{self, Converted};
use crate::selection::{Chosen, choose, still_wanted};
use crate::{
    Composer, Context, Either, Input, MAIN, Names, Need, Operator, Out, Stage, Step, Stream, all_wanted, distinct, only,
};

/// Passes rows on, optionally choosing, renaming and converting columns. Any number of stages can read it, or none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Copy {
    input: Input,
    /// The columns to keep: a list, or `new_name: old_name` entries. Left out, all of them.
    columns: Option<Either<Names, IndexMap<Text, Origin>>>,
    /// Keeps the input's other columns too, in their places.
    #[serde(default)]
    pass_through: bool,
}

type Origin = Either<Text, Converted>;

impl Copy {
    fn derivations(&self, input: &Schema) -> Result<Vec<Derivation>> {
        let entry = |(name, from): (&Text, &Origin)| match from {
            Either::Short(from) => Ok(Derivation::new(name.clone(), Source::Column(from.clone()))),
            Either::Long(converted) => converted.derivation(name),
        };
        let columns = match &self.columns {
            None => Vec::new(),
            Some(Either::Short(Names(names))) => {
                distinct(names).map(|()| names.iter().cloned().map(Derivation::copy).collect())?
            }
            Some(Either::Long(entries)) => entries.iter().map(entry).collect::<Result<_>>()?,
        };
        Ok(if self.pass_through || self.columns.is_none() { mapping::among_others(columns, input) } else { columns })
    }
}

impl Stage for Copy {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn may_go_unread(&self) -> bool {
        true
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let columns = self.derivations(&input.schema)?;
        if columns.iter().any(|column| column.ty.is_some()) {
            return mapping::convert("copy", columns, input, composer);
        }
        let renames = columns.into_iter().filter_map(|column| match column.from {
            Some(Source::Column(from)) => Some((column.name, from)),
            _ => None,
        });
        let chosen = choose(Some(&Either::Long(renames.collect())), &input.schema)?;
        let new_name =
            |old: &str| chosen.iter().find(|chosen| chosen.from == old).map(|chosen| chosen.column.name.clone());
        let output = input.derived(chosen.iter().map(|chosen| chosen.column.clone()).collect(), new_name);
        composer.finish(CopyColumns { chosen }, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct CopyColumns {
    pub chosen: Vec<Chosen>,
}

#[typetag::serde]
impl Step for CopyColumns {
    fn describe(&self) -> String {
        "copy".into()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        still_wanted(&self.chosen, &all_wanted(wanted)).map(|chosen| chosen.from.clone()).collect()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let output = context.output(0);
        let sources =
            context.inputs[0].indexes_of(still_wanted(&self.chosen, &output.name_set()).map(|chosen| &chosen.from))?;
        Ok(Box::new(Projection::of(sources, &output)))
    }
}

impl Operator for Projection {
    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        out.rows(0, self.apply(&batch)?);
        Ok(())
    }
}
