//! The files and variables that a job is loaded from.
//!
//! Loading reads them only through this module, so that a client can record them and a conductor on another host can
//! load the very same job.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use crate::text::without_mark;
use crate::{Error, IoContext, Result};

/// The most that can be recorded for one job.
pub const MAX_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Inputs {
    pub files: HashMap<String, Arc<[u8]>>,
    pub variables: HashMap<String, String>,
}

enum Mode {
    Live,
    Recording(Inputs),
    Replaying(Inputs),
}

thread_local! {
    static MODE: RefCell<Mode> = const { RefCell::new(Mode::Live) };
}

pub trait Input: Read + Seek + Send {}

impl<T: Read + Seek + Send> Input for T {}

pub fn open(path: &Path) -> io::Result<Box<dyn Input>> {
    let name = path.to_string_lossy().into_owned();
    MODE.with_borrow_mut(|mode| {
        let inputs = match mode {
            Mode::Live => return Ok(Box::new(File::open(path)?) as Box<dyn Input>),
            Mode::Recording(inputs) if !inputs.files.contains_key(&name) => {
                let room = MAX_BYTES - inputs.files.values().map(|bytes| bytes.len()).sum::<usize>();
                let mut bytes = Vec::new();
                if File::open(path)?.take(room as u64 + 1).read_to_end(&mut bytes)? > room {
                    return Err(io::Error::other(format!("a conductor takes up to {} MiB for a job", MAX_BYTES >> 20)));
                }
                inputs.files.insert(name.clone(), bytes.into());
                inputs
            }
            Mode::Recording(inputs) | Mode::Replaying(inputs) => inputs,
        };
        Ok(Box::new(Cursor::new(inputs.files.get(&name).ok_or(ErrorKind::NotFound)?.clone())))
    })
}

/// All of a text file that was `opened` from `path`, and may have up to `limit` bytes.
pub fn read_text(opened: io::Result<impl Read>, path: &Path, limit: usize) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read = opened.and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    if read.cannot(|| format!("read {name}"))? > limit {
        return Err(Error::invalid(format!("{name} is larger than the limit of {} MiB", limit >> 20)));
    }
    let text = std::str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        Error::invalid(format!("{name}, line {line}: this is not UTF-8 text")).help("save the file as UTF-8")
    })?;
    Ok(without_mark(text).to_owned())
}

/// An environment variable.
pub fn variable(name: &str) -> Option<String> {
    MODE.with_borrow_mut(|mode| match mode {
        Mode::Live => std::env::var(name).ok(),
        Mode::Recording(inputs) => {
            std::env::var(name).ok().inspect(|value| drop(inputs.variables.insert(name.to_owned(), value.clone())))
        }
        Mode::Replaying(inputs) => inputs.variables.get(name).cloned(),
    })
}

/// An environment variable that is set to something. It belongs to this host, not to a job, so it is never recorded.
pub fn setting(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Also returns what `load` read.
pub fn record<T>(load: impl FnOnce() -> T) -> (T, Inputs) {
    MODE.set(Mode::Recording(Inputs::default()));
    let loaded = load();
    let (Mode::Recording(inputs) | Mode::Replaying(inputs)) = MODE.replace(Mode::Live) else {
        return (loaded, Inputs::default());
    };
    (loaded, inputs)
}

/// Lets `load` see `inputs`, and nothing else.
pub fn replay<T>(inputs: Inputs, load: impl FnOnce() -> T) -> T {
    MODE.set(Mode::Replaying(inputs));
    let loaded = load();
    MODE.set(Mode::Live);
    loaded
}
