//! What `tutti check` finds out about one job. It is all that is kept of the job, so it holds names and no SQL.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use tutti_record::Error;
use tutti_score::lineage::Touch;
use tutti_score::{Job, Plan};
use tutti_stages::{Access, Resource, Use};

/// The functions whose value depends on the node count, whatever the order of the rows.
const PARTITION_FUNCTIONS: [&str; 6] =
    ["@PARTITIONNUM", "@NUMPARTITIONS", "PartitionNumber", "PartitionCount", "GetPartitionNum", "GetNumOfPartitions"];

#[derive(Default, Serialize)]
pub struct Finding {
    pub job: String,
    pub file: String,
    pub folder: String,
    pub kind: &'static str,
    pub runnable: bool,
    pub blockers: Vec<String>,
    /// The blockers, in words that are the same for every job.
    pub causes: BTreeSet<String>,
    pub warnings: Vec<String>,
    pub deferred: Vec<String>,
    pub immediate_targets: Vec<String>,
    pub stages: usize,
    pub parameters: Vec<String>,
    pub needs_values: Vec<String>,
    pub tables: BTreeSet<Touch>,
    pub files: BTreeSet<Touch>,
    pub procedures: BTreeSet<Touch>,
    /// Only the programs, since arguments may hold passwords.
    pub commands: BTreeSet<String>,
    pub sql_dialects: BTreeSet<String>,
    pub sql_statements: usize,
    pub containers: BTreeSet<String>,
    /// The jobs that a sequence runs.
    pub runs: BTreeSet<String>,
    pub node_dependent: Vec<NodeDependence>,
}

#[derive(Serialize)]
pub struct NodeDependence {
    pub stage: String,
    pub how: String,
}

impl Finding {
    pub fn new(job: &str, file: &Path, kind: &'static str) -> Self {
        Self { job: job.to_owned(), file: file.display().to_string(), kind, runnable: true, ..Self::default() }
    }

    /// Without a `cause`, it is the error's own.
    pub fn block(&mut self, error: &Error, cause: Option<&str>) {
        self.causes.insert(cause.unwrap_or(error.cause()).to_owned());
        self.blockers.push(error.one_line());
        self.runnable = false;
    }

    pub fn add_job(&mut self, job: &mut Job) {
        self.deferred.extend(super::needed_values(&job.unset));
        let unmapped = job.map_paths(&[]).unwrap_or_default();
        self.deferred.extend(unmapped.iter().map(|error| format!("{error}, and needs `--map-path`")));
        self.parameters = job.parameters.iter().map(|parameter| parameter.name.clone()).collect();
        self.needs_values.clone_from(&job.unset);
        for script in job.commands.scripts() {
            let code = script
                .environment
                .iter()
                .fold(script.code.clone(), |code, (name, value)| code.replace(&format!("${{{name}}}"), value));
            self.commands.extend(programs(&code));
        }
        for stage in &job.stages {
            stage.options.uses().into_iter().for_each(|used| self.add_use(stage.resolved(used)));
            if !stage.common.sequential && PARTITION_FUNCTIONS.iter().any(|name| stage.mentions(name)) {
                let how = "an expression uses the number of its partition, or their count".into();
                self.node_dependent.push(NodeDependence { stage: stage.name.text.clone(), how });
            }
        }
    }

    pub fn add_plan(&mut self, plan: &Plan) {
        self.deferred.extend(plan.deferred.iter().map(ToString::to_string));
        let immediate = plan.targets.iter().filter(|planned| planned.target.immediate);
        self.immediate_targets.extend(immediate.map(|planned| planned.target.name.clone()));
        for stage in &plan.score.stages {
            let is_known = self.node_dependent.iter().any(|known| known.stage == stage.name);
            let how = stage.node_dependence.clone().filter(|_| !is_known);
            self.node_dependent.extend(how.map(|how| NodeDependence { stage: stage.name.clone(), how }));
        }
    }

    pub fn add_use(&mut self, used: Use) {
        self.sql_dialects.extend(used.dialect.clone());
        self.sql_statements += usize::from(used.resource == Resource::Sql);
        self.commands.extend(programs(&used.name).filter(|_| used.resource == Resource::Command));
        for touch in Touch::all_in(&used) {
            match touch.kind {
                Resource::Procedure => self.procedures.insert(touch),
                Resource::Table | Resource::Sequence => self.tables.insert(touch),
                _ => self.files.insert(touch),
            };
        }
    }

    /// What the job uses, as labelled lists for people. None is empty.
    pub fn facts(&self) -> Vec<(&'static str, Vec<String>)> {
        let named = |touches: &BTreeSet<Touch>, access: Access| {
            touches.iter().filter(|touch| touch.access == access).map(Touch::label).collect()
        };
        let parameter = |name: &String| match self.needs_values.contains(name) {
            true => format!("{name} (needs a value)"),
            false => name.clone(),
        };
        let statements = tutti_record::counted(self.sql_statements, "statement");
        let dialect = |name: &String| format!("{name} ({statements} in the job, not translated)");
        let plain = |names: &BTreeSet<String>| names.iter().cloned().collect();
        let mut facts: Vec<(_, Vec<String>)> = vec![
            ("reads files", named(&self.files, Access::Reads)),
            ("writes files", named(&self.files, Access::Writes)),
            ("reads tables", named(&self.tables, Access::Reads)),
            ("writes tables", named(&self.tables, Access::Writes)),
            ("procedures", self.procedures.iter().map(Touch::label).collect()),
            match self.sql_statements {
                0 => ("SQL dialect", plain(&self.sql_dialects)),
                _ => ("SQL dialect", self.sql_dialects.iter().map(dialect).collect()),
            },
            ("commands", plain(&self.commands)),
            ("containers", plain(&self.containers)),
            ("runs jobs", plain(&self.runs)),
            ("parameters", self.parameters.iter().map(parameter).collect()),
        ];
        facts.retain(|(_, items)| !items.is_empty());
        facts
    }
}

/// The first word of a command that does not set up its shell.
fn programs(command: &str) -> Option<String> {
    let lines = command.lines().filter(|line| !["export ", "set ", "#"].iter().any(|start| line.starts_with(start)));
    lines
        .flat_map(str::split_whitespace)
        .find(|word| !word.contains('='))
        .map(|word| word.replace(['"', '\'', ';'], ""))
}
