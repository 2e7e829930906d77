//! An operator's share of the run's memory, fixed by the planner.

use bytesize::ByteSize;

use crate::{Error, Result};

#[derive(Debug)]
pub struct Budget {
    limit: usize,
    used: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Takes `bytes` if they are left. A refusal means "spill".
    pub fn try_reserve(&mut self, bytes: usize) -> bool {
        let fits = self.used.saturating_add(bytes) <= self.limit;
        if fits {
            self.used += bytes;
        }
        fits
    }

    /// Takes `bytes` for `what`, which cannot spill.
    pub fn reserve(&mut self, bytes: usize, what: &str) -> Result<()> {
        if self.try_reserve(bytes) {
            return Ok(());
        }
        let share = ByteSize(self.limit as u64);
        Err(Error::failed(format!("{what} outgrew this stage's share of memory, {share} on each node"))
            .help("give the run more with `--memory`"))
    }

    pub fn release(&mut self, bytes: usize) {
        self.used = self.used.saturating_sub(bytes);
    }

    pub fn release_all(&mut self) {
        self.used = 0;
    }
}
