//! `tutti preview`.

use std::path::PathBuf;
use std::sync::mpsc;

use clap::Args;
use serde_json::{Map, Value};
use tutti_record::{Schema, secrets};
use tutti_stages::probe::{Order, Sighting};

use super::{Looking, shown};
use crate::Failure;
use crate::terminal::{self, Sources, harmless};

#[derive(Args)]
pub struct Preview {
    /// The job file, or a DataStage export
    #[arg(value_name = "JOB")]
    file: PathBuf,
    /// STAGE, STAGE.OUTPUT, or the name of a DataStage link
    link: String,
    /// How many rows to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rows: u32,
    /// Show only the rows for which this expression holds
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Print each row as a JSON object, with its values as text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    looking: Looking,
}

type Row = Vec<Option<String>>;

impl Preview {
    pub fn execute(&self) -> Result<(), Failure> {
        let (mut sources, (seen, sightings)) = (Sources::default(), mpsc::channel());
        let look = move |sighting| seen.send(sighting).map_or(Order::Delete, |()| Order::Continue);
        let spots = ([(self.link.clone(), self.condition.clone())], Some(self.rows as usize));
        let report =
            self.looking.rehearse(&self.file, &self.looking.planning, (&spots.0, spots.1), &mut sources, look)?;

        let sightings: Vec<Sighting> = sightings.try_iter().collect();
        if let Some(Sighting { columns, .. }) = sightings.first() {
            let rows = sightings.iter().flat_map(|sighting| &sighting.rows).map(|(_, row)| row);
            terminal::print(if self.json {
                rows.map(|row| object(columns, row)).collect()
            } else {
                table(columns, rows)
            })?;
        }
        // A probe that has its rows ends the run with an error.
        if sightings.iter().any(|sighting| sighting.is_last) { Ok(()) } else { sources.show_errors_of(&report) }
    }
}

fn object(columns: &Schema, row: &Row) -> String {
    let values = row.iter().map(|cell| cell.as_deref().map(secrets::mask).into());
    let object: Map<String, Value> = columns.names().map(str::to_owned).zip(values).collect();
    format!("{}\n", Value::from(object))
}

fn table<'a>(columns: &Schema, rows: impl Iterator<Item = &'a Row>) -> String {
    let mut lines: Vec<Vec<String>> = vec![
        columns.names().map(harmless).collect(),
        columns.iter().map(|column| harmless(&column.declared().to_string())).collect(),
    ];
    lines.extend(rows.map(|row| row.iter().map(shown).collect()));
    terminal::ruled(lines, 2)
}
