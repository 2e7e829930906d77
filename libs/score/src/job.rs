//! A job file, read and checked as far as that can be done without looking at any data.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tutti_connectors::advice_for_missing;
use tutti_expr::{Environment, UserFunction};
use tutti_record::{Error, ErrorKind, Result, Rules, Text, inputs};
use tutti_stages::yaml::{self, MAX_JOB_BYTES, Node};
use tutti_stages::{Either, Formula, Parameter, STAGE_TYPES, Stage};

use crate::commands::{After, Commands};
use crate::messages::{Handler, Messages};
use crate::parameters::{Arguments, ParameterValue, Resolved};
use crate::{containers, meant, preamble};

pub(crate) const MAX_STAGES: usize = 2000;

/// The text of a job or configuration file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

thread_local! {
    static NOTED: RefCell<Option<Vec<SourceFile>>> = const { RefCell::new(None) };
}

impl SourceFile {
    /// Also returns the files that `load` read, such as a job's containers.
    pub fn noting<T>(load: impl FnOnce() -> T) -> (T, Vec<Self>) {
        NOTED.set(Some(Vec::new()));
        (load(), NOTED.take().unwrap_or_default())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (name, opened) = (path.display().to_string(), inputs::open(path));
        let help = match &opened {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Some(advice_for_missing(&name)),
            _ => path.is_dir().then(|| "name a file in it".into()),
        };
        let text = inputs::read_text(opened, path, MAX_JOB_BYTES).map_err(|mut error| {
            error.help = help.or(error.help.take());
            error.with_kind(ErrorKind::Invalid)
        })?;
        let file = Self { name, text };
        NOTED.with_borrow_mut(|noted| {
            if let Some(noted) = noted.as_mut().filter(|noted| noted.iter().all(|other| other.name != file.name)) {
                noted.push(file.clone());
            }
        });
        Ok(file)
    }
}

pub struct Job {
    pub name: String,
    pub rules: Rules,
    pub parameters: Vec<Parameter>,
    /// Required parameters that were given no value, and hold a stand-in.
    pub unset: Vec<String>,
    /// What is recorded of its parameters.
    pub values: Vec<ParameterValue>,
    /// The environment variables that its project sets.
    pub variables: IndexMap<String, String>,
    pub messages: Messages,
    pub functions: Vec<UserFunction>,
    pub commands: Commands,
    pub stages: Vec<JobStage>,
}

pub struct JobStage {
    pub name: Text,
    pub kind: &'static str,
    pub common: Common,
    pub options: Box<dyn Stage>,
    /// The output behind each of its inputs, by the names that stages have once containers are inlined.
    pub sources: Vec<Text>,
    /// The parameters and functions of the job or container that it stands in.
    pub environment: Rc<Environment>,
    /// Its options as they were written.
    pub node: Node,
    /// In an export, the links whose rows it gives.
    pub links: Vec<crate::NamedLink>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Outline {
    /// A shell command that runs before the sources are looked at.
    before: Option<Formula>,
    /// A shell command that runs once the targets are written.
    after: Option<Either<Formula, After>>,
    /// Rules that suppress a message, demote a warning or promote a note to one. The first that fits decides.
    #[serde(default)]
    messages: Vec<Handler>,
    /// The run fails, and commits nothing, at this many warnings. 0 is no limit, which is the default.
    warning_limit: Option<u64>,
    /// The stages, by name, in any order.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    #[serde(rename = "stages")]
    _stages: IgnoredAny,
}

/// The keys that any stage may have.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Common {
    /// The kind of stage.
    r#type: Text,
    /// For people.
    #[serde(rename = "description")]
    _description: Option<Text>,
    /// Runs the stage on one node.
    #[serde(default)]
    pub sequential: bool,
    /// Runs the stage on the nodes of this pool. By default, those of the default pool.
    pub node_pool: Option<Text>,
    /// `false` gives the stage's operators processes of their own.
    pub combine: Option<bool>,
    /// Treats each partition as a stream of its own, as DataStage does, so the result can depend on the node count.
    #[serde(default)]
    pub per_partition: bool,
    /// How many rows may go to the `rejects` output: a count, a share such as `2%`, or `all`. By default any number
    /// short of all. Past that the run fails, and only the targets of those rejects are written.
    #[serde(default)]
    #[schemars(with = "Option<Text>")]
    #[serde(deserialize_with = "max_rejects")]
    pub max_rejects: MaxRejects,
}

