//! `dsjob -report`, and the rows of a run by DataStage's stages and links.

use std::collections::HashMap;

use tutti_conductor::history::{Instance, Summary};
use tutti_project::{Description, LinkDescription, StageDescription};

use super::{information, microseconds};
use crate::compat::session::{Session, print};
use crate::compat::status::{Code, Done, Status};
use crate::terminal::local_time;

const TIME: &str = "%Y-%m-%d %H:%M:%S";

/// The rows of each output of the job file, by the partition that received them.
#[derive(Default)]
pub struct Counts(HashMap<String, (u64, Vec<u64>)>);

impl Counts {
    pub fn of(session: &Session, run: Option<&Summary>) -> Done<Self> {
        let report = run.map(|run| session.operations.look(run.id, u64::MAX)).transpose()?.and_then(|look| look.report);
        let links = report.into_iter().flat_map(|report| report.links);
        Ok(Self(links.map(|link| (link.from, (link.rows, link.rows_by_partition))).collect()))
    }

    pub fn rows_of(&self, link: &LinkDescription) -> u64 {
        self.0.get(&link.from).map_or(0, |&(rows, _)| rows)
    }

    /// Of its main input, or for a source, all that it gave.
    pub fn rows_into(&self, stage: &StageDescription) -> u64 {
        let links = stage.inputs.get(..1).unwrap_or(&stage.outputs);
        links.iter().map(|link| self.rows_of(link)).sum()
    }
}

struct Subject {
    instance: Instance,
    last: Option<Summary>,
    status: Status,
    /// In microseconds. A run that goes on ends now.
    span: Option<(i64, i64)>,
}

impl Subject {
    /// The start, the end and the time between.
    fn times(&self, format: &str) -> [String; 3] {
        let Some((start, end)) = self.span else { return [String::new(), String::new(), "00:00:00".into()] };
        let seconds = end / 1_000_000 - start / 1_000_000;
        let elapsed = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        [local_time(start, format), local_time(end, format), elapsed]
    }
}

pub fn report(session: &Session) -> Done<i32> {
    let form = session.operand(2).to_uppercase();
    if !["", "BASIC", "DETAIL", "XML"].contains(&form.as_str()) {
        return Err(Code::USAGE.because("the report is BASIC, DETAIL or XML"));
    }
    let (instance, job) = session.job()?;
    let (last, now) = (session.operations.status(&instance)?.last, jiff::Timestamp::now().as_microsecond());
    let span = |run: &Summary| {
        (microseconds(run.started.as_ref().unwrap_or(&run.submitted)), run.ended.as_deref().map_or(now, microseconds))
    };
    let status = information::status(session, &instance, last.as_ref());
    let subject = Subject { span: last.as_ref().map(span), instance, last, status };
    let (is_sequence, is_basic) = (job.kind == "sequence", form.is_empty() || form == "BASIC");
    let (mut description, counts) = match is_basic {
        true => Default::default(),
        false => (
            session.operations.describe(&subject.instance.project, &job.name)?,
            Counts::of(session, subject.last.as_ref())?,
        ),
    };
    description.stages.retain(|_| !is_sequence);
    if form == "XML" {
        return print(xml(session, &subject, &description, &counts)?);
    }
    let [start, end, elapsed] = subject.times(TIME);
    let mut lines = vec![
        "*".repeat(50),
        format!("STATUS REPORT FOR JOB: {}", subject.instance),
        format!("Generated: {}", local_time(now, TIME)),
        format!("   Job start time={start}"),
        format!("   Job end time={end}"),
        format!("   Job elapsed time={elapsed}"),
        format!("   Job status={} ({})", status.0, status.2),
    ];
    lines.extend(is_sequence.then(|| "   Job has no stages.".into()));
    for stage in &description.stages {
        lines.push(format!("      Stage: {}, {} rows input", stage.name, counts.rows_into(stage)));
        lines.push(format!("      Stage start time={start}, end time={end}, elapsed={elapsed}"));
        lines.extend(stage.links().map(|link| format!("         Link: {}, {} rows", link.name, counts.rows_of(link))));
    }
    print(lines)
}

