//! Text with parameters in it. DataStage pastes a value in before it reads an option, and we never read a value as
//! code. So where a value is code, it is pasted in here, and the parameter is fixed at that value.

use super::parameters::{Parameters, Slot};
use super::{Context, Done, Obstacle};
use crate::design::{Parameter, ParameterKind};

const MAX_TEXT_BYTES: usize = 1 << 20;
/// The key of a slot that holds `$`. No name of DataStage's has a blank.
const DOLLAR: &str = "dollar sign";
const CLOCK_MACROS: [&str; 4] = ["DSJobStartDate", "DSJobStartTime", "DSJobStartTimestamp", "DSHostName"];
const EMPTY_MACROS: [&str; 5] =
    ["DSProjectARTOptions", "DSJobInvocationId", "DSProjectName", "DSJobController", "DSJobWaveNo"];

/// Text that the job file takes as it stands.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

pub fn description(text: &str) -> Option<String> {
    let lines: Vec<_> = text.trim().lines().map(str::trim_end).collect();
    (!lines.is_empty()).then(|| literal(&lines.join("\n")))
}

pub enum Piece<'t> {
    Text(&'t str),
    /// The key of a slot.
    Parameter(String),
}

/// The name in a `#name#` or `[&name]` at the start of `text`, and the length of the whole.
pub fn reference(text: &str) -> Option<(&str, usize)> {
    let marks = [("#", "#"), ("[&\"", "\"]"), ("[&", "]")];
    let (open, close) = marks.into_iter().find(|(open, _)| text.starts_with(open))?;
    let rest = &text[open.len()..];
    let name = &rest[..rest.find(|c: char| !c.is_alphanumeric() && !"_$.".contains(c))?];
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || "_$".contains(c)) && !name.ends_with('.');
    (is_name && rest[name.len()..].starts_with(close)).then_some((name, open.len() + name.len() + close.len()))
}

