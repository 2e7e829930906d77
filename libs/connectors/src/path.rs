//! What a path really names.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

/// The absolute path with every symbolic link followed, even a last one that dangles.
///
/// `/dev/stdout` and its like stop at `/proc/PID/fd/N`, which names this process's descriptor to any other.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return fs::canonicalize(path) };
        let directory = match fs::canonicalize(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => resolve(directory)?,
            directory => directory?,
        };
        path = directory.join(name);
        if is_descriptor(&path) || !path.is_symlink() {
            return Ok(path);
        }
        path = directory.join(fs::read_link(&path)?);
    }
    Err(rustix::io::Errno::LOOP.into())
}

pub(crate) fn is_descriptor(path: &Path) -> bool {
    let parts: Vec<_> = path.components().map(Component::as_os_str).collect();
    matches!(parts[..], [_, proc, _, fd, _] if proc == "proc" && fd == "fd")
}

/// A hidden file beside `path`. Long names are cut, and told apart by a hash.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    const KEPT_BYTES: usize = 160;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.len() <= KEPT_BYTES {
        return path.with_file_name(format!(".{name}.{suffix}"));
    }
    let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes());
    path.with_file_name(format!(".{}{hash:x}.{suffix}", &name[..name.floor_char_boundary(KEPT_BYTES)]))
}

/// Makes a file's name survive a power cut.
pub(crate) fn sync_name(path: &Path) -> io::Result<()> {
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}
