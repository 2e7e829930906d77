//! The rows that a match gives. Each output keeps the blocks of the source that it follows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_select::concat::concat_batches;
use tutti_record::{Column, Error, Result, Schema, batch, gather};

use super::levels::MISSING;
use super::links::{Link, Verdicts};
use super::memory::Memory;
use super::model::{Model, Weight, bits};
use super::peers::Peers;
use super::plan::{MODEL, MatchRows, PAIRS, ROWS, UNMATCHED_REFERENCES};
use super::source::{Held, Source};
use super::table::Table;
use crate::Context;
use crate::selection::{Chosen, still_wanted};

pub struct Outputs<'a> {
    pub table: &'a Table<'a>,
    pub model: &'a Model,
    pub verdicts: &'a Verdicts,
    pub context: &'a Context,
    pub peers: &'a Peers,
}

/// Some columns of the rows of one source that are in pairs, whichever partition holds them.
struct Shared {
    schema: Schema,
    rows: RecordBatch,
    /// By row of the table, its place among `rows`.
    places: Vec<u32>,
}

impl Outputs<'_> {
    pub async fn emit(&self, mut sources: Vec<Source>, memory: &mut Memory) -> Result<()> {
        let mut shared = Vec::new();
        for (number, source) in sources.iter_mut().enumerate() {
            shared.push(match source.shared.take() {
                Some(held) => Some(self.share(number, held, memory).await?),
                None => None,
            });
        }
        let sides = [shared[0].as_ref(), shared[shared.len() - 1].as_ref()];
        if self.peers.partition == 0 && self.context.is_connected(MODEL) {
            self.peers.emit(MODEL, self.model_rows()?).await;
            self.peers.with_out(|out| out.end_block_on(MODEL));
        }
        // A stage that reads two outputs may want either first, and the links between hold back what it refuses.
        for block in &self.table.own_blocks[0] {
            let mut rest = block.clone();
            while let Some(held) = sources[0].passed.as_mut().filter(|_| !rest.is_empty()) {
                let (numbers, rows) = held.next(&mut rest)?;
                self.peers.emit(ROWS, self.judged(numbers, &held.schema, &rows, sides[1])?).await;
            }
            let links = &self.verdicts.links;
            let [start, end] =
                [block.start, block.end].map(|row| links.partition_point(|it| (it.rows[0] as usize) < row));
            for links in
                links[start..end].chunks(self.context.sizes.batch_rows).filter(|_| self.context.is_connected(PAIRS))
            {
                self.peers.emit(PAIRS, self.explained(links, sides)?).await;
            }
            self.peers.with_out(|out| {
                out.filtered(rest.len());
                [ROWS, PAIRS].into_iter().for_each(|port| out.end_block_on(port));
            });
        }
        let Some(held) = sources.get_mut(1).and_then(|reference| reference.passed.as_mut()) else { return Ok(()) };
        for mut rest in self.table.own_blocks[1].iter().cloned() {
            while !rest.is_empty() {
                let (numbers, rows) = held.next(&mut rest)?;
                self.peers.emit(UNMATCHED_REFERENCES, those(&rows, numbers, |row| !self.verdicts.is_taken[row])?).await;
            }
            self.peers.with_out(|out| out.end_block_on(UNMATCHED_REFERENCES));
        }
        Ok(())
    }

    async fn share(&self, source: usize, mut held: Held, memory: &mut Memory) -> Result<Shared> {
        let mut is_needed = self.verdicts.is_taken.clone();
        let shown = self.verdicts.links.iter().filter(|_| self.context.is_connected(PAIRS));
        shown.flat_map(|link| link.rows).for_each(|row| is_needed[row as usize] = true);
        let (mut numbers, mut writer) = (Vec::new(), StreamWriter::try_new(Vec::new(), held.schema.arrow())?);
        for mut rest in self.table.own_blocks[source].iter().cloned() {
            while !rest.is_empty() {
                let (own, rows) = held.next(&mut rest)?;
                let before = writer.get_ref().len();
                writer.write(&those(&rows, own.clone(), |row| is_needed[row])?)?;
                numbers.extend(own.filter(|&row| is_needed[row]));
                memory.take_for_pairs(writer.get_ref().len() - before)?;
            }
        }
        let bytes = writer.into_inner()?;
        let all_bytes: usize = self.peers.gather(bytes.len()).await?.iter().sum();
        memory.take_for_pairs(2 * all_bytes - bytes.len() + self.table.rows * size_of::<u32>())?;
        let (mut batches, mut places, mut next) = (Vec::new(), vec![0; self.table.rows], 0..);
        for (numbers, bytes) in self.peers.gather((numbers, bytes)).await? {
            numbers.into_iter().zip(&mut next).for_each(|(row, place)| places[row] = place);
            batches.extend(StreamReader::try_new(&bytes[..], None)?.collect::<Result<Vec<_>, _>>()?);
        }
        Ok(Shared { rows: concat_batches(held.schema.arrow(), &batches)?, schema: held.schema, places })
    }

    /// Rows of the input, with their verdicts.
    fn judged(
        &self,
        numbers: Range<usize>,
        schema: &Schema,
        rows: &RecordBatch,
        reference: Option<&Shared>,
    ) -> Result<RecordBatch> {
        let (plan, verdicts, mut arrays) = (self.table.plan, self.verdicts, rows.columns().to_vec());
        if plan.link.is_none() {
            let firsts = &verdicts.firsts[numbers.clone()];
            arrays.push(integers(firsts.iter().map(|first| first + 1)));
            arrays.push(integers(firsts.iter().map(|&first| verdicts.sizes[first as usize])));
        }
        arrays.push(texts(numbers.clone().map(|row| verdicts.of_row(row))));
        arrays.extend(self.scores(numbers.clone().map(|row| verdicts.best(row).map(|link| link.weight))));
        let mut columns = [schema.to_vec(), plan.verdict_columns()].concat();
        let matched = numbers.map(|row| verdicts.matched(row).map(|link| link.rows[1]));
        self.add_shared(reference, &plan.added, ROWS, matched, (&mut columns, &mut arrays))?;
        batch::new(&columns.into(), arrays, rows.num_rows())
    }

    fn explained(&self, links: &[Link], sides: [Option<&Shared>; 2]) -> Result<RecordBatch> {
        let (table, plan) = (self.table, self.table.plan);
        let first_right = if plan.link.is_some() { table.input_rows as u32 } else { 0 };
        let mut arrays = vec![
            integers(links.iter().map(|link| link.rows[0] + 1)),
            integers(links.iter().map(|link| link.rows[1] - first_right + 1)),
            texts(links.iter().map(|link| self.verdicts.of_link(link))),
            integers(links.iter().map(|link| u32::from(link.pass) + 1)),
        ];
        arrays.extend(self.scores(links.iter().map(|link| Some(link.weight))));
        let (mut parts, mut cells) = (vec![Vec::new(); plan.comparisons.len()], Vec::new());
        for link in links {
            let pattern = table.compare_rows(link.rows, &mut cells);
            for (at, parts) in parts.iter_mut().enumerate() {
                let rows = cells.split_at(plan.comparisons.len());
                // The level of a swap is the first column's, and is shown for both.
                let swapper = plan.comparisons.iter().position(|first| first.swaps_with == Some(at));
                let has_swapped =
                    |&first: &usize| (plan.comparisons[first].different() + 1..MISSING).contains(&pattern.level(first));
                let speaker = swapper.filter(has_swapped).unwrap_or(at);
                parts.push((speaker, usize::from(pattern.level(speaker)), self.model.weight(at, pattern, Some(rows))));
            }
        }
        let names = Vec::from_iter(plan.comparisons.iter().map(|comparison| comparison.level_names()));
        for parts in parts {
            arrays.push(texts(
                parts.iter().map(|&(of, level, _)| names[of].get(level).map_or("missing", String::as_str)),
            ));
            arrays.push(floats(parts.iter().map(|&(.., weight)| Some(bits(weight)))));
        }
        let mut columns = plan.pair_columns();
        for (side, shared) in sides.into_iter().enumerate() {
            let rows = links.iter().map(|link| Some(link.rows[side]));
            self.add_shared(shared, &plan.shown[side], PAIRS, rows, (&mut columns, &mut arrays))?;
        }
        batch::new(&columns.into(), arrays, links.len())
    }

    /// Adds those of the `chosen` columns that are wanted from `port`, with the values of `rows`.
    fn add_shared(
        &self,
        shared: Option<&Shared>,
        chosen: &[Chosen],
        port: usize,
        rows: impl Iterator<Item = Option<u32>>,
        (columns, arrays): (&mut Vec<Column>, &mut Vec<ArrayRef>),
    ) -> Result<()> {
        let Some(shared) = shared.filter(|_| !chosen.is_empty()) else { return Ok(()) };
        let places: UInt32Array = rows.map(|row| row.map(|row| shared.places[row as usize])).collect();
        for chosen in still_wanted(chosen, &self.context.output(port).name_set()) {
            columns.push(chosen.column.clone());
            arrays.push(gather::take(shared.rows.column(shared.schema.index_of(&chosen.from)?), &places)?);
        }
        Ok(())
    }

    /// The columns of weights and probabilities.
    fn scores(&self, weights: impl Iterator<Item = Option<Weight>> + Clone) -> [ArrayRef; 2] {
        let probability = |weight| (self.model.probability(weight) * 1e6).round() / 1e6;
        [floats(weights.clone().map(|weight| weight.map(bits))), floats(weights.map(|weight| weight.map(probability)))]
    }

    fn model_rows(&self) -> Result<RecordBatch> {
        let (plan, model) = (self.table.plan, self.model);
        let label = |at: usize| Some(plan.fields[at].label.clone());
        let overall = [("prior", model.prior), ("match_at", model.match_at), ("clerical_at", model.clerical_at)];
        let mut rows = Vec::from_iter(
            overall.map(|(name, weight)| ([None, Some(name.into()), None], [None, None, Some(bits(weight))])),
        );
        for (at, evidence) in model.columns.iter().enumerate() {
            let given = evidence.given.iter().map(|(leader, odds)| (label(*leader), odds));
            for (leader, odds) in [(None, &evidence.usual)].into_iter().chain(given) {
                for (level, name) in plan.comparisons[at].level_names().into_iter().enumerate() {
                    let [m, u] = [evidence.m[level], odds.u[level]].map(|chance| format!("{chance:.3e}").parse().ok());
                    rows.push(([label(at), Some(name), leader.clone()], [m, u, Some(bits(odds.weights[level]))]));
                }
            }
        }
        let names =
            (0..3).map(|at| Arc::new(StringArray::from_iter(rows.iter().map(|row| row.0[at].clone()))) as ArrayRef);
        let figures = (0..3).map(|at| floats(rows.iter().map(|row| row.1[at])));
        batch::new(&MatchRows::model_schema(), names.chain(figures).collect(), rows.len())
    }
}

impl Held {
    /// The next batch, which has the first of the `rest` of its block, and those rows' numbers.
    fn next(&mut self, rest: &mut Range<usize>) -> Result<(Range<usize>, RecordBatch)> {
        let rows = self.rows.pop()?.ok_or_else(|| Error::internal("a match lost some of its rows"))?;
        rest.start += rows.num_rows();
        Ok((rest.start - rows.num_rows()..rest.start, rows))
    }
}

fn those(rows: &RecordBatch, numbers: Range<usize>, keeps: impl Fn(usize) -> bool) -> Result<RecordBatch> {
    let kept = (0..).zip(numbers).filter_map(|(at, row)| keeps(row).then_some(at));
    batch::take(rows, &UInt32Array::from_iter_values(kept))
}

fn integers(values: impl Iterator<Item = u32>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(i64::from)))
}

fn floats(values: impl Iterator<Item = Option<f64>>) -> ArrayRef {
    Arc::new(Float64Array::from_iter(values))
}

fn texts<'a>(values: impl Iterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}
