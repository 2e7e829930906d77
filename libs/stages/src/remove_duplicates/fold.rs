//! Upper-case copies of the keys that ignore case, so that they can be hashed like any others.

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use tutti_record::keys::SortKey;
use tutti_record::{Column, ColumnSet, Result, Schema, Type, batch};

use crate::{Composer, Context, Need, Operator, Out, Shape, Step, Stream, wanted_and};

/// The stream, not yet arranged, and the column that stands for each key.
pub fn fold_case(input: Stream, keys: &[SortKey], composer: &mut dyn Composer) -> Result<(Stream, Vec<Column>)> {
    let (mut columns, mut folded) = (Vec::new(), Vec::new());
    for key in keys {
        let mut column = input.schema[input.schema.index_of(&key.column)?].clone();
        if key.collation.ignore_case {
            column = Column { name: format!(" upper case of {}", column.name), ty: Type::STRING, ..column };
            folded.push((key.clone(), column.clone()));
        }
        columns.push(column);
    }
    if folded.is_empty() {
        return Ok((input, columns));
    }
    let (input, step) = (composer.arrange(input, Need::Rows)?, FoldCase { folded });
    let shape = Shape { schema: step.output(&input.schema), ..input.shape.clone() };
    Ok((composer.chain(step, input, shape), columns))
}

#[derive(Serialize, Deserialize)]
struct FoldCase {
    folded: Vec<(SortKey, Column)>,
}

impl FoldCase {
    fn output(&self, input: &Schema) -> Schema {
        input.with(self.folded.iter().map(|(_, column)| column.clone()))
    }
}

#[typetag::serde]
impl Step for FoldCase {
    fn describe(&self) -> String {
        "fold the keys' case".into()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.folded.iter().map(|(key, _)| &key.column))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (input, keys) = (&context.inputs[0], self.folded.iter().map(|(key, _)| key.clone()));
        let keys = keys.map(|key| Ok((input.index_of(&key.column)?, key))).collect::<Result<_>>()?;
        Ok(Box::new(Folder { keys, output: self.output(input) }))
    }
}

struct Folder {
    keys: Vec<(usize, SortKey)>,
    output: Schema,
}

impl Operator for Folder {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let folded = self.keys.iter().map(|(index, key)| key.collation.apply(rows.column(*index)));
        out.rows(0, batch::new(&self.output, rows.columns().iter().cloned().chain(folded).collect(), rows.num_rows())?);
        Ok(())
    }
}
