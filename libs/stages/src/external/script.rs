//! From a job's `command` to a script. Each `${name}` becomes a quoted reference to an environment variable, so the
//! shell never parses a parameter's value.

use tutti_connectors::Script;
use tutti_record::{Error, Result};

use crate::{Formula, Parameter, yaml};

const MAX_COMMAND_BYTES: usize = 64 << 10;
const SHOWN_CHARACTERS: usize = 60;

pub fn script(Formula(command): &Formula, parameters: &[Parameter]) -> Result<Script> {
    if command.trim().is_empty() || command.len() > MAX_COMMAND_BYTES {
        return Err(command.error(format!("a command has from 1 to {MAX_COMMAND_BYTES} bytes")));
    }
    let mut environment = Vec::new();
    let code = yaml::substitute_with(command, parameters, |before, parameter| {
        let variable = format!("TUTTI_VALUE_{}", environment.len() + 1);
        let reference = match is_quoted_after(before) {
            Ok(true) => format!("${{{variable}}}"),
            Ok(false) => format!("\"${{{variable}}}\""),
            Err(place) => {
                return Err(Error::invalid(format!("a parameter cannot stand {place}"))
                    .help("pass it as an argument of its own, as in `awk -v limit=${limit} '$1 > limit'`"));
            }
        };
        environment.push((variable, parameter.value.clone()));
        Ok(reference)
    })?;
    let shown: String = command.trim().chars().take_while(|&c| c != '\n').take(SHOWN_CHARACTERS).collect();
    let more = if shown.len() < command.trim().len() { " ..." } else { "" };
    Ok(Script { name: format!("the command `{shown}{more}`"), code, environment })
}

/// Whether what follows `code` is inside double quotes; an error names a place where a value is not safe or not text.
fn is_quoted_after(code: &str) -> Result<bool, &'static str> {
    const EVALUATED: &str = "in the shell's arithmetic or `[[ ]]`, which would evaluate it";
    // What closes each construct that is open.
    let (mut open, mut rest, mut previous) = (Vec::new(), code, ' ');
    while let Some(next) = rest.chars().next() {
        let (inside, mut length) = (open.last().copied().unwrap_or(""), next.len_utf8());
        let is_bare = inside != "\"";
        if !inside.is_empty() && rest.starts_with(inside) {
            length = inside.len();
            open.pop();
        } else if inside == "'" || inside == "\n" {
        } else if next == '\\' {
            length += rest[1..].chars().next().ok_or("after a backslash")?.len_utf8();
        } else if is_bare && rest.starts_with("<<") && !rest.starts_with("<<<") && previous != '<' {
            return Err("in or after a here-document");
        } else if is_bare && next == '#' && previous.is_whitespace() {
            open.push("\n");
        } else {
            let anywhere = [("$((", "))"), ("$(", ")"), ("$[", "]"), ("${", "}"), ("`", "`"), ("\"", "\"")];
            let bare = [("((", "))"), ("[[ ", "]]"), ("(", ")"), ("'", "'")];
            let mut constructs = anywhere.into_iter().chain(bare.into_iter().filter(|_| is_bare));
            if let Some((opening, closing)) = constructs.find(|(opening, _)| rest.starts_with(opening)) {
                length = opening.len();
                open.push(closing);
            }
        }
        (rest, previous) = (&rest[length..], next);
    }
    match open.last().copied() {
        _ if open.iter().any(|closing| ["))", "]]", "]"].contains(closing)) => Err(EVALUATED),
        _ if open.contains(&"}") => Err("inside the shell's own `${ }`"),
        Some("'") => Err("inside single quotes"),
        inside => Ok(inside == Some("\"")),
    }
}

#[cfg(test)]
mod tests {
    use super::is_quoted_after;

    #[test]
    fn quotes_are_followed() {
        for code in ["cat ", "echo 'a\"' ", "echo \"$(cat ", "echo \\\" ", "# it's\ncat ", "echo $((1)) ", "cat <<< "] {
            assert_eq!(is_quoted_after(code), Ok(false), "{code}");
        }
        for code in ["cat \"", "cat \"it's ", "echo \"$(cat x) ", "echo \"(("] {
            assert_eq!(is_quoted_after(code), Ok(true), "{code}");
        }
        for code in ["awk '", "echo $(( 1 + ", "[[ \"", "cat <<E\n", "echo ${x:", "echo \\"] {
            assert!(is_quoted_after(code).is_err(), "{code}");
        }
    }
}
