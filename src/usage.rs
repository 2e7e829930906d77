//! What someone who does not know the commands is told: their list in groups, and what a wrong word may have meant.

use std::fmt::Write;
use std::path::Path;

use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};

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

/// Replaces the tip of `clap`, which goes by spelling, where a habit explains the mistake.
pub fn with_tip(mut error: clap::Error) -> clap::Error {
    if let Some(tip) = tip(&error) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn tip(error: &clap::Error) -> Option<String> {
    let command = std::env::args_os().nth(1)?.into_string().ok()?;
    let typed = error.get(ContextKind::InvalidSubcommand).or(error.get(ContextKind::InvalidArg))?.to_string();
    Some(match (error.kind(), command.as_str(), typed.as_str()) {
        (ErrorKind::InvalidSubcommand, ..) if typed == command => {
            match FOREIGN_NAMES.iter().find(|(foreign, _)| foreign.contains(&typed.as_str())) {
                Some((_, ours)) => format!("try 'tutti {ours}'"),
                None => Path::new(&typed).extension().map(|_| format!("try 'tutti run {typed}'"))?,
            }
        }
        (ErrorKind::UnknownArgument, "run", "--dry-run") => "'--validate' plans the job and moves no rows".into(),
        (ErrorKind::UnknownArgument, "eval", _) if !typed.starts_with("--") => {
            "put the expression in quotes, after '--' if it starts with '-'".into()
        }
        (ErrorKind::UnknownArgument, "run" | "score" | "preview", _) if typed.contains('=') => {
            "a parameter is given as '-p NAME=VALUE'".into()
        }
        (ErrorKind::ValueValidation, "runs", "<RUN>" | "[RUN]") => "'tutti runs list' shows the runs' numbers".into(),
        _ => return None,
    })
}
