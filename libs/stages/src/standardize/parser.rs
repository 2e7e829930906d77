//! Runs a rule set on one text at a time: its rewrites, extractions, rules and derivations, in that order.

use std::borrow::Cow;

use super::casing::{Case, is_mixed};
use super::matcher::{BREAK, Line, MAX_TOKENS, Matcher, Taken};
use super::pattern::{BUILT_IN, Target};
use super::rule_set::RuleSet;
use super::template::Template;
use super::tokens::{Kind, plainly};
use crate::folding::unpadded;

/// A longer text is left unhandled.
const MAX_BYTES: usize = 4096;
const TOO_LONG: &str = "(too long)";
/// Marks a place in `Line::left` that is about to be closed up.
const GONE: usize = BREAK - 1;

pub struct Parser<'a> {
    rules: &'a RuleSet,
    /// The columns, and then the unhandled text, its pattern, and the pattern of the whole.
    values: Vec<String>,
    text: String,
    line: Line,
    matcher: Matcher,
    spare: String,
}

impl<'a> Parser<'a> {
    pub fn new(rules: &'a RuleSet) -> Self {
        let (values, [text, spare]) = (vec![String::new(); rules.value_count()], Default::default());
        Self { rules, values, text, line: Line::default(), matcher: Matcher::default(), spare }
    }

