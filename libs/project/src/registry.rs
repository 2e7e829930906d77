//! The projects that are known by name, each with what is set for it here rather than in its files.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tutti_record::{Error, IoContext, Reason, Result};
use tutti_score::{Project, Retention, Variable};

use crate::{Bundle, ProjectEntry};

const SITE: &str = "site.json";
const FORMAT: u32 = 1;
const DEPLOYED: &str = "deployed-";

/// A project as it is installed. Only its owner can read its file, which may hold secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Site {
    pub name: String,
    pub directory: PathBuf,
    /// Where the relative paths of its runs start, if not in `directory`.
    pub work: Option<PathBuf>,
    pub variables: BTreeMap<String, Variable>,
    pub retention: Option<Retention>,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
}

/// The file of a site. One that states no format has the first.
#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: Option<u32>,
    #[serde(flatten)]
    site: T,
}

impl Site {
    pub fn entry(&self) -> ProjectEntry {
        let Self { name, directory, retention, properties, .. } = self.clone();
        ProjectEntry { name, directory, retention, properties }
    }

    /// Of a directory that is not registered.
    pub fn of(directory: &Path) -> Result<Self> {
        let directory = directory.canonicalize().cannot(|| format!("find {}", directory.display()))?;
        let own = || directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name: Project::read(&directory)?.name.unwrap_or_else(own), directory, ..Self::default() })
    }
}

pub struct Registry(PathBuf);

fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    match is_plain && (1..=200).contains(&name.len()) && !name.starts_with('.') {
        true => Ok(()),
        false => {
            Err(Error::invalid(format!("`{name}` cannot name a project")).help("use letters, digits, `_` and `-`"))
        }
    }
}

impl Registry {
    pub fn at(state: &Path) -> Self {
        Self(state.join("projects"))
    }

    fn read(&self, name: &str) -> Result<Option<Site>> {
        let path = self.0.join(name).join(SITE);
        if check_name(name).is_err() || !path.exists() {
            return Ok(None);
        }
        let action = || format!("read {}", path.display());
        let text = fs::read(&path).cannot(action)?;
        let Stored { format, site } = serde_json::from_slice::<Stored<serde_json::Value>>(&text).cannot(action)?;
        match format.unwrap_or(FORMAT) {
            FORMAT => serde_json::from_value(site).cannot(action),
            other => Err(Error::other_format(other, FORMAT).context(path.display())),
        }
    }

    pub fn all(&self) -> Result<Vec<Site>> {
        let mut names: Vec<_> = self.0.read_dir().into_iter().flatten().flatten().map(|own| own.file_name()).collect();
        names.sort();
        names.iter().filter_map(|name| self.read(&name.to_string_lossy()).transpose()).collect()
    }

    pub fn named(&self, name: &str) -> Result<Site> {
        if let Some(site) = self.read(name)? {
            return Ok(site);
        }
        let mut error = Error::unknown("project", name, self.all()?.iter().map(|site| &site.name));
        error.help.get_or_insert_with(|| "make it known with `tutti project add` or `tutti project deploy`".into());
        Err(error.because(Reason::NoProject))
    }

    /// By its name, or else its directory.
    pub fn find(&self, project: &str) -> Result<Site> {
        match self.named(project) {
            Err(_) if Path::new(project).join(Project::FILE).is_file() => Ok(self.of_directory(Path::new(project))?),
            named => named,
        }
    }

    pub fn of_directory(&self, directory: &Path) -> Result<Site> {
        let own = Site::of(directory)?;
        Ok(self.all()?.into_iter().find(|site| site.directory == own.directory).unwrap_or(own))
    }

