//! The score as `tutti score` shows it.

use std::fmt::{self, Display};

use tutti_record::counted;
use tutti_record::keys::SortKey;

use crate::{Collect, Link, Partition, Port, Score};

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Score {
    /// How a link's rows travel, in a few words.
    pub fn describe_route(&self, link: &Link) -> String {
        let keys = |keys: &[SortKey]| joined(keys);
        let [producers, consumers] = [link.from, link.to].map(|port| self.steps[port.step].nodes.len());
        let partition = match &link.route.partition {
            Partition::Same => Some("same".into()),
            _ if consumers == 1 => None,
            Partition::Blocks => Some("blocks in turn".into()),
            Partition::RoundRobin => Some("round robin".into()),
            Partition::Random => Some("random".into()),
            Partition::Hash(keys) => Some(format!("hash on {}", joined(keys.iter().map(|key| &key.name)))),
            Partition::Modulus(key) => Some(format!("modulus on {}", key.name)),
            Partition::Range(own) => Some(format!("range on {}", keys(own))),
            Partition::Ranges => Some("ranges in turn".into()),
            Partition::Entire => Some("entire".into()),
        };
        let collect = match &link.route.collect {
            _ if producers == 1 => None,
            Collect::Any => partition.is_none().then(|| "collect any".into()),
            Collect::Blocks => Some("collect in source order".into()),
            Collect::RoundRobin => Some("collect round robin".into()),
            Collect::Ordered => Some("collect ordered".into()),
            Collect::SortMerge(own) | Collect::Ranges(own, _) => Some(format!("sort merge on {}", keys(own))),
        };
        joined([partition, collect].into_iter().flatten())
    }

    /// `stage` or `stage.output`.
    pub fn output_name(&self, port: Port) -> String {
        let stage = self.stage_of(port.step);
        match stage.outputs.iter().find(|(name, own)| *own == port && !name.is_empty()) {
            Some((output, _)) => format!("{}.{output}", stage.name),
            None => stage.name.clone(),
        }
    }

    pub(crate) fn heading(&self) -> String {
        let (steps, players) = (counted(self.steps.len(), "operator"), counted(self.players.len(), "player"));
        format!("{}: {steps} in {players} on {}", self.run.job, counted(self.nodes.len(), "node"))
    }

    fn print_step(&self, number: usize, f: &mut fmt::Formatter) -> fmt::Result {
        let step = &self.steps[number];
        let because =
            |reason: &Option<String>| reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let partitions = counted(step.nodes.len(), "partition");
        writeln!(
            f,
            "{:>3} {} [{partitions}]: {}{}",
            number + 1,
            self.stage_of(number).name,
            step.description,
            because(&step.reason)
        )?;
        for link in step.inputs.iter().map(|&link| &self.links[link]) {
            let buffer = match link.route.collect {
                _ if !link.buffered => "",
                Collect::Any | Collect::Blocks | Collect::Ranges(..) => {
                    ", buffered because the streams fork and rejoin"
                }
                _ => ", buffered because the collector takes its inputs in order",
            };
            writeln!(
                f,
                "      from {} {}: {}{}{buffer}",
                link.from.step + 1,
                self.output_name(link.from),
                self.describe_route(link),
                because(&link.reason)
            )?;
        }
        for output in &step.outputs {
            if let Some(wanted) = output.wanted.as_ref().filter(|wanted| wanted.len() < output.width) {
                let names = if wanted.is_empty() {
                    String::new()
                } else {
                    format!(": {}", joined(wanted.names().map(str::trim)))
                };
                writeln!(f, "      pruned to {} of {}{names}", wanted.len(), counted(output.width, "column"))?;
            }
        }
        Ok(())
    }
}

impl Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\n", self.heading())?;
        (0..self.steps.len()).try_for_each(|step| self.print_step(step, f))?;
        writeln!(f)?;
        for (number, player) in self.players.iter().enumerate() {
            let (node, steps) = (&self.nodes[player.node].name, joined(player.steps.iter().map(|step| step + 1)));
            writeln!(f, "player {} on {node}: {} ({steps})", number + 1, self.player_stages(number))?;
        }
        Ok(())
    }
}
