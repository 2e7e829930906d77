//! The options of a run, and the plan that they give. They travel between processes as the words of a command line.

use std::num::NonZeroU32;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, FromArgMatches};
use tutti_project::{Listener, Loading, Planner, Purpose, variables};
use tutti_record::{Error, Result, inputs};
use tutti_score::{Configuration, Job, Plan, Settings};
use tutti_stages::Sizes;

use super::Access;
use crate::Occasion;
use crate::operations::Start;

#[derive(Args, Clone, Default)]
pub struct Planning {
    #[command(flatten)]
    pub loading: Loading,
    /// The node configuration, in YAML or .apt syntax [default: $APT_CONFIG_FILE]
    #[arg(long, value_name = "FILE", help_heading = "Nodes and memory")]
    config: Option<PathBuf>,
    /// Use this many nodes on this host [default: one for each core]
    #[arg(long, value_name = "N", conflicts_with = "config", help_heading = "Nodes and memory")]
    nodes: Option<usize>,
    /// The memory of the whole run on each host, such as 2GB [default: half of what there is]
    #[arg(long, value_name = "SIZE", value_parser = memory_size, help_heading = "Nodes and memory")]
    memory: Option<ByteSize>,
    /// Give every operator a process of its own
    #[arg(long, help_heading = "Nodes and memory")]
    no_combine: bool,
    /// For tests: the most rows in a batch
    #[arg(long, hide = true)]
    batch_rows: Option<NonZeroU32>,
    /// For tests: the bytes of a file that are dealt at a time
    #[arg(long, hide = true)]
    block_bytes: Option<NonZeroU32>,
    /// For tests: make everything that holds rows spill them
    #[arg(long, hide = true)]
    force_spill: bool,

    #[command(flatten)]
    pub access: Access,
}

/// A small number with no unit was not meant as bytes, and would only make the run spill.
fn memory_size(text: &str) -> Result<ByteSize, &'static str> {
    let lacks_unit = text.trim().parse::<f64>().is_ok_and(|number| number < 1e6);
    text.parse().ok().filter(|_| !lacks_unit).ok_or("write a number and its unit, such as 512MB or 2GB")
}

impl Planning {
    /// The options of a run that another process asked for.
    pub fn of(start: &Start) -> Result<Self> {
        let command = Self::augment_args(clap::Command::new("run").no_binary_name(true));
        let parsed = command.try_get_matches_from(&start.options).and_then(|matches| Self::from_arg_matches(&matches));
        let mut planning = parsed.map_err(|cause| Error::invalid(format!("the run's options are wrong: {cause}")))?;
        planning.loading.values.parameters.extend(start.parameters.iter().cloned());
        Ok(planning)
    }

    /// The reverse: these options, for another process. They were parsed from this process's arguments by `command`.
    pub fn start(&self, command: clap::Command) -> Start {
        let (matches, mut options) = (command.try_get_matches_from(std::env::args_os().skip(1)).ok(), Vec::new());
        for own in Self::augment_args(clap::Command::new("run")).get_arguments() {
            let (id, name) = (own.get_id().as_str(), own.get_long().unwrap_or_default());
            let is_given = |matches: &&ArgMatches| matches.value_source(id) == Some(ValueSource::CommandLine);
            let Some(matches) = matches.as_ref().filter(is_given).filter(|_| !["param", "project"].contains(&name))
            else {
                continue;
            };
            options.extend(matches.get_raw(id).into_iter().flatten().map(
                |value| match own.get_action().takes_values() {
                    true => format!("--{name}={}", value.to_string_lossy()),
                    false => format!("--{name}"),
                },
            ));
        }
        let (project, parameters) = (self.loading.project.clone(), self.loading.values.parameters.clone());
        Start { project, parameters, options, ..Start::default() }
    }

    /// For a job that a command makes itself. It has `nodes` nodes unless there is a configuration.
    pub fn on(config: Option<PathBuf>, nodes: usize) -> Self {
        let is_configured = inputs::setting("APT_CONFIG_FILE").is_some();
        Self { config, nodes: (!is_configured).then_some(nodes), ..Self::default() }
    }

    /// On this host, whatever the configuration.
    pub fn local(nodes: usize) -> Self {
        Self { nodes: Some(nodes), ..Self::default() }
    }

    /// On so many nodes, unless the command line names the nodes.
    pub fn or_on(&self, nodes: Option<usize>) -> Self {
        Self { nodes: self.nodes.or(nodes.filter(|_| self.config.is_none())), ..self.clone() }
    }

    /// With the job's own `APT_CONFIG_FILE`, unless the command line names the nodes.
    pub fn on_nodes_of(&self, job: &Job) -> Self {
        let own = variables::configuration(job, &self.loading.path_mappings).filter(|_| !self.names_nodes());
        Self { config: own.or(self.config.clone()), ..self.clone() }
    }

    pub fn memory(&self) -> Option<u64> {
        self.memory.map(|memory| memory.as_u64())
    }

    pub fn names_nodes(&self) -> bool {
        self.config.is_some() || self.nodes.is_some()
    }

    pub fn plan_for(
        &self,
        job: &Job,
        configuration: &Configuration,
        occasion: &Occasion,
        purpose: Purpose,
    ) -> Result<Plan, Vec<Error>> {
        let memory = self.memory().or(occasion.memory).map_or_else(crate::default_memory, Ok)?;
        let usual = Sizes::default();
        let or_usual =
            |given: Option<NonZeroU32>, usual: usize| given.map_or(usual, |given| usual.min(given.get() as usize));
        let settings = Settings {
            run: occasion.run.clone(),
            sizes: Sizes {
                batch_rows: or_usual(self.batch_rows, usual.batch_rows),
                block_bytes: or_usual(self.block_bytes, usual.block_bytes),
                ..usual
            },
            memory,
            combine: !self.no_combine && !variables::is_on(job, "APT_DISABLE_COMBINATION"),
            force_spill: self.force_spill,
            deferring: purpose == Purpose::Checking,
            lost_hosts: occasion.lost_hosts.clone(),
        };
        let plan = tutti_score::plan(job, configuration, &occasion.hosts, &settings)?;
        plan.score.check_fit(settings.memory, occasion.open_files)?;
        Ok(plan)
    }

    pub fn configuration(&self, listener: &mut dyn Listener) -> Result<Configuration> {
        let inherited = inputs::setting("APT_CONFIG_FILE").filter(|_| self.nodes.is_none());
        match self.config.clone().or(inherited.map(PathBuf::from)) {
            Some(path) => Configuration::parse(&listener.read(&path)?),
            None => Configuration::local(self.nodes),
        }
    }
}

impl Planner for Planning {
    /// Without credentials for the other hosts, their files are among what cannot be seen.
    fn plan(&self, job: &Job, purpose: Purpose, listener: &mut dyn Listener) -> Result<Plan, Vec<Error>> {
        let (configuration, mut occasion) = (self.configuration(listener)?, Occasion::local(&job.name)?);
        if let Ok(Some(cluster)) =
            tutti_connectors::offline::may_reach("a host").and_then(|()| self.access.cluster(&configuration))
        {
            occasion.hosts = cluster.files()?;
        }
        self.plan_for(job, &configuration, &occasion, purpose)
    }
}
