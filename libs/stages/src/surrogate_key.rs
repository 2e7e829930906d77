//! The Surrogate Key stage.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text, Type, batch};

use crate::database::{KeyQuery, KeySequence};
use crate::key_supply::{KeyPlan, KeySource, KeySupply};
use crate::{Composer, Context, Counting, Input, MAIN, Need, Operator, Out, Stage, Step, Stream, Want, all_wanted};

/// Gives each row an `int64` key that no other row gets from the same state, in this run or any other.
///
/// Keys rise in the order of the rows. They are consecutive unless runs overlap or one fails; those leave gaps. With
/// `per_partition`, every partition reserves keys of its own, which is faster and leaves gaps too.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SurrogateKey {
    /// The rows to give keys to. Left out, the stage only makes or raises the state.
    input: Option<Input>,
    /// The name of the new column, which comes first.
    column: Option<Text>,
    /// The file that remembers which keys are taken.
    state: Option<Text>,
    /// In place of `state`: a database sequence to take the keys from.
    sequence: Option<KeySequence>,
    /// A query for the greatest key in use. New keys come after it. Without `state`, runs
    /// [take turns](databases.md#surrogate-keys).
    after: Option<KeyQuery>,
    /// Makes the state or sequence if it does not exist. Otherwise that fails the run, since keys could repeat.
    #[serde(default)]
    create: bool,
    /// The least key to hand out. It never lowers a state that is already past it.
    start: Option<u64>,
    /// Keys that exist already. New keys come after the greatest of them.
    in_use: Option<InUse>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct InUse {
    input: Input,
    /// A column of whole numbers.
    column: Text,
}

impl Stage for SurrogateKey {
    fn inputs(&self) -> Vec<&Input> {
        self.input.iter().chain(self.in_use.as_ref().map(|in_use| &in_use.input)).collect()
    }

    fn uses(&self) -> Vec<crate::Use> {
        self.source().uses()
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        if self.sequence.is_some() && self.in_use.is_some() {
            return Err(Error::invalid("`in_use` cannot move a `sequence`"));
        }
        let keys = self.source().plan(composer)?;
        if self.input.is_some() != self.column.is_some() {
            return Err(Error::invalid("`input` and `column` go together").help("name the rows, and their new column"));
        }

        let (mut inputs, mut arranged, mut outputs) = (inputs.into_iter(), Vec::new(), Vec::new());
        if let Some((name, rows)) = self.column.as_ref().and_then(|name| Some((name, inputs.next()?))) {
            if rows.schema.get(name).is_some() {
                return Err(name.error(format!("the input already has a column `{name}`")).help("choose another name"));
            }
            let rows = composer.arrange(rows, Need::InOrder { partition_by: Vec::new(), order_by: Vec::new() })?;
            outputs.push((MAIN, rows.derived(keyed(name, &rows.schema), |name| Some(name.to_owned()))));
            arranged.push(rows);
        } else {
            composer.run_sequentially("it only changes the state");
        }
        if let Some((InUse { column, .. }, keys)) = self.in_use.as_ref().zip(inputs.next()) {
            let ty = &keys.schema.find(column)?.ty;
            if !matches!(ty.exact_digits(), Some((_, 0))) {
                return Err(column.error(format!("`{column}` is {ty}, and keys are whole numbers")));
            }
            arranged.push(composer.arrange(keys, Need::Entire { in_order: false })?);
        }
        let step = AddKeys {
            keys,
            column: self.column.as_ref().map(|name| name.text.clone()),
            in_use: self.in_use.as_ref().map(|in_use| (arranged.len() - 1, in_use.column.text.clone())),
        };
        composer.finish(step, arranged, outputs);
        Ok(())
    }
}

impl SurrogateKey {
    fn source(&self) -> KeySource {
        let (state, sequence, after) = (self.state.clone(), self.sequence.clone(), self.after.clone());
        KeySource { state, sequence, after, create: self.create, start: self.start }
    }
}

fn keyed(name: &str, input: &Schema) -> Schema {
    Schema::from(vec![Column::new(name, Type::Int64)]).with(input.to_vec())
}

#[derive(Clone, Serialize, Deserialize)]
struct AddKeys {
    keys: KeyPlan,
    column: Option<String>,
    /// The input and the column.
    in_use: Option<(usize, String)>,
}

#[typetag::serde]
impl Step for AddKeys {
    fn describe(&self) -> String {
        let source = self.keys.describe();
        format!("{} {source}", if self.column.is_some() { "take keys from" } else { "raise" })
    }

    fn counts_keys(&self) -> Option<Counting> {
        self.keys.counting()
    }

    fn reads(&self, input: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        match &self.in_use {
            Some((own, column)) if *own == input => [column.clone()].into(),
            _ => all_wanted(wanted),
        }
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Keyer {
            plan: self.clone(),
            output: self.column.as_ref().map(|name| keyed(name, &context.inputs[0])).unwrap_or_default(),
            unread: self.in_use.as_ref().map(|&(input, _)| input),
            supply: None,
        }))
    }
}

struct Keyer {
    plan: AddKeys,
    output: Schema,
    /// The input of keys in use, until it ends.
    unread: Option<usize>,
    supply: Option<KeySupply>,
}

impl Operator for Keyer {
    fn wants(&self) -> Want {
        self.unread.map_or(if self.supply.is_some() { Want::Any } else { Want::Work }, Want::Input)
    }

    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let count = rows.num_rows();
        let Some(supply) = &mut self.supply else {
            self.plan.keys.start_after(rows.column(0))?;
            out.filtered(if self.plan.column.is_none() { count } else { 0 });
            return Ok(());
        };
        let keys = (0..count).map(|_| supply.take(count)).collect::<Result<Vec<_>>>()?;
        let mut columns = rows.columns().to_vec();
        columns.insert(0, Arc::new(Int64Array::from(keys)));
        out.rows(0, batch::new(&self.output, columns, count)?);
        Ok(())
    }

    fn end_input(&mut self, _: usize, _: &mut Out) -> Result<()> {
        self.unread = None;
        self.supply.as_mut().map_or(Ok(()), KeySupply::close)
    }

    fn work(&mut self, _: &mut Out) -> Result<()> {
        self.supply = Some(self.plan.keys.open()?);
        Ok(())
    }
}
