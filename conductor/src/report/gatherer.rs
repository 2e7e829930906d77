//! A report in the making.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use tutti_connectors::Target;
use tutti_proto::{Counts, Log, Rejected, StepCounts, Usage};
use tutti_record::Result;
use tutti_score::Plan;

use super::pace::Pace;
use super::reading::{Reading, steps_by_stage};
use super::samples::Samples;
use super::{PlayerReport, Report, StageReport, Status, TargetReport};
use crate::LogEntry;

const LIVE_EVERY: Duration = Duration::from_millis(250);
/// How far back a live report's rates and shares look.
const RECENT: Duration = Duration::from_secs(2);

pub struct Gatherer<'a> {
    plan: &'a Plan,
    steps_by_stage: Vec<Vec<usize>>,
    started: Instant,
    now: Reading,
    /// Those of the recent live reports, oldest first.
    earlier: VecDeque<(Instant, Reading)>,
    players: Vec<PlayerReport>,
    /// Only a run in the history has them, since nothing could show those of another.
    samples: Option<Samples>,
    dropped_rows: BTreeSet<String>,
    pub control_bytes: u64,
}

impl<'a> Gatherer<'a> {
    pub fn new(plan: &'a Plan, is_in_history: bool) -> Self {
        let (score, started) = (&plan.score, Instant::now());
        let player = |(number, player): (usize, &tutti_score::Player)| PlayerReport {
            node: score.nodes[player.node].name.clone(),
            host: score.nodes[player.node].remote_host().map(str::to_owned),
            stages: score.player_stages(number),
            ..PlayerReport::default()
        };
        Self {
            plan,
            steps_by_stage: steps_by_stage(score),
            started,
            now: Reading::zero(score),
            earlier: [(started, Reading::zero(score))].into(),
            players: score.players.iter().enumerate().map(player).collect(),
            samples: is_in_history.then(Samples::default),
            dropped_rows: BTreeSet::new(),
            control_bytes: 0,
        }
    }

    /// Says whether the player has done anything but wait.
    pub fn count(&mut self, player: usize, counts: Counts) -> bool {
        let (partition, mut moved) = (self.plan.score.players[player].partition, false);
        self.now.nanoseconds[player] = counts.nanoseconds;

        for step in counts.steps {
            if let Some(known) = self.now.steps.get_mut(step.step as usize).and_then(|all| all.get_mut(partition)) {
                let StepCounts { blocked_nanoseconds, starved_nanoseconds, .. } = step;
                moved |= StepCounts { blocked_nanoseconds, starved_nanoseconds, ..std::mem::take(known) } != step;
                *known = step;
            }
        }
        let mut steps = self.plan.score.players[player].steps.iter();
        self.players[player].finished = steps.all(|&step| self.now.steps[step][partition].finished);
        moved
    }

    pub fn sample(&mut self, number: usize, usage: Usage) {
        let player = &mut self.players[number];
        (player.process_id, player.resident_bytes) = (usage.process_id, usage.resident_bytes);
        player.cpu_seconds = player.cpu_seconds.max(usage.cpu_milliseconds as f64 / 1e3);
        player.peak_resident_bytes = player.peak_resident_bytes.max(usage.resident_bytes);
        self.now.cpu_seconds[number] = player.cpu_seconds;
    }

    pub fn log_entry(&self, player: usize, log: Log) -> LogEntry {
        let (score, player) = (&self.plan.score, &self.players[player]);
        let step = log.step.and_then(|step| score.steps.get(step as usize));
        let stage = step.map_or(&player.stages, |step| &score.stages[step.stage].name).clone();
        let ty = step.map_or("player", |step| &score.stages[step.stage].kind);
        LogEntry {
            stage,
            node: player.node.clone(),
            ..LogEntry::of_stage(ty, log.warning, log.topic.as_deref(), log.message)
        }
    }

    pub fn saved_rows(&mut self, player: usize, directory: String) {
        let place =
            self.players[player].host.as_ref().map_or(directory.clone(), |host| format!("{directory} on {host}"));
        self.dropped_rows.insert(place);
    }

    pub fn keep_rejected(&mut self, rejected: Rejected) {
        let score = &self.plan.score;
        if let Some((step, samples)) = score.steps.get(rejected.step as usize).zip(self.samples.as_mut()) {
            samples.keep(&score.run.token, &score.stages[step.stage].name, rejected);
        }
    }

    pub fn has_finished(&self, stage: usize) -> bool {
        self.now.have_finished(self.steps_by_stage[stage].iter().copied())
    }

    /// Without rates and shares.
    pub fn stages(&self) -> Vec<StageReport> {
        let stages = self.steps_by_stage.iter().enumerate();
        stages.map(|(number, steps)| self.now.stage(&self.plan.score, number, steps)).collect()
    }

    /// The run so far, if it is time for that. It has no log, and its status means nothing.
    pub fn live(&mut self) -> Option<Report> {
        self.earlier.back().filter(|(last, _)| last.elapsed() >= LIVE_EVERY)?;
        while self.earlier.get(1).is_some_and(|(at, _)| at.elapsed() >= RECENT) {
            self.earlier.pop_front();
        }
        let report = self.since(&self.earlier.front()?.1, true, &[]);
        self.earlier.push_back((Instant::now(), self.now.clone()));
        Some(Report { seconds: self.started.elapsed().as_secs_f64(), ..report }.masked())
    }

    pub fn report(&self, result: Result<()>, committed: &[Target]) -> Report {
        let report = self.since(&Reading::zero(&self.plan.score), false, committed);
        Report {
            status: if result.is_ok() { Status::Succeeded } else { Status::Failed },
            error: result.err(),
            ..report
        }
    }

    fn since(&self, then: &Reading, is_live: bool, committed: &[Target]) -> Report {
        let score = &self.plan.score;
        let target = |planned: &tutti_score::PlannedTarget| TargetReport {
            stage: score.stages[planned.stage].name.clone(),
            path: planned.target.name.clone(),
            host: planned.target.host.clone(),
            immediate: planned.target.immediate,
            appends: planned.target.mode == tutti_connectors::WriteMode::Append,
            committed: committed.contains(&planned.target),
        };
        let links = self.steps_by_stage.iter().enumerate().flat_map(|(stage, steps)| {
            (0..score.stages[stage].inputs.len()).map(move |input| self.now.link(score, stage, steps, input))
        });
        let mut places = self.dropped_rows.clone();
        places.extend(score.run.saved_rows.is_dir().then(|| score.run.saved_rows.display().to_string()));
        let mut report = Report {
            job: score.run.job.clone(),
            run: score.run.token.clone(),
            nodes: score.nodes.len(),
            stages: self.stages(),
            links: links.collect(),
            targets: self.plan.targets.iter().map(target).collect(),
            players: self.players.clone(),
            dropped_rows: Some(Vec::from_iter(places).join(", ")).filter(|places| !places.is_empty()),
            control_bytes: self.control_bytes,
            ..Report::default()
        };
        Pace::between(score, then, &self.now).mark(&mut report, &self.steps_by_stage, is_live);
        report
    }
}
