//! `tutti dataset`.

mod show;

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;
use tutti_connectors::DataSet;
use tutti_connectors::data_set::find_orphans;
use tutti_record::{Error, Result};
use tutti_score::{Arguments, Configuration, Job, SourceFile};

use crate::planning::Planning;
use crate::{Failure, run, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Show a set's columns, order, partitioning and segments
    Describe { set: String },
    /// Print a set's rows as CSV
    Dump {
        set: String,
        /// Print only these columns
        #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
        columns: Vec<String>,
        /// Stop after this many rows
        #[arg(long, value_name = "N")]
        rows: Option<usize>,
    },
    /// Make a new set with the same rows and segments of its own
    Copy {
        from: String,
        to: String,
        /// Replace the new set if it exists
        #[arg(long)]
        replace: bool,
        /// The nodes whose disks get the copy [default: $APT_CONFIG_FILE, or else as many as the set has partitions]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Remove a set's rows and keep its columns
    Truncate { set: String },
    /// Remove sets with their segments
    Delete {
        #[arg(required = true)]
        sets: Vec<String>,
    },
    /// List the segments that no descriptor names, a path on each line
    Orphans {
        /// Where to look for segments and descriptors
        #[arg(value_name = "DIR", required_unless_present = "config")]
        directories: Vec<PathBuf>,
        /// Look on the disks of this node configuration too
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

impl Command {
    pub fn execute(self) -> Result<(), Failure> {
        match self {
            Self::Describe { set } => terminal::print(show::describe(&open(&set)?)?),
            Self::Dump { set, columns, rows } => Ok(show::dump(&open(&set)?, &columns, rows.unwrap_or(usize::MAX))?),
            Self::Copy { from, to, replace, config } => copy(&open(&from)?, &to, replace, config),
            Self::Truncate { set } => Ok(DataSet::truncate(&set, &begin_change()?)?),
            Self::Delete { sets } => Ok(sets.iter().try_for_each(|set| DataSet::delete(set, &begin_change()?))?),
            Self::Orphans { mut directories, config } => {
                if let Some(config) = config {
                    let nodes = Configuration::parse(&SourceFile::read(&config)?)?.nodes;
                    let disks = nodes.into_iter().filter(|node| node.is_local()).flat_map(|node| node.disks);
                    directories.extend(disks.map(|disk| disk.path).filter(|path| path.exists()));
                }
                find_orphans(&directories)?.iter().try_for_each(|path| terminal::print(format!("{}\n", path.display())))
            }
        }
    }
}

fn open(name: &str) -> Result<DataSet> {
    DataSet::open(name)?.ok_or_else(|| DataSet::missing(name))
}

/// Finishes any commit that a crash left, which would otherwise come after this change, and returns a token for it.
fn begin_change() -> Result<String> {
    run::recover()?;
    Ok(tutti_conductor::new_run("")?.token)
}

/// A copy is a run like any other, with its locks, checks and commit.
fn copy(from: &DataSet, to: &str, replace: bool, config: Option<PathBuf>) -> Result<(), Failure> {
    let mut target = json!({
        "type": "write_data_set", "input": "from", "path": "${to}", "mode": if replace { "replace" } else { "create" },
    });
    let mut values = vec![("from", from.name.clone()), ("to", to.to_owned())];
    if let Some(text) = &from.descriptor.text {
        target["type"] = json!("write_file_set");
        values.extend([("delimiter", text.delimiter.into()), ("null_text", text.null_text.clone())]);
        values.extend(text.quote.map(|quote| ("quote", quote.into())));
        values[2..].iter().for_each(|(key, _)| target[*key] = json!(format!("${{{key}}}")));
    }
    let parameters: serde_json::Map<_, _> = values.iter().map(|(name, _)| ((*name).to_owned(), json!({}))).collect();
    let stages = json!({ "from": { "type": "read_data_set", "path": "${from}" }, "to": target });
    let source =
        SourceFile { name: "copy".into(), text: json!({ "parameters": parameters, "stages": stages }).to_string() };
    let values = values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let job = Job::load(&source, &Arguments { values, checking: false });
    let job =
        job.map_err(|errors| errors.into_iter().next().unwrap_or_else(|| Error::internal("no job to copy with")))?;
    run::built_in(&job, &Planning::on(config, from.descriptor.partitions()))
}
