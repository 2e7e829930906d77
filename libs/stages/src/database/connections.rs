//! The files that define named connections.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tutti_connectors::database::{Connection, Postgres, Server, Setting, Tls};
use tutti_record::{Error, Reason, Result, Text, suggest};

use super::read_text;
use crate::yaml::{self, Node};
use crate::{Either, Names};

const FILE: &str = "connections.yaml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Definition {
    driver: Driver,
    /// It has been read by now, to choose the definition.
    #[serde(default, rename = "stands_for")]
    _stands_for: Names,
    url: Option<Value>,
    host: Option<Value>,
    port: Option<Value>,
    database: Option<Value>,
    user: Option<Value>,
    password: Option<Value>,
    tls: Option<Tls>,
    ca_file: Option<Text>,
    identity_file: Option<Text>,
    path: Option<Text>,
    connection_string: Option<Value>,
    staging_schema: Option<Text>,
    max_partitions: Option<u16>,
    connect_timeout: Option<u32>,
    lock_timeout: Option<u32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Driver {
    #[serde(alias = "postgres")]
    Postgresql,
    Sqlite,
    Odbc,
}

type Value = Either<Text, Elsewhere>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Elsewhere {
    env: Option<Text>,
    file: Option<Text>,
}

/// Where definitions are looked for, in order.
fn files(name: &Text) -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(named) = variable("TUTTI_CONNECTIONS") {
        return vec![named];
    }
    let beside_job = name.place.as_ref().map(|place| Path::new(&*place.file).with_file_name(FILE));
    let own = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    let above_job = beside_job.as_ref().and_then(|path| std::path::absolute(path).ok());
    // Anyone could have left a project's files in a directory such as /tmp.
    let is_shared = |directory: &Path| directory.metadata().is_ok_and(|own| own.mode() & 0o1002 == 0o1002);
    let is_project = |directory: &&Path| directory.join("project.yaml").is_file() && !is_shared(directory);
    let project = above_job.iter().flat_map(|path| path.ancestors()).find(is_project);
    let files = [
        Some(FILE.into()),
        beside_job,
        project.map(|directory| directory.join(FILE)),
        own.map(|directory| directory.join("tutti").join(FILE)),
    ];
    files.into_iter().flatten().filter(|file: &PathBuf| file.exists()).collect()
}

/// The outer error is a fault in a file of definitions. The inner one says that none of them is for this name.
pub(super) fn find(name: &Text, kind: Option<&str>) -> Result<Result<Connection>> {
    let mut known = Vec::new();
    for file in files(name) {
        // An error keeps its line but not its place, for which the terminal would quote lines that may hold a secret.
        let unquoted = |mut error: Error| {
            let at = error
                .place
                .take()
                .map_or(file.display().to_string(), |place| format!("{}, line {}", place.file, place.line));
            error.context(at).at(name.place.clone())
        };
        let text = read_text(&file).map_err(|error| error.at(name.place.clone()))?;
        let root = yaml::parse(&file.to_string_lossy(), &text).map_err(unquoted)?;
        let entries = root.entries().map_err(unquoted)?;
        let stands_for = |node: &Node| {
            let patterns: Names =
                node.get("stands_for").map_or(Ok(Names::default()), |node| yaml::read(node, &[])).unwrap_or_default();
            patterns
                .0
                .iter()
                .any(|pattern| matches(pattern, name) || kind.is_some_and(|kind| pattern.eq_ignore_ascii_case(kind)))
        };
        let found =
            entries.iter().find(|(own, _)| own == name).or_else(|| entries.iter().find(|(_, node)| stands_for(node)));
        if let Some((own, node)) = found {
            return define(own, node, &file).map(Ok).map_err(unquoted);
        }
        known.extend(entries.iter().map(|(own, _)| own.text.clone()));
    }
    let help = format!("define it in {FILE}, in the current directory or beside the job");
    let help = suggest(name, known).map_or(help.clone(), |near| format!("{near}\n{help}"));
    Ok(Err(Error::failed(format!("the connection `{name}` is not defined")).help(help).at(name.place.clone())))
}

/// A stand-in, for planning a job that will not run.
pub(super) fn undefined(name: &str) -> Connection {
    Connection::new(name, Server::Odbc { connection_string: Setting::Plain(String::new()), user: None, password: None })
}

/// In any case, with `*` for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.to_lowercase(), name.to_lowercase());
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

