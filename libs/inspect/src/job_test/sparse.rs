//! A sparse lookup, answered from a file in place of its database.

use serde_json::json;
use tutti_record::{Result, Schema, Text};
use tutti_score::JobStage;
use tutti_stages::yaml::{Node, Value};

use super::spec::Given;
use super::table::{Table, declared};

/// A reference, by its stage and its place there.
pub struct Sparse {
    pub stage: usize,
    number: usize,
    pub columns: Schema,
}

fn references(stage: &JobStage) -> &[Node] {
    match stage.node.get("references").map(|references| &*references.value) {
        Some(Value::List(references)) => references,
        _ => &[],
    }
}

impl Sparse {
    /// An export's name for it is that of its database stage, which the job lacks. It is then told by its columns.
    pub fn find(stages: &[JobStage], given: &Given, table: &Table) -> Result<Self> {
        let is_named = stages.iter().any(|stage| stage.name == given.stage);
        let mut fitting = Vec::new();
        for (index, stage) in stages.iter().enumerate().filter(|(_, stage)| !is_named || stage.name == given.stage) {
            for (number, reference) in references(stage).iter().enumerate() {
                let Some(sparse) = reference.get("sparse") else { continue };
                let own = declared(sparse.get("columns"), stage)?.unwrap_or_else(|| table.columns());
                let keys = table.columns();
                let keys = keys.iter().filter(|column| given.key.0.iter().any(|key| **key == column.name));
                let columns = own.with(keys.filter(|key| own.get(&key.name).is_none()).cloned());
                fitting.extend(table.require(&columns).is_ok().then_some(Self { stage: index, number, columns }));
            }
        }
        let unknown = || {
            let message = format!(
                "{} sparse lookups have the columns of {}",
                if is_named { "no" } else { "no or several" },
                given.path
            );
            given.stage.error(message).help("give `sparseLookup` the name of the Lookup stage")
        };
        let is_clear = is_named || fitting.len() == 1;
        fitting.into_iter().next().filter(|_| is_clear).ok_or_else(unknown)
    }

    /// Makes it an ordinary reference that reads `source`.
    pub fn replace(&self, stage: &mut JobStage, source: &str, given: &Given) -> Result<()> {
        let mut references = references(stage).to_vec();
        let old = references[self.number].split(&["sparse"])?[1].clone();
        let mut added = json!({"input": source});
        if old.get("keys").is_none() {
            if given.key.0.is_empty() {
                return Err(given.stage.error("this lookup's keys are in its query").help("name them under `key`"));
            }
            added["keys"] = given.key.0.iter().map(Text::as_str).collect();
        }
        references[self.number] = tutti_score::changed(&old, &added)?;
        let before = references[..self.number].iter().filter(|reference| reference.get("input").is_some()).count();
        stage.sources.insert(1 + before, source.into());
        stage.set("references", Node { value: Value::List(references).into(), place: old.place })
    }
}
