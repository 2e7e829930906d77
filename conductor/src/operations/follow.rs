//! A run as it goes. All of it comes from the history, so a slow follower holds nothing up and misses nothing.

use std::time::{Duration, Instant};

use tutti_record::{Error, ErrorKind, Result};

use super::{Look, Operations};
use crate::diary::MAX_LOG_ENTRIES;
use crate::history::{Summary, json};
use crate::{LogEntry, Report};

pub enum Heard<'a> {
    Log(&'a LogEntry),
    Live(&'a Report),
    Run(&'a Summary),
    /// The conductor has gone away, and is being waited for.
    Absence(&'a Error),
}

/// A report is far larger than a summary, so it is fetched only this often until the run ends.
const LOOK_EVERY: Duration = Duration::from_secs(1);

impl Operations {
    pub fn wait(&self, run: u64) -> Result<Summary> {
        self.poll(run, &mut |_| {}, |_| Ok(Some(self.run(run)?).filter(|summary| summary.status.is_final())))
    }

    /// Returns the run as it ends.
    pub fn follow(&self, run: u64, mut hear: impl FnMut(Heard)) -> Result<(Summary, Report)> {
        let (mut kept, mut next_event, mut said) = (Vec::new(), 0, [String::new(), String::new()]);
        let mut looked: Option<Instant> = None;
        self.poll(run, &mut hear, |hear| {
            if looked.is_some_and(|at| at.elapsed() < LOOK_EVERY)
                && let summary = self.run(run)?
                && !summary.status.is_final()
            {
                if std::mem::replace(&mut said[0], json(&summary)) != said[0] {
                    hear(Heard::Run(&summary));
                }
                return Ok(None);
            }
            loop {
                let Look { summary, log, report } = self.look(run, next_event)?;
                looked = Some(Instant::now());
                next_event = log.last().map_or(next_event, |event| event.number + 1);
                let has_more = log.len() as u64 == Look::PAGE;
                for entry in log.into_iter().map(|event| event.entry).filter(|entry| !entry.is_milestone()) {
                    hear(Heard::Log(&entry));
                    kept.extend((kept.len() < MAX_LOG_ENTRIES).then_some(entry));
                }
                if has_more {
                    continue;
                }
                if summary.status.is_final() {
                    let status = if summary.error.is_none() { crate::Status::Succeeded } else { crate::Status::Failed };
                    let report = Report { log: std::mem::take(&mut kept), status, ..report.unwrap_or_default() };
                    return Ok(Some((summary, report)));
                }
                let before = std::mem::replace(&mut said, [json(&summary), json(&report)]);
                if before[0] != said[0] {
                    hear(Heard::Run(&summary));
                }
                report.iter().filter(|_| before[1] != said[1]).for_each(|live| hear(Heard::Live(live)));
                return Ok(None);
            }
        })
    }

    /// Asks until there is an answer: ten times a second, and more often of a young run in the local history.
    fn poll<T>(
        &self,
        run: u64,
        hear: &mut dyn FnMut(Heard),
        mut ask: impl FnMut(&mut dyn FnMut(Heard)) -> Result<Option<T>>,
    ) -> Result<T> {
        let (began, mut away_since) = (Instant::now(), None);
        let soonest = Duration::from_millis(if self.client().is_some() { 100 } else { 2 });
        loop {
            match ask(hear) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => away_since = None,
                Err(error) if error.kind == ErrorKind::Disconnected => {
                    if away_since.is_none() {
                        hear(Heard::Absence(&error));
                    }
                    let since = *away_since.get_or_insert_with(Instant::now);
                    if !self.client().is_some_and(|client| client.waits_after(&error, since)) {
                        let help =
                            format!("run {run} may yet commit; look with `tutti runs show {run}` before you repeat it");
                        return Err(error.help(help));
                    }
                }
                Err(error) => return Err(error),
            }
            std::thread::sleep((began.elapsed() / 8).clamp(soonest, Duration::from_millis(100)));
        }
    }
}
