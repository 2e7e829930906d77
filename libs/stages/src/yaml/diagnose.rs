//! What the author of a file got wrong, where the YAML parser says only what it expected, and often a line too late.

use tutti_record::{Error, Place};

pub const RETYPE_BLANKS: &str = "text from a web page may have these; replace them with ordinary blanks";

/// A line with something other than a comment on it.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    start: usize,
    indentation: &'a str,
    text: &'a str,
}

impl Line<'_> {
    /// Where its key would start, after the dash of any list item.
    fn depth(&self) -> usize {
        self.indentation.len() + self.text.len() - self.entry().len()
    }

    fn entry(&self) -> &str {
        self.text.strip_prefix("- ").map_or(self.text, str::trim_start)
    }

    fn starts_with_name(&self) -> bool {
        self.entry().starts_with(|c: char| c.is_alphabetic() || c == '_')
    }

    fn opens_block(&self) -> bool {
        self.text.split(" #").next().is_some_and(|text| text.trim_end().ends_with(':'))
    }

    fn has_key(&self) -> bool {
        self.opens_block() || self.text.contains(": ")
    }

    fn error(&self, file: &Place, message: &str) -> Error {
        let (start, column) = (self.start + self.indentation.len(), self.indentation.chars().count() + 1);
        let place = Place { file: file.file.clone(), line: self.number, column, bytes: start..start + self.text.len() };
        Error::invalid(format!("this is not valid YAML: {message}")).at(place)
    }
}

fn lines(source: &str) -> impl Iterator<Item = Line<'_>> {
    let mut end = 0;
    let all = source.split_inclusive('\n').zip(1..).map(move |(line, number)| {
        let (start, text) = (end, line.trim_start());
        end += line.len();
        Line { number, start, indentation: &line[..line.len() - text.len()], text: text.trim_end() }
    });
    all.filter(|line| !line.text.is_empty() && !line.text.starts_with('#'))
}

/// For what the parser says at `place`.
pub fn syntax_error(source: &str, place: Place, said: &str) -> Error {
    let above: Vec<Line> = lines(source).take_while(|line| line.number < place.line).collect();
    let near: Vec<Line> = lines(source).skip(above.len()).take(2).collect();
    let is_blamed = |line: &&Line| line.number == place.line || said.contains("tab");
    if let Some(line) = near.iter().filter(is_blamed).find(|line| line.indentation.contains('\t')) {
        return line.error(&place, "this line is indented with a tab").help("indent with spaces, not tabs");
    }
    let own = near.first().filter(|line| line.number == place.line);
    if let Some(line) = own.filter(|line| line.text.starts_with("```")) {
        return line.error(&place, "this line is Markdown").help("remove it");
    }
    if let Some(line) = above.last().into_iter().chain(own).find(|line| line.text.contains(":\u{A0}")) {
        return line.error(&place, "a no-break space follows the colon").help(RETYPE_BLANKS);
    }
    if let Some((last, rest)) = above.split_last().filter(|(last, _)| last.starts_with_name() && !last.has_key()) {
        let parent = rest.iter().rfind(|line| line.depth() < last.depth());
        if parent.is_none_or(Line::opens_block) && !last.text.starts_with('-') {
            let error = last.error(&place, "this line is not `key: value`");
            return error.help("put a colon after the key, and a blank after the colon");
        }
    }
    let error = with_quoted_line(source, Error::invalid(format!("this is not valid YAML: {said}")).at(place.clone()));
    match (own.filter(|own| error.help.is_none() && own.starts_with_name() && own.has_key()), above.last()) {
        (Some(own), Some(last)) => misaligned(own, last, &above).map_or(error, |message| {
            own.error(&place, &message)
                .help("line up the keys that belong together, further in than the key above them")
        }),
        _ => error,
    }
}

fn misaligned(own: &Line, last: &Line, above: &[Line]) -> Option<String> {
    let depth = own.depth();
    if depth > last.depth() && last.has_key() && !last.opens_block() && !last.text.contains(['{', '[']) {
        return Some(format!("this line is indented further than line {}, which already has a value", last.number));
    }
    let outer = above.iter().rfind(|line| line.depth() <= depth)?;
    (depth < last.depth() && outer.depth() < depth)
        .then(|| format!("this line is indented by {depth}, which matches none of the keys above it"))
}

/// If the error's line has a value that YAML would misread, shows the line rightly quoted.
pub fn with_quoted_line(source: &str, error: Error) -> Error {
    let number = error.place.as_ref().map_or(0, |place| place.line);
    let line = source.lines().nth(number.saturating_sub(1)).unwrap_or_default();
    let Some((key, value)) = line.trim().split_once(": ") else { return error };
    let value = value.trim();
    if value.starts_with(['{', '[']) || key.contains(['{', '[']) {
        let needs_quotes = value.contains("${") || value.contains(['(', '[']);
        let help = "inside { } and [ ], put quotes around a value that has `${`, a comma or a bracket";
        return if needs_quotes { error.help(help) } else { error };
    }
    if !value.contains(": ")
        && !value.ends_with(':')
        && !value.starts_with(['\'', '"', '@', '!', '*', '&', '%', '`', '-'])
    {
        return error;
    }
    let quoted =
        if value.contains(['"', '\\']) { format!("'{}'", value.replace('\'', "''")) } else { format!("\"{value}\"") };
    error.help(format!("if this is one expression, quote it:\n{key}: {quoted}"))
}
