//! Whoever has asked for a job to be loaded.

use std::path::Path;

use tutti_record::{Error, Result};
use tutti_score::SourceFile;

/// Hears what is to be said outside a run's log, and keeps the texts that errors may point into.
#[allow(unused_variables)]
pub trait Listener {
    /// It replaces any earlier text of its name.
    fn keep(&mut self, source: &SourceFile) {}
    fn note(&mut self, line: &str) {}
    fn warn(&mut self, message: &str) {}
    /// Warnings that point into the texts.
    fn warn_of(&mut self, warnings: &[Error]) {}

    fn read(&mut self, path: &Path) -> Result<SourceFile> {
        SourceFile::read(path).inspect(|source| self.keep(source))
    }
}

pub struct Nobody;

impl Listener for Nobody {}
