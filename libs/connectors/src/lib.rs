//! The world outside a job: finding sources, and locking, staging and committing targets.

mod advice;
mod catalogue;
mod command;
mod commit;
mod compression;
mod content;
pub mod data_set;
pub mod database;
pub mod hosts;
mod key_state;
mod lock;
mod object;
pub mod offline;
mod path;
mod pattern;
mod pipe;
mod source;
mod staged;
mod target;

pub use advice::advice_for_missing;
pub use catalogue::{Catalogue, Inquiry, LocalCatalogue};
pub use command::{Captured, Process, Script};
pub use commit::{Action, Commit, Recovered, Turn};
pub use compression::{Compression, Packer, Unpacking};
pub use content::Content;
pub use data_set::DataSet;
pub use hosts::{Hosts, StoredSet};
pub use key_state::KeyState;
pub use lock::Lock;
pub use object::Upload;
pub use source::{Source, Stamp};
pub use staged::{Extent, PAGE, Sequencer, StagedWriter};
pub use target::{Target, WriteMode};
