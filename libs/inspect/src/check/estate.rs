//! What the findings say together: the blockers that matter most, and which jobs feed which.

use std::collections::{BTreeMap, BTreeSet};

use tutti_score::lineage::{Touch, Written};
use tutti_stages::Access;

use super::finding::Finding;

pub const SQL_NOTE: &str =
    "Tutti translates no SQL: each statement goes to its connection as written, and is not checked here.";
pub const RUNNABLE_NOTE: &str = "A runnable job type-checks and plans, given connection details and parameter values. `tutti test` proves its rows.";

/// Jobs are named by their places in `findings`.
pub struct Estate<'a> {
    pub findings: &'a [Finding],
    /// Those that hold up the most jobs come first.
    pub blockers: Vec<Blocker<'a>>,
    pub handoffs: Vec<Handoff<'a>>,
    /// For each job, the handoffs that it writes and reads.
    roles: Vec<[Vec<usize>; 2]>,
}

pub struct Blocker<'a> {
    pub cause: &'a str,
    pub jobs: Vec<usize>,
    /// How many of them nothing else holds up.
    pub alone: usize,
}

/// A file or table that one job writes and another reads.
pub struct Handoff<'a> {
    pub name: &'a str,
    pub writers: BTreeSet<usize>,
    pub readers: BTreeSet<usize>,
}

type Users<'a> = BTreeMap<&'a Touch, BTreeSet<usize>>;

impl<'a> Estate<'a> {
    pub fn new(findings: &'a [Finding]) -> Self {
        let mut causes = BTreeMap::<&str, Vec<usize>>::new();
        let mut users = Users::new();
        for (job, finding) in findings.iter().enumerate() {
            finding.causes.iter().for_each(|cause| causes.entry(cause).or_default().push(job));
            finding
                .files
                .iter()
                .chain(&finding.tables)
                .for_each(|touch| _ = users.entry(touch).or_default().insert(job));
        }
        let blocker = |(cause, jobs): (_, Vec<usize>)| Blocker {
            cause,
            alone: jobs.iter().filter(|&&job| findings[job].causes.len() == 1).count(),
            jobs,
        };
        let mut blockers: Vec<_> = causes.into_iter().map(blocker).collect();
        blockers.sort_by_key(|blocker| std::cmp::Reverse((blocker.jobs.len(), blocker.alone)));

        let (handoffs, mut roles) = (handoffs(&users), vec![[Vec::new(), Vec::new()]; findings.len()]);
        for (number, handoff) in handoffs.iter().enumerate() {
            for (role, jobs) in [&handoff.writers, &handoff.readers].into_iter().enumerate() {
                jobs.iter().for_each(|&job| roles[job][role].push(number));
            }
        }
        Self { findings, blockers, handoffs, roles }
    }

    pub fn feeds(&self, job: usize) -> BTreeSet<usize> {
        let readers = self.roles[job][0].iter().flat_map(|&handoff| &self.handoffs[handoff].readers);
        readers.copied().filter(|&other| other != job).collect()
    }

    pub fn fed_by(&self, job: usize) -> BTreeSet<usize> {
        let writers = self.roles[job][1].iter().flat_map(|&handoff| &self.handoffs[handoff].writers);
        writers.copied().filter(|&other| other != job).collect()
    }

    /// For each kind of job, how many are runnable and how many there are.
    pub fn totals(&self) -> BTreeMap<&'static str, (usize, usize)> {
        let mut totals = BTreeMap::<_, (usize, usize)>::new();
        for finding in self.findings {
            let total = totals.entry(finding.kind).or_default();
            *total = (total.0 + usize::from(finding.runnable), total.1 + 1);
        }
        totals
    }

    /// For each dialect, its jobs.
    pub fn dialects(&self) -> BTreeMap<&str, usize> {
        let mut dialects = BTreeMap::new();
        for dialect in self.findings.iter().flat_map(|finding| &finding.sql_dialects) {
            *dialects.entry(dialect.as_str()).or_default() += 1;
        }
        dialects
    }
}

fn handoffs<'a>(users: &Users<'a>) -> Vec<Handoff<'a>> {
    let writes = users.iter().filter(|(touch, _)| touch.access == Access::Writes);
    let written: Written<_> = writes.map(|(touch, jobs)| (*touch, jobs)).collect();
    let handoff = |(read, readers): (&&'a Touch, &BTreeSet<usize>)| {
        let writers: BTreeSet<usize> =
            written.feeding(read).into_iter().flat_map(|jobs| jobs.iter().copied()).collect();
        let is_own = readers.len() == 1 && writers == *readers;
        (!writers.is_empty() && !is_own).then(|| Handoff { name: &read.name, writers, readers: readers.clone() })
    };
    users.iter().filter(|(touch, _)| touch.access == Access::Reads).filter_map(handoff).collect()
}
