//! What a path really names.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

/// The absolute path with every symbolic link followed, even a last one that dangles.
///
/// `/dev/stdout` and its like become `/proc/self/fd/N`, a descriptor that the players inherit.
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
        if directory == Path::new(&format!("/proc/{}/fd", std::process::id())) {
            return inheritable(&path);
        }
        if is_descriptor(&path) || !path.is_symlink() {
            return Ok(path);
        }
        path = directory.join(fs::read_link(&path)?);
    }
    Err(rustix::io::Errno::LOOP.into())
}

const OWN_DESCRIPTORS: &str = "/proc/self/fd";

fn number_of(descriptor: &Path) -> io::Result<RawFd> {
    descriptor.symlink_metadata()?;
    descriptor.file_name().and_then(|name| name.to_str()?.parse().ok()).ok_or(ErrorKind::NotFound.into())
}

/// A player's standard streams are not the command's, so those go to it as copies under other numbers.
fn inheritable(descriptor: &Path) -> io::Result<PathBuf> {
    static COPIES: [OnceLock<OwnedFd>; 3] = [const { OnceLock::new() }; 3];
    let mut number = number_of(descriptor)?;
    if let Some(copy) = COPIES.get(number as usize) {
        let new = match number {
            0 => rustix::io::dup(io::stdin()),
            1 => rustix::io::dup(io::stdout()),
            _ => rustix::io::dup(io::stderr()),
        }?;
        number = copy.get_or_init(|| new).as_raw_fd();
    }
    Ok(Path::new(OWN_DESCRIPTORS).join(number.to_string()))
}

/// The inherited descriptor that a resolved path names, if any. Opening the path would give one with its own offset,
/// and would fail for a socket.
pub(crate) fn inherited(path: &Path) -> Option<io::Result<fs::File>> {
    let copy = |number| {
        // SAFETY: `number_of` has just seen that the descriptor is open. It was inherited or is in `COPIES`, so nothing
        // closes it, and it is borrowed only to be duplicated.
        unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned().map(fs::File::from)
    };
    (path.parent() == Some(Path::new(OWN_DESCRIPTORS))).then(|| number_of(path).and_then(copy))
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

/// The file that holds what a run will commit to `target`.
pub(crate) fn staged(target: &Path, run: &str) -> PathBuf {
    beside(target, &format!("tutti-{run}"))
}
