//! Reading a job's stages, with each container replaced by its own.
//!
//! The job and each use of a container are a scope, with its own names, parameters and functions. A stage gets the
//! name `use/stage`, and its inputs are followed across scopes to the stages that really give the rows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tutti_expr::{Environment, UserFunction};
use tutti_record::{Error, Result, Text};
use tutti_stages::yaml::{self, MAX_JOB_BYTES, Node};
use tutti_stages::{Container, MAIN, Names, distinct};

use crate::functions::{self, Definitions};
use crate::job::{JobStage, MAX_STAGES};
use crate::parameters::{self, Arguments, Resolved};
use crate::{Job, SourceFile};

const MAX_DEPTH: usize = 16;
/// Of containers' text and parameters, counted at each use.
const MAX_INLINED_BYTES: usize = MAX_JOB_BYTES;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Outline {
    #[serde(rename = "container")]
    _name: Text,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    #[serde(default, rename = "parameters")]
    _parameters: IgnoredAny,
    #[serde(default)]
    functions: Definitions,
    #[serde(default)]
    include: Names,
    #[serde(default)]
    inputs: Names,
    output: Option<Text>,
    #[serde(default)]
    outputs: IndexMap<Text, Text>,
    #[serde(rename = "stages")]
    _stages: IgnoredAny,
}

struct Scope {
    /// Empty, or the use's name and a slash.
    prefix: String,
    file: PathBuf,
    /// The scope that uses this one.
    parent: Option<usize>,
    environment: Rc<Environment>,
    members: IndexMap<String, Member>,
    outputs: IndexMap<String, Text>,
}

enum Member {
    Stage,
    /// By its scope.
    Container(usize),
    /// What the parent gives for it.
    Input(Text),
}

#[derive(Default)]
struct Inliner {
    scopes: Vec<Scope>,
    /// Each with its scope.
    stages: Vec<(JobStage, usize)>,
    errors: Vec<Error>,
    /// Stages and uses so far, and their bytes.
    count: usize,
    bytes: usize,
    /// The job's parameters that hold only a stand-in.
    unset: Vec<String>,
    /// The project's.
    shared_functions: Vec<UserFunction>,
}

/// Reports the first mistake of each stage.
pub(crate) fn read_stages(
    job: &Job,
    source: &SourceFile,
    stages: &[(Text, Node)],
    shared_functions: Vec<UserFunction>,
) -> Result<Vec<JobStage>, Vec<Error>> {
    let environment =
        Environment { rules: job.rules, parameters: job.parameters.clone(), functions: job.functions.clone() };
    let mut inliner = Inliner { unset: job.unset.clone(), shared_functions, ..Inliner::default() };
    inliner.scopes.push(Scope {
        prefix: String::new(),
        file: source.name.clone().into(),
        parent: None,
        environment: environment.into(),
        members: IndexMap::new(),
        outputs: IndexMap::new(),
    });
    inliner.read(0, stages);
    if inliner.errors.is_empty() { inliner.connect() } else { Err(inliner.errors) }
}

impl Inliner {
    fn is_too_large(&self) -> bool {
        self.count > MAX_STAGES || self.bytes > MAX_INLINED_BYTES
    }

    fn read(&mut self, scope: usize, stages: &[(Text, Node)]) {
        for (name, node) in stages {
            let full = format!("{}{name}", self.scopes[scope].prefix);
            if let Err(error) = self.read_member(scope, name, &full, node).map_err(|error| error.at(name.place.clone()))
            {
                // A container that is used many times has each of its mistakes only once.
                if !self.errors.iter().any(|known| known.place == error.place && known.message == error.message) {
                    self.errors.push(error.in_stage(&full));
                }
            }
            if self.is_too_large() {
                return;
            }
        }
    }

    fn read_member(&mut self, scope: usize, name: &Text, full: &str, node: &Node) -> Result<()> {
        self.grow(1, 0)?;
        if self.scopes[scope].members.contains_key(name.as_str()) {
            return Err(name.error(format!("`{name}` is the name of an input too")));
        }
        let environment = self.scopes[scope].environment.clone();
        let mut stage = JobStage::read(name, node, &environment)?;
        let member = if stage.kind == "container" {
            let options: Container = yaml::read(&node.split(&["type", "description"])?[1], &environment.parameters)?;
            Member::Container(self.inline(scope, full, options)?)
        } else {
            full.clone_into(&mut stage.name.text);
            self.stages.push((stage, scope));
            Member::Stage
        };
        self.scopes[scope].members.insert(name.text.clone(), member);
        Ok(())
    }

