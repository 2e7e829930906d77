//! The options of every command that asks about runs or projects.

use std::time::Duration;

use clap::Args;
use serde::Serialize;
use tutti_conductor::launch::Access;
use tutti_conductor::operations::Operations;
use tutti_record::Result;

use crate::{Failure, terminal};

#[derive(Args)]
pub struct Asking {
    /// Ask the conductor at HOST[:PORT], rather than this user's own history
    #[arg(long, value_name = "URL", env = "TUTTI_CONDUCTOR", global = true)]
    pub conductor: Option<String>,
    /// Print JSON, an object on each line
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    access: Access,
    #[arg(skip)]
    pub reconnect: Duration,
}

impl Asking {
    pub fn is_local(&self) -> bool {
        self.conductor.as_deref().is_none_or(str::is_empty)
    }

    pub fn operations(&self) -> Result<Operations> {
        self.access.operations(self.conductor.as_deref().filter(|_| !self.is_local()), self.reconnect)
    }

    pub fn print<T: Serialize>(&self, answer: &T, as_text: impl FnOnce(&T) -> String) -> Result<(), Failure> {
        terminal::print(if self.json { format!("{}\n", serde_json::json!(answer)) } else { as_text(answer) })
    }

    pub fn print_all<T: Serialize>(&self, all: &[T], as_text: impl FnOnce(&[T]) -> String) -> Result<(), Failure> {
        let line = |one: &T| format!("{}\n", serde_json::json!(one));
        terminal::print(if self.json { all.iter().map(line).collect() } else { as_text(all) })
    }
}
