//! Cutting a job off from the world: only the stages between a test's given and expected files are left.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tutti_record::{Error, Result, Schema, Text};
use tutti_score::{Job, JobStage, split_output as split};
use tutti_stages::{MAIN, Resource, Use};

use super::sparse::Sparse;
use super::spec::{Expected, Given, Spec};
use super::table::{Table, declared, writer};
use crate::workspace::Workspace;

/// The keys that say where a stage runs and how its rows reach it.
const PLACEMENT: [&str; 4] = ["input", "sequential", "per_partition", "node_pool"];
/// Formats that cannot be compared line by line.
const NOT_LINES: [&str; 8] = ["parquet", "xlsx", "json", "jsonl", "ndjson", "xml", "gz", "zst"];

pub struct Cut {
    pub job: Job,
    /// One for each of the test's expectations.
    pub sinks: Vec<Sink>,
    /// The tables that are to be converted first, each with its columns and its place.
    pub inputs: Vec<(Table, Schema, PathBuf)>,
    /// The targets that the test says nothing of.
    pub unchecked: Vec<String>,
}

pub struct Sink {
    pub stage: String,
    pub file: PathBuf,
    /// Otherwise it is in the target's own format.
    pub is_table: bool,
    pub has_header: bool,
}

struct Cutter<'a> {
    cut: Cut,
    workspace: &'a Workspace,
    /// Every output that the whole job reads.
    read: Vec<Text>,
    /// The stages that touch only the test's files.
    safe: HashSet<String>,
    /// Those that have lost their other outputs.
    replaced: HashSet<String>,
}

pub fn cut(job: Job, spec: &Spec, workspace: &Workspace, recording: bool) -> Result<Cut, Vec<Error>> {
    let read = job.stages.iter().flat_map(|stage| stage.sources.clone()).collect();
    let cut = Cut { job, sinks: Vec::new(), inputs: Vec::new(), unchecked: Vec::new() };
    let mut cutter = Cutter { cut, workspace, read, safe: HashSet::new(), replaced: HashSet::new() };
    cutter.cut.job.commands = Default::default();
    let mut errors = Vec::from_iter(spec.then.iter().filter_map(|expected| cutter.expect(expected, recording).err()));
    errors.extend(spec.given.iter().filter_map(|given| cutter.give(given).err()));
    if errors.is_empty() {
        errors.extend(cutter.prune().err());
        errors.extend((0..cutter.cut.job.stages.len()).filter_map(|index| cutter.isolate(index).err()));
    }
    if errors.is_empty() { Ok(cutter.cut) } else { Err(errors) }
}

fn real(used: &Use) -> String {
    match (&used.connection, used.resource) {
        (Some(connection), _) => format!("the database `{connection}`"),
        (None, Resource::Command) => "a command".into(),
        (None, _) => format!("the real {}", used.name),
    }
}

