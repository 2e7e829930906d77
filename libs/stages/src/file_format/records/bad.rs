//! What becomes of rows that do not fit their layout.

use arrow_array::RecordBatch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_expr::transform::REJECT_REASON;
use tutti_formats::layout::{Notes, Unwritable};
use tutti_record::batch::{self, Projection};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Type, secrets};

use crate::transformer::DroppedRows;
use crate::{Composer, Context, Out, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfBad {
    Fail,
    Drop,
}

/// Of bad rows, if nothing reads the rejects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fate {
    pub stage: String,
    pub drops: bool,
}

impl Fate {
    /// Unless the rejects are read.
    pub const FAILS: Self = Self { stage: String::new(), drops: false };

    pub fn new(if_bad: Option<IfBad>, composer: &dyn Composer) -> Self {
        let drops = if_bad.map_or(composer.rules().table().drops_failed_rows, |choice| choice == IfBad::Drop);
        Self { stage: composer.stage_name().to_owned(), drops }
    }

    /// The columns that a row must have to be saved whole.
    pub fn saves(&self, input: &Schema) -> ColumnSet {
        if self.drops { input.name_set() } else { ColumnSet::new() }
    }
}

pub fn fatal(message: String, advice: &str) -> Error {
    Error::failed(message)
        .help(format!("{advice}. To set bad records aside and go on, read this stage's `rejects` output"))
}

pub fn report(notes: &Notes, out: &mut Out) {
    notes.warnings().for_each(|warning| out.warn_of(Topic::ValuesChanged, warning));
}

/// The input rows of one partition that could not be split or joined.
pub struct BadRows {
    port: Option<usize>,
    dropped: Option<DroppedRows>,
    kept: Projection,
    schema: Schema,
    pub notes: Notes,
}

impl BadRows {
    /// The columns of the rejects.
    pub fn schema(input: &Schema) -> Schema {
        let kept = input.iter().filter(|column| column.name != REJECT_REASON).cloned();
        kept.chain([Column::new(REJECT_REASON, Type::STRING)]).collect()
    }

    pub fn new(fate: &Fate, port: usize, context: &Context) -> Result<Self> {
        let (input, schema) = (&context.inputs[0], Self::schema(&context.inputs[0]));
        Ok(Self {
            port: context.is_connected(port).then_some(port),
            dropped: fate.drops.then(|| DroppedRows::new(&fate.stage, schema.clone(), context)),
            kept: Projection::new(input, &schema[..schema.len() - 1].to_vec().into())?,
            schema,
            notes: Notes::default(),
        })
    }

    /// `doing` starts the error, if the run fails.
    pub fn take(&mut self, rows: &RecordBatch, bad: &[Unwritable], doing: &str, out: &mut Out) -> Result<()> {
        let Some(first) = bad.first() else { return Ok(()) };
        let reason = |Unwritable { column, reason, .. }: &Unwritable| match column {
            Some(column) => format!("column `{column}`: {reason}"),
            None => reason.clone(),
        };
        let taken = batch::take(&self.kept.apply(rows)?, &bad.iter().map(|bad| bad.row as u32).collect())?;
        let reasons = secrets::reasons(bad.iter().map(reason));
        let rejects = batch::extended(&self.schema, &taken, [reasons])?;
        match (self.port, &mut self.dropped) {
            (Some(port), _) => out.rows(port, rejects),
            (_, Some(dropped)) => dropped.save(&rejects, out)?,
            _ => {
                out.blame(rows, Some(first.row));
                return Err(fatal(format!("{doing}: {}", reason(first)), &first.advice));
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, out: &mut Out) -> Result<()> {
        report(&std::mem::take(&mut self.notes), out);
        self.dropped.as_mut().map_or(Ok(()), |dropped| dropped.finish(out))
    }
}