/// Scripts read it with `grep`, so each attribute has a line of its own.
#[derive(Default)]
struct Xml {
    lines: Vec<String>,
    open: Vec<&'static str>,
}

impl Xml {
    fn tag(&mut self, name: &str, attributes: &[(&str, &dyn ToString)], end: &str) {
        let indent = "  ".repeat(self.open.len());
        let attribute = |(key, value): &(&str, &dyn ToString)| {
            format!("{key}=\"{}\"", quick_xml::escape::escape(value.to_string().replace(char::is_control, " ")))
        };
        let attributes = Vec::from_iter(attributes.iter().map(attribute)).join(&format!("\n{indent}    "));
        let text = format!("{indent}<{}{end}>", format!("{name} {attributes}").trim_end());
        self.lines.extend(text.lines().map(str::to_owned));
    }

    fn start(&mut self, name: &'static str, attributes: &[(&str, &dyn ToString)]) {
        self.tag(name, attributes, "");
        self.open.push(name);
    }

    fn end(&mut self) {
        let name = self.open.pop().unwrap_or_default();
        self.tag(&format!("/{name}"), &[], "");
    }
}

fn xml(session: &Session, subject: &Subject, description: &Description, counts: &Counts) -> Done<Vec<String>> {
    let (mut xml, [start, end, elapsed]) = (Xml::default(), subject.times("%Y-%m-%dT%H:%M:%S"));
    let (wave, seconds) = (
        subject.last.as_ref().map_or(0, |run| run.wave),
        subject.span.map_or(0, |(start, end)| (end - start) / 1_000_000),
    );
    let times: [(&str, &dyn ToString); 4] =
        [("StartDateTime", &start), ("EndDateTime", &end), ("ElapsedTime", &elapsed), ("ElapsedSecs", &seconds)];
    xml.lines.push("<?xml version=\"1.0\" encoding=\"UTF-8\"?>".into());
    let own: [(&str, &dyn ToString); 4] = [
        ("Name", &subject.instance),
        ("Project", &subject.instance.project),
        ("Status", &subject.status.0),
        ("WaveNo", &wave),
    ];
    xml.start("Job", &[own, times].concat());
    xml.start("ParamSet", &[]);
    let definition = subject.last.as_ref().and_then(|run| session.operations.definition(run.id).ok());
    for parameter in definition.as_ref().map_or(&description.parameters, |own| &own.parameters) {
        let (name, (ty, _)) = (parameter.exported_name(), information::parameter_type(parameter));
        xml.tag("Param", &[("Name", &name), ("Type", &ty), ("Value", &parameter.value)], "/");
    }
    xml.end();
    xml.start("ComponentSet", &[]);
    for stage in &description.stages {
        let own: [(&str, &dyn ToString); 3] =
            [("Name", &stage.name), ("StageStatus", &subject.status.0), ("StageType", &stage.r#type)];
        xml.start("Stage", &[&own[..], &times].concat());
        for (name, links) in [("InputLinks", &stage.inputs), ("OutputLinks", &stage.outputs)] {
            xml.start(name, &[]);
            links.iter().for_each(|link| xml.tag("Link", &[("Name", &link.name)], "/"));
            xml.end();
        }
        xml.start("InstanceSet", &[]);
        let shares = Vec::from_iter(stage.links().filter_map(|link| Some((&link.name, &counts.0.get(&link.from)?.1))));
        for partition in 0..shares.iter().map(|(_, rows)| rows.len()).max().unwrap_or(0) {
            xml.start("Instance", &[("Id", &partition)]);
            for (name, rows) in &shares {
                xml.tag("Link", &[("Name", name), ("RowCount", rows.get(partition).unwrap_or(&0))], "/");
            }
            xml.end();
        }
        xml.end();
        xml.end();
    }
    xml.end();
    xml.end();
    Ok(xml.lines)
}
