//! What to do about a path that names nothing.

use std::path::Path;

use tutti_record::{Error, Result, suggest_near};

const NOT_EXPANDED: &str = "`~` and `$NAME` are not expanded in a path; write it out, or use `${name}` with \
     `parameters: {name: {env: NAME}}`";

/// Whether a shell would replace the path's first part, which is no directory here.
fn is_for_a_shell(name: &str) -> bool {
    let is_variable =
        |first: &str| first.strip_prefix('$').is_some_and(|name| !name.is_empty() && std::env::var_os(name).is_some());
    name.split_once('/').is_some_and(|(first, _)| (first == "~" || is_variable(first)) && !Path::new(first).exists())
}

pub fn advice_for_missing(name: &str) -> String {
    let (path, here) = (Path::new(name), std::env::current_dir().unwrap_or_default());
    let neighbours = std::fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten().take(1000);
    let neighbours = neighbours.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let near = suggest_near(&path.file_name().unwrap_or_default().to_string_lossy(), neighbours);
    if is_for_a_shell(name) {
        NOT_EXPANDED.into()
    } else if name.contains('\\') {
        "write `/` between directories, not `\\`".into()
    } else if let Some(above) = here.ancestors().find(|above| above.join(path).is_file()) {
        format!("{}; run this in {}, which has it", relative_paths(), above.display())
    } else {
        near.unwrap_or_else(relative_paths)
    }
}

pub(crate) fn relative_paths() -> String {
    let here = std::env::current_dir().unwrap_or_default();
    format!("a relative path starts at the current directory, {}", here.display())
}

/// Refuses a target whose directories cannot be made, or would be made with a name such as `~`.
pub(crate) fn check_directories(name: &str) -> Result<()> {
    if is_for_a_shell(name) {
        return Err(Error::invalid(format!("cannot write {name}: there is no such directory")).help(NOT_EXPANDED));
    }
    match Path::new(name).ancestors().skip(1).find(|directory| directory.is_file()) {
        Some(file) => Err(Error::failed(format!("cannot write {name}: {} is a file, not a directory", file.display()))
            .help("move that file, or choose another path")),
        None => Ok(()),
    }
}
