//! The report as text.

use tutti_inspect::check::{Estate, Finding, RUNNABLE_NOTE, SQL_NOTE};
use tutti_record::counted;

use crate::terminal::harmless;

/// The page and the JSON have them all.
const MAX_NAMED_JOBS: usize = 8;

pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| harmless(&line) + "\n").collect()
}

/// An export's blockers are part of its report. A job file's were shown with the text that they point at.
pub fn job(finding: &Finding, is_export: bool, in_detail: bool) -> String {
    let name = if is_export { format!(": {} ({})", finding.job, finding.kind) } else { String::new() };
    let mut text = vec![format!("{}{name}: {}", finding.file, if finding.runnable { "ok" } else { "cannot run" })];
    let mut add = |label: &str, items: &[String]| text.extend(items.iter().map(|item| format!("  {label}{item}")));
    if is_export {
        add("blocker: ", &finding.blockers);
        add("note: ", &finding.warnings);
    } else {
        add("left for the run: ", &finding.deferred);
        let immediate = |name| format!("{name} is written as rows come, so a failed run cannot be undone there");
        add("", &finding.immediate_targets.iter().map(immediate).collect::<Vec<_>>());
    }
    for dependence in &finding.node_dependent {
        add("depends on the node count: ", &[format!("stage `{}`: {}", dependence.stage, dependence.how)]);
    }
    for (label, items) in finding.facts().into_iter().filter(|_| in_detail) {
        add(label, &[format!(": {}", items.join(", "))]);
    }
    lines(text)
}

pub fn summary(estate: &Estate) -> String {
    let named = |jobs: &mut dyn ExactSizeIterator<Item = &usize>| {
        let more = jobs.len().saturating_sub(MAX_NAMED_JOBS);
        let names: Vec<&str> = jobs.take(MAX_NAMED_JOBS).map(|&job| estate.findings[job].job.as_str()).collect();
        names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
    };
    let mut text = Vec::new();
    let mut section = |title: &str, lines: Vec<String>| {
        text.extend((!lines.is_empty()).then(|| [String::new(), title.to_owned()]).into_iter().flatten());
        text.extend(lines.iter().map(|line| format!("  {line}")));
    };
    let handoffs = estate.handoffs.iter().map(|handoff| {
        format!("{} -> {} -> {}", named(&mut handoff.writers.iter()), handoff.name, named(&mut handoff.readers.iter()))
    });
    section("Which jobs feed which", handoffs.collect());
    let blockers = estate.blockers.iter().flat_map(|blocker| {
        let count = format!("{}, {} by this alone", counted(blocker.jobs.len(), "job"), blocker.alone);
        [format!("{} ({count})", blocker.cause), format!("    {}", named(&mut blocker.jobs.iter()))]
    });
    section("Blockers, by the jobs that they hold up", blockers.collect());
    let dialects = estate.dialects().into_iter().map(|(dialect, jobs)| format!("{dialect}: {}", counted(jobs, "job")));
    let has_sql = estate.findings.iter().any(|finding| finding.sql_statements > 0 || !finding.tables.is_empty());
    section("SQL", dialects.chain(has_sql.then(|| SQL_NOTE.into())).collect());
    let totals = estate.totals().into_iter().map(|(kind, (runnable, all))| {
        format!("{runnable} of {} runnable ({}%)", counted(all, &format!("{kind} job")), 100 * runnable / all)
    });
    section("Summary", totals.chain([RUNNABLE_NOTE.into()]).collect());
    lines(text)
}
