//! What someone who does not know the commands is told: their list in groups, and what an unknown one may have meant.

use std::fmt::Write;
use std::path::Path;

use clap::Command;
use clap::error::{ContextKind, ContextValue};

/// Each heading, after the command that it stands above.
const HEADINGS: [(&str, &str); 7] = [
    ("new", "Write and run jobs"),
    ("infer", "Look at data"),
    ("runs", "Operate"),
    ("uses", "Trace data across jobs"),
    ("import", "Come from DataStage"),
    ("conductor", "Run a cluster"),
    ("reference", "Set up an editor or shell"),
];

/// What other tools call our commands.
const FOREIGN_NAMES: [(&[&str], &str); 7] = [
    (&["init", "create"], "new"),
    (&["start", "exec", "execute"], "run"),
    (&["validate", "lint", "compile", "build"], "check"),
    (&["plan", "explain"], "score"),
    (&["history", "list", "ls", "ps", "status"], "runs list"),
    (&["log", "logs"], "runs log"),
    (&["console", "dashboard", "serve", "web"], "ui"),
];

/// `clap` has one heading for all commands, so the list is written into its template.
pub fn with_headings(tutti: Command) -> Command {
    let (styles, mut list) = (tutti.get_styles(), String::new());
    let (header, literal) = (styles.get_header(), styles.get_literal());
    for command in tutti.get_subcommands().filter(|command| !command.is_hide_set()) {
        let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
        if let Some((_, heading)) = HEADINGS.iter().find(|(first, _)| *first == name) {
            let _ = writeln!(list, "\n{header}{heading}:{header:#}");
        }
        let _ = writeln!(list, "  {literal}{name:15}{literal:#} {about}");
    }
    let options = format!("{header}Options:{header:#}\n{{options}}");
    let template = format!("{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{list}\n{options}{{after-help}}");
    tutti.help_template(template)
}

/// Says what was meant by a first word that is a job's file, or another tool's command.
pub fn with_tip(mut error: clap::Error) -> clap::Error {
    let Some(ContextValue::String(typed)) = error.get(ContextKind::InvalidSubcommand) else { return error };
    let meant = match FOREIGN_NAMES.iter().find(|(foreign, _)| foreign.contains(&typed.as_str())) {
        _ if std::env::args_os().nth(1).is_none_or(|first| first != typed.as_str()) => return error,
        Some((_, ours)) => (*ours).to_owned(),
        None if Path::new(typed).extension().is_some() => format!("run {typed}"),
        None => return error,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![format!("try 'tutti {meant}'").into()]));
    error
}