impl Parameters<'_> {
    /// The key of the slot that a declared name means to the stage `scope`, whose name starts with its containers'.
    pub fn find(&self, scope: &str, name: &str) -> Option<String> {
        let prefixes = scope.rmatch_indices('/').map(|(at, _)| &scope[..=at]).chain([""]);
        let known = |key: String| {
            self.aliases.borrow().get(&key).cloned().or(self.slots.borrow().contains_key(&key).then_some(key))
        };
        let found = prefixes.map(|prefix| format!("{prefix}{name}")).find_map(known);
        let is_in_unknown_set =
            name.split_once('.').is_some_and(|(set, _)| self.sets.borrow().get(set) == Some(&false));
        found.or_else(|| (name.starts_with('$') || is_in_unknown_set).then(|| self.assume(name)))
    }

    /// Declares a name that the job uses without declaring it.
    fn assume(&self, name: &str) -> String {
        let from = CLOCK_MACROS.contains(&name).then(|| name.to_owned());
        if name.contains('$') || (from.is_none() && !EMPTY_MACROS.contains(&name)) {
            self.declare(
                &Parameter { name: name.to_owned(), default: "$PROJDEF".into(), ..Parameter::default() },
                false,
            );
        } else {
            let default = from.is_none().then(String::new);
            self.insert(name, &[], Slot { from, value: default.clone(), default, ..Slot::default() });
        }
        self.aliases.borrow().get(name).cloned().unwrap_or_else(|| name.to_owned())
    }

    pub fn pieces<'t>(&self, scope: &str, text: &'t str) -> Vec<Piece<'t>> {
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (at, _) in text.match_indices(['#', '[']) {
            if let Some((name, length)) = reference(&text[at..]).filter(|_| at >= done) {
                pieces.push(Piece::Text(&text[done..at]));
                pieces.push(Piece::Parameter(self.find(scope, name).unwrap_or_else(|| self.assume(name))));
                done = at + length;
            }
        }
        pieces.push(Piece::Text(&text[done..]));
        pieces
    }

    fn with_slot<T: Default>(&self, key: &str, change: impl FnOnce(&mut Slot) -> T) -> T {
        self.slots.borrow_mut().get_mut(key).map(change).unwrap_or_default()
    }

    /// `${name}`.
    pub fn mention(&self, key: &str) -> String {
        self.with_slot(key, |slot| {
            slot.is_used = true;
            format!("${{{}}}", slot.name)
        })
    }

    /// The same for a user or password, which is empty unless a run sets it, or the job has another use for it.
    pub fn login(&self, key: &str) -> String {
        self.with_slot(key, |slot| {
            (slot.is_own, slot.is_login) = (true, true);
            format!("${{{}}}", slot.name)
        })
    }

    pub fn value(&self, key: &str) -> Option<String> {
        self.with_slot(key, |slot| slot.value.clone().filter(|_| slot.kind != ParameterKind::Encrypted))
    }

    fn fix(&self, key: &str) -> Done<String> {
        let value = self.value(key).ok_or_else(|| Obstacle::lacks_value(key))?;
        let needs = self.with_slot(key, |slot| {
            // An empty macro is not worth a declaration.
            slot.is_used |= !EMPTY_MACROS.contains(&key);
            slot.is_fixed = true;
            slot.needs.clone()
        });
        needs.iter().for_each(|key| self.with_slot(key, |slot| (slot.is_used, slot.is_fixed) = (true, true)));
        Ok(value)
    }

    /// Drops whatever value the export has for the parameters in a password.
    pub fn keep_secret(&self, scope: &str, text: &str) {
        for piece in self.pieces(scope, text) {
            let Piece::Parameter(key) = piece else { continue };
            self.with_slot(&key, |slot| (slot.kind, slot.default) = (ParameterKind::Encrypted, None));
        }
    }

    pub fn text(&self, scope: &str, text: &str) -> String {
        self.pieces(scope, text).into_iter().fold(String::new(), |before, piece| match piece {
            Piece::Text(text) => before + &literal(text),
            Piece::Parameter(key) => self.followed(before, &self.mention(&key)),
        })
    }

    /// Some text and then a `${name}`. A `$` between them would escape it, so that becomes a parameter too.
    pub fn followed(&self, before: String, mention: &str) -> String {
        let Some(before) = before.strip_suffix('$') else { return before + mention };
        if self.value(DOLLAR).is_none() {
            self.insert(DOLLAR, &[], Slot { default: Some("$".into()), value: Some("$".into()), ..Slot::default() });
        }
        [before, &self.mention(DOLLAR), mention].concat()
    }

    /// With every value pasted in.
    pub fn fixed(&self, scope: &str, text: &str) -> Done<String> {
        self.code(scope, text, str::to_owned, |_, _| None)
    }

    /// Text in some language. `spell` is given the text so far and a parameter's value, and returns what stands around
    /// the parameter, unless the value is code and must be pasted in.
    pub fn code(
        &self,
        scope: &str,
        text: &str,
        escape: fn(&str) -> String,
        spell: impl Fn(&str, Option<&str>) -> Option<&'static str>,
    ) -> Done<String> {
        let (mut code, pieces) = (String::new(), self.pieces(scope, text));
        if pieces.len() > super::limits::MAX_LISTED {
            return Err(Obstacle::unsupported("an option with so many parameters in it"));
        }
        for piece in pieces {
            match piece {
                Piece::Text(text) => code += &escape(text),
                Piece::Parameter(key) => {
                    match spell(&code, self.value(&key).as_deref()).filter(|_| !code.ends_with('$')) {
                        Some(around) => code.extend([around, &self.mention(&key), around]),
                        None => code += &escape(&self.fix(&key)?),
                    }
                }
            }
            if code.len() > MAX_TEXT_BYTES {
                return Err(Obstacle::design("with its parameters put in, an option is longer than 1 MiB"));
            }
        }
        Ok(code)
    }

    /// The keys of the environment variables that commands see.
    pub fn exported(&self) -> Vec<String> {
        self.slots.borrow().iter().filter(|(_, slot)| slot.is_exported()).map(|(key, _)| key.clone()).collect()
    }

    /// A shell command that sees the job's environment variables, and whose status is that of its last part.
    pub fn command(&self, scope: &str, text: &str) -> Done<String> {
        let is_code = |value: &str| value.contains(|c: char| c.is_whitespace() || "*?[$;|&<>`'\"\\~".contains(c));
        let code = self.code(scope, text, literal, |before, value| match (open_quote(before), value) {
            (Some('\''), _) => Some("'"),
            (None, Some(value)) if is_code(value) => None,
            _ => Some(""),
        })?;
        let exports: String =
            self.exported().iter().map(|key| format!("export {}={}\n", &key[1..], self.mention(key))).collect();
        let is_compound = code.contains([';', '|', '\n', '&']);
        Ok(format!("{exports}{}{code}", if is_compound { "set +e +o pipefail\n" } else { "" }))
    }
}

impl Slot {
    fn is_exported(&self) -> bool {
        let is_name = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        self.variable.as_ref().is_some_and(|name| is_name(name) && !name.is_empty() && !name.starts_with("APT_"))
            && self.value.is_some()
    }
}

/// The quote that is open at the end of some code.
pub fn open_quote(code: &str) -> Option<char> {
    code.chars().fold(None, |open, c| match open {
        None => Some(c).filter(|c| ['\'', '"'].contains(c)),
        Some(quote) => open.filter(|_| c != quote),
    })
}

impl Context<'_, '_> {
    /// Puts in the macros that name the job and the stage.
    pub fn named(&self, text: &str) -> String {
        text.replace("#DSJobName#", &self.job.design.name).replace("#DSStageName#", &self.stage.name)
    }

    pub fn text(&self, text: &str) -> String {
        self.job.parameters.text(&self.stage.name, &self.named(text))
    }

    pub fn fixed(&self, text: &str) -> Done<String> {
        self.job.parameters.fixed(&self.stage.name, &self.named(text))
    }

    pub fn command(&self, text: &str) -> Done<String> {
        self.job.parameters.command(&self.stage.name, &self.named(text))
    }

    /// A Filter's clause or a Modify's specification, in which a parameter can be only a constant.
    pub fn clause(&self, text: &str) -> Done<String> {
        self.job.parameters.code(&self.stage.name, &self.named(text), literal, |before, value| {
            let is_number = value.is_none_or(|value| value.trim().parse::<f64>().is_ok() || value.is_empty());
            let is_operand = before.trim_end().ends_with(['=', '<', '>']) && is_number;
            (open_quote(before).is_some() || is_operand).then_some("")
        })
    }
}
