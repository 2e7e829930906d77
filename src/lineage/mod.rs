//! `tutti uses` and `tutti lineage`.

mod tree;

use std::path::PathBuf;

use clap::Args;
use tutti_conductor::launch::Planning;
use tutti_inspect::lineage::load;

use tutti_score::lineage::{Direction, Entry, Subject};

use crate::{Failure, terminal};

#[derive(Args)]
pub struct Uses {
    /// What kind of thing is named
    kind: Subject,
    /// It may have the wildcards * and ?. A column may follow its table or file and a dot
    name: String,
    #[command(flatten)]
    search: Search,
}

#[derive(Args)]
pub struct ShowLineage {
    /// The table, file or Data Set. A schema or directories may be left out
    #[arg(value_name = "TABLE_OR_FILE")]
    store: String,
    /// Only this column [default: all]
    #[arg(short, long)]
    column: Option<String>,
    /// Show where the values go, rather than where they come from
    #[arg(long)]
    downstream: bool,
    #[command(flatten)]
    search: Search,
}

#[derive(Args)]
struct Search {
    /// Job files and DataStage exports, or directories to search for them
    #[arg(value_name = "FILE_OR_DIR", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    planning: Planning,
}

impl Uses {
    pub fn execute(&self) -> Result<(), Failure> {
        let subject = self.kind;
        let lineage = load(&self.search.paths, &self.search.planning.loading, subject == Subject::Column)?;
        warn(lineage.jobs.iter().filter(|entry| subject == Subject::Column || !entry.is_read));
        let found = lineage.uses(subject, &self.name);
        if self.search.json {
            return found.iter().try_for_each(|usage| terminal::print(format!("{}\n", serde_json::json!(usage))));
        }
        if found.is_empty() {
            terminal::note(&format!(
                "no use of `{}` in {}",
                self.name,
                tutti_record::counted(lineage.jobs.len(), "job")
            ));
        }
        let row = |own: tutti_score::lineage::Usage| {
            [own.job, own.stage.unwrap_or("-".into()), own.how.into(), own.name].map(|cell| terminal::harmless(&cell))
        };
        terminal::print(terminal::columns(&Vec::from_iter(found.into_iter().map(row))))
    }
}

impl ShowLineage {
    pub fn execute(&self) -> Result<(), Failure> {
        let direction = if self.downstream { Direction::Downstream } else { Direction::Upstream };
        let lineage = load(&self.search.paths, &self.search.planning.loading, true)?;
        warn(lineage.jobs.iter().filter(|entry| !entry.is_read));
        let trace = lineage.trace(&self.store, self.column.as_deref(), direction)?;
        if self.search.json {
            return terminal::print(format!("{}\n", serde_json::json!(trace)));
        }
        trace.gaps.iter().for_each(|gap| terminal::warn(gap));
        terminal::print(tree::draw(&trace, direction))
    }
}

/// Any of these may hold what was asked for.
fn warn<'a>(jobs: impl Iterator<Item = &'a Entry>) {
    for entry in jobs {
        entry.gaps.iter().take(1).for_each(|gap| terminal::warn(&format!("{}: {gap}", entry.job)));
    }
}
