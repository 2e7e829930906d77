//! Whole-product tests that a data file cannot express.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod access;
mod cluster;
mod command_line;
mod commands;
mod commit;
mod compat;
mod compose;
mod console;
mod containers;
mod data_sets;
mod databases;
mod debugging;
mod documentation;
mod drawing;
mod exports;
mod expressions;
mod files;
mod flows;
mod formats;
mod grouping;
mod history;
mod installing;
mod job_tests;
mod lineage;
mod linkage;
mod mainframe;
mod manual;
mod matching;
mod measures;
mod migration;
mod mistakes;
mod monitoring;
mod osh;
mod placement;
mod prerequisites;
mod processes;
mod profiles;
mod projects;
mod random_data;
mod recovery;
mod sandbox;
mod secrets;
mod sequences;
mod services;
mod standardizing;
mod stored_formats;
mod traces;

use rustix::fs::{CWD, Mode, mkfifoat};
use sandbox::{Ended, Sandbox, eventually};

impl Sandbox {
    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn report(&self) -> serde_json::Value {
        serde_json::from_str(&self.read("report.json")).unwrap()
    }

    fn pipe(&self, name: &str) -> std::path::PathBuf {
        mkfifoat(CWD, self.path(name), Mode::RUSR | Mode::WUSR).unwrap();
        self.path(name)
    }

    /// The name of the file that a run is staging for `target`, once it has something in it.
    fn wait_for_staged(&self, target: &str) -> String {
        let is_staged = |name: &String| name.starts_with(&format!(".{target}.tutti-")) && !name.ends_with("-lock");
        let has_bytes = |name: &String| self.path(name).metadata().is_ok_and(|file| file.len() > 0);
        eventually("a target to be staged", || self.files().into_iter().filter(is_staged).find(has_bytes))
    }
}

impl Ended {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn failed_with(self, message: &str) -> Self {
        assert!(self.status == Some(1) && self.stderr.contains(message), "status {:?}\n{}", self.status, self.stderr);
        self
    }
}
