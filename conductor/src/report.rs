//! What a run did, in the job's own names.

use std::time::Instant;

use serde::Serialize;
use tutti_connectors::Target;
use tutti_proto::{Counts, Log, StepCounts, Usage};
use tutti_record::{Error, Result};
use tutti_score::{Plan, Port};

use crate::Audience;

/// Later entries are still shown, but not kept.
const MAX_LOG_ENTRIES: usize = 10_000;

#[derive(Default, Serialize)]
pub struct Report {
    pub job: String,
    pub run: String,
    pub status: Status,
    /// The first cause.
    pub error: Option<Error>,
    pub seconds: f64,
    pub nodes: usize,
    pub stages: Vec<StageReport>,
    pub links: Vec<LinkReport>,
    pub targets: Vec<TargetReport>,
    pub players: Vec<PlayerReport>,
    pub log: Vec<LogEntry>,
    /// The directory of the rows that DataStage's rules dropped, if there were any.
    pub dropped_rows: Option<String>,
    /// Everything that the sections sent to the conductor.
    pub control_bytes: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Succeeded,
    #[default]
    Failed,
}

#[derive(Default, Serialize)]
pub struct StageReport {
    pub name: String,
    pub r#type: String,
    /// From the main input, or from outside the job.
    pub rows_in: u64,
    /// To any output but the rejects, or out of the job.
    pub rows_out: u64,
    pub rejected: u64,
    pub filtered: u64,
    /// Summed over the partitions.
    pub busy_seconds: f64,
    pub spilled_bytes: u64,
}

#[derive(Serialize)]
pub struct LinkReport {
    pub from: String,
    pub to: String,
    pub route: String,
    pub rows: u64,
    /// As the partitions of `to` received them.
    pub rows_by_partition: Vec<u64>,
}

#[derive(Serialize)]
pub struct TargetReport {
    pub stage: String,
    pub path: String,
    /// Its rows were written as they came, so a failed run may have written some.
    pub immediate: bool,
    pub committed: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct PlayerReport {
    pub node: String,
    pub stages: String,
    pub process_id: u32,
    pub cpu_seconds: f64,
    /// The greatest of the section leader's samples.
    pub peak_resident_bytes: u64,
}

#[derive(Serialize)]
pub struct LogEntry {
    pub stage: String,
    pub node: String,
    pub warning: bool,
    pub message: String,
}

/// A report in the making.
pub struct Gatherer<'a> {
    plan: &'a Plan,
    started: Instant,
    /// By step and partition.
    counts: Vec<Vec<StepCounts>>,
    counts_changed: bool,
    players: Vec<PlayerReport>,
    log: Vec<LogEntry>,
    pub committed: Vec<Target>,
    pub control_bytes: u64,
}