    fn grow(&mut self, stages: usize, bytes: usize) -> Result<()> {
        (self.count, self.bytes) = (self.count + stages, self.bytes + bytes);
        if !self.is_too_large() {
            return Ok(());
        }
        let size = MAX_INLINED_BYTES >> 20;
        Err(Error::invalid(format!(
            "with its containers written out, a job may have {MAX_STAGES} stages and {size} MiB"
        )))
    }

    fn inline(&mut self, parent: usize, name: &str, options: Container) -> Result<usize> {
        let at_file = |error: Error| error.at(options.file.place.clone());
        let file = self.scopes[parent].file.parent().unwrap_or(Path::new("")).join(options.file.as_str());
        self.check_nesting(parent, &file).map_err(at_file)?;
        let source = SourceFile::read(&file).map_err(at_file)?;
        self.grow(0, source.text.len())?;
        let root = yaml::parse(&source.name, &source.text).map_err(at_file)?;
        if root.get("container").is_none() {
            let error = options.file.error(format!("{} is not a container", source.name));
            return Err(error.help("a container's file starts with `container: NAME`"));
        }

        let early: Outline = yaml::read(&root.split(&["output", "outputs"])?[1], &[])?;
        let functions = functions::resolve(&source, &early.functions, &early.include)?;
        let functions = functions::with_shared(functions, &self.shared_functions);
        let environment =
            Environment { rules: self.scopes[parent].environment.rules, parameters: Vec::new(), functions };
        let environment = self.with_parameters(root.get("parameters"), &options, environment)?;
        self.grow(0, environment.parameters.iter().map(|parameter| parameter.value.len()).sum())?;
        let outline: Outline = yaml::read(&root, &environment.parameters)?;
        let named = outline.outputs.into_iter().map(|(name, from)| (name.text, from));
        self.scopes.push(Scope {
            prefix: format!("{name}/"),
            file,
            parent: Some(parent),
            environment: environment.into(),
            members: bind(&outline.inputs.0, options)?,
            outputs: outline.output.map(|from| (MAIN.to_owned(), from)).into_iter().chain(named).collect(),
        });
        let scope = self.scopes.len() - 1;
        self.read(scope, root.get("stages").map_or(Ok(&[][..]), Node::entries)?);
        Ok(scope)
    }

    fn check_nesting(&self, parent: usize, file: &Path) -> Result<()> {
        let users = std::iter::successors(Some(&self.scopes[parent]), |scope| Some(&self.scopes[scope.parent?]));
        let (users, real): (Vec<&Path>, _) = (users.map(|scope| &*scope.file).collect(), file.canonicalize().ok());
        if let Some(first) = users.iter().position(|user| real.is_some() && user.canonicalize().ok() == real) {
            let cycle: Vec<_> =
                users[..=first].iter().rev().chain([&file]).map(|path| path.to_string_lossy()).collect();
            return Err(Error::invalid(format!("a container cannot hold itself: {}", cycle.join(" -> "))));
        }
        if users.len() > MAX_DEPTH {
            return Err(Error::invalid(format!("containers may nest at most {MAX_DEPTH} deep")));
        }
        Ok(())
    }

    fn with_parameters(
        &self,
        declared: Option<&Node>,
        options: &Container,
        environment: Environment,
    ) -> Result<Environment> {
        let names = declared.map_or(Ok(&[][..]), Node::entries)?.iter().map(|(name, _)| name);
        if let Some(name) = options.parameters.keys().find(|given| names.clone().all(|name| name != *given)) {
            return Err(Error::unknown("parameter", name, names).at(name.place.clone()));
        }
        let resolve = |keeps: &dyn Fn(&Text) -> bool| {
            let values = options.parameters.iter().filter(|(_, value)| keeps(value));
            let values = values.map(|(name, value)| (name.text.clone(), value.text.clone())).collect();
            parameters::resolve(
                declared,
                &Arguments { values, checking: true, ..Arguments::default() },
                environment.clone(),
            )
        };
        // A stand-in for one of the job's own parameters need not fit the type that it is passed to.
        let is_real = |value: &Text| !self.unset.iter().any(|name| value.contains(&format!("${{{name}}}")));
        let Resolved { environment, unset, .. } =
            resolve(&|_| true).or_else(|_| resolve(&is_real)).map_err(|mut error| {
                let is_at_fault = |name: &&Text| name.place == error.place;
                let given = names.clone().find(is_at_fault).and_then(|name| options.parameters.get(name));
                error.place = given.and_then(|value| value.place.clone()).or(error.place.take());
                error
            })?;
        let is_passed = |name: &String| options.parameters.contains_key(name.as_str());
        match unset.iter().find(|name| !is_passed(name)).filter(|_| !unset.first().is_some_and(is_passed)) {
            Some(name) => Err(Error::invalid(format!("the container's parameter `{name}` has no value"))
                .help(format!("add `parameters: {{{name}: VALUE}}`"))),
            None => Ok(environment),
        }
    }

