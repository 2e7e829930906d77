//! What DataStage's variables ask to be shown about a run.

use tutti_project::{Listener, variables};
use tutti_score::{Job, Plan};

use crate::Report;

pub struct Reporting<'a>(pub &'a Job);

impl Reporting<'_> {
    fn shows(&self, variable: &str) -> bool {
        variables::is_on(self.0, variable)
    }

    pub fn before(&self, plan: &Plan, listener: &mut dyn Listener) {
        let score = &plan.score;
        let mut lines = Vec::new();
        if self.shows("APT_DUMP_SCORE") {
            lines.extend(score.to_string().lines().map(str::to_owned));
        }
        for link in score.links.iter().filter(|_| self.shows("OSH_PRINT_SCHEMAS")) {
            let [from, to] = [link.from, link.to].map(|port| &score.stage_of(port.step).name);
            let columns: Vec<_> = link.schema.iter().map(|own| format!("{}: {}", own.name, own.declared())).collect();
            lines.extend((from != to).then(|| format!("{from} -> {to}: {}", columns.join("; "))));
        }
        lines.iter().for_each(|line| listener.note(line));
    }

    pub fn after(&self, report: &Report, listener: &mut dyn Listener) {
        let mut lines = Vec::new();
        for link in report.links.iter().filter(|_| self.shows("APT_RECORD_COUNTS")) {
            let counts: Vec<String> = link.rows_by_partition.iter().map(u64::to_string).collect();
            lines.push(format!("{} -> {}: {} rows, by partition {}", link.from, link.to, link.rows, counts.join(", ")));
        }
        for player in &report.players {
            let facts = [
                ("APT_PM_SHOW_PIDS", format!("process {}", player.process_id)),
                ("APT_PM_PLAYER_TIMING", format!("{:.2} s of CPU", player.cpu_seconds)),
                ("APT_PM_PLAYER_MEMORY", format!("{} at most", bytesize::ByteSize(player.peak_resident_bytes))),
            ];
            let asked: Vec<_> = facts.into_iter().filter(|(name, _)| self.shows(name)).map(|(_, fact)| fact).collect();
            lines.extend(
                (!asked.is_empty()).then(|| format!("{} on {}: {}", player.stages, player.node, asked.join(", "))),
            );
        }
        lines.iter().for_each(|line| listener.note(line));
    }
}
