//! What a job needs from outside its own design.

use std::collections::HashMap;
use std::path::Path;

use tutti_record::text::without_mark;
use tutti_record::{Error, ErrorKind, Result};

use crate::design::{Parameter, ParameterKind};
use crate::{Entry, Export};

const MAX_SETTINGS_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct ParameterSet {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Each value file's name, and its value for each parameter.
    pub value_files: Vec<(String, Vec<(String, String)>)>,
}

#[derive(Clone, Default)]
pub struct Project {
    pub containers: HashMap<String, Entry>,
    pub parameter_sets: HashMap<String, ParameterSet>,
    /// The project's environment variables, named without the `$`.
    pub variables: HashMap<String, Parameter>,
}

impl Project {
    /// Takes an export's shared containers and parameter sets. They replace any of the same names.
    pub fn add(&mut self, export: &Export) {
        self.containers.extend(export.containers.iter().map(|entry| (entry.name.clone(), entry.clone())));
        self.parameter_sets.extend(export.parameter_sets.iter().map(|set| (set.name.clone(), set.clone())));
    }

    /// Takes the environment variables of a `DSParams` file. A definition is `NAME\category\jobs\type\default\...`, and a
    /// value is `"NAME"\1\"value"`.
    pub fn read_settings(&mut self, path: &Path) -> Result<()> {
        crate::read::refuse_utf16(path)
            .and_then(|()| crate::read::refuse_bare_returns(path))
            .map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        let bytes =
            crate::read::first_bytes(path, MAX_SETTINGS_BYTES).map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        let text = crate::read::dsx::decode(&bytes, encoding_rs::WINDOWS_1252).unwrap_or_default();
        let invalid = |message: &str| Error::invalid(format!("{}{message}", path.display()));
        if bytes.len() as u64 == MAX_SETTINGS_BYTES || !text.contains("[EnvVar") {
            return Err(
                invalid(" is not a DSParams file").help("it has the sections `[EnvVarDefns]` and `[EnvVarValues]`")
            );
        }
        let mut section = "";
        for (number, line) in without_mark(&*text).lines().map(str::trim).enumerate() {
            let malformed = || invalid(&format!(", line {}: this is not a line of `{section}`", number + 1));
            match section {
                _ if line.is_empty() => {}
                _ if line.starts_with('[') => section = line,
                "[EnvVarDefns]" => {
                    let [name, _, _, ty, default, ..] = line.split('\\').collect::<Vec<_>>()[..] else {
                        return Err(malformed());
                    };
                    let variable = self.variable(name);
                    variable.kind = if ty == "Encrypted" { ParameterKind::Encrypted } else { ParameterKind::String };
                    if variable.default.is_empty() && !name.starts_with("APT_") {
                        default.clone_into(&mut variable.default);
                    }
                }
                "[EnvVarValues]" => {
                    let (name, rest) =
                        line.strip_prefix('"').and_then(|line| line.split_once('"')).ok_or_else(malformed)?;
                    let value =
                        rest.split_once('"').and_then(|(_, value)| value.strip_suffix('"')).ok_or_else(malformed)?;
                    self.variable(name).default = value.replace("\\\\", "\\");
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn variable(&mut self, name: &str) -> &mut Parameter {
        self.variables
            .entry(name.to_owned())
            .or_insert_with(|| Parameter { name: name.to_owned(), ..Parameter::default() })
    }
}
