//! `--map-path`: where the directories that a job names are on this host.

use std::str::FromStr;

use serde_json::json;
use tutti_record::{Error, Result, Rules, Text};
use tutti_stages::Parameter;
use tutti_stages::yaml::{self, Node, Value};

use crate::{Job, changed};

/// Whether the keys that lead from a stage of some kind to a value, through any lists, say that it names a file.
/// Elsewhere such a word may be the name of a column.
fn names_a_file(kind: &str, keys: &[&str]) -> bool {
    match keys {
        ["path" | "state" | "schema_file" | "copybook" | "query_file"] => true,
        ["incremental", "state"] | ["references", "sparse", "query_file"] => true,
        ["keys", "state"] => kind == "transformer",
        [script, "file"] => script.ends_with("sql"),
        _ => false,
    }
}

#[derive(Clone, Debug)]
pub struct PathMapping {
    /// With `/` for `\`, and none at its end.
    from: String,
    to: String,
}

impl FromStr for PathMapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((from, to)) if !from.is_empty() && !to.is_empty() => {
                Ok(Self { from: with_slashes(from).trim_end_matches('/').to_owned(), to: to.to_owned() })
            }
            _ => Err("write it as FROM=TO, such as 'C:\\data=/srv/data'"),
        }
    }
}

impl PathMapping {
    /// `None` unless the path is `from` or lies under it.
    fn apply(&self, path: &str) -> Option<String> {
        let path = with_slashes(path);
        let (start, rest) = path.split_at_checked(self.from.len())?;
        let is_windows = has_drive(&self.from) || self.from.starts_with("//");
        let is_same = start == self.from || (is_windows && start.eq_ignore_ascii_case(&self.from));
        match rest.strip_prefix('/') {
            Some(rest) if is_same => Some(format!("{}/{rest}", self.to.trim_end_matches('/'))),
            None if is_same && rest.is_empty() => Some(self.to.clone()),
            _ => None,
        }
    }

    /// By the mapping that covers the most of the path.
    pub fn best(mappings: &[Self], path: &str) -> Option<String> {
        let mapped = mappings.iter().filter_map(|mapping| Some((mapping.from.len(), mapping.apply(path)?)));
        mapped.max_by_key(|(covered, _)| *covered).map(|(_, path)| path)
    }
}

/// Doubled separators count as one, but for the two that start a network path.
fn with_slashes(path: &str) -> String {
    let mut plain = String::new();
    for character in path.replace('\\', "/").chars() {
        if character != '/' || plain.len() == 1 || !plain.ends_with('/') || plain.ends_with(":/") && plain.len() > 3 {
            plain.push(character);
        }
    }
    plain
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

impl Job {
    /// Maps every path, and returns an error for each Windows path that is left, since it means nothing here.
    pub fn map_paths(&mut self, mappings: &[PathMapping]) -> Result<Vec<Error>> {
        let (mut unmapped, is_imported) = (Vec::new(), self.rules == Rules::DataStage);
        for stage in &mut self.stages {
            let mut map = |path: &Text| match PathMapping::best(mappings, path) {
                // A copybook may be given as its text.
                _ if path.contains('\n') => path.text.clone(),
                Some(mapped) => mapped,
                None if has_drive(path) || path.starts_with("\\\\") => {
                    unmapped.push(windows_path(path).in_stage(&stage.name));
                    path.text.clone()
                }
                None if is_imported => path.replace('\\', "/"),
                None => path.text.clone(),
            };
            let mut walk = Walk { kind: stage.kind, parameters: &stage.environment.parameters, map: &mut map };
            let option = |(key, node): &(Text, Node)| Some((key.clone(), walk.mapped(&[key], node)?));
            for (key, node) in stage.node.entries()?.iter().filter_map(option).collect::<Vec<_>>() {
                stage.set(&key, node)?;
            }
        }
        Ok(unmapped)
    }
}

struct Walk<'a> {
    kind: &'a str,
    parameters: &'a [Parameter],
    map: &'a mut dyn FnMut(&Text) -> String,
}

