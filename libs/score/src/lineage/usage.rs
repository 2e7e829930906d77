//! Which jobs use something.

use serde::Serialize;
use tutti_stages::{Access, Resource};

use super::Lineage;
use super::entry::{Entry, Role};
use super::touch::is_like;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Subject {
    /// Also a procedure or a sequence of a database.
    Table,
    /// Also a Data Set or a key state.
    File,
    /// As `column`, or after its table or file and a dot.
    Column,
    /// Also a parameter set, or an environment variable.
    Parameter,
    Job,
    Container,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Usage {
    pub job: String,
    pub file: String,
    pub stage: Option<String>,
    /// `reads`, `writes`, `runs`, `makes`, `names`, `declares` or `includes`.
    pub how: &'static str,
    /// As the job spells it.
    pub name: String,
}

type Found = Vec<(Option<String>, &'static str, String)>;

impl Lineage {
    /// `name` may have wildcards. Case counts only in the names of files, jobs and containers.
    pub fn uses(&self, subject: Subject, name: &str) -> Vec<Usage> {
        let mut all = Vec::new();
        for entry in &self.jobs {
            let named = |names: &std::collections::BTreeSet<String>, how| {
                names.iter().filter(|own| is_like(name, own)).map(|own| (None, how, own.clone())).collect()
            };
            let found: Found = match subject {
                Subject::Table | Subject::File => entry.stores_named(name, subject == Subject::Table),
                Subject::Column => entry.columns_named(name),
                Subject::Parameter => entry.parameters_named(name),
                Subject::Job => named(&entry.runs, "runs"),
                Subject::Container => named(&entry.containers, "includes"),
            };
            let usage =
                |(stage, how, name)| Usage { job: entry.job.clone(), file: entry.file.clone(), stage, how, name };
            all.extend(found.into_iter().map(usage));
        }
        all.sort();
        all.dedup();
        all
    }
}

impl Entry {
    fn stores_named(&self, name: &str, in_database: bool) -> Found {
        let is_kind = |kind| matches!(kind, Resource::Table | Resource::Procedure | Resource::Sequence) == in_database;
        let verb = |access| match access {
            Access::Reads => "reads",
            Access::Writes => "writes",
            Access::Runs => "runs",
        };
        let own = self.touches.iter().filter(|(touch, _)| is_kind(touch.kind) && touch.answers_to(name));
        own.map(|(touch, stage)| (stage.clone(), verb(touch.access), touch.label())).collect()
    }

    fn columns_named(&self, name: &str) -> Found {
        let (store, column) = name.rsplit_once('.').map_or((None, name), |(store, column)| (Some(store), column));
        let (column, mut found) = (column.to_lowercase(), Found::new());
        for node in
            self.columns.iter().map(|step| &step.node).filter(|own| is_like(&column, &own.column.to_lowercase()))
        {
            let how = match node.role {
                Role::Reads => "reads",
                Role::Makes => "makes",
                Role::Writes => "writes",
            };
            if store.is_none_or(|store| node.store.as_ref().is_some_and(|touch| touch.answers_to(store))) {
                let of = node.store.as_ref().map(|touch| format!(" of {}", touch.label())).unwrap_or_default();
                found.push((Some(node.stage.clone()), how, format!("{}{of}", node.column)));
            }
        }
        // In a condition, a key or SQL. With a store, only a stage that touches it is known to mean that column.
        for stage in self.stages.iter().filter(|stage| stage.words.contains(&column)) {
            let at = Some(stage.stage.clone());
            let touches = |store| self.touches.iter().any(|(touch, own)| *own == at && touch.answers_to(store));
            if store.is_none_or(touches) && found.iter().all(|(own, ..)| *own != at) {
                found.push((at, "names", column.clone()));
            }
        }
        found
    }

    fn parameters_named(&self, name: &str) -> Found {
        let plain = |name: &str| name.replace(['$', '#'], "").to_lowercase();
        let (asked, mut found) = (plain(name), Found::new());
        for parameter in &self.parameters {
            let own = plain(parameter);
            if own.split('.').chain([own.as_str()]).any(|part| is_like(&asked, part)) {
                found.push((None, "declares", parameter.clone()));
                let stages = self.stages.iter().filter(|stage| stage.words.contains(&own));
                found.extend(stages.map(|stage| (Some(stage.stage.clone()), "names", parameter.clone())));
            }
        }
        found
    }
}
