//! Whole-product tests that a data file cannot express.

#![allow(clippy::unwrap_used, clippy::panic)]

mod documentation;
mod sandbox;

use sandbox::{Ended, Sandbox};

impl Sandbox {
    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }
}

impl Ended {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }
}