impl Walk<'_> {
    /// The value that `keys` lead to, with its paths mapped. `None` if that changes nothing.
    fn mapped(&mut self, keys: &[&str], node: &Node) -> Option<Node> {
        let mut is_changed = false;
        let mut inner = |keys: &[&str], node: &Node| {
            self.mapped(keys, node).inspect(|_| is_changed = true).unwrap_or_else(|| node.clone())
        };
        let value = match &*node.value {
            Value::List(items) => Value::List(items.iter().map(|item| inner(keys, item)).collect()),
            Value::Map(entries) => Value::Map(
                entries.iter().map(|(key, item)| (key.clone(), inner(&[keys, &[key]].concat(), item))).collect(),
            ),
            _ if names_a_file(self.kind, keys) => {
                let path: Text = yaml::read(node, self.parameters).ok()?;
                let mapped = Some((self.map)(&path)).filter(|mapped| *mapped != path.text)?;
                let empty = Node { value: Value::Empty.into(), place: node.place.clone() };
                return changed(&empty, &json!({"path": mapped})).ok()?.get("path").cloned();
            }
            _ => return None,
        };
        is_changed.then(|| Node { value: value.into(), place: node.place.clone() })
    }
}

fn windows_path(path: &Text) -> Error {
    let directory = path.rsplit_once(['/', '\\']).map_or(path.as_str(), |(directory, _)| directory);
    path.error(format!("{path} is a Windows path")).help(format!("say where it is with `--map-path '{directory}=DIR'`"))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::{PathMapping, names_a_file};

    /// The declared keys under a part of the job's schema, each with those that lead to it. `*` is any name.
    fn keys_in(schema: &Value, part: &Value, above: &[String], found: &mut Vec<Vec<String>>) {
        if !part.is_object() || above.len() > 4 {
            return;
        }
        let defined = part["$ref"].as_str().and_then(|name| schema.pointer(&name[1..].replace("%20", " ")));
        let forms = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| part[key].as_array()).flatten();
        defined.into_iter().chain(forms).chain([&part["items"]]).for_each(|form| keys_in(schema, form, above, found));
        let declared = part["properties"].as_object().into_iter().flatten().map(|(key, inner)| (key.as_str(), inner));
        for (key, inner) in declared.chain([("*", &part["additionalProperties"])]) {
            let keys = [above, &[key.into()]].concat();
            keys_in(schema, inner, &keys, found);
            found.push(keys);
        }
    }

    #[test]
    fn every_option_that_sounds_like_a_file_is_mapped() {
        let schema = serde_json::to_value(crate::job_schema()).unwrap();
        let mut others = std::collections::BTreeSet::new();
        for stage in schema["properties"]["stages"]["additionalProperties"]["oneOf"].as_array().unwrap() {
            let (kind, mut found) = (stage["properties"]["type"]["const"].as_str().unwrap(), Vec::new());
            keys_in(&schema, stage, &[], &mut found);
            for keys in found.iter().map(|keys| keys.iter().map(String::as_str).collect::<Vec<_>>()) {
                let ends = |word: &&str| keys[keys.len() - 1].ends_with(word);
                if ["path", "file", "state", "directory"].iter().any(ends) && !names_a_file(kind, &keys) {
                    others.insert(format!("{kind}.{}", keys.join(".")));
                }
            }
        }
        // A container is found beside its job, and the rest are no names of files.
        let known = ["container.file", "read_file.columns.*.path", "xml_import.columns.*.path", "xml_import.is_path"];
        assert_eq!(Vec::from_iter(others), known);
    }

    #[test]
    fn the_longest_whole_prefix_wins() {
        let mappings = [r"C:\Data\=/srv", r"c:/data/in=in", "/etl=s3://bucket/etl/", r"\\nas\share=/mnt", "/a.txt=b"];
        let mappings: Vec<PathMapping> = mappings.iter().map(|text| text.parse().unwrap()).collect();
        for (path, mapped) in [
            (r"c:\DATA\Out\X.txt", Some("/srv/Out/X.txt")),
            (r"C:\\Data\\In\\x.txt", Some("in/x.txt")),
            (r"C:\Database\x", None),
            ("/etl//day/*.csv", Some("s3://bucket/etl/day/*.csv")),
            ("/ETL/x", None),
            (r"\\NAS\share\x", Some("/mnt/x")),
            ("/a.txt", Some("b")),
            ("/eté", None),
        ] {
            assert_eq!(PathMapping::best(&mappings, path).as_deref(), mapped, "{path}");
        }
    }
}
