//! Which file of a project holds which job. Reading a large export takes seconds, so what each holds is remembered.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tutti_datastage::Export;
use tutti_record::{Error, Reason, Result};
use tutti_score::{Project, SourceFile};
use tutti_stages::yaml::{self, Value};

use crate::JobEntry;
use crate::opened::{Opened, is_library};

const EXPORT_EXTENSIONS: [&str; 9] = ["dsx", "isx", "xml", "json", "osh", "zip", "pjb", "qjb", "pst"];
/// A project with less to read than this is read each time.
const FEW_BYTES: u64 = 64 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Contents {
    /// The file's size and times, unless it is so new that it could change again without changing them.
    stamp: Option<[i64; 4]>,
    /// Each with its kind.
    jobs: Vec<(String, String)>,
    /// It has parameter sets or shared containers.
    is_library: bool,
    /// Why it cannot be read.
    problem: Option<String>,
}

pub struct Index {
    directory: PathBuf,
    /// By their paths in the project, in order.
    files: Vec<(String, Contents)>,
    /// Why some directories were passed over.
    unlisted: Vec<String>,
    compared: Opened,
}

impl Index {
    pub fn of(project: &Project) -> Result<Self> {
        let name = xxhash_rust::xxh3::xxh3_64(project.directory.as_os_str().as_encoded_bytes());
        let cache = crate::job_indexes().join(format!("{name:016x}-{}", env!("CARGO_PKG_VERSION")));
        let known = fs::read(&cache).ok().and_then(|text| serde_json::from_slice::<Vec<_>>(&text).ok());
        let mut known: HashMap<String, Contents> = known.into_iter().flatten().collect();
        let (mut files, mut bytes_read) = (Vec::new(), 0);
        // Jobs write in the project's directory, so it may hold others' directories, and ones that come and go.
        let mut unlisted = Vec::new();
        let mut pass_over = |error: Error| {
            unlisted.push(error.to_string());
            Ok(())
        };
        for path in project.files(&mut pass_over)? {
            let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_yaml = ["yaml", "yml"].contains(&extension.as_str());
            let Some(file) =
                (is_yaml || EXPORT_EXTENSIONS.contains(&extension.as_str())).then(|| path.metadata().ok()).flatten()
            else {
                continue;
            };
            let is_settled = file.ctime() + 2 < jiff::Timestamp::now().as_second();
            let stamp = is_settled.then(|| [file.len() as i64, file.ino() as i64, file.ctime(), file.ctime_nsec()]);
            let inner = path.strip_prefix(&project.directory).unwrap_or(&path).to_string_lossy().into_owned();
            let contents =
                known.remove(&inner).filter(|own| stamp.is_some() && own.stamp == stamp).unwrap_or_else(|| {
                    bytes_read += file.len();
                    Contents { stamp, ..if is_yaml { of_yaml(&path) } else { of_export(&path) } }
                });
            files.push((inner, contents));
        }
        if bytes_read > FEW_BYTES {
            // Without it, the next start is only slower.
            let _ = remember(&cache, &files);
        }
        Ok(Self { directory: project.directory.clone(), files, unlisted, compared: Opened::default() })
    }

    /// In order of name.
    pub fn jobs(&self) -> Vec<JobEntry> {
        self.jobs_where(&|_| true)
    }

    fn jobs_where(&self, is_wanted: &dyn Fn(&str) -> bool) -> Vec<JobEntry> {
        let mut jobs = Vec::new();
        for (file, contents) in &self.files {
            let entry = |(name, kind): &(String, String)| JobEntry {
                name: name.clone(),
                kind: kind.clone(),
                file: file.clone(),
            };
            jobs.extend(contents.jobs.iter().filter(|(name, _)| is_wanted(name)).map(entry));
        }
        jobs.sort_by(|own, other| own.name.cmp(&other.name));
        // An export can be appended to.
        jobs.dedup_by(|own, other| (&own.name, &own.file) == (&other.name, &other.file));
        jobs
    }

    pub fn find(&self, name: &str) -> Result<JobEntry> {
        let mut found = self.jobs_where(&|own| own == name);
        // A job is often exported both alone and with others.
        let design = |job: &JobEntry| {
            let export = self.compared.open(&self.directory.join(&job.file)).ok()?;
            Some(format!("{:?}", export.jobs.iter().rfind(|own| own.name == name)?.read().ok()?))
        };
        found.dedup_by(|own, other| design(own).is_some_and(|own| Some(own) == design(other)));
        match &found[..] {
            [job] => Ok(job.clone()),
            [] => {
                let mut error = Error::unknown("job", name, self.jobs().iter().map(|job| &job.name));
                let unread = self.files.iter().filter_map(|(_, contents)| contents.problem.clone());
                let unread = unread.chain(self.unlisted.clone()).take(5);
                error.help = error.help.take().into_iter().chain(unread).reduce(|help, more| help + "\n" + &more);
                Err(error.because(Reason::NoJob))
            }
            [one, other, ..] => Err(Error::invalid(format!(
                "both {} and {} hold a job `{name}`, and they differ",
                one.file, other.file
            ))
            .help(format!("remove one, or name its file under `ignore` in {}", Project::FILE))),
        }
    }

    pub fn libraries(&self) -> Vec<PathBuf> {
        let libraries = self.files.iter().filter(|(_, contents)| contents.is_library);
        libraries.map(|(file, _)| self.directory.join(file)).collect()
    }
}

fn remember(cache: &Path, files: &[(String, Contents)]) -> std::io::Result<()> {
    let directory = cache.parent().unwrap_or(cache);
    let mut draft = fs::create_dir_all(directory).and_then(|()| tempfile::NamedTempFile::new_in(directory))?;
    draft.write_all(&serde_json::to_vec(files)?)?;
    Ok(draft.persist(cache).map(drop)?)
}

/// A job with a mistake is still listed, so that running it says what is wrong.
fn of_yaml(path: &Path) -> Contents {
    let source = match SourceFile::read(path) {
        Ok(source) => source,
        Err(error) => return Contents { problem: Some(error.to_string()), ..Contents::default() },
    };
    let root = yaml::parse(&source.name, &source.text).ok();
    let has = |key: &str| match &root {
        Some(root) => root.get(key).is_some(),
        None => source.text.lines().any(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':'))),
    };
    let name = match root.as_ref().and_then(|root| root.get("name")).map(|name| &*name.value) {
        Some(Value::Scalar(name)) => name.clone(),
        _ => crate::files::stem(path),
    };
    let kind = [("stages", "parallel"), ("activities", "sequence")].into_iter().find(|(key, _)| has(key));
    let job = kind.filter(|_| !has("container")).map(|(_, kind)| (name, kind.to_owned()));
    Contents { jobs: Vec::from_iter(job), ..Contents::default() }
}

fn of_export(path: &Path) -> Contents {
    match Export::recognises(path).then(|| Export::open(path)) {
        None => Contents::default(),
        Some(Err(error)) => Contents { problem: Some(error.to_string()), ..Contents::default() },
        Some(Ok(export)) => Contents {
            jobs: export.jobs.iter().map(|job| (job.name.clone(), job.kind.name().to_owned())).collect(),
            is_library: is_library(&export),
            ..Contents::default()
        },
    }
}
