//! A sequence file, read and checked. The conductor runs it.

mod activities;
mod basic;
mod check;
mod graph;
mod routines;
mod schema;
mod scope;
mod task;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tutti_expr::{Environment, UserFunction};
use tutti_record::{Error, Result, Rules, Text, Type};
use tutti_stages::yaml::{self, Node};
use tutti_stages::{Formula, Parameter};

use crate::messages::{Handler, Messages};
use crate::parameters::Resolved;
use crate::{Arguments, ParameterValue, PathMapping, SourceFile, preamble};
use activities::{ACTIVITY_TYPES, COMMON_KEYS, Common, Server};
pub use activities::{Action, Job as JobActivity, JobAction, Join, OnFailure, Tls, Until};
pub use basic::FIELD_MARK;
use graph::Numbers;
pub use graph::{On, Trigger};
use routines::Bindings;
pub use routines::{Caller, Stock};
pub use schema::schema;
pub use scope::{Scope, Values};
pub use task::{Call, Letter, Passes, Task, Wait};

const MAX_ACTIVITIES: usize = 2000;
const MAX_TRIGGERS: usize = 20_000;

type Entries = Vec<(Text, Node)>;

pub struct Sequence {
    pub name: String,
    pub rules: Rules,
    pub parameters: Vec<Parameter>,
    /// Required parameters that were given no value, and hold a stand-in.
    pub unset: Vec<String>,
    /// What is recorded of its parameters.
    pub values: Vec<ParameterValue>,
    pub messages: Messages,
    pub has_checkpoints: bool,
    pub warns_of_jobs: bool,
    pub activities: Vec<Activity>,
    /// For the files that it waits for and attaches.
    pub path_mappings: Vec<PathMapping>,
    functions: Vec<UserFunction>,
    /// The routines that are bound to commands, which are their bodies.
    commands: Vec<UserFunction>,
    environment: IndexMap<Text, Formula>,
    mail: Option<Server>,
}

pub struct Activity {
    pub name: Text,
    pub kind: &'static str,
    pub action: Action,
    pub after: Vec<Trigger>,
    pub join: Join,
    pub has_checkpoint: bool,
    pub on_failure: OnFailure,
    /// The triggers that name it: each activity, and the place in its `after`.
    pub next: Vec<(usize, usize)>,
    /// Those that it is in, outermost first. A loop's start is outside it, and its end inside.
    pub loops: Vec<usize>,
    /// The other end of a loop.
    pub partner: Option<usize>,
    /// The activities whose variables it, or a condition after it, may name.
    pub reads: Vec<usize>,
    /// The parameters that can reach it, in any way.
    pub parameters: Vec<String>,
    /// Whether anything names a command's `output`, or a routine's `return_value`.
    pub is_result_read: bool,
    variables: Vec<(String, Type)>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Outline {
    /// Routines, as `Name(a, b): expression` or `Name(a, b): {command: ...}`. They replace the project's.
    #[serde(default)]
    routines: Bindings,
    /// Variables for the environment of its commands.
    #[serde(default)]
    environment: IndexMap<Text, Formula>,
    /// By default the project's.
    mail: Option<Server>,
    /// `false` makes every run start from the beginning.
    checkpoints: Option<bool>,
    /// What the failure of an activity does.
    #[serde(default)]
    on_failure: OnFailure,
    /// `false` logs no warning for a job that ends with warnings, or for a failure that the sequence goes on from.
    warn: Option<bool>,
    /// Rules that suppress a message, demote a warning or promote a note to one. The first that fits decides.
    #[serde(default)]
    messages: Vec<Handler>,
    /// The activities, by name, in any order.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    #[serde(rename = "activities")]
    _activities: IgnoredAny,
}

impl Sequence {
    /// Whether the text of a job file is that of a sequence.
    pub fn recognises(text: &str) -> bool {
        let has_key =
            || yaml::parse("", text).map(|root| root.get("activities").is_some() && root.get("stages").is_none());
        text.contains("activities")
            && has_key().unwrap_or_else(|_| text.lines().any(|line| line.starts_with("activities:")))
    }

    /// Reports the first mistake of each activity, not just the first of the file.
    pub fn load(source: &SourceFile, arguments: &Arguments) -> Result<Self, Vec<Error>> {
        let (mut sequence, entries, on_failure) = Self::outline(source, arguments)?;
        let numbers: Numbers = entries.iter().enumerate().map(|(number, (name, _))| (name.as_str(), number)).collect();
        let (mut options, mut errors) = (Vec::new(), Vec::new());
        for (name, node) in &entries {
            match Activity::read(name, node, &sequence.parameters, &numbers, on_failure) {
                Ok((activity, own)) => {
                    sequence.activities.push(activity);
                    options.push(own);
                }
                Err(error) => errors.push(error.in_stage(name)),
            }
        }
        if sequence.activities.iter().map(|own| own.after.len()).sum::<usize>() > MAX_TRIGGERS {
            errors.push(Error::invalid(format!("a sequence has at most {MAX_TRIGGERS} triggers")));
        }
        if errors.is_empty() {
            let order = graph::connect(&mut sequence.activities, &numbers)?;
            errors = sequence.check(&options, &numbers, &order);
        }
        if errors.is_empty() { Ok(sequence) } else { Err(errors) }
    }