impl<'a> Gatherer<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let score = &plan.score;
        let player = |(number, player): (usize, &tutti_score::Player)| PlayerReport {
            node: score.nodes[player.node].name.clone(),
            stages: score.player_stages(number),
            ..PlayerReport::default()
        };
        Self {
            plan,
            started: Instant::now(),
            counts: score.steps.iter().map(|step| vec![StepCounts::default(); step.nodes.len()]).collect(),
            counts_changed: false,
            players: score.players.iter().enumerate().map(player).collect(),
            log: Vec::new(),
            committed: Vec::new(),
            control_bytes: 0,
        }
    }

    /// Says whether anything has changed.
    pub fn count(&mut self, player: usize, counts: Counts) -> bool {
        let (partition, mut moved) = (self.plan.score.players[player].partition, false);
        for step in counts.steps {
            if let Some(known) =
                self.counts.get_mut(step.step as usize).and_then(|partitions| partitions.get_mut(partition))
            {
                moved |= *known != step;
                *known = step;
            }
        }
        self.counts_changed = true;
        moved
    }

    pub fn sample(&mut self, player: usize, usage: Usage) {
        let player = &mut self.players[player];
        player.process_id = usage.process_id;
        player.cpu_seconds = player.cpu_seconds.max(usage.cpu_milliseconds as f64 / 1e3);
        player.peak_resident_bytes = player.peak_resident_bytes.max(usage.resident_bytes);
    }

    pub fn log(&mut self, player: usize, log: Log, audience: &mut dyn Audience) {
        let (score, player) = (&self.plan.score, &self.players[player]);
        let step = log.step.and_then(|step| score.steps.get(step as usize));
        let stage = step.map_or(&player.stages, |step| &score.stages[step.stage].name).clone();
        let entry = LogEntry { stage, node: player.node.clone(), warning: log.warning, message: log.message };
        audience.log(&entry);
        if self.log.len() < MAX_LOG_ENTRIES {
            self.log.push(entry);
        }
    }

    fn rows_from(&self, port: Port) -> u64 {
        self.counts[port.step].iter().filter_map(|counts| counts.outputs.get(port.index)).sum()
    }

    pub fn has_finished(&self, stage: usize) -> bool {
        let own = self.plan.score.steps.iter().zip(&self.counts).filter(|(step, _)| step.stage == stage);
        own.flat_map(|(_, partitions)| partitions).all(|counts| counts.finished)
    }

    pub fn changed_stages(&mut self) -> Option<Vec<StageReport>> {
        std::mem::take(&mut self.counts_changed).then(|| self.stages())
    }

    pub fn stages(&self) -> Vec<StageReport> {
        let score = &self.plan.score;
        let mut stages: Vec<StageReport> = Vec::new();
        for stage in &score.stages {
            let rejected = stage.rejects().map_or(0, |port| self.rows_from(port));
            stages.push(StageReport {
                name: stage.name.clone(),
                r#type: stage.kind.clone(),
                rows_in: stage.inputs.first().map_or(0, |&(_, port)| self.rows_from(port)),
                rows_out: stage.outputs.iter().map(|&(_, port)| self.rows_from(port)).sum::<u64>() - rejected,
                rejected,
                ..StageReport::default()
            });
        }
        for (step, counts) in
            score.steps.iter().zip(&self.counts).flat_map(|(step, all)| all.iter().map(move |counts| (step, counts)))
        {
            let stage = &mut stages[step.stage];
            stage.rows_in += counts.read;
            stage.rows_out += counts.written;
            stage.filtered += counts.filtered;
            stage.busy_seconds += counts.busy_nanoseconds as f64 / 1e9;
            stage.spilled_bytes += counts.spilled_bytes;
        }
        stages
    }

    fn links(&self) -> Vec<LinkReport> {
        let score = &self.plan.score;
        let link = |link: &tutti_score::Link| LinkReport {
            from: score.output_name(link.from),
            to: score.stage_of(link.to.step).name.clone(),
            route: score.describe_route(link),
            rows: self.rows_from(link.from),
            rows_by_partition: self.counts[link.to.step]
                .iter()
                .map(|counts| counts.inputs.get(link.to.index).copied().unwrap_or(0))
                .collect(),
        };
        score.links.iter().map(link).collect()
    }

    pub fn finish(self, result: Result<()>) -> Report {
        let score = &self.plan.score;
        let target = |planned: &tutti_score::PlannedTarget| TargetReport {
            stage: score.stages[planned.stage].name.clone(),
            path: planned.target.name.clone(),
            immediate: planned.target.immediate,
            committed: self.committed.contains(&planned.target),
        };
        Report {
            job: score.run.job.clone(),
            run: score.run.token.clone(),
            status: if result.is_ok() { Status::Succeeded } else { Status::Failed },
            error: result.err(),
            seconds: self.started.elapsed().as_secs_f64(),
            nodes: score.nodes.len(),
            stages: self.stages(),
            links: self.links(),
            targets: self.plan.targets.iter().map(target).collect(),
            players: self.players,
            log: self.log,
            dropped_rows: Some(&score.run.saved_rows)
                .filter(|saved| saved.is_dir())
                .map(|saved| saved.display().to_string()),
            control_bytes: self.control_bytes,
        }
    }
}
