//! The first rows that a stage rejects or drops, as text for its operators to look at.

use arrow_array::RecordBatch;
use tutti_proto::{Cell, MAX_REJECTED_ROWS, Rejected, Row};
use tutti_record::text::format_value;
use tutti_record::{Column, Schema, secrets};
use tutti_score::Score;

const MAX_CHARACTERS: usize = 300;

pub struct Sampler {
    step: usize,
    /// The port and columns of the stage's rejects, if this step gives them and something reads them.
    rejects: Option<(usize, Schema)>,
    wanted: usize,
}

impl Sampler {
    pub fn new(score: &Score, step: usize) -> Self {
        let port = score.stage_of(step).rejects().filter(|port| port.step == step);
        let rejects = port.and_then(|port| Some((port.index, score.steps[step].outputs[port.index].wanted.clone()?)));
        Self { step, rejects, wanted: MAX_REJECTED_ROWS }
    }

    pub fn of_output(&mut self, port: usize, batch: &RecordBatch) -> Option<Rejected> {
        let (_, schema) = self.rejects.as_ref().filter(|(own, _)| *own == port)?;
        self.of_rows(&schema.clone(), batch)
    }

    pub fn of_rows(&mut self, schema: &Schema, batch: &RecordBatch) -> Option<Rejected> {
        let count = Some(batch.num_rows().min(self.wanted)).filter(|&count| count > 0)?;
        self.wanted -= count;
        // The planner's own columns start with a blank.
        let columns = || schema.iter().filter(|column| !column.is_hidden());
        let row = |row| Row { cells: columns().map(|column| cell(batch, column, row)).collect() };
        let names = columns().map(|column| secrets::mask(&column.name).into_owned()).collect();
        Some(Rejected { step: self.step as u32, columns: names, rows: (0..count).map(row).collect() })
    }
}

/// It is masked before it is cut, so that no start of a secret is left.
fn cell(batch: &RecordBatch, column: &Column, row: usize) -> Cell {
    let value = batch
        .column_by_name(&column.name)
        .and_then(|values| format_value(values, &column.ty, row).unwrap_or_else(|error| Some(error.message.clone())));
    let shortened = |mut text: String| {
        secrets::mask_in_place(&mut text);
        if let Some((cut, _)) = text.char_indices().nth(MAX_CHARACTERS) {
            text.replace_range(cut.., "...");
        }
        text
    };
    Cell { text: value.map(shortened) }
}
