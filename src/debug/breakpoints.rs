//! `tutti debug`.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use tutti_record::Error;
use tutti_stages::probe::{Order, Sighting};

use super::{Looking, Spot, shown};
use crate::Failure;
use crate::terminal::{self, Sources, harmless};

const COMMANDS: &str = "\
step [N]   stop at the next row of this link, or N rows on; an empty line is one step
continue   go on until a condition holds
delete     go on, and stop at this link no more
quit       end the run
";

#[derive(Args)]
pub struct Debug {
    /// The job file, or a DataStage export
    #[arg(value_name = "JOB")]
    file: PathBuf,
    /// Where to stop: LINK, or 'LINK when CONDITION'. A link is STAGE, STAGE.OUTPUT, or the name of a DataStage link
    #[arg(value_name = "BREAKPOINT", required = true)]
    breakpoints: Vec<String>,
    /// The condition of each breakpoint that has none of its own
    #[arg(long, value_name = "CONDITION", alias = "where", allow_hyphen_values = true)]
    when: Option<String>,
    #[command(flatten)]
    looking: Looking,
}

impl Debug {
    pub fn execute(&self) -> Result<(), Failure> {
        let spot = |text: &String| match text.split_once(" when ") {
            Some((link, condition)) => (link.trim().to_owned(), Some(condition.to_owned())),
            None => (text.trim().to_owned(), self.when.clone()),
        };
        let spots: Vec<Spot> = self.breakpoints.iter().map(spot).collect();
        let (has_quit, mut sources) = (Arc::new(AtomicBool::new(false)), Sources::default());
        let links = spots.iter().map(|(link, _)| link.clone()).collect();
        let mut session = Session { links, deleted: HashSet::new(), has_quit: has_quit.clone() };
        // On one node the rows come one after another, and in their order.
        let planning = self.looking.planning.or_on(Some(1));
        let look = move |sighting| session.stop_at(&sighting);
        let report = self.looking.rehearse(&self.file, &planning, (&spots, None), &mut sources, look)?;
        if has_quit.load(Ordering::Acquire) {
            return Ok(());
        }
        if report.error.is_none() {
            terminal::print(terminal::counts(&report.stages) + "The run has ended, and wrote nothing.\n")?;
        }
        sources.show_errors_of(&report)
    }
}

struct Session {
    links: Vec<String>,
    /// A breakpoint's other partitions learn of it when they next stop.
    deleted: HashSet<usize>,
    has_quit: Arc<AtomicBool>,
}

impl Session {
    fn stop_at(&mut self, sighting: &Sighting) -> Order {
        if self.has_quit.load(Ordering::Acquire) {
            return Order::Quit;
        } else if self.deleted.contains(&sighting.number) {
            return Order::Delete;
        }
        let _ = terminal::print(self.describe(sighting));
        loop {
            if std::io::stdin().is_terminal() {
                let _ = terminal::print("(step, continue, delete, quit) ");
                let _ = std::io::Write::flush(&mut std::io::stdout());
            }
            // The end of the input quits.
            let line = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or("quit".into());
            match order(&line) {
                Ok(order) => {
                    self.has_quit.store(matches!(order, Order::Quit), Ordering::Release);
                    self.deleted.extend(matches!(order, Order::Delete).then_some(sighting.number));
                    return order;
                }
                Err(error) => drop(terminal::print(format!("{}\n{COMMANDS}", harmless(&error.message)))),
            }
        }
    }

    fn describe(&self, sighting: &Sighting) -> String {
        let link = self.links.get(sighting.number).map(|link| harmless(link)).unwrap_or_default();
        let partition =
            if sighting.partitions > 1 { format!(" of partition {}", sighting.partition) } else { String::new() };
        let row = |(number, cells): &(u64, Vec<Option<String>>)| {
            let line = |(column, cell): (&tutti_record::Column, _)| {
                [String::new(), harmless(&column.name), harmless(&column.declared().to_string()), shown(cell)]
            };
            let lines: Vec<_> = sighting.columns.iter().zip(cells).map(line).collect();
            format!("{link}, row {number}{partition}\n{}", terminal::columns(&lines))
        };
        sighting.rows.iter().map(row).collect()
    }
}

/// The start of a command will do.
fn order(line: &str) -> Result<Order, Error> {
    let line = line.to_lowercase();
    let mut words = line.split_whitespace();
    let (word, count) = (words.next().unwrap_or("step"), words.next().map(str::parse::<u64>));
    let command = ["step", "next", "continue", "delete", "quit"].into_iter().find(|command| command.starts_with(word));
    match (command, count) {
        (Some("step" | "next"), None) => Ok(Order::Step(1)),
        (Some("step" | "next"), Some(Ok(rows @ 1..))) => Ok(Order::Step(rows)),
        (Some("continue"), None) => Ok(Order::Continue),
        (Some("delete"), None) => Ok(Order::Delete),
        (Some("quit"), None) => Ok(Order::Quit),
        _ => Err(Error::invalid(format!("`{}` is none of these:", line.trim()))),
    }
}
