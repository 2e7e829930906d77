//! The report as one page, with no script and nothing to fetch. All text from a job goes through [`Escaped`].

use std::fmt::{self, Display};
use std::io::{self, Write};

use tutti_inspect::check::{Estate, Finding, RUNNABLE_NOTE, SQL_NOTE};
use tutti_record::counted;

use crate::terminal::harmless;

/// Longer lists of jobs are folded, and for one job cut short.
const MAX_OPEN_JOBS: usize = 6;
const MAX_NEIGHBOURS: usize = 50;

struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&quick_xml::escape::escape(harmless(&tutti_record::secrets::mask(self.0))))
    }
}

/// A message, whose `names` are set as code.
struct Prose<'a>(&'a str);

impl Display for Prose<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let masked = tutti_record::secrets::mask(self.0);
        if masked.matches('`').count() % 2 == 1 {
            return Escaped(&masked).fmt(f);
        }
        masked.split('`').enumerate().try_for_each(|(number, part)| match number % 2 {
            0 => Escaped(part).fmt(f),
            _ => write!(f, "<code>{}</code>", Escaped(part)),
        })
    }
}

struct Page<'a, W> {
    out: W,
    estate: &'a Estate<'a>,
}

pub fn write(estate: &Estate, subject: &str, out: impl Write) -> io::Result<()> {
    let mut page = Page { out, estate };
    let (subject, style) = (Escaped(subject), include_str!("report.css"));
    write!(
        page.out,
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Migration report: {subject}</title>\n<style>\n{style}</style></head><body>\n\
         <header><div><p class=\"brand\">Tutti {}</p><h1>Migration report</h1><p>{subject} &middot; {}</p></div>\
         <nav><a href=\"#blockers\">Blockers</a><a href=\"#jobs\">Jobs</a><a href=\"#feeds\">Dependencies</a>\
         <a href=\"#nodes\">Node count</a><a href=\"#sql\">SQL</a></nav></header>\n<main>\n",
        env!("CARGO_PKG_VERSION"),
        jiff::ZonedDateTime::now().date(),
    )?;
    page.totals()?;
    page.blockers()?;
    page.jobs()?;
    page.dependencies()?;
    page.sql()?;
    writeln!(page.out, "</main></body></html>")?;
    page.out.flush()
}

fn bar(part: usize, whole: usize, class: &str) -> String {
    format!(
        "<div class=\"bar\"><i class=\"{class}\" style=\"width:{}%\"></i></div>",
        (100 * part).div_ceil(whole.max(1))
    )
}

