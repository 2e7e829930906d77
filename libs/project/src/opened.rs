//! The exports that were opened last. Opening one reads all of it, and describing a project asks for each many times.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tutti_datastage::Export;
use tutti_record::Result;

/// An archive keeps its file open. Libraries are not counted, since every job has them all open anyway.
const MOST: usize = 8;

/// Its clones share what it holds.
#[derive(Clone, Default)]
pub struct Opened(Rc<RefCell<HashMap<PathBuf, Rc<Export>>>>);

impl Opened {
    pub fn open(&self, path: &Path) -> Result<Rc<Export>> {
        let mut all = self.0.borrow_mut();
        if let Some(export) = all.get(path) {
            return Ok(export.clone());
        }
        let export = Rc::new(Export::open(path)?);
        if !is_library(&export) && all.values().filter(|own| !is_library(own)).count() >= MOST {
            all.retain(|_, own| is_library(own));
        }
        all.insert(path.to_owned(), export.clone());
        Ok(export)
    }
}

/// It has parameter sets or shared containers.
pub fn is_library(export: &Export) -> bool {
    !export.containers.is_empty() || !export.parameter_sets.is_empty()
}
