//! A sequence's text and expressions, which keep their spelling but for the names of parameters and variables.

use serde_json::{Value, json};

use super::Lowering;
use crate::design::ParameterKind;
use crate::lower::expression::tokens;
use crate::lower::text::{literal, reference};

const VARIABLES: [(&str, &str); 12] = [
    ("$JobStatus", "status_code"),
    ("$ExitStatus", "status_code"),
    ("$UserStatus", "user_status"),
    ("$JobName", "job"),
    ("$ReturnValue", "return_value"),
    ("$CommandName", "command"),
    ("$CommandOutput", "output"),
    ("$RoutineName", "routine"),
    ("$Counter", "value"),
    ("$ErrSource", "source"),
    ("$ErrNumber", "number"),
    ("$ErrMessage", "message"),
];
const WORDS_BETWEEN: &str = "then else and or eq ne lt gt le ge matches match";
/// Between the fields, values and subvalues of a dynamic array.
const MARKS: [&str; 3] = ["@FM", "@VM", "@SM"];

/// Without the prefix that it is catalogued under.
pub(super) fn routine_name(name: &str) -> &str {
    name.trim_start_matches("DSU.").trim_start_matches("DSX.")
}

fn is_operand(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphanumeric() || "_$@'\"(".contains(c))
        && !WORDS_BETWEEN.split(' ').any(|word| word.eq_ignore_ascii_case(token))
}

/// The subscripts in `<1>` or `<n, 2>` at the start of `tokens`, and how many tokens that is. With an operand after it,
/// it is two comparisons instead.
fn subscripts<'t>(tokens: &[&'t str]) -> Option<(Vec<Vec<&'t str>>, usize)> {
    let end = tokens.iter().take(32).position(|token| *token == ">").filter(|&end| tokens[0] == "<" && end > 1)?;
    let is_simple = |token: &&str| is_operand(token) || ["", ",", "+", "-", ")"].contains(&token.trim());
    let is_last =
        !tokens[end + 1..].iter().find(|token| !token.trim().is_empty()).is_some_and(|token| is_operand(token));
    let parts: Vec<_> = tokens[1..end].split(|token| *token == ",").map(<[_]>::to_vec).collect();
    let has_call = tokens[1..end].contains(&"(") || tokens[1..end].contains(&")");
    (is_last && !has_call && tokens[1..end].iter().all(is_simple) && parts.len() <= MARKS.len())
        .then_some((parts, end + 1))
}

impl Lowering<'_> {
    /// `activity.variable`, as the sequence file names it.
    fn variable(&self, name: &str) -> Option<String> {
        let split = |(at, stage): (usize, &crate::design::Stage)| {
            Some((at, name.strip_prefix(&stage.name)?.strip_prefix('.')?))
        };
        let (activity, variable) = self.design.stages.iter().enumerate().find_map(split)?;
        let known = VARIABLES.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(variable));
        Some(format!("{}.{}", self.names[activity], known.map_or(variable, |(_, ours)| ours)))
    }

    /// A set's own name stands for that of its value file.
    fn value_file(&self, name: &str) -> Option<&str> {
        let set = self.design.parameters.iter().find(|own| own.kind == ParameterKind::Set && own.name == name)?;
        let file = self.parameters.given(&[name]).unwrap_or(&set.default);
        Some(if file.starts_with('(') { "default" } else { file })
    }

    /// Text with `#name#` in it. A name that means nothing here stays as it is.
    pub(super) fn text(&self, text: &str) -> String {
        let (mut spelled, mut done) = (String::new(), 0);
        for (at, _) in text.match_indices('#') {
            let Some((name, length)) = reference(&text[at..]).filter(|_| at >= done) else { continue };
            let is_macro = ["DSJob", "DSHostName", "DSProjectName"].iter().any(|start| name.starts_with(start));
            let value = self.variable(name).map(|name| format!("${{{name}}}"));
            let value = value.or_else(|| self.parameters.find("", name).map(|key| self.parameters.mention(&key)));
            let value = value.or_else(|| self.value_file(name).map(literal));
            if let Some(value) = value.or_else(|| is_macro.then(|| format!("${{{name}}}"))) {
                spelled = self.parameters.followed(spelled + &literal(&text[done..at]), &value);
                done = at + length;
            }
        }
        spelled + &literal(&text[done..])
    }

    pub(super) fn expression(&self, text: &str) -> String {
        self.spell(&tokens(text.trim()).collect::<Vec<_>>())
    }

    fn spell(&self, tokens: &[&str]) -> String {
        let (mut spelled, mut at) = (String::new(), 0);
        while let Some(&token) = tokens.get(at) {
            let follows_operand = at > 0 && (tokens[at - 1] == ")" || is_operand(tokens[at - 1]));
            if let Some((parts, length)) = subscripts(&tokens[at..]).filter(|_| token == "<" && follows_operand) {
                let parts = parts.iter().zip(MARKS).filter(|(part, _)| part.concat().trim() != "0");
                spelled.extend(parts.map(|(part, mark)| format!("[{mark}, {}, 1]", self.spell(part).trim())));
                at += length;
                continue;
            }
            at += 1;
            let is_called = tokens[at..].iter().find(|token| !token.trim().is_empty()) == Some(&"(");
            spelled += &match token {
                "\r" => String::new(),
                _ if token.starts_with(['\'', '"']) => literal(token),
                _ if is_called => routine_name(token).to_owned(),
                _ if token.starts_with(|c: char| c.is_alphabetic() || "_$#".contains(c)) && token != "#" => {
                    self.word(token)
                }
                _ => token.to_owned(),
            };
        }
        spelled
    }

    fn word(&self, word: &str) -> String {
        let name = word.trim_matches('#');
        let parameter = || self.parameters.find("", name).map(|key| self.parameters.mention(&key));
        let file = || self.value_file(name).map(|file| format!("'{}'", literal(file)));
        self.variable(name).or_else(parameter).or_else(file).unwrap_or_else(|| name.to_owned())
    }

    /// An expression as the value of a job's parameter: text, if it is only a constant or a name.
    pub(super) fn value(&self, text: &str) -> Value {
        let (expression, is_single) = (self.expression(text), tokens(text).count() == 1);
        match expression.chars().next().filter(|_| is_single) {
            Some(quote @ ('\'' | '"')) if expression.len() > 1 && expression.ends_with(quote) => {
                json!(expression[1..expression.len() - 1])
            }
            Some('$') => json!(expression),
            Some('1'..='9') if expression.bytes().all(|byte| byte.is_ascii_digit()) => json!(expression),
            Some(_) if self.variable(text).is_some() => json!(format!("${{{expression}}}")),
            _ => json!({"from": expression}),
        }
    }
}
