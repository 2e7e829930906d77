//! Looking at the start of an inherited pipe while planning. What was taken from it goes to its reader with the score.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;

use tutti_record::{Error, IoContext, Result};

use crate::lock::held;
use crate::{Source, path};

const MAX_TAKEN_BYTES: u64 = 8 << 20;

/// A job may be planned more than once, and each plan must see the same bytes.
static TAKEN: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());

pub(crate) fn look_at(source: &Source, bytes: Range<u64>) -> Result<Vec<u8>> {
    // A named pipe's writer would see its reader leave, between the plan and the run.
    let Some(pipe) = path::inherited(&source.path).filter(|_| bytes.end <= MAX_TAKEN_BYTES) else {
        let message = format!("{} is a pipe, and cannot be read ahead far enough to find its columns", source.name);
        return Err(Error::failed(message).help("declare `columns`"));
    };
    let mut all = held(&TAKEN);
    let taken = all.entry(source.path.clone()).or_default();
    let lacking = bytes.end.saturating_sub(taken.len() as u64);
    pipe.and_then(|pipe| pipe.take(lacking).read_to_end(taken)).cannot(|| format!("read {}", source.name))?;
    Ok(taken[taken.len().min(bytes.start as usize)..taken.len().min(bytes.end as usize)].to_vec())
}

impl Source {
    /// Notes what planning has taken from a pipe.
    pub fn keep_taken(&mut self) {
        if let Some(taken) = held(&TAKEN).get(&self.path) {
            self.taken.clone_from(taken);
        }
    }
}
