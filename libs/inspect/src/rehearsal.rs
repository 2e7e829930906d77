//! A job made harmless: it reads its real sources, and changes nothing.
//!
//! A stage runs only if all that it touches is known to be safe, so a new kind of stage that writes is left out.

use std::collections::HashSet;
use std::path::Path;

use serde_json::json;
use tutti_connectors::database::Connection;
use tutti_project::Listener;
use tutti_record::{Error, IoContext, Result, Text};
use tutti_score::lineage::Touch;
use tutti_score::{Job, JobStage, NamedLink, changed, split_output};
use tutti_stages::probe::{Probe, Watch};
use tutti_stages::{Access, Either, MAIN, Resource, Use};

use crate::workspace::Workspace;

const SCRIPTS: [&str; 4] = ["before_sql", "after_sql", "before_node_sql", "after_node_sql"];
/// The only SQL that these run, once their scripts are gone, is a query.
const QUERYING: [&str; 4] = ["read_database", "lookup", "surrogate_key", "transformer"];

pub struct Rehearsal<'a> {
    pub job: Job,
    pub workspace: &'a Workspace,
    pub allows_commands: bool,
}

impl Rehearsal<'_> {
    /// The output that a user means by `stage`, `stage.output` or the name of a DataStage link.
    pub fn output(&self, name: &str) -> Result<Text> {
        let (stages, in_full) = (&self.job.stages, |link: &NamedLink| format!("{}.{}", link.stage, link.name));
        let links: Vec<&NamedLink> = stages.iter().flat_map(|stage| &stage.links).collect();
        let named: Vec<_> = links.iter().filter(|link| link.name == name || in_full(link) == name).collect();
        if let Some(other) = named.iter().find(|link| link.output != named[0].output) {
            let (one, other) = (in_full(named[0]), in_full(other));
            return Err(Error::invalid(format!("several links are called `{name}`"))
                .help(format!("write `{one}` or `{other}`")));
        }
        let stage = stages.iter().find(|stage| stage.name.as_str() == split_output(name).0);
        match (named.first(), stage) {
            (Some(link), _) => Ok(link.output.as_str().into()),
            (None, Some(stage)) if self.job.is_target(stage) && split_output(name).1 == MAIN => {
                Ok(stage.sources[0].clone())
            }
            (None, Some(_)) => Ok(name.into()),
            (None, None) if links.is_empty() => Err(Error::unknown("stage", name, stages.iter().map(|own| &own.name))),
            (None, None) => Err(Error::unknown("link", name, links.iter().map(|link| &link.name))),
        }
    }

    /// Puts a probe between an output and all that read it, and returns the probe's name.
    pub fn watch(&mut self, output: &Text, watch: Watch, is_alone: bool) -> Result<String> {
        let name = format!("at {}", watch.link.replace('.', " ")) + &"'".repeat(watch.number);
        let mut probe = self.probe(&name, output, Some(watch))?;
        probe.common.combine = is_alone.then_some(false);
        let sources = self.job.stages.iter_mut().flat_map(|stage| &mut stage.sources);
        sources.filter(|source| **source == *output).for_each(|source| source.text.clone_from(&name));
        self.job.stages.push(probe);
        Ok(name)
    }

    fn probe(&self, name: &str, output: &Text, watch: Option<Watch>) -> Result<JobStage> {
        let from = self.job.stages.iter().find(|stage| stage.name.as_str() == split_output(output).0);
        let from = from.ok_or_else(|| output.error(format!("no stage gives the rows of `{output}`")))?;
        let like = from.stand_in(&json!({"type": "copy", "input": output.as_str()}), &["node_pool"])?;
        let options = Box::new(Probe { input: Either::Short(output.clone()).into(), watch });
        Ok(JobStage { name: name.into(), kind: "probe", options, sources: vec![output.clone()], ..like })
    }

    /// Keeps the stages that those `wanted` need and, `with_the_rest`, all others that can run.
    pub fn cut(&mut self, wanted: &[String], with_the_rest: bool, listener: &mut dyn Listener) -> Result<()> {
        self.job.commands = Default::default();
        Connection::plan_only_reads();
        let needed = self.job.upstream_of(wanted.iter().map(String::as_str).chain(self.job.blockers()));
        let (stages, mut unfit) = (&self.job.stages, Vec::new());
        for stage in stages {
            match self.hindrance(stage) {
                Some(error) if needed.contains(stage.name.as_str()) => return Err(error.in_stage(&stage.name)),
                None if stage.kind != "unsupported" => {}
                _ => unfit.push(stage.name.as_str()),
            }
        }
        let unfit = self.job.downstream_of(unfit);
        let can_run = |name: &str| with_the_rest && !unfit.contains(name);
        let is_kept = |stage: &JobStage| needed.contains(stage.name.as_str()) || can_run(&stage.name);
        let kept: HashSet<String> =
            stages.iter().filter(|stage| is_kept(stage)).map(|own| own.name.text.clone()).collect();

        // A stage behaves otherwise if nothing reads its rejects or some of its columns, so every link keeps a reader.
        let mut ends = Vec::new();
        for stage in stages.iter().filter(|stage| !kept.contains(stage.name.as_str())) {
            let sources = stage.sources.iter().filter(|source| kept.contains(split_output(source).0));
            for (input, source) in sources.enumerate() {
                let name = if input == 0 { stage.name.text.clone() } else { format!("{} ({})", stage.name, input + 1) };
                ends.push(self.probe(&name, source, None)?);
            }
        }
        self.job.stages.retain(|stage| kept.contains(stage.name.as_str()));
        self.job.stages.iter_mut().try_for_each(|stage| defuse(stage, self.workspace, listener))?;
        self.job.stages.extend(ends);
        Ok(())
    }

    /// Why a stage cannot run here, even defused.
    fn hindrance(&self, stage: &JobStage) -> Option<Error> {
        let is_harmless = |used: &Use| match (used.access, used.resource) {
            (Access::Reads, _) | (_, Resource::KeyState | Resource::Sequence) => true,
            (Access::Writes, Resource::File) => stage.kind == "read_database",
            (Access::Runs, Resource::Sql) => QUERYING.contains(&stage.kind),
            (Access::Runs, Resource::Command) => self.allows_commands,
            _ => false,
        };
        let changes = || stage.name.error("the rows come through a stage that may change something");
        match stage.options.uses().iter().find(|used| !is_harmless(used)) {
            _ if stage.kind.starts_with("write_") || stage.kind == "external_target" => {
                Some(changes().help("name a link before it"))
            }
            Some(used) if used.resource == Resource::Command => {
                let error = stage.name.error("the rows come through a command, which may change something");
                Some(error.help("if it does not, add `--run-commands`"))
            }
            Some(_) => Some(changes().help("name a link before it")),
            None => self.job.unset_in(stage).filter(|_| stage.kind != "probe").map(|unset| {
                let error = stage.name.error(format!("the parameter `{unset}` has no value"));
                error.help(format!("give it one with `-p {unset}=VALUE`"))
            }),
        }
    }
}

