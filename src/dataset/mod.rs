//! `tutti dataset`.

mod show;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use serde_json::json;
use tutti_conductor::Cluster;
use tutti_conductor::launch::{self, Access, Planning};
use tutti_connectors::hosts::Finder;
use tutti_connectors::{Catalogue, DataSet, Hosts, StoredSet};
use tutti_record::{Error, Result};
use tutti_score::{Arguments, Configuration, Job, SourceFile};

use crate::{Failure, run, terminal};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    /// The node configuration: the hosts that have the segments, and the disks that get a copy or are searched for orphans
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
pub enum Action {
    /// Show a set's columns, order, partitioning and segments
    Describe {
        /// The Data Set's descriptor file
        set: String,
    },
    /// Print a set's rows as CSV
    Dump {
        /// The Data Set's descriptor file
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
        /// The descriptor to copy
        from: String,
        /// The descriptor of the copy
        to: String,
        /// Replace the new set if it exists
        #[arg(long)]
        replace: bool,
    },
    /// Remove a set's rows and keep its columns
    Truncate {
        /// The Data Set's descriptor file
        set: String,
    },
    /// Remove sets with their segments
    Delete {
        #[arg(required = true)]
        sets: Vec<String>,
    },
    /// List the segments that no descriptor names, a path on each line
    Orphans {
        /// Where to look for segments and descriptors
        #[arg(value_name = "DIR")]
        directories: Vec<PathBuf>,
    },
}

pub type Look<'a> = &'a dyn Fn(&Hosts, &Arc<StoredSet>) -> Result<(), Failure>;

impl Command {
    pub fn new(action: Action, config: Option<PathBuf>) -> Self {
        Self { action, config, access: Access::default() }
    }

    pub fn execute(self) -> Result<(), Failure> {
        self.execute_with(&|_, set| terminal::print(show::describe(set)?))
    }

    /// `describe` shows the set of [`Action::Describe`].
    pub fn execute_with(self, describe: Look) -> Result<(), Failure> {
        let configuration =
            self.config.as_ref().map(|path| Configuration::parse(&SourceFile::read(path)?)).transpose()?;
        let cluster = configuration.as_ref().map(|own| self.access.cluster(own)).transpose()?.flatten();
        let hosts = cluster.as_ref().map_or_else(|| Ok(Hosts::local()), Cluster::files)?;
        let nodes = configuration.as_ref().map_or(&[][..], |own| &own.nodes);
        // An unfinished commit would otherwise come after the change. The token names what the change stages.
        let begin_change = || {
            launch::recover(cluster.as_ref(), &mut terminal::Sources::default())
                .and_then(|_| Ok(tutti_conductor::new_run("")?.token))
        };
        let mut disks = BTreeMap::from([(None, Vec::new())]);
        for node in nodes {
            let own = disks.entry(node.remote_host().map(str::to_owned)).or_default();
            own.extend(node.disks.iter().map(|disk| disk.path.clone()));
        }
        let all: Vec<_> = disks.keys().cloned().collect();
        let finder = Finder::new(&hosts, "", (all.clone(), false), &all, &[]);
        let open = |name: &str| finder.data_set(name)?.ok_or_else(|| DataSet::missing(name));
        let done = match self.action {
            Action::Describe { set } => describe(&hosts, &Arc::new(open(&set)?)),
            Action::Dump { set, columns, rows } => {
                Ok(show::dump(&hosts, &Arc::new(open(&set)?), &columns, rows.unwrap_or(usize::MAX))?)
            }
            Action::Copy { from, to, replace } => {
                let from = open(&from)?;
                let mut planning = Planning::on(self.config, from.descriptor.partitions());
                planning.access = self.access;
                copy(&from, &to, replace, &planning)
            }
            Action::Truncate { set } => Ok(begin_change().and_then(|run| hosts.truncate(&open(&set)?, &run))?),
            Action::Delete { sets } => {
                Ok(sets.iter().try_for_each(|set| begin_change().and_then(|run| hosts.delete(&open(set)?, &run)))?)
            }
            Action::Orphans { directories } if directories.is_empty() && nodes.is_empty() => {
                Err(Error::invalid("there is nowhere to look").help("name a directory, or use `--config`").into())
            }
            Action::Orphans { directories } => {
                hosts.orphans(&directories, disks)?.iter().try_for_each(|(host, path)| {
                    let host = host.as_ref().map(|host| format!("{host}:")).unwrap_or_default();
                    terminal::print(format!("{host}{}\n", path.display()))
                })
            }
        };
        hosts.release_data_sets();
        done
    }
}

/// A copy is a run like any other, with its locks, checks and commit.
fn copy(from: &StoredSet, to: &str, replace: bool, planning: &Planning) -> Result<(), Failure> {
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
    let job = Job::load(&source, &Arguments { values, ..Arguments::default() });
    let job =
        job.map_err(|errors| errors.into_iter().next().unwrap_or_else(|| Error::internal("no job to copy with")))?;
    run::built_in(&job, planning)
}
