//! The report as one page.

use std::collections::BTreeSet;

use maud::{Markup, html};
use tutti_inspect::check::{Estate, Finding, RUNNABLE_NOTE, SQL_NOTE};
use tutti_record::counted;

use crate::terminal::page::{Page, bar, plain};

/// Longer lists of jobs are folded, and for one job cut short.
const MAX_OPEN_JOBS: usize = 6;
const MAX_NEIGHBOURS: usize = 50;

pub fn page(estate: &Estate, subject: &str) -> String {
    let sections = &[
        ("blockers", "Blockers"),
        ("jobs", "Jobs"),
        ("feeds", "Dependencies"),
        ("nodes", "Node count"),
        ("sql", "SQL"),
    ];
    let parts = [totals, blockers, jobs, handoffs, node_dependence, sql];
    Page { title: "Migration report", subject, style: "", sections }
        .around(html! { @for part in parts { (part(estate)) } })
}

/// A message, whose `names` are set as code.
fn prose(text: &str) -> Markup {
    let text = plain(text);
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! { @for (number, part) in text.split('`').enumerate() { @if number % 2 == 0 { (part) } @else { code { (part) } } } }
}

fn links<'a>(estate: &Estate, jobs: impl IntoIterator<Item = &'a usize>) -> Markup {
    let listed = |jobs: &[&usize]| {
        html! {
            @for (number, &&job) in jobs.iter().enumerate() {
                @if number > 0 { ", " }
                a href={ "#job" (job) } { (plain(&estate.findings[job].job)) }
            }
        }
    };
    let jobs = Vec::from_iter(jobs);
    let (open, rest) = jobs.split_at(jobs.len().min(MAX_OPEN_JOBS));
    html! { (listed(open)) @if !rest.is_empty() { details.more { summary { (rest.len()) " more" } (listed(rest)) } } }
}

fn section(id: &str, title: &str, lead: &str, heads: &[&str], rows: Vec<Markup>) -> Markup {
    html! {
        section id=(id) {
            h2 { (title) }
            p.lead { (prose(lead)) }
            @if rows.is_empty() { p.panel.none { "None." } } @else {
                .panel {
                    table { thead { tr { @for head in heads { th { (head) } } } } tbody { @for row in rows { tr { (row) } } } }
                }
            }
        }
    }
}

fn totals(estate: &Estate) -> Markup {
    let count = |counts: fn(&Finding) -> bool| estate.findings.iter().filter(|job| counts(job)).count();
    let figures = [
        (estate.blockers.len(), "different blockers"),
        (count(|job| !job.needs_values.is_empty()), "jobs need parameter values"),
        (count(|job| !job.node_dependent.is_empty()), "jobs depend on the node count"),
    ];
    html! {
        .cards {
            @for (kind, (runnable, all)) in estate.totals() {
                .panel {
                    b { (runnable) " " small { "of " (all) } }
                    (kind) " jobs runnable (" (100 * runnable / all) "%)"
                    (bar(runnable as f64, all as f64, "good"))
                }
            }
            @for (figure, label) in figures { .panel { b { (figure) } (label) } }
        }
        p.lead { (prose(RUNNABLE_NOTE)) }
    }
}

fn blockers(estate: &Estate) -> Markup {
    let most = estate.blockers.first().map_or(0, |blocker| blocker.jobs.len());
    let rows = estate.blockers.iter().map(|blocker| {
        html! {
            td { (prose(blocker.cause)) }
            td.count { (blocker.jobs.len()) (bar(blocker.jobs.len() as f64, most as f64, "bad")) }
            td { (blocker.alone) }
            td { (links(estate, &blocker.jobs)) }
        }
    });
    let lead = "Ranked by the jobs that they hold up. Removing one frees the jobs that it holds up alone.";
    section("blockers", "Blockers", lead, &["Blocker", "Jobs", "Alone", "Which"], rows.collect())
}

