//! `tutti test`.

use std::path::{Path, PathBuf};

use clap::Args;
use tutti_conductor::launch::{self, Planning};
use tutti_inspect::Workspace;
use tutti_inspect::job_test::{self, Cut, Expected, Layout, Sink, Spec, Table};
use tutti_project::{Listener, Purpose};
use tutti_record::{Error, IoContext, Schema};
use tutti_score::{Job, Plan};

use crate::terminal::{self, Sources, harmless};
use crate::{Failure, run};

#[derive(Args)]
pub struct Test {
    /// Test files, directories to search for *.test.yaml, or with --expect one job or export
    #[arg(value_name = "TEST_OR_JOB", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Rows for a source: STAGE=FILE, or a directory of files named STAGE.csv or STAGE-LINK.csv
    #[arg(long, value_name = "STAGE=FILE|DIR", requires = "expect")]
    given: Vec<String>,
    /// The rows that a target must get, named likewise
    #[arg(long, value_name = "STAGE=FILE|DIR")]
    expect: Vec<String>,
    /// Leave a column out of every comparison
    #[arg(long, value_name = "COLUMN")]
    ignore: Vec<String>,
    /// Compare the order of the rows too
    #[arg(long)]
    ordered: bool,
    /// Compare floats to this many significant digits
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=17))]
    digits: Option<u8>,
    /// The export that holds the job, if a test file gives only the job's name
    #[arg(long, value_name = "FILE", conflicts_with = "expect")]
    export: Option<PathBuf>,
    /// Write the expected files from what the job gives now
    #[arg(long)]
    record: bool,
    /// The most differing rows to show for each target
    #[arg(long, value_name = "N", default_value_t = 20)]
    show: usize,
    #[command(flatten)]
    planning: Planning,
}

impl Test {
    pub fn execute(&self) -> Result<(), Failure> {
        let tests = match &self.paths[..] {
            _ if self.expect.is_empty() => job_test::find(&self.paths)?,
            [job] => vec![job.clone()],
            _ => return Err(Error::invalid("`--expect` goes with one job").into()),
        };
        let mut failures = Vec::new();
        for path in &tests {
            let (verdict, details) = match self.test(path) {
                Ok((true, details)) => (if self.record { "recorded" } else { "passed" }, details),
                Ok((false, details)) => {
                    failures.push(1);
                    ("FAILED", details)
                }
                Err(Failure(status)) => {
                    failures.push(status);
                    ("FAILED", Vec::new())
                }
            };
            let details: String = details.iter().map(|line| format!("  {}\n", harmless(line))).collect();
            terminal::print(format!("{}: {verdict}\n{details}", harmless(&path.to_string_lossy())))?;
        }
        if tests.len() > 1 {
            terminal::print(format!("{} passed, {} failed\n", tests.len() - failures.len(), failures.len()))?;
        }
        failures.into_iter().max().map_or(Ok(()), |status| Err(Failure(status)))
    }

    /// Whether it passes, and the lines that say so.
    fn test(&self, path: &Path) -> Result<(bool, Vec<String>), Failure> {
        let mut sources = Sources::default();
        let (job, spec, planning) = self.load(path, &mut sources).map_err(|errors| sources.show(&errors))?;
        let workspace = Workspace::new()?;
        let Cut { job, sinks, inputs, unchecked } =
            job_test::cut(job, &spec, &workspace, self.record).map_err(|errors| sources.show(&errors))?;
        inputs.iter().try_for_each(|(table, columns, to)| convert(table, columns, to))?;

        let (started, mut schemas) = (spec.started()?, Vec::new());
        let mut review = |plan: &mut Plan, _: &mut dyn Listener| {
            plan.score.run.started = started.unwrap_or(plan.score.run.started);
            schemas = sinks.iter().map(|sink| job_test::schema_into(plan, &sink.stage)).collect();
            workspace.refuse_other_targets(plan)
        };
        let report = launch::conduct(&job, &planning, None, &mut sources, &mut review, &mut terminal::Display::new());
        sources.show_errors_of(&report)?;

        let (mut passed, mut lines) = (true, Vec::new());
        for ((sink, expected), schema) in sinks.iter().zip(&spec.then).zip(schemas) {
            let (same, said) = self.judge(sink, expected, schema, &workspace)?;
            passed &= same;
            lines.extend(said);
        }
        lines.extend((!unchecked.is_empty()).then(|| format!("not run or compared: {}", unchecked.join(", "))));
        Ok((passed, lines))
    }

    fn load(&self, path: &Path, sources: &mut Sources) -> Result<(Job, Spec, Planning), Vec<Error>> {
        let mut spec = match self.expect.is_empty() {
            true => Spec::read(path, self.export.as_deref(), sources)?,
            false => Spec::of_job(path),
        };
        let mut planning = self.planning.or_on(spec.when.nodes);
        planning.loading = planning.loading.with(spec.when.name.clone(), spec.parameters());
        // A parameter that only a replaced stage uses, such as a password, needs no value.
        let job = planning.loading.load(Path::new(spec.when.job.as_str()), Purpose::Checking, sources)?;
        spec.add_files(&self.given, &self.expect, &job)?;
        for expected in &mut spec.then {
            expected.ignore.0.extend(self.ignore.iter().map(|name| name.as_str().into()));
            expected.ordered |= self.ordered;
            expected.digits = expected.digits.or(self.digits);
        }
        Ok((job, spec, planning))
    }

    fn judge(
        &self,
        sink: &Sink,
        expected: &Expected,
        schema: Schema,
        workspace: &Workspace,
    ) -> Result<(bool, Vec<String>), Failure> {
        let (name, path) = (&expected.stage, Path::new(expected.path.as_str()));
        if self.record {
            let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            made.and_then(|()| job_test::record(&sink.file, sink.is_table.then_some(&schema), path))
                .cannot(|| format!("write {}", path.display()))?;
            return Ok((true, vec![format!("{name}: wrote {}", path.display())]));
        }
        let (mut wanted, mut layout) = (path.to_owned(), Layout::lines(sink.has_header));
        if sink.is_table {
            let table = Table::open(&expected.path)?;
            let compared = match table.compared_columns(&schema, expected) {
                Ok(compared) => compared,
                Err(problems) => return Ok((false, problems.iter().map(|line| format!("{name}: {line}")).collect())),
            };
            wanted = workspace.file("expected.csv");
            convert(&table, &job_test::widened(&compared), &wanted)?;
            layout = Layout::table(&schema, &compared, expected.digits);
        }
        let outcome = job_test::compare(&wanted, &sink.file, &layout, expected, self.show)?;
        Ok((outcome.is_same, outcome.lines))
    }
}

fn convert(table: &Table, columns: &Schema, to: &Path) -> Result<(), Failure> {
    run::built_in(&table.conversion(columns, to)?, &Planning::local(1)).map_err(|_| Failure::INVALID)
}
