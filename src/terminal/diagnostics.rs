//! Errors, shown with the text that they point at.

use std::io::IsTerminal;
use std::path::Path;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Severity, ThemeStyles,
};
use tutti_conductor::Report;
use tutti_project::Listener;
use tutti_record::Error;
use tutti_score::SourceFile;

use super::{harmless, say};
use crate::Failure;

/// A snippet is left out if it would show a line longer than this.
const MAX_SHOWN_LINE: usize = 400;

/// The files that errors may point into, as they were when read.
#[derive(Default)]
pub struct Sources(Vec<SourceFile>);

impl Sources {
    pub fn of(source: SourceFile) -> Self {
        Self(vec![source])
    }

    /// Shows the errors, and returns the exit status that the last calls for.
    pub fn show(&self, errors: &[Error]) -> Failure {
        errors.iter().for_each(|error| say(&self.render(error, Severity::Error)));
        errors.last().map_or(Failure::INVALID, Failure::of)
    }

    pub fn show_errors_of(&self, report: &Report) -> Result<(), Failure> {
        self.show(&report.other_errors);
        report.error.clone().map_or(Ok(()), |error| Err(self.show(&[error])))
    }

    fn render(&self, error: &Error, severity: Severity) -> String {
        // A job reads its containers and included files itself.
        let unread = error.place.as_ref().filter(|place| self.0.iter().all(|source| source.name != *place.file));
        let other = unread
            .map(|place| Path::new(&*place.file))
            .filter(|path| path.is_file())
            .and_then(|path| SourceFile::read(path).ok());
        let snippet = error.place.as_ref().and_then(|place| {
            let source = self.0.iter().chain(&other).find(|source| source.name == *place.file)?;
            let spanned = source.text.get(place.bytes.clone())?.matches('\n').count();
            let mut shown = source.text.lines().skip(place.line.saturating_sub(2)).take(spanned + 3);
            let is_plain =
                |line: &str| line.len() <= MAX_SHOWN_LINE && !line.contains(|c: char| c.is_control() && c != '\t');
            shown.all(is_plain).then_some((source, place.bytes.clone()))
        });
        let mut diagnostic = MietteDiagnostic::new(match &error.place {
            Some(place) if snippet.is_none() => harmless(&format!("{place}: {error}")),
            _ => harmless(&error.to_string()),
        });
        diagnostic.severity = Some(severity);
        diagnostic.help = error.help.as_ref().map(|help| help.lines().map(harmless).collect::<Vec<_>>().join("\n"));
        diagnostic.labels =
            snippet.as_ref().map(|(_, bytes)| vec![LabeledSpan::new_primary_with_span(None, bytes.clone())]);
        let mut report = miette::Report::new(diagnostic);
        if let Some((source, _)) = snippet {
            report = report.with_source_code(NamedSource::new(&source.name, source.text.clone()));
        }

        let mut theme = GraphicalTheme::unicode_nocolor();
        (theme.characters.error, theme.characters.warning) = ("error:".into(), "warning:".into());
        if std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
            theme.styles = ThemeStyles::ansi();
        }
        let (handler, mut text) = (GraphicalReportHandler::new_themed(theme).with_wrap_lines(false), String::new());
        match handler.render_report(&mut text, report.as_ref()) {
            Ok(()) => text.trim_start().to_owned(),
            Err(_) => format!("error: {}\n", harmless(&error.one_line())),
        }
    }
}

impl Listener for Sources {
    fn keep(&mut self, source: &SourceFile) {
        self.0.retain(|earlier| earlier.name != source.name);
        self.0.push(source.clone());
    }

    fn note(&mut self, line: &str) {
        super::note(line);
    }

    fn warn(&mut self, message: &str) {
        super::warn(message);
    }

    fn warn_of(&mut self, warnings: &[Error]) {
        warnings.iter().for_each(|warning| say(&self.render(warning, Severity::Warning)));
    }
}
