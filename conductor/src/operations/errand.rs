//! Whatever needs a job to be loaded is done by a process of its own, `tutti errand`.
//!
//! So an office never holds a job's secrets, and a bad export cannot harm it. The two talk over the process's standard
//! input, a socket, since a command line can be seen by others.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tutti_project::Site;
use tutti_record::{Error, IoContext, Result, secrets};
use tutti_score::SourceFile;

use super::Start;
use crate::history::{NewRun, json, parsed};

#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// Gives `Vec<JobEntry>`.
    Jobs(Site),
    /// Gives a `Result<Description>` for each job.
    Describe(Site, Vec<String>),
    /// Gives `Vec<VariableEntry>`.
    Variables(Site),
    /// Gives the run's number, and then conducts it.
    Run { start: Start, user: String },
    /// Gives what is `Prepared`. The job is loaded from `recorded` files if there are any.
    Prepare { start: Start, state: PathBuf, recorded: Vec<SourceFile> },
    /// Gives the console's `Columns`, of a job that is loaded in the same way.
    Columns { start: Start, state: PathBuf, recorded: Vec<SourceFile> },
}

/// A run that a conductor can queue.
#[derive(Serialize, Deserialize)]
pub struct Prepared {
    pub record: NewRun,
    /// For the process that will conduct it. It may hold secrets.
    pub launch: String,
    pub memory: Option<u64>,
}

impl Errand {
    pub(crate) fn send<T: DeserializeOwned>(&self) -> Result<T> {
        let exchange = || {
            let (mut ours, theirs) = UnixStream::pair()?;
            let mut command = Command::new(tutti_proto::own_program());
            command.arg("errand").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
            let (mut child, mut answer) = (command.spawn()?, String::new());
            drop(command);
            std::thread::Builder::new().spawn(move || child.wait())?;
            ours.write_all((serde_json::to_string(self)? + "\n").as_bytes())?;
            // Otherwise a job that looks at the header of its standard input would wait for ever.
            ours.shutdown(std::net::Shutdown::Write)?;
            BufReader::new(ours).read_line(&mut answer).map(|_| answer)
        };
        match exchange().cannot(|| "start a process to load the job")? {
            answer if answer.ends_with('\n') => parsed(&answer)?,
            _ => Err(Error::failed("the process that was loading the job died")),
        }
    }

    /// From here on the process is out of reach of its caller's terminal.
    pub fn receive() -> Result<(Self, Caller)> {
        let _ = rustix::process::setsid();
        let mut errand = String::new();
        let socket =
            std::io::stdin().read_line(&mut errand).and_then(|_| std::io::stdin().as_fd().try_clone_to_owned());
        Ok((parsed(&errand)?, Caller(socket.cannot(|| "read the errand")?.into())))
    }
}

pub struct Caller(UnixStream);

impl Caller {
    pub fn answer(&mut self, mut answer: Result<impl Serialize>) {
        if let Err(error) = &mut answer {
            secrets::mask_error(error);
        }
        // A run goes on whether or not its caller is still there.
        let _ = self.0.write_all((json(&answer) + "\n").as_bytes());
    }
}
