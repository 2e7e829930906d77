//! Times expressions over the batches of an Arrow file, through the Transformer, for `measure.py`.
//!
//! The arguments are the input file, a file for results, and each column's `name:type`. It prints the names of all
//! functions on one line. Then, for each expression that it reads, it writes one batch of results and prints seconds.

use std::error::Error;
use std::fs::File;
use std::hint::black_box;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_ipc::reader::FileReader;
use arrow_ipc::writer::FileWriter;
use tutti_expr::transform::{Derivation, Output, Program, Source, Spec, Transform, Wanted};
use tutti_expr::{Environment, Run, functions};
use tutti_record::spill::{Scratch, SpillQueue};
use tutti_record::{Budget, ColumnType, Schema, batch};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, results, columns @ ..] = &arguments[..] else { return Err("run bench/functions/run instead".into()) };
    let column = |column: &String| {
        let (name, ty) = column.split_once(':').ok_or("a column is name:type")?;
        Ok(ty.parse::<ColumnType>()?.named(name))
    };
    let schema: Schema = columns.iter().map(column).collect::<Result<_>>()?;
    let mut batches = Vec::new();
    for read in FileReader::try_new(File::open(input)?, None)? {
        let read = read?;
        batches.push(batch::new(&schema, read.columns().to_vec(), read.num_rows())?);
    }
    println!("{}", functions::all().map(|function| function.name()).collect::<Vec<_>>().join(" "));
    for line in std::io::stdin().lines() {
        let line = line?;
        let (spent, first) = time(&line, &schema, &batches).map_err(|error| format!("{line}: {error}"))?;
        let mut writer = FileWriter::try_new(File::create(results)?, &first.schema())?;
        writer.write(&first)?;
        writer.finish()?;
        println!("{}", spent.as_secs_f64());
    }
    Ok(())
}

/// How long all the batches take, and the result of the first.
fn time(expression: &str, schema: &Schema, batches: &[RecordBatch]) -> Result<(Duration, RecordBatch)> {
    let columns = vec![Derivation::new("result".into(), Source::Expression(expression.into()))];
    let spec =
        Spec { input: schema.clone(), outputs: vec![Output { columns, ..Output::default() }], ..Spec::default() };
    let program = Program::compile(spec, Environment::default(), Run::default())?;
    let words: Vec<&str> = expression.split(|c: char| !c.is_alphanumeric()).collect();
    let used: Vec<usize> = (0..schema.len()).filter(|&at| words.contains(&schema[at].name.as_str())).collect();
    let pruned: Schema = used.iter().map(|&at| schema[at].clone()).collect();
    let wanted = Wanted { outputs: vec![Some(program.schema(0).name_set())], rejects: None };
    let queue = SpillQueue::new(Budget::new(0), Scratch::new(Vec::new()));
    let mut transform = Transform::new(program, &pruned, wanted, usize::MAX, queue)?;
    let (mut spent, mut first) = (Duration::ZERO, None);
    for whole in batches {
        let input = whole.project(&used)?;
        bring_into_cache(&input);
        let start = Instant::now();
        let output = transform.push(&input, None)?.batches.pop().ok_or("there is no result")?.1;
        first = first.or(Some(output));
        spent += start.elapsed();
    }
    Ok((spent, first.ok_or("there is no input")?))
}

/// A reader leaves its batch in the cache, as DuckDB's scan does.
fn bring_into_cache(batch: &RecordBatch) {
    for column in batch.columns() {
        for buffer in column.to_data().buffers() {
            black_box(buffer.iter().step_by(64).fold(0, |all, byte| all | byte));
        }
    }
}