fn has_password(text: &str) -> bool {
    let text = text.to_lowercase().replace(' ', "");
    let in_url = text
        .split_once("://")
        .and_then(|(_, rest)| rest.rsplit_once('@'))
        .is_some_and(|(login, _)| login.contains(':'));
    in_url || text.contains("password=") || text.contains("pwd=")
}

fn define(name: &Text, node: &Node, file: &Path) -> Result<Connection> {
    let elsewhere = "write `password: {env: NAME}` or `password: {file: PATH}`";
    let own: Definition = yaml::read(node, &[]).map_err(|error| match error.reason {
        Some(Reason::Undeclared(_)) => {
            Error::invalid("`${` means nothing here").help("write `{env: NAME}` for the value").at(error.place.clone())
        }
        _ => error,
    })?;
    let (driver, keys): (_, &[&str]) = match own.driver {
        Driver::Postgresql => {
            ("postgresql", &["url", "host", "port", "database", "user", "password", "tls", "ca_file", "identity_file"])
        }
        Driver::Sqlite => ("sqlite", &["path"]),
        Driver::Odbc => ("odbc", &["connection_string", "user", "password"]),
    };
    let shared = ["driver", "stands_for", "staging_schema", "max_partitions", "connect_timeout", "lock_timeout"];
    if let Some((key, _)) =
        node.entries()?.iter().find(|(key, _)| !keys.contains(&key.as_str()) && !shared.contains(&key.as_str()))
    {
        return Err(key
            .error(format!("the {driver} driver takes no `{key}`"))
            .help(format!("it takes `{}`", keys.join("`, `"))));
    }
    if own.url.is_some() && (own.host.is_some() || own.port.is_some()) {
        return Err(name.error("give `url`, or `host` and `port`, not both"));
    }
    let stated = |value: &Option<Value>, is_secret: fn(&str) -> bool| match value {
        Some(Either::Short(text)) if is_secret(text) => {
            Err(text.error("a password may not stand in this file").help(elsewhere))
        }
        _ => Ok(()),
    };
    stated(&own.password, |_| true)
        .and(stated(&own.url, has_password))
        .and(stated(&own.connection_string, has_password))?;

    let path = |path: &Text| {
        let path = file.with_file_name(path.as_str());
        path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path)
    };
    // A mounted secret is a link that is replaced when it changes.
    let link = |link: &Text| std::path::absolute(file.with_file_name(link.as_str())).unwrap_or_default();
    let setting = |value: &Option<Value>| match value {
        None => Ok(None),
        Some(Either::Short(text)) => Ok(Some(Setting::Plain(text.text.clone()))),
        Some(Either::Long(Elsewhere { env: Some(name), file: None })) => Ok(Some(Setting::variable(name))),
        Some(Either::Long(Elsewhere { env: None, file: Some(file) })) => Ok(Some(Setting::File(link(file)))),
        Some(Either::Long(_)) => Err(name.error("a value comes from either `env` or `file`")),
    };
    let needs = |key: &str| name.error(format!("the connection `{name}` needs `{key}`"));
    let (user, password) = (setting(&own.user)?, setting(&own.password)?);
    let server = match own.driver {
        Driver::Sqlite => Server::Sqlite { path: path(own.path.as_ref().ok_or_else(|| needs("path"))?) },
        Driver::Odbc => {
            let connection_string = setting(&own.connection_string)?.ok_or_else(|| needs("connection_string"))?;
            Server::Odbc { connection_string, user, password }
        }
        Driver::Postgresql => Server::Postgres(Box::new(Postgres {
            url: setting(&own.url)?,
            host: setting(&own.host)?,
            port: setting(&own.port)?,
            database: setting(&own.database)?,
            user,
            password,
            tls: own.tls,
            ca_file: own.ca_file.as_ref().map(link),
            identity_file: own.identity_file.as_ref().map(link),
        })),
    };
    let usual = Connection::new(name, server);
    Ok(Connection {
        staging_schema: own.staging_schema.map(|schema| schema.text),
        max_partitions: own.max_partitions.map_or(usual.max_partitions, |most| most.max(1).into()),
        connect_seconds: own.connect_timeout.unwrap_or(usual.connect_seconds).max(1),
        lock_seconds: own.lock_timeout.unwrap_or(usual.lock_seconds).max(1),
        ..usual
    })
}
