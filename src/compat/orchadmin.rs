//! `orchadmin` and `dsrecords`, over `tutti dataset`.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use tutti_connectors::data_set::segment_path;
use tutti_connectors::{Hosts, StoredSet};
use tutti_record::text::format_value;
use tutti_record::{Error, IoContext, Result, Schema, inputs};
use tutti_score::SourceFile;
use tutti_stages::data_set::visit_rows;

use super::words::{Grammar, Words};
use crate::dataset::{self, Action};
use crate::{Failure, native, terminal};

const USAGE: &str = "orchadmin { check | copy FROM TO | delete SET... | describe SET... | dump SET... | truncate SET... | -f FILE | - }";

pub fn dsrecords(arguments: &[String]) -> Result<(), Failure> {
    let words = parse(arguments, &[], "dsrecords SET...")?;
    each_set(&words, |_, set| terminal::print(format!("{} records\n", set.descriptor.rows())))
}

pub fn orchadmin(arguments: &[String]) -> Result<(), Failure> {
    let script = match arguments {
        [flag, file] if flag == "-f" => SourceFile::read(Path::new(file))?.text,
        [flag] if flag == "-" => SourceFile::read(Path::new("/dev/stdin"))?.text,
        _ => return command(arguments),
    };
    let lines =
        script.lines().filter(|line| !line.trim_start().starts_with(['#']) && !line.trim_start().starts_with("//"));
    let split =
        |line: &str| shlex::split(line).ok_or_else(|| Error::invalid(format!("a quote is not closed in `{line}`")));
    let commands = lines.flat_map(|line| line.split(';')).map(split).collect::<Result<Vec<_>>>()?;
    commands.iter().filter(|words| !words.is_empty()).try_for_each(|words| command(words))
}

fn command(arguments: &[String]) -> Result<(), Failure> {
    let (name, rest) = arguments.split_first().ok_or_else(|| Error::invalid("there is no command").help(USAGE))?;
    let words = |grammar| parse(rest, grammar, USAGE);
    match name.to_lowercase().as_str() {
        "check" => {
            let path =
                inputs::setting("APT_CONFIG_FILE").ok_or_else(|| Error::invalid("APT_CONFIG_FILE is not set"))?;
            native(["check".into(), format!("--config={}", path.display())])
        }
        "copy" | "cp" => match &words(&[])?.others[..] {
            [from, to] => act(Action::Copy { from: from.clone(), to: to.clone(), replace: false }),
            _ => Err(Error::invalid("copy needs two Data Sets").help(USAGE).into()),
        },
        "delete" | "del" | "rm" => {
            let (words, mut all) = (words(&["f", "x"])?, Ok(()));
            for set in words.others.iter().filter(|set| !words.has("f") || Path::new(set).symlink_metadata().is_ok()) {
                all = all.and(act(Action::Delete { sets: vec![set.clone()] }));
            }
            all
        }
        "truncate" => words(&["f", "x"])?.others.into_iter().try_for_each(|set| act(Action::Truncate { set })),
        name @ ("describe" | "lp" | "ls" | "lf" | "ll") => {
            let words = words(&["p", "c", "f", "l", "s", "e", "v", "d", "x"])?;
            let implied = match name {
                "lp" => "p",
                "lf" => "pf",
                "ll" => "pfs",
                _ => "",
            };
            let shows = |letter: &str| words.has(letter) || implied.contains(letter);
            each_set(&words, |_, set| terminal::print(describe(set, &shows)))
        }
        "dump" => {
            let words = words(&["name", "n=", "skip=", "p=", "part=", "field=", "delim=", "x"])?;
            each_set(&words, |hosts, set| Ok(dump(hosts, set, &words)?))
        }
        _ => Err(Error::invalid(format!("there is no command `{name}`")).help(USAGE).into()),
    }
}

fn parse(arguments: &[String], grammar: Grammar, usage: &str) -> Result<Words> {
    let words = Words::parse(arguments, grammar).map_err(|problem| Error::invalid(problem).help(usage))?;
    if words.others.is_empty() { Err(Error::invalid("no Data Set is named").help(usage)) } else { Ok(words) }
}

fn of(action: Action) -> dataset::Command {
    dataset::Command::new(action, inputs::setting("APT_CONFIG_FILE").map(Into::into))
}

fn act(action: Action) -> Result<(), Failure> {
    of(action).execute()
}

fn each_set(words: &Words, look: impl Fn(&Hosts, &Arc<StoredSet>) -> Result<(), Failure>) -> Result<(), Failure> {
    words.others.iter().try_for_each(|set| of(Action::Describe { set: set.clone() }).execute_with(&look))
}