    fn outline(source: &SourceFile, arguments: &Arguments) -> Result<(Self, Entries, OnFailure)> {
        let root = yaml::parse(&source.name, &source.text)?;
        let (name, resolved, outline) = preamble::read::<Outline>(source, &root, arguments)?;
        let Resolved { environment: Environment { rules, parameters, mut functions }, unset, values } = resolved;
        let activities = root.get("activities").unwrap_or(&root);
        let count = activities.entries()?.len();
        if !(1..=MAX_ACTIVITIES).contains(&count) {
            return Err(
                activities.error(format!("a sequence has 1 to {MAX_ACTIVITIES} activities, but this one has {count}"))
            );
        }

        let (project, mut commands) = (arguments.project.as_deref(), Vec::new());
        if rules.table().converts_freely {
            functions.extend(basic::functions()?);
        }
        let shared =
            project.and_then(|project| project.routines.as_ref()).map(|node| yaml::read(node, &[])).transpose()?;
        for bindings in shared.into_iter().chain([outline.routines]) {
            routines::bind(bindings, &mut functions, &mut commands)?;
        }
        let shared = project.and_then(|project| project.mail.as_ref()).map(|node| yaml::read(node, &[])).transpose()?;
        let sequence = Self {
            name,
            rules,
            parameters,
            unset,
            values,
            messages: Messages { handlers: outline.messages, warning_limit: None },
            has_checkpoints: outline.checkpoints.unwrap_or(true),
            warns_of_jobs: outline.warn.unwrap_or(true),
            activities: Vec::new(),
            path_mappings: Vec::new(),
            functions,
            commands,
            environment: outline.environment,
            mail: outline.mail.or(shared),
        };
        Ok((sequence, activities.entries()?.to_vec(), outline.on_failure))
    }

    /// Whether its values and output are BASIC's.
    pub fn is_classic(&self) -> bool {
        self.rules.table().converts_freely
    }

    /// The activities that run a job.
    pub fn jobs(&self) -> impl Iterator<Item = (&Activity, &JobActivity)> {
        self.activities
            .iter()
            .filter_map(|own| if let Action::Job(job) = &own.action { Some((own, &**job)) } else { None })
    }

    pub fn handler(&self) -> Option<usize> {
        self.activities.iter().position(|own| matches!(own.action, Action::ExceptionHandler(_)))
    }

    /// Whether only the exception handler leads to the activity.
    pub fn is_in_handler(&self, activity: usize) -> bool {
        let outermost = self.activities[activity].loops.first();
        outermost.is_some_and(|&start| matches!(self.activities[start].action, Action::ExceptionHandler(_)))
    }

    /// For each of the activity's `next`, the trigger's `when`.
    pub fn conditions_after(&self, activity: usize) -> impl Iterator<Item = Option<&Formula>> {
        self.activities[activity].next.iter().map(|&(target, index)| self.activities[target].after[index].when.as_ref())
    }
}

impl Activity {
    /// Also returns its own keys.
    fn read(
        name: &Text,
        node: &Node,
        parameters: &[Parameter],
        numbers: &Numbers,
        usual: OnFailure,
    ) -> Result<(Self, Node)> {
        if !name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            || name.contains(|c: char| !c.is_alphanumeric() && c != '_')
        {
            return Err(name.error("an activity's name has letters, digits and `_`, and no digit first"));
        }
        let [common, options] = node.split(&COMMON_KEYS)?;
        let common: Common = yaml::read(&common, parameters)?;
        let kind = ACTIVITY_TYPES.iter().find(|kind| kind.name == common.r#type.as_str()).ok_or_else(|| {
            let known = ACTIVITY_TYPES.iter().map(|kind| kind.name);
            Error::unknown("activity type", &common.r#type, known).at(common.r#type.place.clone())
        })?;
        let action = (kind.read)(&options, parameters)
            .map_err(|error| crate::job::unknown_key(kind.schema, &COMMON_KEYS, &options).unwrap_or(error))?;
        if matches!(action, Action::Loop(_) | Action::EndLoop(_)) && common.checkpoint == Some(false) {
            return Err(name
                .error("a loop always resumes with the values that it started with")
                .help("remove `checkpoint`"));
        }
        let activity = Self {
            name: name.clone(),
            kind: kind.name,
            variables: action.variables(),
            action,
            after: common.after.into_iter().map(|after| Trigger::read(after, numbers)).collect::<Result<_>>()?,
            join: common.join,
            has_checkpoint: common.checkpoint.unwrap_or(true),
            on_failure: common.on_failure.unwrap_or(usual),
            next: Vec::new(),
            loops: Vec::new(),
            partner: None,
            reads: Vec::new(),
            parameters: Vec::new(),
            is_result_read: false,
        };
        Ok((activity, options))
    }
}
