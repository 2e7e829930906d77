//! DataStage's numbers: those of a job's status, and those that a command ends with.

use std::io::Write;
use std::process::ExitCode;

use tutti_conductor::history::Summary;
use tutti_conductor::sequence::{status_code, status_words};
use tutti_project::Description;
use tutti_record::{Error, ErrorKind, Reason};

use crate::terminal;

/// A number, as `-jobinfo` names it and as `-report` does.
#[derive(Clone, Copy, PartialEq)]
pub struct Status(pub u8, pub &'static str, pub &'static str);

impl Status {
    pub const NOT_COMPILED: Self = Self(98, "NOT COMPILED", "Not compiled");
    pub const NOT_RUNNING: Self = Self(99, "NOT RUNNING", "Not running");

    /// Of a job that has never run.
    pub fn of_idle(job: &Description) -> Self {
        if job.blockers.is_empty() { Self::NOT_RUNNING } else { Self::NOT_COMPILED }
    }

    pub fn of(run: &Summary) -> Self {
        let code = status_code(run);
        let name = match code {
            0 => "RUNNING",
            1 => "RUN OK",
            2 => "RUN with WARNINGS",
            4 => "QUEUED",
            11 => "VALIDATED OK",
            12 => "VALIDATE with WARNINGS",
            13 => "VALIDATION FAILED",
            21 => "RESET",
            96 => "CRASHED",
            97 => "STOPPED",
            _ => "RUN FAILED",
        };
        Self(code, name, status_words(code))
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} ({})", self.1, self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Code(i32, &'static str);

impl Code {
    pub const BAD_STATE: Self = Self(-2, "DSJE_BADSTATE");
    pub const BAD_PARAMETER: Self = Self(-3, "DSJE_BADPARAM");
    pub const BAD_VALUE: Self = Self(-4, "DSJE_BADVALUE");
    pub const BAD_STAGE: Self = Self(-7, "DSJE_BADSTAGE");
    pub const BAD_LINK: Self = Self(-9, "DSJE_BADLINK");
    pub const OTHER: Self = Self(-99, "DSJE_REPERROR");
    pub const BAD_PROJECT: Self = Self(-1002, "DSJE_BADPROJECT");
    pub const NO_JOB: Self = Self(-1004, "DSJE_OPENFAIL");
    pub const NOT_AVAILABLE: Self = Self(-1007, "DSJE_NOT_AVAILABLE");
    pub const USAGE: Self = Self(-9999, "DSJE_DSJOB_ERROR");
    pub const BAD_CREDENTIAL: Self = Self(80011, "DSJE_BAD_CREDENTIAL");

    pub fn because(self, why: impl std::fmt::Display) -> Refused {
        Refused { code: self, lines: vec![terminal::harmless(&why.to_string())] }
    }
}

pub struct Refused {
    pub code: Code,
    /// DataStage's own words come first, and then the cause.
    pub lines: Vec<String>,
}

pub type Done<T = ()> = Result<T, Refused>;

impl Refused {
    pub fn after(mut self, line: impl Into<String>) -> Self {
        self.lines.insert(0, line.into());
        self
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        let because = |code: Code| code.because(error.one_line());
        match error.reason {
            Some(Reason::NoProject) => because(Code::BAD_PROJECT).after("ERROR: Failed to open project"),
            Some(Reason::NoJob) => because(Code::NO_JOB).after("ERROR: Failed to open job"),
            Some(Reason::NoParameter(_)) => because(Code::BAD_PARAMETER),
            Some(Reason::BadValue(_)) => because(Code::BAD_VALUE),
            Some(Reason::Running | Reason::NeedsReset) => because(Code::BAD_STATE),
            Some(Reason::NoRun) => because(Code::NOT_AVAILABLE),
            // A job with a mistake in it is one that is not compiled.
            _ if error.kind == ErrorKind::Invalid && error.place.is_some() => because(Code::BAD_STATE),
            _ => because(Code::OTHER),
        }
    }
}

/// The true number goes to standard error, and one that an exit status cannot hold exits as 255.
pub fn end(done: Done<i32>) -> ExitCode {
    let (number, text) = match done {
        Ok(number) => (number, format!("Status code = {number}\n")),
        Err(Refused { code: Code(number, token), lines }) => {
            (number, format!("{}\nStatus code = {number} {token}\n", tutti_record::secrets::mask(&lines.join("\n"))))
        }
    };
    let _ = std::io::stderr().write_all(text.as_bytes());
    u8::try_from(number).unwrap_or(u8::MAX).into()
}