fn extension(path: &str) -> String {
    Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn touches_outside(stage: &JobStage) -> bool {
    stage.kind == "unsupported" || stage.options.uses().iter().any(|used| used.resource != Resource::KeyState)
}

/// What a stage says that an output has.
fn declared_columns(stage: &JobStage, output: &str) -> Result<Option<Schema>> {
    let named = stage.node.get("outputs").and_then(|outputs| outputs.get(output));
    let node = if output == MAIN { stage.node.get("columns") } else { named };
    declared(node.filter(|_| stage.sources.is_empty() || touches_outside(stage)), stage)
}

/// Whether a file that stands for a file stage's own is a table, and not in the format that the stage has.
fn is_table_for(stage: &JobStage, path: &Text) -> bool {
    let is_csv = extension(path) == "csv" && stage.option("path").is_none_or(|own| extension(&own) != "csv");
    let first = declared_columns(stage, MAIN).ok().flatten().and_then(|columns| columns.iter().next().cloned());
    let has_header = |table: &Table| table.require(&first.iter().cloned().collect()).is_ok();
    Table::open(path).is_ok_and(|table| table.is_typed || (is_csv && has_header(&table)))
}

impl Cutter<'_> {
    /// The stage and the output that a test names.
    fn find(&self, name: &Text, link: Option<&Text>) -> Result<(usize, String)> {
        let (stages, (stage, output)) = (&self.cut.job.stages, split(name));
        let position = |name: &str| stages.iter().position(|stage| stage.name.as_str() == name);
        let link = link.map_or("", Text::as_str);
        // A connector with several links is lowered to a stage for each.
        let of_link = position(&format!("{stage}_{link}")).filter(|&index| touches_outside(&stages[index]));
        let unknown = || Error::unknown("stage", stage, stages.iter().map(|own| &own.name)).at(name.place.clone());
        let index = of_link.or_else(|| position(stage)).ok_or_else(unknown)?;
        let is_output = self.read.iter().any(|read| split(read) == (stages[index].name.as_str(), link));
        Ok((index, if output == MAIN && is_output { link } else { output }.to_owned()))
    }

    /// Adds a stage that reads `source`, or nothing.
    fn add(&mut self, like: usize, name: &str, options: &Value, source: Option<Text>) -> Result<()> {
        let mut stage = self.cut.job.stages[like].stand_in(options, &[])?;
        (stage.name.text, stage.sources) = (name.to_owned(), Vec::from_iter(source));
        self.safe.insert(name.to_owned());
        self.cut.job.stages.push(stage);
        Ok(())
    }

    fn expect(&mut self, expected: &Expected, recording: bool) -> Result<()> {
        let (index, output) = self.find(&expected.stage, expected.link.as_ref())?;
        let (stage, number) = (&self.cut.job.stages[index], self.cut.sinks.len());
        if self.safe.contains(stage.name.as_str()) && output == MAIN {
            return Err(expected.stage.error(format!("two files are expected of `{}`", stage.name)));
        }
        if !recording && !Path::new(expected.path.as_str()).is_file() {
            let missing = expected.path.error(format!("{} does not exist", expected.path));
            return Err(missing.help("`--record` writes it from what the job gives now"));
        }
        let file = self.workspace.file(&format!("actual-{number}"));
        let mut sink = Sink { stage: stage.name.text.clone(), file, is_table: true, has_header: true };
        let is_lines = |text: Option<Text>| text.is_none_or(|text| !NOT_LINES.contains(&&*text.to_lowercase()));
        if output != MAIN || !self.cut.job.is_target(stage) {
            let source = [stage.name.as_str(), &output].join(".").trim_end_matches('.').into();
            sink.stage = format!("expected {}", number + 1);
            self.add(index, &sink.stage, &writer(&stage.name.text.clone(), &sink.file), Some(source))?;
        } else if stage.kind == "write_file"
            && is_lines(stage.option("format"))
            && is_lines(stage.option("path").map(|path| extension(&path).as_str().into()))
            && !is_table_for(stage, &expected.path)
            && expected.ignore.0.is_empty()
            && expected.digits.is_none()
        {
            let has_layout = ["layout", "schema_file", "copybook"].iter().any(|key| stage.node.get(key).is_some())
                || stage.option("format").is_some_and(|format| matches!(format.as_str(), "records" | "fixed"));
            sink.has_header = stage.option("header").map_or(!has_layout, |header| header.as_str() == "true");
            sink.is_table = false;
            sink.file.set_extension(stage.option("path").map_or(String::new(), |path| extension(&path)));
            self.cut.job.stages[index].change(&json!({"path": sink.file.to_string_lossy(), "mode": null}))?;
        } else {
            let mut options = writer(&stage.sources[0], &sink.file);
            if stage.node.get("input").is_some() {
                options.as_object_mut().map(|options| options.remove("input"));
            }
            let mut table = stage.stand_in(&options, &PLACEMENT)?;
            table.sources.truncate(1);
            self.cut.job.stages[index] = table;
            self.replaced.insert(sink.stage.clone());
        }
        self.safe.insert(sink.stage.clone());
        self.cut.sinks.push(sink);
        Ok(())
    }

    /// The options of a stage that reads a table.
    fn reader(&mut self, table: Table, columns: Schema) -> Value {
        let file = self.workspace.file(&format!("given-{}.csv", self.cut.inputs.len()));
        let types: Map<_, _> =
            columns.iter().map(|own| (own.name.clone(), json!(own.declared().to_string()))).collect();
        let options = json!({"type": "read_file", "path": file.to_string_lossy(), "columns": types, "delimiter": ","});
        self.cut.inputs.push((table, columns, file));
        options
    }

    fn give_sparse(&mut self, given: &Given) -> Result<()> {
        let table = Table::open(&given.path)?;
        let sparse = Sparse::find(&self.cut.job.stages, given, &table)?;
        let (name, options) =
            (format!("given {}", self.cut.inputs.len() + 1), self.reader(table, sparse.columns.clone()));
        sparse.replace(&mut self.cut.job.stages[sparse.stage], &name, given)?;
        self.add(sparse.stage, &name, &options, None)
    }

    fn give(&mut self, given: &Given) -> Result<()> {
        if given.sparse_lookup.is_some() {
            return self.give_sparse(given);
        }
        let (index, output) = self.find(&given.stage, given.link.as_ref())?;
        let stage = &self.cut.job.stages[index];
        let name = stage.name.text.clone();
        if output == MAIN && (self.cut.job.is_target(stage) || !self.safe.insert(name.clone())) {
            return Err(given.stage.error(format!("`{name}` is a target, or is given rows twice")));
        }
        if output == MAIN && stage.kind == "read_file" && !is_table_for(stage, &given.path) {
            return self.cut.job.stages[index].change(&json!({"path": given.path.as_str(), "if_missing": null}));
        }
        let table = Table::open(&given.path)?;
        let columns = declared_columns(stage, &output)?.unwrap_or_else(|| table.columns());
        table.require(&columns)?;
        let options = self.reader(table, columns);
        let stage = &self.cut.job.stages[index];
        if output == MAIN {
            self.cut.job.stages[index] = JobStage { sources: Vec::new(), ..stage.stand_in(&options, &PLACEMENT[1..])? };
            self.replaced.insert(name);
            return Ok(());
        }
        let own = format!("{name} ({output})");
        let sources = self.cut.job.stages.iter_mut().flat_map(|stage| &mut stage.sources);
        sources.filter(|source| split(source) == (&name, &output)).for_each(|source| source.text.clone_from(&own));
        self.add(index, &own, &options, None)
    }

    /// Keeps the stages that the expected rows come through.
    fn prune(&mut self) -> Result<()> {
        let stages = &self.cut.job.stages;
        let sinks = self.cut.sinks.iter().map(|sink| sink.stage.as_str());
        let kept = self.cut.job.upstream_of(sinks.chain(self.cut.job.blockers()));
        let left_out =
            stages.iter().filter(|stage| !kept.contains(stage.name.as_str()) && self.cut.job.is_target(stage));
        self.cut.unchecked = left_out.map(|stage| stage.name.text.clone()).collect();
        self.cut.job.stages.retain(|stage| kept.contains(stage.name.as_str()));

        // A stage behaves otherwise if nothing reads its rejects, so every output keeps a reader.
        for output in self.read.clone() {
            let (name, stages) = (split(&output).0, &self.cut.job.stages);
            let is_read = stages.iter().any(|stage| stage.sources.contains(&output));
            let from = stages.iter().position(|stage| stage.name.as_str() == name);
            if let Some(from) = from.filter(|_| !is_read && !self.replaced.contains(name)) {
                let sink = format!("unread {}", stages.len());
                self.add(from, &sink, &json!({"type": "copy", "input": output.as_str()}), Some(output.clone()))?;
            }
        }
        Ok(())
    }

    /// Fails if the stage would touch anything real, or needs what the test does not give.
    fn isolate(&mut self, index: usize) -> Result<()> {
        let stage = &mut self.cut.job.stages[index];
        let name = stage.name.clone();
        let needs_rows = |output: &str, why: String| {
            let help = format!("give it rows with `--given '{output}=FILE'`, or under `given` in the test");
            Err(name.error(why).help(help).in_stage(&name))
        };
        let is_lost = |source: &&Text| split(source).1 != MAIN && self.replaced.contains(split(source).0);
        if let Some(lost) = stage.sources.iter().find(is_lost) {
            return needs_rows(lost, format!("it reads `{lost}`, whose stage the test replaces"));
        }
        if !self.safe.contains(name.as_str()) {
            let uses = stage.options.uses();
            if let Some(used) = uses.iter().find(|used| used.resource != Resource::KeyState) {
                return needs_rows(&name, format!("a test cannot use {}", real(used)));
            } else if stage.kind == "unsupported" && self.read.iter().any(|read| split(read).0 == name.as_str()) {
                return needs_rows(&name, "Tutti cannot run this stage".into());
            } else if !uses.is_empty() {
                let state = self.workspace.file(&format!("keys-{index}"));
                stage.take_keys_from(&state)?;
            }
        }
        match self.cut.job.unset_in(&self.cut.job.stages[index]) {
            Some(unset) => Err(name
                .error(format!("the parameter `{unset}` has no value"))
                .help(format!("give it one with `-p {unset}=VALUE`, or under `when.parameters` in the test"))
                .in_stage(&name)),
            None => Ok(()),
        }
    }
}
