//! Where a parameter's value comes from when it is not on the command line, which others can see.

use std::path::Path;

use indexmap::IndexMap;
use tutti_record::{ErrorKind, Result, Text, inputs};

use crate::{Origin, Project};

const MAX_VALUE_BYTES: usize = 1 << 20;

/// A file's text, without the line end that an editor or `echo` adds.
pub fn value_in_file(path: &Path) -> Result<String> {
    let text = inputs::read_text(inputs::open(path), path, MAX_VALUE_BYTES);
    Ok(text.map_err(|error| error.with_kind(ErrorKind::Invalid))?.trim_end_matches(['\r', '\n']).to_owned())
}

/// A file that cannot be opened counts, so that reading it says why.
pub(crate) fn exists(path: &Path) -> bool {
    inputs::open(path).err().is_none_or(|error| error.kind() != std::io::ErrorKind::NotFound)
}

pub(crate) fn from_environment(variable: &str) -> Option<(String, Origin)> {
    inputs::variable(variable).map(|value| (value, Origin::Environment(variable.to_owned())))
}

/// The first there is of the variable that the job names, in the project or the environment, and the file that it names.
pub(crate) fn supplied(
    project: Option<&Project>,
    variable: Option<&Text>,
    file: Option<&Text>,
) -> Result<Option<(String, Origin)>> {
    let of_project = |name: &Text| {
        let variable = project?.variables.get(name.as_str())?;
        Some((variable.value.clone()?, Origin::Project(name.text.clone())))
    };
    let set = variable.and_then(|name| of_project(name).or_else(|| from_environment(name)));
    match file.filter(|file| set.is_none() && exists(Path::new(file.as_str()))) {
        Some(file) => {
            let value = value_in_file(Path::new(file.as_str())).map_err(|error| error.at(file.place.clone()))?;
            Ok(Some((value, Origin::File(file.text.clone()))))
        }
        None => Ok(set),
    }
}

/// How to give a parameter the value that it lacks.
pub(crate) fn advice(name: &str, is_secret: bool, variable: Option<&Text>, file: Option<&Text>) -> String {
    let mut ways = Vec::new();
    ways.extend(variable.map(|variable| format!("the variable {variable}")));
    ways.extend(file.map(|file| format!("the file {file}")));
    ways.push(match is_secret {
        true => format!("`--param-file {name}=FILE` or the variable TUTTI_PARAM_{name}"),
        false => format!("`-p {name}=VALUE`"),
    });
    format!("give it one with {}", ways.join(", or "))
}

/// Those of a run's variables that its processes get. DataStage's own are read from the job.
pub fn for_environment(variables: &IndexMap<String, String>) -> impl Iterator<Item = (String, String)> {
    let is_wanted = |name: &str| !name.is_empty() && !name.starts_with("APT_") && !name.starts_with("TUTTI_");
    let can_be_set =
        |name: &str, value: &str| !name.contains(['=', '\0']) && !value.is_empty() && !value.contains('\0');
    variables.clone().into_iter().filter(move |(name, value)| is_wanted(name) && can_be_set(name, value))
}