/// Takes away a stage's scripts, and gives it copies of what it remembers between runs.
fn defuse(stage: &mut JobStage, workspace: &Workspace, listener: &mut dyn Listener) -> Result<()> {
    let copy = |state: &str| {
        let copy = workspace.file(&format!("state-{:x}", xxhash_rust::xxh3::xxh3_64(state.as_bytes())));
        if Path::new(state).exists() {
            std::fs::read(state).and_then(|bytes| std::fs::write(&copy, bytes)).cannot(|| format!("copy {state}"))?;
        }
        Ok::<_, Error>(copy)
    };
    for used in stage.options.uses().iter().filter(|used| used.access == Access::Writes) {
        let state =
            if used.resource == Resource::Sequence { copy(&format!("{}\0", used.name)) } else { copy(&used.name) }?;
        match stage.node.get("incremental") {
            Some(incremental) => {
                let incremental = changed(incremental, &json!({"state": state.to_string_lossy()}))?;
                stage.set("incremental", incremental)?;
            }
            None => {
                if !state.exists() {
                    listener
                        .note(&format!("{}: the keys are not those of {}, but start afresh", stage.name, used.name));
                }
                stage.take_keys_from(&state)?;
            }
        }
    }
    for script in SCRIPTS {
        if stage.node.get(script).is_some() {
            listener.note(&format!("{}: `{script}` is not run", stage.name));
            stage.change(&json!({script: null}))?;
        }
    }
    let queries = stage.options.uses().into_iter().filter(|used| used.resource == Resource::Sql);
    let mut touches = queries.flat_map(|query| Touch::all_in(&stage.resolved(query)));
    touches.find(|touch| touch.access == Access::Writes).map_or(Ok(()), |touch| {
        let error = stage.name.error(format!("its query would change {}", touch.name));
        Err(error.help("only `tutti run` may do that").in_stage(&stage.name))
    })
}