    pub fn value(&self, number: usize) -> Option<&str> {
        self.values.get(number).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn unhandled_pattern(&self) -> Option<&str> {
        self.value(self.rules.columns.len() + 1)
    }

    pub fn parse(&mut self, text: &str) {
        let (rules, unhandled) = (self.rules, self.rules.columns.len());
        self.values.iter_mut().for_each(String::clear);
        if text.len() > MAX_BYTES || !self.prepare(text) {
            self.values.iter_mut().for_each(String::clear);
            self.values[unhandled].push_str(text);
            return self.values[unhandled + 1].push_str(TOO_LONG);
        }
        self.line.classify(&rules.lexicon);
        self.spell_pattern(unhandled + 2);
        for rule in &rules.rules {
            let (code, needs) = &rule.pattern;
            // A rule that appends, or drops noise, may have more to do.
            while needs.are_met(self.line.classes_left, &self.values)
                && rule.applies(&self.values)
                && (!self.line.left.is_empty() || !rule.actions.is_empty())
                && self.matcher.finds(code, &self.line, &self.values)
            {
                let repeats = self.take(rule.joins);
                self.act(&rule.actions);
                if !repeats {
                    break;
                }
            }
        }
        self.act(&rules.derivations);
        self.keep_the_rest(unhandled);
        self.spell_pattern(unhandled + 1);
    }

    /// Does all that comes before there are tokens. Returns `false` if there are too many.
    fn prepare(&mut self, text: &str) -> bool {
        let rules = self.rules;
        unpadded(text).clone_into(&mut self.text);
        if !text.is_ascii() {
            self.text = unpadded(&String::from_iter(text.chars().filter_map(plainly))).to_owned();
        }
        for (expression, replacement) in rules.rewrites.iter() {
            if self.text.len() <= MAX_BYTES
                && expression.0.is_match(&self.text)
                && let Cow::Owned(rewritten) = expression.0.replace_all(&self.text, replacement)
            {
                self.text = rewritten;
            }
        }
        for rule in &rules.extractions {
            let (expression, targets) = &rule.pattern;
            let Some(groups) = rule.applies(&self.values).then(|| expression.0.captures(&self.text)).flatten() else {
                continue;
            };
            let groups = groups.iter().zip(targets).filter(|(_, target)| **target != Target::Context);
            let groups: Vec<_> = groups.filter_map(|(group, target)| Some((group?.range(), *target))).collect();
            if groups
                .iter()
                .any(|(_, target)| matches!(target, Target::Fill(column) if !self.values[*column].is_empty()))
            {
                continue;
            }
            self.spare.clear();
            let mut done = 0;
            for (span, target) in groups.into_iter().filter(|(span, _)| !span.is_empty()) {
                if let Target::Fill(column) = target {
                    let words = self.text[span.clone()].trim().split_inclusive(' ');
                    words.for_each(|word| rules.case.push(&mut self.values[column], word, &rules.small_words));
                }
                self.spare.extend([&self.text[done..span.start.max(done)], if rule.joins { " " } else { "," }]);
                done = done.max(span.end);
            }
            self.spare.push_str(&self.text[done..]);
            std::mem::swap(&mut self.text, &mut self.spare);
            self.act(&rule.actions);
        }
        self.line.tokens.cut(&self.text, &rules.separators, MAX_TOKENS)
    }

    fn act(&mut self, actions: &[(usize, Template)]) {
        for (column, template) in actions {
            template.fill(&self.values, self.rules, &mut self.spare);
            std::mem::swap(&mut self.values[*column], &mut self.spare);
        }
    }

    /// Moves what has been matched to its columns. Returns whether any token was appended or dropped.
    fn take(&mut self, joins: bool) -> bool {
        let (taken, mut repeats) = (std::mem::take(&mut self.matcher.taken), false);
        let mut last = None;
        for (number, own) in taken.iter().enumerate() {
            if let Target::Fill(column) | Target::Append(column) = own.target {
                let goes_on = taken.get(number + 1).is_some_and(|next| next.target == own.target);
                self.write(column, own, goes_on, &mut last);
            }
        }
        for own in &taken {
            let kind = self.line.kind(own.place);
            let is_mark = kind == Some(Kind::Mark) && own.length == 1;
            if own.target != Target::Context && (own.target != Target::Punctuation || is_mark) {
                repeats |= matches!(own.target, Target::Append(_) | Target::Noise) && kind != Some(Kind::Break);
                self.line.left[own.place..][..own.length].fill(if joins { GONE } else { BREAK });
            }
        }
        self.line.left.retain(|&token| token != GONE);
        self.line.tidy();
        self.matcher.taken = taken;
        repeats
    }

    /// `last` is the column that was written last, and where its token ended.
    fn write(&mut self, column: usize, taken: &Taken, goes_on: bool, last: &mut Option<(usize, usize)>) {
        let (rules, value) = (self.rules, &mut self.values[column]);
        let places = &self.line.left[taken.place..][..taken.length];
        for (number, token) in places.iter().map(|&token| self.line.tokens.all.get(token)).enumerate() {
            let Some(token) = token else { return value.extend((!value.is_empty()).then_some(',')) };
            let touches = last.replace((column, token.span.end)) == Some((column, token.span.start));
            if number > 0 && taken.standard.is_some() {
                continue;
            }
            value.extend((!value.is_empty() && !touches).then_some(' '));
            if let Some(standard) = taken.standard {
                value.push_str(rules.lexicon.standard(standard));
                continue;
            }
            let written = &self.text[token.span.clone()];
            let word = match written.strip_suffix('.') {
                Some(initials) if initials.split('.').all(|part| part.chars().count() == 1) => {
                    initials.replace('.', "").into()
                }
                _ => Cow::from(written.trim_end_matches('.')),
            };
            let is_small = rules.case == Case::Title
                && (goes_on || number + 1 < taken.length)
                && rules.small_words.iter().any(|small| small.eq_ignore_ascii_case(&word))
                && (!is_mixed(&self.text) || !word.starts_with(char::is_uppercase));
            let is_acronym = rules.case == Case::Title
                && word.bytes().all(|byte| byte.is_ascii_uppercase() && !b"AEIOUY".contains(&byte))
                && is_mixed(&self.text);
            let case = if is_small {
                Case::Lower
            } else if is_acronym {
                Case::Keep
            } else {
                rules.case
            };
            case.push(value, &word, &rules.small_words);
        }
    }

    /// Punctuation that stands alone among what has been taken is no text.
    fn keep_the_rest(&mut self, unhandled: usize) {
        let is_any_handled = self.values[..unhandled].iter().any(|value| !value.is_empty());
        let is_punctuation = |it: char| it.is_ascii_punctuation() || it.is_whitespace() || "“”‘’–—".contains(it);
        let (tokens, rest) = (&self.line.tokens.all, &mut self.values[unhandled]);
        for run in self.line.left.split_mut(|&token| token == BREAK) {
            if is_any_handled
                && run.iter().all(|&token| self.text[tokens[token].span.clone()].chars().all(is_punctuation))
            {
                run.fill(BREAK);
                continue;
            }
            let mut end = None;
            for span in run.iter().map(|&token| tokens[token].span.clone()) {
                let gap = end.replace(span.end).map_or(", ", |end| if end == span.start { "" } else { " " });
                rest.extend([if rest.is_empty() { "" } else { gap }, &self.text[span]]);
            }
        }
        self.line.tidy();
    }

    /// Names each token that is left by its class: the one with the longest phrase, and of those the first.
    fn spell_pattern(&mut self, column: usize) {
        let (line, lexicon, pattern, mut place) = (&self.line, &self.rules.lexicon, &mut self.values[column], 0);
        while let Some(kind) = line.kind(place) {
            let classes =
                line.hits(place).filter_map(|hit| Some((hit.length, hit.class, lexicon.class_name(hit.class)?)));
            let class = classes.max_by_key(|&(length, class, _)| (length, std::cmp::Reverse(class)));
            pattern.extend((place > 0).then_some(' '));
            match (class, kind) {
                (Some((_, _, name)), _) => pattern.push_str(name),
                (None, Kind::Mark) => {
                    pattern.extend(["'", line.tokens.key(line.left[place]..line.left[place] + 1), "'"])
                }
                _ => pattern
                    .push_str(BUILT_IN.iter().find(|(_, kinds)| kinds.contains(&kind)).map_or(",", |(name, _)| name)),
            }
            place += class.map_or(1, |(length, ..)| length);
        }
    }
}