impl<W: Write> Page<'_, W> {
    fn link(&self, job: usize) -> String {
        format!("<a href=\"#job{job}\">{}</a>", Escaped(&self.estate.findings[job].job))
    }

    fn links<'j>(&self, jobs: impl IntoIterator<Item = &'j usize>) -> String {
        let links: Vec<String> = jobs.into_iter().map(|&job| self.link(job)).collect();
        match links.split_at_checked(MAX_OPEN_JOBS) {
            Some((open, rest)) if !rest.is_empty() => {
                let (open, count, rest) = (open.join(", "), rest.len(), rest.join(", "));
                format!("{open}<details class=\"more\"><summary>{count} more</summary>{rest}</details>")
            }
            _ => links.join(", "),
        }
    }

    /// `rows` are markup.
    fn section(&mut self, id: &str, title: &str, lead: &str, heads: &[&str], rows: Vec<String>) -> io::Result<()> {
        writeln!(self.out, "<section id=\"{id}\"><h2>{title}</h2><p class=\"lead\">{}</p>", Prose(lead))?;
        if rows.is_empty() {
            return writeln!(self.out, "<p class=\"panel none\">None.</p></section>");
        }
        let heads: String = heads.iter().map(|head| format!("<th>{head}</th>")).collect();
        writeln!(self.out, "<div class=\"panel\"><table><thead><tr>{heads}</tr></thead><tbody>")?;
        rows.iter().try_for_each(|row| writeln!(self.out, "<tr>{row}</tr>"))?;
        writeln!(self.out, "</tbody></table></div></section>")
    }

    fn totals(&mut self) -> io::Result<()> {
        writeln!(self.out, "<div class=\"cards\">")?;
        for (kind, (runnable, all)) in self.estate.totals() {
            let (share, bar) = (100 * runnable / all, bar(runnable, all, "good"));
            let figure = format!("<b>{runnable} <small>of {all}</small></b>");
            writeln!(self.out, "<div class=\"panel\">{figure}{kind} jobs runnable ({share}%){bar}</div>")?;
        }
        let count = |counts: fn(&Finding) -> bool| self.estate.findings.iter().filter(|job| counts(job)).count();
        for (figure, label) in [
            (self.estate.blockers.len(), "different blockers"),
            (count(|job| !job.needs_values.is_empty()), "jobs need parameter values"),
            (count(|job| !job.node_dependent.is_empty()), "jobs depend on the node count"),
        ] {
            writeln!(self.out, "<div class=\"panel\"><b>{figure}</b>{label}</div>")?;
        }
        writeln!(self.out, "</div><p class=\"lead\">{}</p>", Prose(RUNNABLE_NOTE))
    }

    fn blockers(&mut self) -> io::Result<()> {
        let most = self.estate.blockers.first().map_or(0, |blocker| blocker.jobs.len());
        let rows = self.estate.blockers.iter().map(|blocker| {
            let (cause, count, alone) = (Prose(blocker.cause), blocker.jobs.len(), blocker.alone);
            let (bar, jobs) = (bar(count, most, "bad"), self.links(&blocker.jobs));
            format!("<td>{cause}</td><td class=\"count\">{count}{bar}</td><td>{alone}</td><td>{jobs}</td>")
        });
        let lead = "Ranked by the jobs that they hold up. Removing one frees the jobs that it holds up alone.";
        self.section("blockers", "Blockers", lead, &["Blocker", "Jobs", "Alone", "Which"], rows.collect())
    }

    fn jobs(&mut self) -> io::Result<()> {
        let findings = self.estate.findings;
        let runnable = findings.iter().filter(|finding| finding.runnable).count();
        writeln!(self.out, "<section id=\"jobs\"><h2>Jobs</h2>")?;
        for (id, label, count) in
            [("all", "All", findings.len()), ("ok", "Runnable", runnable), ("no", "Blocked", findings.len() - runnable)]
        {
            let checked = if id == "all" { " checked" } else { "" };
            let input = format!("<input type=\"radio\" name=\"show\" id=\"show-{id}\"{checked}>");
            writeln!(self.out, "{input}<label for=\"show-{id}\">{label} {count}</label>")?;
        }
        writeln!(self.out, "<div class=\"panel list\">")?;
        let mut order: Vec<usize> = (0..findings.len()).collect();
        order.sort_by_cached_key(|&job| findings[job].job.to_lowercase());
        order.into_iter().try_for_each(|job| self.job(job))?;
        writeln!(self.out, "</div></section>")
    }

    fn job(&mut self, number: usize) -> io::Result<()> {
        let finding = &self.estate.findings[number];
        let (class, state) = if finding.runnable { ("ok", "Runnable") } else { ("no", "Blocked") };
        let size = if finding.stages > 0 { format!(", {}", counted(finding.stages, "stage")) } else { String::new() };
        // A link to something inside a closed `details` opens it.
        writeln!(
            self.out,
            "<details class=\"job {class}\"><summary><span class=\"state\">{state}</span><b>{}</b>\
             <span>{}{size}</span><span class=\"file\">{}</span></summary><dl id=\"job{number}\">",
            Escaped(&finding.job),
            finding.kind,
            Escaped(&finding.file),
        )?;
        let prose = |lines: &[String]| lines.iter().map(|line| format!("<p>{}</p>", Prose(line))).collect::<String>();
        let dependent = finding.node_dependent.iter().map(|own| format!("stage `{}`: {}", own.stage, own.how));
        let neighbours = |jobs: std::collections::BTreeSet<usize>| {
            let more = if jobs.len() > MAX_NEIGHBOURS { "and others, listed under Dependencies" } else { "" };
            self.links(jobs.iter().take(MAX_NEIGHBOURS)) + more
        };
        let mut entries =
            vec![("blockers", prose(&finding.blockers)), ("folder", Escaped(&finding.folder).to_string())];
        for (label, items) in finding.facts() {
            entries.push((label, items.iter().map(|item| format!("<code>{}</code> ", Escaped(item))).collect()));
        }
        entries.extend([
            ("fed by", neighbours(self.estate.fed_by(number))),
            ("feeds", neighbours(self.estate.feeds(number))),
            ("node count", prose(&dependent.collect::<Vec<_>>())),
            ("notes", prose(&finding.warnings)),
            ("left for the run", prose(&finding.deferred)),
        ]);
        for (label, markup) in entries.iter().filter(|(_, markup)| !markup.is_empty()) {
            writeln!(self.out, "<dt>{label}</dt><dd>{markup}</dd>")?;
        }
        writeln!(self.out, "</dl></details>")
    }

    fn dependencies(&mut self) -> io::Result<()> {
        let rows = self.estate.handoffs.iter().map(|handoff| {
            let (writers, readers) = (self.links(&handoff.writers), self.links(&handoff.readers));
            format!("<td>{writers}</td><td><code>{}</code></td><td>{readers}</td>", Escaped(handoff.name))
        });
        let lead = "Files and tables that one job writes and another reads, matched by name with default parameters.";
        self.section(
            "feeds",
            "Which jobs feed which",
            lead,
            &["Written by", "File or table", "Read by"],
            rows.collect(),
        )?;

        let stages = self
            .estate
            .findings
            .iter()
            .enumerate()
            .flat_map(|(job, finding)| finding.node_dependent.iter().map(move |dependence| (job, dependence)));
        let rows = stages.map(|(job, own)| {
            format!(
                "<td>{}</td><td><code>{}</code></td><td>{}</td>",
                self.link(job),
                Escaped(&own.stage),
                Prose(&own.how)
            )
        });
        let lead = "These stages work on each partition by itself, as in DataStage. Test them on the number of nodes that you use today.";
        self.section(
            "nodes",
            "Results that can depend on the node count",
            lead,
            &["Job", "Stage", "How"],
            rows.collect(),
        )
    }

    fn sql(&mut self) -> io::Result<()> {
        let findings = self.estate.findings;
        let rows = self.estate.dialects().into_iter().map(|(dialect, count)| {
            let jobs: Vec<_> =
                (0..findings.len()).filter(|&job| findings[job].sql_dialects.contains(dialect)).collect();
            format!("<td>{}</td><td>{count}</td><td>{}</td>", Escaped(dialect), self.links(&jobs))
        });
        self.section("sql", "SQL", SQL_NOTE, &["Dialect", "Jobs", "Which"], rows.collect())
    }
}