fn describe(set: &StoredSet, shows: &dyn Fn(&str) -> bool) -> String {
    let descriptor = &set.descriptor;
    let time = |seconds: i64| terminal::local_time(seconds.saturating_mul(1_000_000), "%m/%d/%Y %H:%M:%S");
    let is_valid = |write: &&tutti_formats::data_set::Write| write.segments.iter().all(|own| set.fault(own).is_none());
    let mut lines = vec![
        format!("Name:                  {}", set.path.display()),
        format!(
            "Time of Creation:      {}",
            descriptor.writes.first().map(|write| time(write.time)).unwrap_or_default()
        ),
        format!("Number of Partitions:  {}", descriptor.partitions()),
        format!("Number of Segments:    {}", descriptor.writes.len()),
        format!("Valid Segments:        {}", descriptor.writes.iter().filter(is_valid).count()),
    ];
    if shows("e") || shows("v") {
        lines.push("Segment Creation Time:".into());
        let writes = descriptor.writes.iter().enumerate().filter(|(_, write)| shows("e") || is_valid(write));
        lines.extend(writes.map(|(number, write)| format!("  {number}: {}", time(write.time))));
    }
    let with_files = shows("f") || shows("l");
    for partition in (0..descriptor.partitions()).filter(|_| with_files || shows("p") || shows("c")) {
        let segments = || descriptor.writes.iter().filter_map(|write| write.segments.get(partition));
        lines.extend([
            format!("Partition {partition}"),
            format!("  node    : {}", segments().next().map_or("", |own| &own.host)),
            format!("  records : {}", segments().map(|own| own.rows()).fold(0, u64::saturating_add)),
            format!("  bytes   : {}", segments().map(|own| own.bytes).fold(0, u64::saturating_add)),
        ]);
        for (number, own) in segments().enumerate().filter(|_| with_files) {
            lines.push(format!("  Segment {number} : {} {} bytes", segment_path(&set.path, own).display(), own.bytes));
        }
    }
    lines.extend([
        "Totals:".into(),
        format!("  records : {}", descriptor.rows()),
        format!("  bytes   : {}", descriptor.bytes()),
    ]);
    if shows("s") {
        lines.extend(["Schema:".into(), "record".into(), "(".into()]);
        lines.extend(descriptor.columns.iter().map(|column| format!("  {}: {};", column.name, column.ty)));
        lines.push(")".into());
    }
    lines.iter().map(|line| terminal::harmless(line) + "\n").collect()
}

/// The counts are for each partition.
fn dump(hosts: &Hosts, set: &Arc<StoredSet>, words: &Words) -> Result<()> {
    let number = |name| words.number::<usize>(name).map_err(|problem| Error::invalid(problem).help(USAGE));
    let (most, skip, period, only) =
        (number("n")?, number("skip")?.unwrap_or(0), number("p")?.unwrap_or(1), number("part")?);
    let (all, partitions) = (set.descriptor.schema()?, set.descriptor.partitions());
    if only.is_some_and(|only| only >= partitions) {
        return Err(Error::invalid(format!("{} has {partitions} partitions, which count from 0", set.name)));
    }
    let fields = words.options().filter(|&(name, _)| name == "field").map(|(_, name)| all.find(&name.into()).cloned());
    let columns = Some(fields.collect::<Result<Schema>>()?).filter(|own| !own.is_empty()).unwrap_or(all.clone());
    let (stored, delimiter) = (all.keep(&columns.name_set()), words.value("delim").unwrap_or(" "));
    let places = stored.indexes_of(columns.names())?;
    let label = |name: &str| if words.has("name") { format!("{name}:") } else { String::new() };
    let (labels, mut is_read): (Vec<String>, _) = (columns.names().map(label).collect(), true);
    for partition in (0..partitions).filter(|&own| only.is_none_or(|only| only == own)) {
        let mut wanted = (skip..usize::MAX).step_by(period.max(1)).take(most.unwrap_or(usize::MAX)).peekable();
        let (mut first, mut text) = (0, Vec::new());
        visit_rows(hosts, set, partition..partition + 1, &stored, |rows| {
            text.clear();
            while let Some(row) = wanted.next_if(|&row| row < first + rows.num_rows()) {
                for (at, (column, label)) in columns.iter().zip(&labels).enumerate() {
                    let value = format_value(rows.column(places[at]), &column.ty, row - first)?;
                    let end = if at + 1 == places.len() { "\n" } else { delimiter };
                    write!(text, "{label}{}{end}", value.as_deref().unwrap_or("NULL")).cannot(|| "format a row")?;
                }
            }
            (first, is_read) = (first + rows.num_rows(), terminal::print_raw(&text)?);
            Ok(is_read && wanted.peek().is_some())
        })?;
        if !is_read {
            break;
        }
    }
    Ok(())
}