const COMMON_KEYS: [&str; 7] =
    ["type", "description", "sequential", "node_pool", "combine", "per_partition", "max_rejects"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum MaxRejects {
    #[default]
    NotAll,
    Rows(u64),
    Percent(f64),
    All,
}

fn max_rejects<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<MaxRejects, D::Error> {
    let text = String::deserialize(deserializer)?;
    match text.strip_suffix('%') {
        _ if text == "all" => Some(MaxRejects::All),
        Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(MaxRejects::Percent),
        None => text.parse().ok().map(MaxRejects::Rows),
    }
    .ok_or_else(|| {
        serde::de::Error::custom(format!("expected a count, a share such as `2%`, or `all`, but found `{text}`"))
    })
}

impl Job {
    /// Reports the first mistake of each stage, not just the first of the file.
    pub fn load(source: &SourceFile, arguments: &Arguments) -> Result<Self, Vec<Error>> {
        let (mut job, stages) = Self::outline(source, arguments)?;
        let shared = arguments.shared_functions()?;
        job.stages = containers::read_stages(&job, source, &stages, shared)?;
        Ok(job)
    }

    fn outline(source: &SourceFile, arguments: &Arguments) -> Result<(Self, Vec<(Text, Node)>)> {
        let root = yaml::parse(&source.name, &source.text)?;
        let read = preamble::read::<Outline>(source, &root, arguments);
        let (name, resolved, outline) = read.or_else(|error| meant::check_outline(&root).and(Err(error)))?;
        let Resolved { environment: Environment { rules, parameters, functions }, unset, values } = resolved;
        let stages = root.get("stages").unwrap_or(&root);
        let count = stages.entries()?.len();
        if !(1..=MAX_STAGES).contains(&count) {
            return Err(stages.error(format!("a job has 1 to {MAX_STAGES} stages, but this one has {count}")));
        }
        let commands = Commands::new(outline.before, outline.after, &parameters)?;

        let messages = Messages { handlers: outline.messages, warning_limit: outline.warning_limit };
        let variables = IndexMap::new();
        Ok((
            Self {
                name,
                rules,
                parameters,
                unset,
                values,
                variables,
                messages,
                functions,
                commands,
                stages: Vec::new(),
            },
            stages.entries()?.to_vec(),
        ))
    }
}

impl JobStage {
    pub(crate) fn read(name: &Text, node: &Node, environment: &Rc<Environment>) -> Result<Self> {
        let parameters = &environment.parameters;
        if name.is_empty() || name.contains(|c: char| c == '.' || c.is_control()) {
            return Err(name
                .error("a stage's name cannot be empty or hold a dot")
                .help("a dot introduces an output's name"));
        }
        let [common, options] = node.split(&COMMON_KEYS)?;
        let common: Common = yaml::read(&common, parameters).map_err(|error| {
            let misspelt = options
                .entries()
                .into_iter()
                .flatten()
                .find(|(key, _)| tutti_record::suggest_near(key, ["type"]).is_some());
            match misspelt.filter(|_| common.get("type").is_none()) {
                Some((key, _)) => Error::unknown("key", key, ["type"]).at(key.place.clone()),
                None => error,
            }
        })?;
        let kind = STAGE_TYPES.iter().find(|kind| kind.name == common.r#type.as_str());
        let kind = kind.ok_or_else(|| meant::unknown_type(&common.r#type))?;
        let options = (kind.read)(&options, parameters)
            .map_err(|error| unknown_key(kind.schema, &COMMON_KEYS, &options).unwrap_or(error))?;
        Ok(Self {
            name: name.clone(),
            kind: kind.name,
            common,
            options,
            sources: Vec::new(),
            environment: environment.clone(),
            node: node.clone(),
            links: Vec::new(),
        })
    }
}

/// A stage's own options know nothing of the common keys, which may be the ones that were meant.
pub(crate) fn unknown_key(
    schema: fn(&mut SchemaGenerator) -> Schema,
    common: &[&str],
    options: &Node,
) -> Option<Error> {
    let (schema, none) = (schema(&mut SchemaGenerator::default()), serde_json::Map::new());
    let own = match schema.get("properties") {
        Some(own) => own.as_object()?,
        None => schema.get("additionalProperties").map(|_| &none)?,
    };
    let entries = options.entries().ok()?;
    let at = entries.iter().position(|(key, _)| !own.contains_key(key.as_str()))?;
    let known: Vec<&str> = own.keys().map(String::as_str).chain(common.iter().copied()).collect();
    Some(meant::unknown_key(&entries[at].0, entries[..at].last(), &known))
}
