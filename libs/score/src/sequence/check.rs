//! Checking each activity's text and expressions, and finding the types of its variables.

use std::collections::BTreeSet;

use tutti_expr::{Run, UserFunction};
use tutti_record::{Error, ErrorKind, Reason, Result};
use tutti_stages::yaml::{Node, Value};

use super::graph::{Numbers, ancestry};
use super::{Action, Scope, Sequence, Values, routines};

/// Adds every word of the text that could be a name.
pub(super) fn add_words<'a>(text: &'a str, words: &mut BTreeSet<&'a str>) {
    words.extend(text.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c)));
}

pub(super) fn add_words_of<'a>(node: &'a Node, words: &mut BTreeSet<&'a str>) {
    match &*node.value {
        Value::Empty => {}
        Value::Scalar(text) => add_words(text, words),
        Value::List(items) => items.iter().for_each(|item| add_words_of(item, words)),
        Value::Map(entries) => entries.iter().for_each(|(_, value)| add_words_of(value, words)),
    }
}

impl Sequence {
    /// Fills in `reads`, `parameters` and `variables`. `options` has each activity's own keys.
    pub(super) fn check(&mut self, options: &[Node], numbers: &Numbers, order: &[usize]) -> Vec<Error> {
        let (before, mut errors) = (ancestry(&self.activities, order), Vec::new());
        let stand_ins = |count| vec![String::new(); count];
        let commands = self
            .commands
            .iter()
            .map(|own| routines::command_of(own, &stand_ins(own.arguments.len()), &self.parameters));
        errors.extend(commands.filter_map(Result::err));
        errors.extend(Scope::new(self, Run::starting_now(), &[], None).and_then(|scope| scope.environment()).err());
        for &number in order {
            let mut words = BTreeSet::new();
            add_words_of(&options[number], &mut words);
            let parameters = self.parameters_of(number, words.clone(), numbers);
            self.conditions_after(number).flatten().for_each(|when| add_words(&when.0, &mut words));
            let result = |word: &&str| {
                let (name, variable) = word.split_once('.')?;
                let other = *numbers.get(name)?;
                let is_routine = matches!(self.activities[other].action, Action::Routine(_));
                (variable == if is_routine { "return_value" } else { "output" }).then_some(other)
            };
            let outputs: Vec<usize> = words.iter().filter_map(result).collect();
            let read: BTreeSet<usize> =
                words.iter().filter_map(|word| numbers.get(word.split_once('.')?.0).copied()).collect();
            let (reads, hidden): (Vec<_>, Vec<_>) =
                read.into_iter().partition(|&other| self.can_read(number, other, &before));
            (self.activities[number].parameters, self.activities[number].reads) = (parameters, reads);
            outputs.into_iter().for_each(|other| self.activities[other].is_result_read = true);

            let name = self.activities[number].name.clone();
            if let Action::Unsupported(unsupported) = &self.activities[number].action {
                let reasons = unsupported.reasons.iter().map(|reason| reason.0.error(&reason.0));
                errors.extend(reasons.map(|error| error.because(Reason::Unsupported).in_stage(&name)));
            } else if let Err(mut error) = self.check_activity(number) {
                let owner = match &error.reason {
                    Some(Reason::Undeclared(name)) => name.split_once('.').and_then(|(owner, _)| numbers.get(owner)),
                    _ => None,
                };
                if let Some(&other) = owner.filter(|owner| hidden.contains(owner)) {
                    let other = &self.activities[other].name;
                    error = error.help(format!("`{other}` may not have run yet; add it to `after`"));
                }
                errors.push(error.with_kind(ErrorKind::Invalid).in_stage(&name));
            }
        }
        errors
    }

    /// Those that the activity's `words` name, and those of the functions, environment and variables that it uses.
    fn parameters_of<'a>(&'a self, number: usize, mut words: BTreeSet<&'a str>, numbers: &Numbers) -> Vec<String> {
        let action = &self.activities[number].action;
        let is_called =
            |own: &UserFunction, words: &BTreeSet<&str>| words.iter().any(|word| own.name.eq_ignore_ascii_case(word));
        let mut unused: Vec<_> = self.functions.iter().chain(&self.commands).collect();
        while let Some(at) = unused.iter().position(|own| is_called(own, &words)) {
            add_words(&unused.swap_remove(at).body, &mut words);
        }
        if matches!(action, Action::Command(_)) || self.commands.iter().any(|own| is_called(own, &words)) {
            self.environment.values().for_each(|value| add_words(&value.0, &mut words));
        }
        let read: BTreeSet<_> = words.iter().filter_map(|word| numbers.get(word.split_once('.')?.0)).collect();
        words.extend(read.into_iter().flat_map(|&other| &self.activities[other].parameters).map(String::as_str));
        let is_used =
            |name: &&String| words.contains(name.as_str()) || matches!(action, Action::Job(job) if job.shares(name));
        self.parameters.iter().map(|own| &own.name).filter(is_used).cloned().collect()
    }

    /// A value that depends on which branch is the quicker is of no use. DataStage allows it all the same.
    fn can_read(&self, reader: usize, other: usize, before: &[Vec<bool>]) -> bool {
        self.is_classic() || reader == other || before[reader][other] || self.is_in_handler(reader)
    }

    fn check_activity(&mut self, number: usize) -> Result<()> {
        let assigned = self.checking_scope(number)?.assign(&self.activities[number])?;
        for (name, _, ty) in assigned {
            self.activities[number].variables.iter_mut().filter(|own| own.0 == name).for_each(|own| own.1 = ty.clone());
        }
        let mut scope = self.checking_scope(number)?;
        scope.task(&self.activities[number])?;
        scope.learn(number, &Values::new());
        self.conditions_after(number).flatten().try_for_each(|when| scope.holds(when).map(drop))
    }

    fn checking_scope(&self, number: usize) -> Result<Scope<'_>> {
        let mut scope = Scope::new(self, Run::starting_now(), &[], None)?;
        // Only BASIC can count on from an empty value.
        let reads = self.activities[number].reads.iter().filter(|&&other| other != number || self.is_classic());
        reads.for_each(|&other| scope.learn(other, &Values::new()));
        Ok(scope)
    }
}
