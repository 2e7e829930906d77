//! `tutti preview` and `tutti debug`: a job's rows looked at on its links, in a run that changes nothing.

mod breakpoints;
mod preview;

use std::io::BufReader;
use std::os::unix::net::UnixListener;
use std::path::Path;

use clap::Args;
use tutti_conductor::launch::{self, Planning};
use tutti_conductor::{Audience, LogEntry, Report};
use tutti_inspect::{Rehearsal, Workspace};
use tutti_project::{Listener, Purpose};
use tutti_record::{Error, IoContext, Result, secrets};
use tutti_score::{Configuration, Plan};
use tutti_stages::probe::{Order, Sighting, Watch};

pub use breakpoints::Debug;
pub use preview::Preview;

use crate::Failure;
use crate::terminal::{self, Sources, harmless};

#[derive(Args)]
struct Looking {
    /// Run the commands of the external stages that the rows come through
    #[arg(long)]
    run_commands: bool,
    #[command(flatten)]
    planning: Planning,
}

/// A link as the user names it, and the condition on its rows.
type Spot = (String, Option<String>);

impl Looking {
    /// Runs the job with a probe at each spot. With `rows` it is a preview. `look` is called on a thread of its own.
    fn rehearse(
        &self,
        file: &Path,
        planning: &Planning,
        (spots, rows): (&[Spot], Option<usize>),
        sources: &mut Sources,
        mut look: impl FnMut(Sighting) -> Order + Send + 'static,
    ) -> Result<Report, Failure> {
        // A parameter that only a target uses, such as a password, needs no value.
        let job = planning.loading.load(file, Purpose::Checking, sources).map_err(|errors| sources.show(&errors))?;
        let (planning, workspace) = (planning.on_nodes_of(&job), Workspace::new()?);
        let socket = workspace.file("probes");
        let mut rehearsal = Rehearsal { job, workspace: &workspace, allows_commands: self.run_commands };
        let mut prepare = || {
            let has_hosts = planning.configuration(sources)?.nodes.iter().any(|node| node.remote_host().is_some());
            let outputs = spots.iter().map(|(link, _)| rehearsal.output(link)).collect::<Result<Vec<_>>>()?;
            let mut probes = Vec::new();
            for (number, ((link, condition), output)) in spots.iter().zip(outputs).enumerate() {
                let (link, condition) = (link.clone(), condition.as_deref().map(Into::into));
                let watch = Watch { socket: socket.clone(), number, link, condition, rows };
                probes.push(rehearsal.watch(&output, watch, has_hosts)?);
            }
            rehearsal.cut(&probes, rows.is_none(), sources).map(|()| probes)
        };
        let probes = prepare().map_err(|error| sources.show(&[error]))?;

        let listener = UnixListener::bind(&socket).cannot(|| format!("listen on {}", socket.display()))?;
        let answer = move || {
            for probe in listener.incoming().flatten() {
                if let Ok(sighting) = serde_json::from_reader(BufReader::new(&probe)) {
                    let _ = serde_json::to_writer(&probe, &look(sighting));
                }
            }
        };
        std::thread::Builder::new().spawn(answer).cannot(|| "start a thread")?;

        let mut review = |plan: &mut Plan, _: &mut dyn Listener| {
            plan.score.run.saved_rows = workspace.file("dropped");
            bring_here(plan, &probes)?;
            workspace.refuse_other_targets(plan)
        };
        Ok(launch::conduct(&rehearsal.job, &planning, None, sources, &mut review, &mut Onlooker::default()))
    }
}

/// Only a player on this host can reach the socket. Where there are other hosts, each probe has players of its own.
fn bring_here(plan: &mut Plan, probes: &[String]) -> Result<()> {
    let score = &mut plan.score;
    let (here, mut is_needed) = (score.nodes.len(), false);
    for player in &mut score.players {
        let is_probe = |&step: &usize| probes.contains(&score.stages[score.steps[step].stage].name);
        if score.nodes[player.node].remote_host().is_some() && player.steps.iter().all(is_probe) {
            player.steps.iter().for_each(|&step| score.steps[step].nodes[player.partition] = here);
            (player.node, is_needed) = (here, true);
        }
    }
    if is_needed {
        score.nodes.extend(Configuration::local(Some(1))?.nodes);
    }
    Ok(())
}

/// Shows the log, and no progress that would get between the rows.
#[derive(Default)]
struct Onlooker {
    /// In place of the project's.
    counters: std::collections::HashMap<String, u64>,
}

impl Audience for Onlooker {
    fn log(&mut self, entry: &LogEntry) {
        terminal::note(terminal::log_line(entry).trim_end());
    }

    fn progress(&mut self, _: &tutti_conductor::Report) {}

    fn count(&mut self, counter: &str, change: tutti_conductor::history::Counting) -> Result<u64> {
        let last = self.counters.entry(counter.to_owned()).or_default();
        *last = change.after(*last).ok_or_else(|| Error::internal("a counter has no values left"))?;
        Ok(*last)
    }
}

/// It is masked first, since escaping could hide a secret from the mask.
fn shown(cell: &Option<String>) -> String {
    cell.as_deref().map_or("\\N".into(), |text| harmless(&secrets::mask(text)))
}