    /// The project's own place here, and the lock that keeps others from changing it.
    fn hold(&self, name: &str) -> Result<(PathBuf, File)> {
        check_name(name)?;
        let place = self.0.join(name);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&place).and_then(|()| File::open(&place));
        let lock =
            made.and_then(|lock| lock.lock().map(|()| lock)).cannot(|| format!("write in {}", place.display()))?;
        Ok((place, lock))
    }

    fn store(&self, site: &Site) -> Result<()> {
        let path = self.0.join(&site.name).join(SITE);
        let write = || -> io::Result<()> {
            let draft = path.with_extension("draft");
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(&Stored { format: Some(FORMAT), site })?)?;
            file.sync_all().and_then(|()| fs::rename(draft, &path))
        };
        write().cannot(|| format!("write {}", path.display()))
    }

    pub fn change(&self, project: &str, change: impl FnOnce(&mut Site) -> Result<()>) -> Result<()> {
        let name = self.find(project)?.name;
        let _held = self.hold(&self.named(&name)?.name)?;
        let mut site = self.named(&name)?;
        change(&mut site).and_then(|()| self.store(&site))
    }

    pub fn create(&self, name: &str, directory: Option<PathBuf>) -> Result<Site> {
        let (place, _lock) = self.hold(name)?;
        let directory = directory.unwrap_or_else(|| place.join("files"));
        match self.read(name)? {
            Some(site) if directory.canonicalize().is_ok_and(|own| own == site.directory) => return Ok(site),
            Some(site) => {
                return Err(Error::invalid(format!("the project {name} is already in {}", site.directory.display()))
                    .help(format!("use another name, or first `tutti project remove {name}`")));
            }
            None => {}
        }
        let file = directory.join(Project::FILE);
        if !file.exists() {
            let made = fs::create_dir_all(&directory).and_then(|()| fs::write(&file, format!("project: '{name}'\n")));
            made.cannot(|| format!("write {}", file.display()))?;
        }
        let site = Site { name: name.to_owned(), ..Site::of(&directory)? };
        self.store(&site).map(|()| site)
    }

    /// Each deployment has a directory of its own, so a run never sees half of one. Earlier ones go if it `is_idle`.
    pub fn deploy(&self, bundle: &Bundle, is_idle: bool) -> Result<Site> {
        let (place, _lock) = self.hold(&bundle.name)?;
        let earlier = self.read(&bundle.name)?.unwrap_or_default();
        let directory = new_directory(&place, DEPLOYED)?;
        let deployed = bundle.unpack(&directory).and_then(|()| Site::of(&directory));
        let directory = deployed.inspect_err(|_| drop(fs::remove_dir_all(&directory)))?.directory;
        // A run that is being started may have found the one just before.
        let kept = [directory.clone(), earlier.directory.clone()];
        let site = Site { name: bundle.name.clone(), directory, work: Some(bundle.work.clone()), ..earlier };
        self.store(&site)?;
        if is_idle {
            remove_deployments(&place, &kept);
        }
        Ok(site)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let (place, _lock) = self.hold(&self.named(name)?.name)?;
        fs::remove_file(place.join(SITE)).cannot(|| format!("remove the project {name}"))?;
        remove_deployments(&place, &[]);
        // What is left is the user's own work.
        if fs::remove_dir(&place).is_err() {
            let aside = new_directory(&self.0, &format!(".removed-{name}-"))?;
            fs::rename(&place, aside).cannot(|| format!("put {} aside", place.display()))?;
        }
        Ok(())
    }
}

fn new_directory(parent: &Path, prefix: &str) -> Result<PathBuf> {
    let made = tempfile::Builder::new().prefix(prefix).tempdir_in(parent);
    made.map(tempfile::TempDir::keep).cannot(|| format!("write in {}", parent.display()))
}

fn remove_deployments(place: &Path, kept: &[PathBuf]) {
    for entry in place.read_dir().into_iter().flatten().flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        if name.to_string_lossy().starts_with(DEPLOYED) && !kept.iter().any(|kept| kept.ends_with(&name)) {
            let _ = fs::remove_dir_all(path);
        }
    }
}
