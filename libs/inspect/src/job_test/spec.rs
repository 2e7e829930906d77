//! What a test says, in a file or on the command line. A file has the shape of a MettleCI specification.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tutti_project::{Listener, files};
use tutti_record::{Error, ErrorKind, Result, Text};
use tutti_score::Job;
use tutti_stages::{Names, yaml};

/// Not parameters, but the values of the macros that tell when the job started.
const START_MACROS: [&str; 3] = ["DSJobStartTimestamp", "DSJobStartDate", "DSJobStartTime"];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    #[serde(default)]
    pub given: Vec<Given>,
    pub when: When,
    pub then: Vec<Expected>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct When {
    pub job: Text,
    pub name: Option<String>,
    #[serde(default)]
    parameters: IndexMap<Text, Option<Text>>,
    pub nodes: Option<usize>,
    #[serde(default, rename = "controller")]
    _controller: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Given {
    #[serde(default)]
    pub stage: Text,
    /// In place of `stage`.
    #[serde(rename = "sparseLookup")]
    pub sparse_lookup: Option<Text>,
    pub link: Option<Text>,
    pub path: Text,
    /// For a sparse lookup, the columns that it looks up by.
    #[serde(default)]
    pub key: Names,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    pub stage: Text,
    pub link: Option<Text>,
    pub path: Text,
    #[serde(default)]
    pub ignore: Names,
    #[serde(default)]
    pub ordered: bool,
    pub digits: Option<u8>,
    #[serde(default, alias = "checkRowCountOnly")]
    pub count_only: bool,
    #[serde(default, rename = "cluster")]
    _cluster: IgnoredAny,
}

/// The test files that some paths name.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_test = |path: &Path| [".test.yaml", ".test.yml"].iter().any(|end| path.to_string_lossy().ends_with(end));
    files::find(paths, "files named *.test.yaml", &is_test)
}

impl Spec {
    pub fn of_job(path: &Path) -> Self {
        Self { when: When { job: (&*path.to_string_lossy()).into(), ..When::default() }, ..Self::default() }
    }

    pub fn read(path: &Path, export: Option<&Path>, listener: &mut dyn Listener) -> Result<Self> {
        let not_a_test = || {
            Error::invalid(format!("{} is not a test, since it has no `then`", path.display()))
                .help("to test a job, add `--given STAGE=FILE` and `--expect STAGE=FILE`")
        };
        if tutti_datastage::Export::recognises(path) {
            return Err(not_a_test());
        }
        let source = listener.read(path)?;
        let root = yaml::parse(&source.name, &source.text)?;
        let then = root.get("then").ok_or_else(not_a_test)?;
        let mut spec: Self = yaml::read(&root, &[])?;
        if spec.then.is_empty() {
            return Err(then.error("a test must expect something"));
        }
        let directory = path.parent().unwrap_or(Path::new(""));
        let beside = |text: &mut Text| text.text = directory.join(&text.text).to_string_lossy().into_owned();
        for given in &mut spec.given {
            beside(&mut given.path);
            given.stage = given.sparse_lookup.clone().unwrap_or(given.stage.clone());
            if given.stage.is_empty() {
                return Err(given.path.error("say which `stage` is given this"));
            }
        }
        spec.then.iter_mut().for_each(|expected| beside(&mut expected.path));
        let When { job, name, .. } = &mut spec.when;
        match export {
            Some(export) => {
                let written = std::mem::replace(&mut job.text, export.to_string_lossy().into_owned());
                name.get_or_insert(written);
            }
            None if directory.join(job.as_str()).exists() => beside(job),
            None => {
                return Err(job
                    .error(format!("there is no file `{job}` beside the test"))
                    .help("if that is the name of a job, say where it is with `--export FILE`"));
            }
        }
        Ok(spec)
    }

