//! DataStage's commands, as adapters over Tutti's own. The name that the program is called by chooses one.

mod dsadmin;
mod dscc;
mod dsjob;
mod dssearch;
pub mod install;
mod orchadmin;
mod osh;
mod session;
mod status;
mod words;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use tutti_record::{Error, Result};
use tutti_score::SourceFile;

use crate::{Failure, exit_code};

type Main = fn(&[String]) -> ExitCode;

const HELPERS: [&str; 4] = ["errand", "conduct", "section-leader", "player"];
const COMMANDS: &[(&str, Main)] = &[
    ("dsjob", |arguments| session::main("dsjob", dsjob::VERBS, arguments)),
    ("dsadmin", |arguments| session::main("dsadmin", dsadmin::VERBS, arguments)),
    ("dssearch", |arguments| session::main("dssearch", dssearch::VERBS, arguments)),
    ("dscc", dscc::dscc),
    ("orchadmin", |arguments| one_or_zero(orchadmin::orchadmin(arguments))),
    ("dsrecords", |arguments| one_or_zero(orchadmin::dsrecords(arguments))),
    ("osh", |arguments| one_or_zero(osh::osh(arguments))),
];

/// `None` unless the program was called by one of DataStage's names.
pub fn main(arguments: &[OsString]) -> Option<ExitCode> {
    let (program, arguments) = arguments.split_first()?;
    // A copy of the program under such a name starts its own helpers by that name too.
    if arguments.first().is_some_and(|first| HELPERS.iter().any(|helper| first == *helper)) {
        return None;
    }
    let (_, main) =
        COMMANDS.iter().find(|(name, _)| Path::new(&program).file_stem().is_some_and(|own| own == *name))?;
    Some(match arguments.iter().cloned().map(OsString::into_string).collect::<Result<Vec<_>, _>>() {
        Ok(arguments) => main(&arguments),
        Err(_) => {
            crate::terminal::note("an argument is not UTF-8 text");
            u8::MAX.into()
        }
    })
}

fn one_or_zero(result: Result<(), Failure>) -> ExitCode {
    exit_code(result.map_err(|_| Failure::FAILED))
}

/// The `name=value` lines of a file, in order. Blank lines and those that start with `#` are passed over. A value
/// keeps its blanks, which may be a delimiter or a pad, unless the name is padded too.
fn assignments(path: &Path) -> Result<Vec<(String, String)>> {
    let source = SourceFile::read(path)?;
    let lines = source
        .text
        .lines()
        .flat_map(|line| line.split('\r'))
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty() && !line.trim().starts_with('#'));
    let assignment = |(line, number): (&str, usize)| {
        let problem = || Error::invalid(format!("{}, line {number}: write it as name=value", source.name));
        let (name, value) = line.split_once('=').ok_or_else(problem)?;
        Ok((name.trim().to_owned(), if name.trim() == name { value } else { value.trim() }.to_owned()))
    };
    lines.map(assignment).collect()
}
