//! A project's files on their way to a conductor.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use base64_simd::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use tutti_record::{Error, IoContext, Result};
use tutti_score::Project;

use crate::Site;

const MAX_BYTES: u64 = 128 << 20;

#[derive(Serialize, Deserialize)]
pub struct Bundle {
    pub name: String,
    pub work: PathBuf,
    files: Vec<Packed>,
}

#[derive(Serialize, Deserialize)]
struct Packed {
    path: PathBuf,
    is_program: bool,
    base64: String,
}

impl Bundle {
    pub fn of(directory: &Path, name: Option<&str>, work: Option<&Path>) -> Result<Self> {
        let Site { name: own, directory, .. } = Site::of(directory)?;
        let paths = Project::read(&directory)?.files(&mut Err)?;
        let size = |path: &PathBuf| path.metadata().map_or(0, |file| file.len());
        let largest = paths.iter().max_by_key(|path| size(path));
        if let Some(largest) = largest.filter(|_| paths.iter().map(size).sum::<u64>() > MAX_BYTES) {
            let (limit, largest) = (MAX_BYTES >> 20, largest.display());
            return Err(Error::invalid(format!("the project is over {limit} MiB; its largest file is {largest}"))
                .help(format!("name its data under `ignore` in {}", Project::FILE)));
        }
        let pack = |path: &PathBuf| {
            let read = fs::read(path).and_then(|bytes| Ok((bytes, path.metadata()?.permissions().mode())));
            let (bytes, mode) = read.cannot(|| format!("read {}", path.display()))?;
            let path = path.strip_prefix(&directory).unwrap_or(path).to_string_lossy().into_owned().into();
            Ok(Packed { path, is_program: mode & 0o100 != 0, base64: BASE64.encode_to_string(bytes) })
        };
        let files = paths.iter().map(pack).collect::<Result<_>>()?;
        let work = std::path::absolute(work.unwrap_or(&directory)).cannot(|| "find the current directory")?;
        Ok(Self { name: name.map_or(own, str::to_owned), work, files })
    }

    pub fn unpack(&self, directory: &Path) -> Result<()> {
        for Packed { path, is_program, base64 } in &self.files {
            if !path.components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(Error::invalid(format!("{} is outside the project", path.display())));
            }
            let (bytes, path) = (BASE64.decode_to_vec(base64).map_err(Error::internal)?, directory.join(path));
            let write = || {
                fs::create_dir_all(path.parent().unwrap_or(directory))?;
                let mode = if *is_program { 0o700 } else { 0o600 };
                File::options().write(true).create_new(true).mode(mode).open(&path)?.write_all(&bytes)
            };
            write().cannot(|| format!("write {}", path.display()))?;
        }
        let synced = File::open(directory).and_then(|directory| Ok(rustix::fs::syncfs(directory)?));
        synced.cannot(|| format!("write {}", directory.display()))
    }
}
