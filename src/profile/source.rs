//! From the command line to a job with the link that is to be profiled.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::Args;
use serde_json::{Value, json};
use tutti_conductor::launch::Planning;
use tutti_formats::data_set::Descriptor;
use tutti_inspect::{Rehearsal, Workspace};
use tutti_project::{Purpose, name_and_value};
use tutti_record::{Error, Result};
use tutti_score::{Arguments, Job, SourceFile};
use tutti_stages::file_format::format_of_reader;
use tutti_stages::yaml;

use crate::terminal::Sources;

/// The options of a reader that the Profile stage has too.
const HABITS: [&str; 3] = ["decimal_mark", "date_order", "null_text"];

#[derive(Args)]
pub struct Source {
    /// A file or pattern in any format, - for standard input, a Data Set, or with --link a job
    #[arg(value_name = "SOURCE", required_unless_present = "connection", conflicts_with = "connection")]
    path: Option<String>,
    /// Profile the rows that this stage of the job gives. Only the stages before it run, and nothing is written
    #[arg(long, value_name = "STAGE[.OUTPUT]", conflicts_with_all = ["connection", "options"])]
    link: Option<String>,
    /// Run the commands of the external stages that the link's rows come through
    #[arg(long, requires = "link")]
    run_commands: bool,
    /// Profile a table or query of this database connection
    #[arg(long, value_name = "NAME", requires = "selection")]
    connection: Option<String>,
    /// A table or view
    #[arg(long, value_name = "NAME", group = "selection", requires = "connection")]
    table: Option<String>,
    /// A query
    #[arg(long, value_name = "SQL", group = "selection", requires = "connection")]
    query: Option<String>,
    /// Give the reading stage an option, such as encoding=windows-1252 or sheet=Orders
    #[arg(short, long = "option", value_name = "KEY=VALUE", value_parser = name_and_value)]
    options: Vec<(String, String)>,
}

pub struct Opened {
    /// For people.
    pub name: String,
    pub job: Job,
    /// Whether the job's text is the user's, so that errors may point into it.
    pub is_users: bool,
    pub link: String,
    /// The link of the records that cannot be read.
    pub rejects: Option<&'static str>,
    /// Options for the Profile stage, so that it finds the types that `tutti infer` does.
    pub habits: Vec<(String, String)>,
}

fn is_data_set(path: &str) -> bool {
    let mut head = Vec::new();
    Path::new(path).is_file()
        && File::open(path).and_then(|file| file.take(256).read_to_end(&mut head)).is_ok()
        && Descriptor::is_start_of_one(&head)
}

impl Source {
    /// Whether its rows are gone once they are read.
    pub fn is_stream(&self) -> bool {
        let is_pipe = |path: &str| std::fs::metadata(path).is_ok_and(|own| !own.is_file() && !own.is_dir());
        self.path.as_deref().is_some_and(|path| path == "-" || is_pipe(path))
    }

    pub fn open(
        &self,
        planning: &Planning,
        workspace: &Workspace,
        sources: &mut Sources,
    ) -> Result<Opened, Vec<Error>> {
        let path = self.path.clone().unwrap_or_default();
        let Some(link) = self.link.clone() else {
            return self.reader(path).map_err(|errors| errors.into_iter().map(Error::unplaced).collect());
        };
        let job = planning.loading.load(Path::new(&path), Purpose::Checking, sources)?;
        let name = format!("{link} in {}", job.name);
        let mut rehearsal = Rehearsal { job, workspace, allows_commands: self.run_commands };
        let link = rehearsal.output(&link)?.text;
        rehearsal.cut(&[tutti_score::split_output(&link).0.to_owned()], false, sources)?;
        let job = rehearsal.job;
        Ok(Opened { name, job, is_users: true, link, rejects: None, habits: Vec::new() })
    }

    fn reader(&self, path: String) -> Result<Opened, Vec<Error>> {
        let mut stage = match &self.connection {
            Some(connection) => json!({"type": "read_database", "connection": connection}),
            None if is_data_set(&path) => json!({"type": "read_data_set", "path": path}),
            None if path.ends_with(".yaml") || tutti_datastage::Export::recognises(Path::new(&path)) => {
                let error = Error::invalid(format!("{path} holds a job, not rows"));
                return Err(vec![error.help("name one of its links with `--link STAGE`")]);
            }
            None => json!({"type": "read_file", "path": path, "max_rejects": "all"}),
        };
        let selection = [("table", &self.table), ("query", &self.query)];
        let selection = selection.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        for (key, value) in selection.chain(self.options.iter().map(|(key, value)| (key.as_str(), value))) {
            stage[key] = Value::from(value.as_str());
        }
        let is_file = stage["type"] == "read_file";
        let escaped = |options: Value| options.to_string().replace("${", "$${");
        let format = is_file.then(|| format_of_reader(&yaml::parse("profile", &escaped(stage.clone()))?));
        let inference = match format.transpose()? {
            Some("delimited") => "any",
            Some("xml") => "plain",
            _ => "none",
        };
        let mut habits = Vec::from_iter(self.options.iter().filter(|(key, _)| HABITS.contains(&key.as_str())).cloned());
        habits.push(("infer".into(), inference.into()));
        let text = escaped(json!({"stages": {"source": stage}}));
        Ok(Opened {
            name: self.table.clone().or(self.query.clone()).unwrap_or(path),
            job: Job::load(&SourceFile { name: "profile".into(), text }, &Arguments::default())?,
            is_users: false,
            link: "source".into(),
            rejects: is_file.then_some("source.rejects"),
            habits,
        })
    }
}
