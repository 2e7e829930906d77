//! Every row of a file, read in this process by the operator that a job would use.

use arrow_array::RecordBatch;
use tutti_conductor::launch::Planning;
use tutti_project::{Nobody, Planner, Purpose};
use tutti_record::spill::Scratch;
use tutti_record::{Error, Result, Schema};
use tutti_score::{Arguments, Job, Plan, SourceFile};
use tutti_stages::{Context, Effect, Out, Step, Want};

use crate::Failure;
use crate::terminal::{self, Sources};

pub struct Scan {
    pub columns: Schema,
    format: &'static str,
    plan: Plan,
}

impl Scan {
    /// `entries` are those of a `read_file` stage.
    pub fn new(entries: &[String]) -> Result<Self, Failure> {
        // The job is planned and never run. Its targets keep every column from being pruned.
        let reader = format!("{{type: read_file, {}}}", entries.join(", "));
        let text = format!(
            "stages:\n  file: {reader}\n  rows: {{type: write_file, input: file, path: /dev/null, format: jsonl}}\n  \
             bad: {{type: write_file, input: file.rejects, path: /dev/null}}\n"
        );
        let show =
            |errors: Vec<Error>| Sources::default().show(&Vec::from_iter(errors.into_iter().map(Error::unplaced)));
        let job = Job::load(&SourceFile { name: "infer".into(), text }, &Arguments::default()).map_err(show)?;
        let plan = Planning::local(1).plan(&job, Purpose::Running, &mut Nobody).map_err(show)?;
        let columns =
            plan.score.steps.first().and_then(|step| step.outputs.first()?.wanted.clone()).unwrap_or_default();
        let format = tutti_stages::file_format::format_of_reader(&tutti_stages::yaml::parse("infer", &reader)?)?;
        Ok(Self { columns, format, plan })
    }

    pub fn is_delimited(&self) -> bool {
        self.format == "delimited"
    }

    /// Whether the format keeps every value as text.
    pub fn is_untyped(&self) -> bool {
        self.is_delimited() || self.format == "xml"
    }

    /// Gives `visit` each batch, and whether it has rejects. A file that states its types is not read.
    pub fn run(self, mut visit: impl FnMut(&RecordBatch, bool) -> Result<()>) -> Result<()> {
        let score = &self.plan.score;
        let Some(planned) = score.steps.first().filter(|_| self.format != "parquet") else { return Ok(()) };
        let step: Box<dyn Step> = serde_json::from_str(&planned.options).map_err(Error::internal)?;
        let mut reader = step.start(&Context {
            partition: 0,
            partitions: 1,
            inputs: Vec::new(),
            outputs: planned.outputs.iter().map(|output| output.wanted.clone()).collect(),
            sizes: score.sizes,
            memory: planned.memory,
            scratch: Scratch::new(Vec::new()),
            run: score.run.clone(),
            counters: None,
        })?;
        while reader.wants() == Want::Work {
            let mut out = Out::default();
            reader.work(&mut out)?;
            for effect in out.effects {
                match effect {
                    Effect::Rows { port, batch } if port == 0 || port + 1 == planned.outputs.len() => {
                        visit(&batch, port > 0)?
                    }
                    Effect::Tell { message, .. } => reader.hear(0, &message, &mut Out::default())?,
                    Effect::Log { message, .. } => terminal::warn(&message),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