fn jobs(estate: &Estate) -> Markup {
    let (all, runnable) = (estate.findings.len(), estate.findings.iter().filter(|finding| finding.runnable).count());
    let mut order = Vec::from_iter(0..all);
    order.sort_by_cached_key(|&job| estate.findings[job].job.to_lowercase());
    html! {
        section id="jobs" {
            h2 { "Jobs" }
            @for (id, label, count) in [("all", "All", all), ("ok", "Runnable", runnable), ("no", "Blocked", all - runnable)] {
                input type="radio" name="show" id={ "show-" (id) } checked[id == "all"];
                label for={ "show-" (id) } { (label) " " (count) }
            }
            .panel.list { @for number in order { (job(estate, number)) } }
        }
    }
}

fn job(estate: &Estate, number: usize) -> Markup {
    let finding = &estate.findings[number];
    let paragraphs = |lines: &[String]| html! { @for line in lines { p { (prose(line)) } } };
    let neighbours = |jobs: BTreeSet<usize>| {
        html! {
            (links(estate, jobs.iter().take(MAX_NEIGHBOURS)))
            @if jobs.len() > MAX_NEIGHBOURS { "and others, listed under Dependencies" }
        }
    };
    let dependent = finding.node_dependent.iter().map(|own| format!("stage `{}`: {}", own.stage, own.how));
    let mut entries = vec![("blockers", paragraphs(&finding.blockers)), ("folder", html! { (plain(&finding.folder)) })];
    for (label, items) in finding.facts() {
        entries.push((label, html! { @for item in &items { code { (plain(item)) } " " } }));
    }
    entries.extend([
        ("fed by", neighbours(estate.fed_by(number))),
        ("feeds", neighbours(estate.feeds(number))),
        ("node count", paragraphs(&Vec::from_iter(dependent))),
        ("notes", paragraphs(&finding.warnings)),
        ("left for the run", paragraphs(&finding.deferred)),
    ]);
    entries.retain(|(_, markup)| !markup.0.is_empty());
    let (class, state) = if finding.runnable { ("job ok", "Runnable") } else { ("job no", "Blocked") };
    html! {
        details class=(class) {
            summary {
                span.state { (state) }
                b { (plain(&finding.job)) }
                span { (finding.kind) @if finding.stages > 0 { ", " (counted(finding.stages, "stage")) } }
                span.file { (plain(&finding.file)) }
            }
            // A link to something inside a closed `details` opens it.
            dl id={ "job" (number) } { @for (label, markup) in entries { dt { (label) } dd { (markup) } } }
        }
    }
}

fn handoffs(estate: &Estate) -> Markup {
    let rows = estate.handoffs.iter().map(|own| {
        html! { td { (links(estate, &own.writers)) } td { code { (plain(own.name)) } } td { (links(estate, &own.readers)) } }
    });
    let lead = "Files and tables that one job writes and another reads, matched by name with default parameters.";
    section("feeds", "Which jobs feed which", lead, &["Written by", "File or table", "Read by"], rows.collect())
}

fn node_dependence(estate: &Estate) -> Markup {
    let rows = estate.findings.iter().enumerate().flat_map(|(job, finding)| {
        finding.node_dependent.iter().map(move |own| {
            html! { td { (links(estate, [&job])) } td { code { (plain(&own.stage)) } } td { (prose(&own.how)) } }
        })
    });
    let lead = "These stages work on each partition by itself, as in DataStage. Test them on the number of nodes that you use today.";
    section("nodes", "Results that can depend on the node count", lead, &["Job", "Stage", "How"], rows.collect())
}

fn sql(estate: &Estate) -> Markup {
    let rows = estate.dialects().into_iter().map(|(dialect, count)| {
        let uses = |job: &usize| estate.findings[*job].sql_dialects.contains(dialect);
        let jobs = Vec::from_iter((0..estate.findings.len()).filter(uses));
        html! { td { (plain(dialect)) } td { (count) } td { (links(estate, &jobs)) } }
    });
    section("sql", "SQL", SQL_NOTE, &["Dialect", "Jobs", "Which"], rows.collect())
}
