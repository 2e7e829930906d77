//! Loading a job of any kind, with all that its project gives it.

use indexmap::IndexMap;
use tutti_datastage::{Export, Lowered};
use tutti_record::{Error, Reason, Type};
use tutti_score::sequence::Sequence;
use tutti_score::{Arguments, Job, Messages, Origin, ParameterValue, SourceFile};
use tutti_stages::Parameter;

use crate::imported::Imported;
use crate::shared::Shared;
use crate::{Listener, Loading, Located, Purpose};

/// What a job file describes.
pub enum Work {
    Job(Box<Job>),
    Sequence(Box<Sequence>),
}

fn is_schema_file(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//"));
    let rest = lines.next().and_then(|line| line.strip_prefix("record")).map(str::trim_start);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['{', '(', '/']))
}

impl Work {
    fn load(source: &SourceFile, arguments: &Arguments) -> Result<Self, Vec<Error>> {
        if is_schema_file(&source.text) {
            let error = Error::invalid(format!("{} is a DataStage schema file, not a job", source.name));
            return Err(vec![error.help("a stage that reads or writes such records names it as its `schema_file`")]);
        }
        match Sequence::recognises(&source.text) {
            true => Sequence::load(source, arguments).map(|sequence| Self::Sequence(sequence.into())),
            false => Job::load(source, arguments).map(|job| Self::Job(job.into())),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Job(job) => &job.name,
            Self::Sequence(sequence) => &sequence.name,
        }
    }

    pub fn is_sequence(&self) -> bool {
        matches!(self, Self::Sequence(_))
    }

    /// Only one run at a time can have them.
    pub fn has_checkpoints(&self) -> bool {
        matches!(self, Self::Sequence(sequence) if sequence.has_checkpoints)
    }

    pub fn messages(&mut self) -> &mut Messages {
        match self {
            Self::Job(job) => &mut job.messages,
            Self::Sequence(sequence) => &mut sequence.messages,
        }
    }

    /// As they are recorded, and with their real values.
    fn parameters(&self) -> (&[ParameterValue], &[Parameter]) {
        match self {
            Self::Job(job) => (&job.values, &job.parameters),
            Self::Sequence(sequence) => (&sequence.values, &sequence.parameters),
        }
    }
}

pub struct Loaded {
    pub work: Work,
    pub shared: Option<Shared>,
    pub parameters: Vec<ParameterValue>,
    /// The parameter sets of an export.
    pub sets: Vec<ParameterValue>,
    /// The names of the given values that have no effect, and are not to be recorded.
    pub ignored: Vec<String>,
    /// The environment variables of its run.
    pub variables: IndexMap<String, String>,
    /// Its own text, and then that of the files that it uses.
    pub texts: Vec<SourceFile>,
    /// It uses what is known only once its run is in the history.
    pub awaits_run: bool,
}

/// What a job can know of its run.
#[derive(Clone, Default)]
pub struct Identity {
    pub invocation: String,
    /// Once the run is in the history.
    pub run: Option<Recorded>,
}

#[derive(Clone, Default)]
pub struct Recorded {
    pub number: u64,
    pub wave: u64,
    pub controller: Option<String>,
}

/// Something that a job can know without declaring it.
struct Fact {
    name: &'static str,
    /// DataStage's name for it.
    classic: Option<&'static str>,
    ty: Type,
    value: String,
    /// It is known only once the run is in the history.
    awaits_run: bool,
}

impl Identity {
    fn facts(&self, located: &Located) -> [Fact; 6] {
        let Recorded { number, wave, controller } = self.run.clone().unwrap_or_default();
        let project = located.site.as_ref().map(|site| site.name.clone()).unwrap_or_default();
        let directory = located.file.parent().filter(|directory| !directory.as_os_str().is_empty());
        let directory = directory.map_or(".".into(), |directory| directory.to_string_lossy().into_owned());
        [
            ("job.directory", None, Type::STRING, directory, false),
            ("run.project", Some("DSProjectName"), Type::STRING, project, false),
            ("run.invocation", Some("DSJobInvocationId"), Type::STRING, self.invocation.clone(), false),
            ("run.controller", Some("DSJobController"), Type::STRING, controller.unwrap_or_default(), true),
            ("run.wave", Some("DSJobWaveNo"), Type::Int64, wave.to_string(), true),
            ("run.number", Some("DSJobRunNumber"), Type::Int64, number.to_string(), true),
        ]
        .map(|(name, classic, ty, value, awaits_run)| Fact { name, classic, ty, value, awaits_run })
    }
}

