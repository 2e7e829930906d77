//! The Match and Match Frequency stages: finding the rows that are about one person or thing.
//!
//! Rows stay in their partitions. Each partition learns the compared values of all rows, as codes (`table`), takes a
//! share of the pairs in each block (`blocks`), and adds up whole numbers with its peers: counts of patterns, from
//! which all estimate the same weights (`estimate`), and then the pairs that weigh enough (`links`). Nothing depends
//! on which partition saw a pair or on the value of a code, so nothing depends on the number of nodes.

mod blocks;
mod dependence;
mod estimate;
mod frequency;
mod levels;
mod links;
mod memory;
mod model;
mod operator;
mod options;
mod outputs;
mod peers;
mod plan;
mod search;
mod source;
mod spelling;
mod table;

pub use frequency::MatchFrequency;
pub use options::Match;
use tutti_record::{Error, Result, Schema, Text};

use crate::selection::{Chosen, choose};
use crate::transformer::Transforming;
use crate::{Composer, Input, MAIN, Need, Shape, Stage, Stream, distinct};
use plan::{Field, MatchRows};
use spelling::Kind;

/// Every pass is remembered for every row.
const MAX_PASSES: usize = 64;

impl Stage for Match {
    fn inputs(&self) -> Vec<&Input> {
        [&self.input].into_iter().chain(&self.reference).chain(&self.frequencies).collect()
    }

    fn compose(&self, mut inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        if composer.per_partition() || inputs.iter().any(|input| composer.is_partitioned_by_hand(input)) {
            return Err(Error::invalid("a match compares rows across partitions")
                .help("remove `per_partition`, `partition` and `collect`"));
        }
        let frequencies = self.frequencies.as_ref().and_then(|link| Some((link, inputs.pop()?)));
        let schemas: Vec<Schema> = inputs.iter().map(|input| input.schema.clone()).collect();
        let mut step = self.plan(&schemas)?;
        let expressions = self.add_passes(&mut step, &schemas)?;
        self.choose_columns(&mut step, &schemas)?;

        let mut streams = Vec::new();
        for input in inputs {
            // Rows are numbered in their order, which a stream that has none is given by its contents.
            let stream = composer.arrange(input, Need::Sorted(Vec::new()))?;
            streams.push(match expressions.is_empty() {
                true => stream,
                false => Transforming::derive("keys of the passes", expressions.clone(), stream, composer)?,
            });
        }
        for stream in &streams {
            if let Some((_, key)) = expressions.iter().find(|(name, _)| stream.schema.find_key(name).is_err()) {
                return Err(key.error("the key of a pass must be a single value"));
            }
        }
        let outputs = outputs(&step, &streams, &schemas)?;
        if let Some((link, counts)) = frequencies {
            frequency::check(&counts.schema, &link.0.from)?;
            streams.push(composer.arrange(counts, Need::Entire { in_order: false })?);
        }
        composer.finish(step, streams, outputs);
        Ok(())
    }
}

impl Match {
    /// Returns the columns that must be derived for the keys, with their expressions.
    fn add_passes(&self, step: &mut MatchRows, schemas: &[Schema]) -> Result<Vec<(Text, Text)>> {
        let Some(passes) = &self.passes else {
            step.passes = (0..step.fields.len()).map(|field| vec![field]).collect();
            return Ok(Vec::new());
        };
        if !(1..=MAX_PASSES).contains(&passes.len()) || passes.iter().any(|pass| pass.0.is_empty()) {
            return Err(Error::invalid(format!("`passes` takes 1 to {MAX_PASSES} passes, each with at least one key"))
                .help("leave it out to have a pass for each compared column"));
        }
        let mut expressions = Vec::new();
        for pass in passes {
            distinct(pass.0.iter().map(|key| &key.0))?;
            let mut field_of = |key: &Text| {
                if let Some(known) = step.fields.iter().position(|field| field.label == key.text) {
                    return Ok(known);
                }
                let mut column = key.text.clone();
                if schemas[0].get(key).is_some() {
                    schemas.iter().try_for_each(|schema| schema.find_key(key).map(drop))?;
                } else {
                    column = format!(" key {key}");
                    expressions.push((column.as_str().into(), key.clone()));
                }
                let (label, columns) = (key.text.clone(), vec![column; schemas.len()]);
                step.fields.push(Field { label, columns, kind: Kind::Exact, missing: Vec::new() });
                Ok(step.fields.len() - 1)
            };
            let fields = pass.0.iter().map(|key| field_of(&key.0)).collect::<Result<_>>()?;
            step.passes.push(fields);
        }
        Ok(expressions)
    }

    fn choose_columns(&self, step: &mut MatchRows, schemas: &[Schema]) -> Result<()> {
        distinct(&self.show.0)?;
        for name in self.show.0.iter().filter(|name| schemas.iter().all(|schema| schema.get(name).is_none())) {
            schemas[0].find(name)?;
        }
        for (side, (word, source)) in [("left", 0), ("right", schemas.len() - 1)].into_iter().enumerate() {
            let compared = step.fields[..step.comparisons.len()].iter().map(|field| field.columns[source].as_str());
            let names: indexmap::IndexSet<&str> = self.show.0.iter().map(Text::as_str).chain(compared).collect();
            let columns = names.into_iter().filter_map(|name| schemas[source].get(name));
            step.shown[side] = columns
                .map(|column| Chosen {
                    column: column.renamed(&format!("{word}_{}", column.name)),
                    from: column.name.clone(),
                })
                .collect();
        }
        if let Some(reference) = schemas.get(1) {
            step.added = choose(self.columns.as_ref(), reference)?;
            for added in &mut step.added {
                added.column.nullable = true;
                if self.columns.is_none() {
                    added.column.name.insert_str(0, "reference_");
                }
            }
        }
        Ok(())
    }
}

fn outputs(step: &MatchRows, streams: &[Stream], schemas: &[Schema]) -> Result<Vec<(&'static str, Shape)>> {
    let columns = |chosen: &[Chosen]| Vec::from_iter(chosen.iter().map(|chosen| chosen.column.clone()));
    let rows = schemas[0].with(step.verdict_columns().into_iter().chain(columns(&step.added)));
    let pairs: Schema = [step.pair_columns(), columns(&step.shown[0]), columns(&step.shown[1])].concat().into();
    for (schema, output, help) in [
        (&rows, "the output", "choose another `prefix`, or rename the column"),
        (&pairs, "`pairs`", "rename the column before this stage"),
    ] {
        if let Some((_, name)) = schema.names().enumerate().find(|&(at, name)| schema.position(name) != Some(at)) {
            return Err(Error::invalid(format!("{output} would have two columns `{name}`")).help(help));
        }
    }
    let passed = |source: usize, schema: Schema| streams[source].derived(schema, |name| Some(name.to_owned()));
    let mut outputs = vec![
        (MAIN, passed(0, rows)),
        ("pairs", streams[0].derived(pairs, |_| None)),
        ("model", Shape { schema: MatchRows::model_schema(), ordered: true, ..Shape::default() }),
    ];
    outputs.extend(schemas.get(1).map(|schema| ("unmatched_references", passed(1, schema.clone()))));
    Ok(outputs)
}
