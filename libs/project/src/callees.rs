//! The jobs that a sequence runs: where they are, and whether they suit its calls.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use tutti_datastage::Export;
use tutti_record::{Error, ErrorKind, Reason, Result};
use tutti_score::sequence::{JobAction, JobActivity, Sequence};
use tutti_score::{Origin, ParameterValue};

use crate::{Identity, Loaded, Loading, Located, Nobody, Purpose, Work};

#[derive(Clone)]
pub struct Found {
    pub located: Located,
    /// Whether the project knows it by its name.
    pub is_named: bool,
    pub name: String,
    /// `None` for an export that an imported sequence calls, which is not loaded twice.
    pub parameters: Option<Vec<ParameterValue>>,
}

/// A file, and for an export the job in it.
type Key = (PathBuf, Option<String>);

pub struct Callees<'a> {
    loading: &'a Loading,
    /// The names in each export that has been opened.
    exports: HashMap<PathBuf, Vec<String>>,
    /// `None` while its own jobs are being looked at.
    known: HashMap<Key, Option<Result<Found>>>,
}

fn key_of(file: &Path, job: Option<&String>) -> Key {
    (file.canonicalize().unwrap_or_else(|_| file.to_owned()), job.filter(|_| Export::recognises(file)).cloned())
}

impl<'a> Callees<'a> {
    pub fn new(loading: &'a Loading) -> Self {
        Self { loading, exports: HashMap::new(), known: HashMap::new() }
    }

    /// Each job by the name that the sequence has for it, and what is wrong with the calls.
    pub fn of(&mut self, sequence: &Sequence, located: &Located) -> (BTreeMap<String, Result<Found>>, Vec<Error>) {
        self.known.insert(key_of(&located.file, Some(&sequence.name)), None);
        let (mut jobs, mut errors) = (BTreeMap::new(), Vec::new());
        for (activity, call) in sequence.jobs() {
            let found = jobs.entry(call.job.text.clone()).or_insert_with(|| self.find(&call.job, sequence, located));
            let checked = found.as_ref().map_err(Error::clone).and_then(|found| check_call(call, found, sequence));
            let placed =
                |error: Error| error.with_kind(ErrorKind::Invalid).at(call.job.place.clone()).in_stage(&activity.name);
            errors.extend(checked.err().map(placed));
        }
        (jobs, errors)
    }

    fn holds(&mut self, export: &Path, name: &str) -> bool {
        let names = || Export::open(export).into_iter().flat_map(|export| export.jobs).map(|job| job.name).collect();
        Export::recognises(export)
            && self.exports.entry(export.to_owned()).or_insert_with(names).iter().any(|own| own == name)
    }

    /// Also says whether the project has it.
    fn locate(&mut self, name: &str, caller: &Located) -> Result<(Located, bool)> {
        let refusal = match caller.site.clone().map(|site| Located::named(site, name)) {
            Some(Ok(located)) => return Ok((located, true)),
            refused => refused.and_then(Result::err),
        };
        let at = |file: &Path, job| Located {
            file: std::path::absolute(file).unwrap_or(file.into()),
            job,
            ..caller.clone()
        };
        let exports = [vec![caller.file.clone()], self.loading.surroundings.libraries()?].concat();
        if let Some(export) = exports.iter().find(|export| self.holds(export, name)) {
            return Ok((at(export, Some(name.to_owned())), false));
        }
        let directory = caller.file.parent().unwrap_or(Path::new(""));
        let beside = ["", ".yaml", ".yml"].map(|end| directory.join(format!("{name}{end}")));
        match (beside.iter().find(|file| file.extension().is_some() && file.is_file()), refusal) {
            (_, Some(refusal)) if refusal.reason != Some(Reason::NoJob) => Err(refusal),
            (Some(file), _) => Ok((at(file, None), false)),
            (None, Some(refusal)) => Err(refusal),
            (None, None) => Err(Error::invalid(format!("unknown job `{name}`")).help(
                "it must be in the same project or export, in a `--library`, or in a file beside the sequence; \
                 a conductor looks on its own host, so deploy the project to it",
            )),
        }
    }

    fn find(&mut self, name: &str, sequence: &Sequence, caller: &Located) -> Result<Found> {
        let (located, is_named) = self.locate(name, caller)?;
        let key = key_of(&located.file, located.job.as_ref());
        if let Some(known) = self.known.get(&key) {
            return known.clone().unwrap_or_else(|| Err(Error::invalid(format!("`{name}` runs itself"))));
        }
        let mut found = Found { located, is_named, name: name.to_owned(), parameters: None };
        if sequence.is_classic() && key.1.is_some() {
            return Ok(found);
        }
        let found = self.load(&mut found).map(|()| found).map_err(|errors| {
            let cause = errors.first().map(Error::one_line).unwrap_or_default();
            Error::invalid(format!("the job `{name}` cannot run: {cause}"))
        });
        self.known.insert(key, Some(found.clone()));
        found
    }

    fn load(&mut self, found: &mut Found) -> Result<(), Vec<Error>> {
        let loading = self.loading.only_with(Vec::new());
        let loaded = Loaded::of(&found.located, &loading, &Identity::default(), Purpose::Checking, &mut Nobody)?;
        (found.name, found.parameters) = (loaded.work.name().to_owned(), Some(loaded.parameters));
        let errors = match &loaded.work {
            Work::Sequence(inner) if !inner.is_classic() => self.of(inner, &found.located).1,
            _ => Vec::new(),
        };
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }
}

fn check_call(call: &JobActivity, found: &Found, sequence: &Sequence) -> Result<()> {
    let Some(declared) = found.parameters.as_ref().filter(|_| call.action != JobAction::Reset) else { return Ok(()) };
    let names = || declared.iter().map(|own| own.name.as_str());
    // An export also takes the members of its sets that it does not use, and the names of value files.
    let is_export = Export::recognises(&found.located.file);
    if let Some(name) = call.parameters.keys().find(|name| !is_export && names().all(|own| own != name.as_str())) {
        return Err(Error::unknown(&format!("parameter of `{}`", call.job), name, names()).at(name.place.clone()));
    }
    let is_given = |name: &str| {
        call.parameters.keys().any(|own| own.as_str() == name || name.split('.').next() == Some(own.as_str()))
            || (call.shares(name) && sequence.parameters.iter().any(|own| own.name == name))
    };
    match declared.iter().find(|own| own.origin == Origin::Missing && !is_given(&own.name)) {
        Some(needed) => Err(Error::invalid(format!("`{}` needs a value for `{}`", call.job, needed.name))
            .help("give it under `parameters`, or `share` the sequence's")),
        None => Ok(()),
    }
}