impl Loaded {
    pub fn of(
        located: &Located,
        loading: &Loading,
        identity: &Identity,
        purpose: Purpose,
        listener: &mut dyn Listener,
    ) -> Result<Self, Vec<Error>> {
        let shared = located.site.as_ref().map(Shared::of).transpose()?;
        let (name, mut values) = (located.job.as_deref().or(loading.job_name()), loading.values()?);
        let facts = identity.facts(located);
        let (mut origins, mut own_variables, mut lowered) = (Vec::new(), Vec::new(), Lowered::default());
        let (mut of_export, mut ignored) = (None, Vec::new());
        let source = if Export::recognises(&located.file) {
            let imported = Imported::read(located, name, &loading.surroundings, shared.as_ref())?;
            let known = facts.iter().filter(|fact| !fact.value.is_empty());
            let macros: Vec<_> =
                known.filter_map(|fact| Some((fact.classic?.to_owned(), fact.value.clone()))).collect();
            (lowered, origins) = imported.lower(&values, &macros, shared.as_ref())?;
            lowered.notes.iter().filter(|_| identity.run.is_none()).for_each(|note| listener.warn(note));
            let given = std::mem::replace(&mut values, lowered.values.clone());
            (own_variables, ignored) = (imported.variables(), imported.ignored(&given, &values));
            // Errors point into the job as `tutti import` would write it.
            let name = format!("{} ({} as YAML)", located.file.display(), imported.design.name);
            of_export = Some((imported, given));
            let source = SourceFile { name, text: lowered.yaml() };
            listener.keep(&source);
            source
        } else {
            listener.read(&located.file)?
        };

        let (mut built_in, mut awaits_run) = (Vec::new(), false);
        for fact in facts {
            for name in [fact.name].into_iter().chain(fact.classic).filter(|name| source.text.contains(name)) {
                awaits_run |= fact.awaits_run;
                built_in.push(Parameter { name: name.to_owned(), ty: fact.ty.clone(), value: fact.value.clone() });
            }
        }
        let project = shared.as_ref().map(|shared| shared.project.clone());
        let arguments = Arguments { values, checking: purpose == Purpose::Checking, project, built_in };
        let (work, used) = SourceFile::noting(|| Work::load(&source, &arguments));
        let (mut work, texts) = (work?, [vec![source], used].concat());
        if let Some(name) = name.filter(|name| *name != work.name()) {
            return Err(vec![Error::unknown("job", name, [work.name()]).because(Reason::NoJob)]);
        }

        let (recorded, real) = work.parameters();
        let (mut parameters, mut variables) =
            (recorded.to_vec(), shared.as_ref().map(Shared::values).unwrap_or_default());
        Imported::correct(&mut parameters, &origins);
        let sets = of_export.map(|(imported, given)| imported.name(&mut parameters, &given)).unwrap_or_default();
        let is_set =
            |own: &Parameter| parameters.iter().any(|known| known.name == own.name && known.origin != Origin::Missing);
        let own = real.iter().filter(|own| own_variables.contains(&own.name) && !own.value.is_empty() && is_set(own));
        variables.extend(own.map(|own| (own.name.clone(), own.value.clone())));
        let loading = loading.in_project(arguments.project.as_deref());
        match &mut work {
            Work::Job(job) => {
                crate::exports::name_links(job, &lowered);
                job.variables.clone_from(&variables);
                loading.adapt(job, purpose)?;
            }
            Work::Sequence(sequence) => sequence.path_mappings = loading.path_mappings,
        }
        Ok(Self { work, shared, parameters, sets, ignored, variables, texts, awaits_run })
    }
}
