//! The Peek stage. Each partition sends its first rows to partition 0, which logs the earliest of them all.

use arrow_array::RecordBatch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::text::format_value;
use tutti_record::{ColumnSet, Result, Schema, Text};

use crate::{
    Composer, Context, Input, MAIN, Need, Operator, Out, Severity, Stage, Step, Stream, Want, heard, only, wanted_and,
};

/// Logs the first rows of a stream, and passes every row on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Peek {
    input: Input,
    /// How many rows to log.
    #[serde(default = "ten")]
    rows: u16,
    /// The columns to show. Left out, all of them.
    columns: Option<Vec<Text>>,
}

fn ten() -> u16 {
    10
}

impl Stage for Peek {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn may_go_unread(&self) -> bool {
        true
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let shown = match &self.columns {
            Some(names) => names.iter().map(|name| input.schema.find(name).cloned()).collect::<Result<_>>()?,
            None => input.schema.clone(),
        };
        let (step, output) =
            (Show { rows: self.rows.into(), shown, per_partition: composer.per_partition() }, input.shape.clone());
        composer.finish(step, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Show {
    rows: usize,
    shown: Schema,
    per_partition: bool,
}

#[typetag::serde]
impl Step for Show {
    fn describe(&self) -> String {
        format!("peek at {} rows", self.rows)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.shown.names())
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (partition, partitions) = (context.partition, context.partitions);
        let (logger, unheard) =
            if self.per_partition { (partition, 1) } else { (0, if partition == 0 { partitions } else { 0 }) };
        Ok(Box::new(Peeker {
            indexes: context.inputs[0].indexes_of(self.shown.names())?,
            plan: self.clone(),
            block: (0, partition),
            own: Some(Vec::new()),
            logger,
            unheard,
            gathered: Vec::new(),
            ended: false,
        }))
    }
}

/// A line of text, and where it sorts: the round in which its block was dealt, and the partition.
type Line = ((u64, usize), String);

struct Peeker {
    plan: Show,
    indexes: Vec<usize>,
    block: (u64, usize),
    /// `None` once sent.
    own: Option<Vec<Line>>,
    logger: usize,
    unheard: usize,
    gathered: Vec<Line>,
    ended: bool,
}

impl Peeker {
    fn send(&mut self, out: &mut Out) -> Result<()> {
        self.own.take().map_or(Ok(()), |lines| out.tell(self.logger, &lines))
    }
}

impl Operator for Peeker {
    fn wants(&self) -> Want {
        if self.ended && self.unheard > 0 { Want::Peers } else { Want::Any }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        const SHOWN_CHARACTERS: usize = 200;
        if let Some(lines) = &mut self.own {
            for row in 0..batch.num_rows().min(self.plan.rows - lines.len()) {
                let mut cells = Vec::new();
                for (column, &index) in self.plan.shown.iter().zip(&self.indexes) {
                    let mut value = format_value(batch.column(index), &column.ty, row)?.unwrap_or("NULL".into());
                    if let Some((cut, _)) = value.char_indices().nth(SHOWN_CHARACTERS) {
                        value.replace_range(cut.., "...");
                    }
                    cells.push(format!("{}:{value}", column.name));
                }
                lines.push((self.block, cells.join(" ")));
            }
            if lines.len() == self.plan.rows {
                self.send(out)?;
            }
        }
        out.rows(0, batch);
        Ok(())
    }

    fn end_block(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.block.0 += 1;
        out.end_block();
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.ended = true;
        out.close();
        self.send(out)
    }

    fn hear(&mut self, _: usize, message: &[u8], out: &mut Out) -> Result<()> {
        self.gathered.extend(heard::<Vec<Line>>(message)?);
        self.unheard -= 1;
        if self.unheard == 0 {
            self.gathered.sort_by_key(|(block, _)| *block);
            self.gathered.drain(..).take(self.plan.rows).for_each(|(_, line)| out.log(Severity::Info, line));
        }
        Ok(())
    }
}
