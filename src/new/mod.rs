//! `tutti new`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use tutti_record::{Error, IoContext, Result};
use tutti_score::Project;

use crate::{Failure, terminal};

/// The one file that a directory may have already, as a new repository does. It is then left as it is.
const GITIGNORE: &str = ".gitignore";

const TEMPLATE: [(&str, &str); 7] = [
    ("jobs/totals.yaml", include_str!("template/jobs/totals.yaml")),
    ("data/orders.csv", include_str!("../../examples/late_orders/data/orders.csv")),
    ("data/customers.csv", include_str!("../../examples/late_orders/data/customers.csv")),
    ("tests/totals.test.yaml", include_str!("template/tests/totals.test.yaml")),
    ("tests/totals/orders.csv", include_str!("template/tests/totals/orders.csv")),
    ("tests/totals/report.csv", include_str!("template/tests/totals/report.csv")),
    (GITIGNORE, "/out\n"),
];

#[derive(Args)]
pub struct New {
    /// The project's directory, which also names it. It may exist, but no file in it is replaced
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl New {
    pub fn execute(&self) -> Result<(), Failure> {
        let name = project_name(&self.directory);
        let mut files = vec![
            (Project::FILE, format!("project: {name}\nignore: [data, out] # neither searched for jobs nor deployed\n")),
            (".schemas/job.schema.json", format!("{:#}\n", tutti_score::job_schema())),
            (".schemas/sequence.schema.json", format!("{:#}\n", tutti_score::sequence::schema())),
        ];
        files.extend(TEMPLATE.map(|(file, text)| (file, text.to_owned())));
        files.retain(|(file, _)| *file != GITIGNORE || !self.directory.join(file).exists());
        files.iter().try_for_each(|(file, _)| check_is_free(&self.directory.join(file)))?;
        files.iter().try_for_each(|(file, text)| create(&self.directory.join(file), text))?;

        let path = self.directory.to_string_lossy();
        let path = if path.starts_with('-') { format!("./{path}").into() } else { path };
        let quoted = terminal::harmless(&shlex::try_quote(&path).map_err(Error::internal)?);
        let enter = if self.directory == Path::new(".") { String::new() } else { format!("  cd {quoted}\n") };
        terminal::print(format!(
            "Made the project `{name}`. Next:\n\n{enter}  \
             tutti run totals    # runs jobs/totals.yaml, which writes out/totals.csv\n  \
             tutti test          # compares its rows with the expected ones\n"
        ))
    }
}

/// The directory's name, with `_` for whatever cannot be in a project's.
fn project_name(directory: &Path) -> String {
    let directory = directory.canonicalize().unwrap_or_else(|_| directory.to_owned());
    let name = directory.file_name().map_or("project".into(), |name| name.to_string_lossy());
    let plain = |(at, c): (usize, char)| if c.is_alphanumeric() || (c == '-' && at > 0) { c } else { '_' };
    name.chars().take(50).enumerate().map(plain).collect()
}

fn check_is_free(path: &Path) -> Result<()> {
    let problem = match path.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        Err(cause) => format!("cannot make {}: {cause}", path.display()),
        Ok(_) => format!("{} already exists", path.display()),
    };
    Err(Error::invalid(problem).help("nothing was written; name a new directory"))
}

fn create(path: &Path, text: &str) -> Result<()> {
    let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(path));
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
    written
        .cannot(|| format!("make {}", path.display()))
        .map_err(|error| error.help("name a directory that you can write"))
}
