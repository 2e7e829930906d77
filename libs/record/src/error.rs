//! The one error type. It is serialisable, so it keeps its kind and place from a player to the terminal.

use std::fmt::{self, Display};
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::Place;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Errors are classed by the response that they need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The job or the command line is wrong, and no row has moved.
    Invalid,
    /// The run failed here.
    Failed,
    /// A peer went away. This is usually the echo of a failure elsewhere.
    Disconnected,
    /// A host or process of the run was lost. Another attempt may succeed.
    Lost,
    /// Someone asked the run to stop.
    Interrupted,
}

/// What a program may act on. Nothing is decided from an error's words, which are for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NoProject,
    NoJob,
    NoRun,
    NoCredentials,
    /// The place could be searched, and has no such file.
    NoFile,
    /// A value was given for this name, which is none of the job's parameters.
    NoParameter(String),
    /// This parameter has no value, or one that it cannot have.
    BadValue(String),
    /// The definition of this column is at fault.
    BadColumn(String),
    /// A text or an expression refers to this name, which stands for nothing.
    Undeclared(String),
    /// An expression is wrong whatever values its parameters have.
    BadExpression,
    /// An operation cannot take the constant that an expression gives it.
    BadConstant,
    /// The job file itself says that the stage or activity could not be carried over.
    Unsupported,
    Running,
    NeedsReset,
    /// Some of the run's targets may have changed, and others not.
    CommitHalfway,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub kind: ErrorKind,
    pub reason: Option<Reason>,
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
    pub stage: Option<String>,
    /// The text in a job or configuration file that is at fault.
    pub place: Option<Place>,
    /// The source block that held the bad row. Of two errors, the earlier block's is the first cause.
    pub block: Option<u64>,
    /// Where that row stands in its source, if the message does not say.
    pub origin: Option<String>,
    /// Its number in the batch that was being processed.
    #[serde(skip)]
    pub row: Option<usize>,
    /// How many bytes [`Error::context`] has put in front of the message, in this process.
    #[serde(skip)]
    context_bytes: usize,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details {
            kind,
            reason: None,
            message,
            help: None,
            stage: None,
            place: None,
            block: None,
            origin: None,
            row: None,
            context_bytes: 0,
        }))
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn disconnected(message: impl Display) -> Self {
        Self::new(ErrorKind::Disconnected, message)
    }

    /// A broken invariant: our fault, not the user's.
    pub fn internal(message: impl Display) -> Self {
        Self::failed(format!("internal error: {message}")).help("this is a bug in Tutti; please report it with the job")
    }

    /// "unknown column `x`", with the nearest of `known` or else a list of them.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let error = Self::invalid(format!("unknown {what} `{name}`"));
        match suggest(name, known) {
            Some(help) => error.help(help),
            None => error,
        }
    }

    /// For something stored, in a format that is not the one that this release `reads`.
    pub fn other_format(found: impl Display, reads: impl Display) -> Self {
        Self::failed(format!("it has format {found}, and this version of Tutti reads format {reads}"))
            .help("use the version of Tutti that wrote it")
    }

    pub fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Points at job text, unless the error already points at something more exact.
    pub fn at(mut self, place: impl Into<Option<Place>>) -> Self {
        self.place = self.place.take().or(place.into());
        self
    }

    pub fn in_stage(mut self, stage: &str) -> Self {
        self.stage.get_or_insert_with(|| stage.to_owned());
        self
    }

    pub fn in_block(mut self, block: u64) -> Self {
        self.block = Some(block);
        self
    }

    pub fn in_row(mut self, row: Option<usize>) -> Self {
        self.row = row;
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    pub fn because(mut self, reason: Reason) -> Self {
        self.reason = Some(reason);
        self
    }

    /// For an error in a job that the user never saw.
    pub fn unplaced(mut self) -> Self {
        (self.stage, self.place) = (None, None);
        self
    }

    /// The place, the cause and the advice.
    pub fn one_line(&self) -> String {
        let place = self.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        let help = self.help.as_ref().map(|help| format!(" ({})", help.replace('\n', " "))).unwrap_or_default();
        format!("{place}{self}{help}")
    }

    /// Puts `context` in front of the message.
    pub fn context(mut self, context: impl Display) -> Self {
        let context = format!("{context}: ");
        self.context_bytes += context.len();
        self.message.insert_str(0, &context);
        self
    }

    /// The message without its context.
    pub fn cause(&self) -> &str {
        self.message.get(self.context_bytes..).unwrap_or(&self.message)
    }
}

impl Deref for Error {
    type Target = Details;
    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(stage) = &self.stage {
            write!(f, "stage `{stage}`: ")?;
        }
        if let Some(origin) = &self.origin {
            write!(f, "{origin}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Loading and planning report every mistake that they can find.
impl From<Error> for Vec<Error> {
    fn from(error: Error) -> Self {
        vec![error]
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        match error {
            arrow_schema::ArrowError::IoError(_, cause) => Self::failed(cause),
            other => Self::internal(other),
        }
    }
}

pub trait IoContext<T> {
    /// Turns an I/O error into "cannot `action`: cause".
    fn cannot<D: Display>(self, action: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> IoContext<T> for Result<T, E> {
    fn cannot<D: Display>(self, action: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| {
            let cause: std::io::Error = cause.into();
            let error = Error::failed(format!("cannot {}: {cause}", action()));
            match cause.kind() {
                std::io::ErrorKind::AddrInUse => {
                    error.help("another program has that port; stop it, or choose another")
                }
                std::io::ErrorKind::PermissionDenied | std::io::ErrorKind::ReadOnlyFilesystem => {
                    error.help("give this user the permission, or choose another place")
                }
                _ => error,
            }
        })
    }
}

/// "1 row" or "2 rows".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "did you mean `x`?" if one of `known` is near `name`.
pub fn suggest_near<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    // Edit distance is quadratic, and nobody mistypes past this many characters.
    let fold = |text: &str| text.chars().take(64).flat_map(char::to_lowercase).collect::<String>();
    let known: Vec<S> = known.into_iter().collect();
    let typed = fold(name);
    let distance = |candidate: &S| {
        let candidate = fold(candidate.as_ref());
        let edits = strsim::osa_distance(&typed, &candidate);
        let shorter = typed.len().min(candidate.len());
        if edits <= typed.len().div_ceil(3) && edits < shorter {
            Some(edits)
        } else {
            (shorter >= 3 && (candidate.contains(&typed) || typed.contains(&candidate))).then_some(64 + edits)
        }
    };
    let (_, nearest) = known.iter().filter_map(|name| Some((distance(name)?, name.as_ref()))).min()?;
    Some(format!("did you mean `{nearest}`?"))
}

/// One of `known` that is near `name`, or else a list of them. `None` if there are none.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    const LISTED: usize = 20;
    let known: Vec<S> = known.into_iter().collect();
    let starts_with_known = |part: &str| known.iter().any(|own| part.split_whitespace().next() == Some(own.as_ref()));
    if name.contains(',') && name.split(',').take(LISTED).all(starts_with_known) {
        return Some(format!("a list needs brackets: `[{name}]`"));
    }
    if let Some(near) = suggest_near(name, &known) {
        return Some(near);
    }
    let listed: Vec<String> = known.iter().take(LISTED).map(|name| format!("`{}`", name.as_ref())).collect();
    let more = if known.len() > LISTED { format!(" and {} more", known.len() - LISTED) } else { String::new() };
    (!known.is_empty()).then(|| format!("the choices are {}{more}", listed.join(", ")))
}