    pub fn parameters(&self) -> Vec<(String, String)> {
        let own = self.when.parameters.iter().filter(|(name, _)| !START_MACROS.contains(&name.as_str()));
        own.map(|(name, value)| (name.text.clone(), value.clone().unwrap_or_default().text)).collect()
    }

    /// When the job is to believe that it started, in microseconds since 1970.
    pub fn started(&self) -> Result<Option<i64>> {
        let [both, date, time] = START_MACROS.map(|name| self.when.parameters.get(name).and_then(Option::as_ref));
        let Some(named) = both.or(date).or(time) else { return Ok(None) };
        let today = jiff::ZonedDateTime::now().date().to_string();
        let parts = || format!("{} {}", date.map_or(&*today, Text::as_str), time.map_or("00:00:00", Text::as_str));
        let local = both.map_or_else(parts, |both| both.text.clone()).parse::<jiff::civil::DateTime>();
        let zoned = local.and_then(|local| local.to_zoned_datetime(jiff::tz::TimeZone::system()));
        let started = zoned.map_err(|_| named.error("write the start as 2024-02-29 and 13:45:00"))?;
        Ok(Some(started.timestamp().as_microsecond()))
    }

    /// Adds what `--given` and `--expect` name.
    pub fn add_files(&mut self, given: &[String], expected: &[String], job: &Job) -> Result<()> {
        for argument in given {
            let files = stage_files(argument, job, Direction::In)?.into_iter();
            self.given.extend(files.map(|(stage, link, path)| Given { stage, link, path, ..Given::default() }));
        }
        for argument in expected {
            let files = stage_files(argument, job, Direction::Out)?.into_iter();
            self.then.extend(files.map(|(stage, link, path)| Expected { stage, link, path, ..Expected::default() }));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    In,
    Out,
}

/// The stage, link and path of each file that an argument names.
fn stage_files(argument: &str, job: &Job, direction: Direction) -> Result<Vec<(Text, Option<Text>, Text)>> {
    if !Path::new(argument).is_dir() {
        let neither = || Error::invalid(format!("`{argument}` is not a directory")).help("write STAGE=FILE, or DIR");
        let (stage, path) = argument.split_once('=').ok_or_else(neither)?;
        return Ok(vec![(stage.into(), None, path.into())]);
    }
    let files =
        files::find(&[argument.into()], "files", &|_| true).map_err(|error| error.with_kind(ErrorKind::Invalid))?;
    files.iter().map(|path| stage_of(path, job, direction)).collect()
}

/// A file is named after its stage, or after the file that the stage has in the job.
fn stage_of(path: &Path, job: &Job, direction: Direction) -> Result<(Text, Option<Text>, Text)> {
    let (file, whole) = (path.file_name().unwrap_or_default().to_string_lossy(), path.to_string_lossy());
    let stem = file.split('.').next().unwrap_or_default();
    let stages = || job.stages.iter().map(|stage| stage.name.as_str());
    let with_link = |stage: &str| Some((stage.into(), Some(stem.strip_prefix(stage)?.strip_prefix('-')?.into())));
    let by_path = || {
        let ends = job.stages.iter().filter(|stage| stage.sources.is_empty() == (direction == Direction::In));
        let mut named =
            ends.filter(|stage| stage.option("path").is_some_and(|own| own.rsplit(['/', '\\']).next() == Some(&*file)));
        named.next().filter(|_| named.next().is_none()).map(|stage| (stage.name.as_str().into(), None))
    };
    let found: Option<(Text, Option<Text>)> = by_path()
        .or_else(|| stages().find(|stage| *stage == stem).map(|stage| (stage.into(), None)))
        .or_else(|| stages().filter_map(with_link).max_by_key(|(stage, _): &(Text, _)| stage.len()));
    let (stage, link) = found.ok_or_else(|| {
        let advice = tutti_record::suggest(stem, stages()).unwrap_or_default();
        Error::invalid(format!("{whole} is not named after a stage, or after the file of just one")).help(advice)
    })?;
    Ok((stage, link, (&*whole).into()))
}