    fn connect(mut self) -> Result<Vec<JobStage>, Vec<Error>> {
        let (mut stages, mut errors, mut names) = (Vec::new(), Vec::new(), HashMap::new());
        for (mut stage, scope) in std::mem::take(&mut self.stages) {
            if names.insert(stage.name.text.clone(), scope).is_some() {
                errors.push(stage.name.error(format!("two stages are named `{}`", stage.name)));
            }
            for input in stage.options.inputs() {
                match self.follow(scope, &input.0.from, &stage.name) {
                    Ok(source) => stage.sources.push(source),
                    Err(error) => errors.push(error.in_stage(&stage.name)),
                }
            }
            stages.push(stage);
        }
        // A mistake counts even in an input or output that nothing reads.
        for (number, scope) in self.scopes.iter().enumerate().filter(|_| errors.is_empty()).collect::<Vec<_>>() {
            let bound = scope.members.values().filter_map(|member| match member {
                Member::Input(from) => Some((scope.parent?, from)),
                _ => None,
            });
            let ends = bound.chain(scope.outputs.values().map(|from| (number, from)));
            let name = scope.prefix.trim_end_matches('/');
            errors.extend(ends.filter_map(|(scope, from)| Some(self.follow(scope, from, name).err()?.in_stage(name))));
        }
        if errors.is_empty() { Ok(stages) } else { Err(errors) }
    }

    /// The full name of the output that `from` means in `scope`, with the place where that output is named.
    fn follow<'a>(&'a self, mut scope: usize, mut from: &'a Text, reader: &str) -> Result<Text> {
        for _ in 0..=2 * MAX_STAGES {
            let Scope { prefix, parent, members, .. } = &self.scopes[scope];
            let (name, output) = from.split_once('.').unwrap_or((from, MAIN));
            (scope, from) = match members.get(name) {
                Some(Member::Stage) => return Ok(Text { text: format!("{prefix}{from}"), place: from.place.clone() }),
                Some(Member::Input(given)) if output == MAIN => (parent.unwrap_or(0), given),
                Some(Member::Input(_)) => return Err(from.error(format!("`{name}` is an input, and has no outputs"))),
                Some(&Member::Container(inner)) => {
                    let outputs = &self.scopes[inner].outputs;
                    let spelled =
                        outputs.keys().map(|output| format!("{name}.{output}").trim_end_matches('.').to_owned());
                    (
                        inner,
                        outputs
                            .get(output)
                            .ok_or_else(|| Error::unknown("output", from, spelled).at(from.place.clone()))?,
                    )
                }
                None if from.split_once('/').is_some_and(|(first, _)| !members.contains_key(first)) => {
                    let error = from.error(format!("unknown stage `{from}`"));
                    return Err(error.help("an input names a stage; a file is read by a stage of `type: read_file`"));
                }
                None => {
                    let others = members.keys().filter(|other| reader.strip_prefix(prefix) != Some(other));
                    return Err(Error::unknown("stage", name, others).at(from.place_of(0..name.len())));
                }
            };
        }
        Err(from.error("containers pass these rows round in a circle"))
    }
}

/// Pairs a container's inputs with what its use gives for them.
fn bind(declared: &[Text], mut options: Container) -> Result<IndexMap<String, Member>> {
    distinct(declared)?;
    match (options.input, declared) {
        (None, _) => {}
        (Some(from), [only]) if options.inputs.is_empty() => drop(options.inputs.insert(only.clone(), from)),
        (Some(from), _) => {
            let error = from.error("`input` stands alone, for a container that has exactly one input");
            return Err(error.help("name each of its inputs under `inputs`"));
        }
    }
    if let Some(name) = options.inputs.keys().find(|name| !declared.contains(name)) {
        return Err(Error::unknown("input", name, declared).at(name.place.clone()));
    }
    let bound = |name: &Text| match options.inputs.get(name) {
        Some(from) => Ok((name.text.clone(), Member::Input(from.clone()))),
        None => Err(Error::invalid(format!("the container's input `{name}` is not given"))
            .help(format!("add `inputs: {{{name}: STAGE}}`"))),
    };
    declared.iter().map(bound).collect()
}
