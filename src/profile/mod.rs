//! `tutti profile`: a job of a source and a Profile stage, and its rows as text, JSON or a page.

mod html;
mod keys;
mod report;
mod source;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Map, Value, json};
use tutti_conductor::launch::{self, Planning};
use tutti_inspect::Workspace;
use tutti_project::name_and_value;
use tutti_record::{Error, IoContext, Result, secrets};
use tutti_score::Job;

use crate::terminal::{self, Display, Sources};
use crate::{Failure, run};
use report::Report;
use source::{Opened, Source};

const STAGE: &str = "profile of the link";
const FIRST_ROWS: &str = "first rows of the link";
/// A search tests this many keys in one run, and makes at most so many runs for each number of columns.
const KEYS_IN_RUN: usize = 8;
const MAX_RUNS: usize = 3;

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    source: Source,
    /// Describe only these columns
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// Test whether these columns together are a key
    #[arg(long = "key", value_name = "NAME,...")]
    keys: Vec<String>,
    /// Search for keys of two to four columns, which reads the source again
    #[arg(long, conflicts_with = "run_commands")]
    find_keys: bool,
    /// Count the words of these columns too
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    words: Vec<String>,
    /// Count a column's values through a mask too: C keeps a character, T shows its type, X leaves it out
    #[arg(long = "mask", value_name = "NAME=MASK", value_parser = name_and_value)]
    masks: Vec<(String, String)>,
    /// How many values and patterns to list for each column [default: 5 as text, otherwise 10]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Write one self-contained page too
    #[arg(long, value_name = "FILE.html")]
    html: Option<PathBuf>,
    #[command(flatten)]
    planning: Planning,
}

impl Profile {
    pub fn execute(self) -> Result<(), Failure> {
        self.html.as_deref().map(check_replaces_only_a_page).transpose()?;
        if self.find_keys && self.source.is_stream() {
            let error = Error::invalid("`--find-keys` reads the source more than once, and this one is a stream");
            return Err(error.help("save it to a file, or name the keys to test with `--key`").into());
        }
        let directory = Workspace::new()?;
        let mut report = self.run(&[], &directory)?;
        if self.find_keys {
            report = self.with_smallest_keys(&report, directory.path())?.unwrap_or(report);
        }
        if let Some(first) = &report.first_bad_record {
            let count = report.bad_records;
            terminal::warn(&format!("bad records, which the profile does not cover: {count}. The first is {first}"));
        }
        if let Some(path) = &self.html {
            terminal::save(path, &secrets::mask(&html::page(&report)))?;
        }
        match self.json {
            true => terminal::print(serde_json::to_string_pretty(&report).map_err(Error::internal)? + "\n"),
            false => terminal::print(text::text(&report, self.top.unwrap_or(5))),
        }
    }

    fn run(&self, more_keys: &[Vec<String>], directory: &Workspace) -> Result<Report, Failure> {
        let mut sources = Sources::default();
        let mut opened =
            self.source.open(&self.planning, directory, &mut sources).map_err(|errors| sources.show(&errors))?;
        self.add_stages(&mut opened, more_keys, directory.path()).map_err(Error::unplaced)?;
        if opened.is_users {
            let planning = self.planning.on_nodes_of(&opened.job);
            let ran =
                launch::conduct(&opened.job, &planning, None, &mut sources, &mut |_, _| Ok(()), &mut Display::new());
            sources.show_errors_of(&ran)?;
        } else {
            run::built_in(&opened.job, &self.planning)?;
        }
        Ok(Report::read(opened.name, directory.path())?)
    }

    /// The report of the first run in which some key that was not named holds.
    fn with_smallest_keys(&self, first: &Report, directory: &Path) -> Result<Option<Report>, Failure> {
        let (parts, named) = (keys::Parts::read(first, directory)?, self.named_keys());
        let is_new = |key: &Vec<String>| {
            let settles = |own: &Vec<String>| own.len() == key.len() || first.candidate_keys.contains(&own.join(", "));
            !named.iter().any(|own| own.iter().all(|name| key.contains(name)) && settles(own))
        };
        for size in 2..=keys::MAX_COLUMNS {
            let (candidates, is_whole) = parts.candidates(size);
            let mut candidates = candidates.filter(is_new).peekable();
            for _ in 0..MAX_RUNS {
                let tried = Vec::from_iter(candidates.by_ref().take(KEYS_IN_RUN));
                if tried.is_empty() {
                    break;
                }
                let mut report = self.run(&tried, &Workspace::new()?)?;
                if report.rows != first.rows {
                    let (before, now) = (first.rows, report.rows);
                    return Err(Error::failed(format!("the source gave {before} rows, and then {now}")).into());
                } else if report.keep_if_keys(tried.len()) {
                    return Ok(Some(report));
                }
            }
            if !is_whole || candidates.peek().is_some() {
                terminal::warn(&format!(
                    "too many sets of {size} columns to test them all; narrow them with `--columns`"
                ));
                break;
            }
        }
        Ok(None)
    }

    fn named_keys(&self) -> Vec<Vec<String>> {
        self.keys.iter().map(|key| key.split(',').map(|name| name.trim().to_owned()).collect()).collect()
    }

    fn add_stages(&self, opened: &mut Opened, more_keys: &[Vec<String>], directory: &Path) -> Result<()> {
        let keys = [&self.named_keys()[..], more_keys].concat();
        let masks: Map<_, _> = self.masks.iter().map(|(column, mask)| (column.clone(), json!(mask))).collect();
        let mut options = json!({
            "type": "profile", "columns": self.columns, "keys": keys, "words": self.words, "masks": masks, "top": self.top,
        });
        opened.habits.iter().for_each(|(key, value)| options[key] = Value::from(value.as_str()));
        opened.job.append(STAGE, options, &opened.link)?;
        let write = |job: &mut Job, name: &str, input: &str| {
            // On one node, a writer of a few rows needs no process of its own.
            let (path, sequential) = (directory.join(name), name != report::REJECTS);
            let options = json!({"type": "write_file", "path": path.to_string_lossy(), "format": "jsonl", "sequential": sequential});
            job.append(&format!("{name} of the profile"), options, input)
        };
        write(&mut opened.job, report::COLUMNS, STAGE)?;
        write(&mut opened.job, report::FREQUENCIES, &format!("{STAGE}.frequencies"))?;
        if self.find_keys && more_keys.is_empty() {
            opened.job.append(FIRST_ROWS, json!({"type": "head", "rows": keys::SAMPLE_ROWS}), &opened.link)?;
            write(&mut opened.job, keys::SAMPLE, FIRST_ROWS)?;
        }
        opened.rejects.iter().try_for_each(|rejects| write(&mut opened.job, report::REJECTS, rejects))
    }
}

fn check_replaces_only_a_page(path: &Path) -> Result<()> {
    const START: &[u8] = b"<!doctype html";
    let mut start = Vec::new();
    if path.is_file() {
        let read = File::open(path).and_then(|file| file.take(START.len() as u64).read_to_end(&mut start));
        read.cannot(|| format!("read {}", path.display()))?;
    }
    if start.is_empty() || start.eq_ignore_ascii_case(START) {
        return Ok(());
    }
    Err(Error::invalid(format!("the page would replace {}, which is not a page", path.display()))
        .help("give it a file of its own"))
}
