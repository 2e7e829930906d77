//! The command line. One binary plays every role.

mod arguments;
mod check;
mod cluster;
mod compat;
mod dataset;
mod debug;
mod eval;
mod import;
mod infer;
mod job_test;
mod lineage;
mod new;
mod profile;
mod project;
mod run;
mod runs;
mod standardize;
mod terminal;
mod top;
mod ui;
mod usage;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use tutti_record::{Error, ErrorKind};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AFTER_HELP: &str = "Start with `tutti new DIR`. `tutti help COMMAND` shows a command's options.
Exit status: 0 success, 1 the run failed, 2 the job or the command line is invalid.";

/// A parallel ETL engine
#[derive(Parser)]
#[command(name = "tutti", version, after_help = AFTER_HELP)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

// In the order of the help, under the headings of `usage`.
#[derive(Subcommand)]
enum Command {
    /// Start a project, with a job that runs, its test, and completion for editors
    New(new::New),
    /// Run a job
    Run(run::Run),
    /// Find the mistakes in jobs and DataStage exports, moving no rows
    Check(check::Check),
    /// Show a job's plan, with the reason for each step that the planner chose
    Score(check::ShowScore),
    /// Show the first rows that a stage of a job gives, and change nothing
    Preview(debug::Preview),
    /// Run a job that changes nothing, and stop at its links to look at rows
    Debug(debug::Debug),
    /// Run a job on sample files, and compare its rows with the expected ones
    Test(job_test::Test),
    /// Print the value of an expression; \N is null
    Eval(eval::Eval),
    /// Print the typed columns of a file, ready to paste into a job
    Infer(infer::Infer),
    /// Describe the columns of a file, Data Set, table, query or link: types, counts, ranges, patterns and keys
    Profile(profile::Profile),
    /// Try a rule set of the Standardize stage on some text
    Standardize(standardize::Standardize),
    /// Describe, copy and delete Data Sets, which store rows between jobs
    Dataset(dataset::Command),
    /// List, follow, stop and repeat runs, and search their logs
    Runs(runs::Runs),
    /// Watch runs, hosts and history in a browser
    Ui(ui::Ui),
    /// Watch the hosts and their runs in a terminal
    Top(top::Top),
    /// Register and deploy projects, and look at their jobs and variables
    Project(project::Projects),
    /// List the jobs that use a table, file, column, parameter, job or container
    Uses(lineage::Uses),
    /// Show where the columns of a table or file come from, or go to, across jobs
    Lineage(lineage::ShowLineage),
    /// Write DataStage jobs as YAML
    Import(import::Import),
    /// Set up dsjob and DataStage's other commands
    #[command(subcommand)]
    Compat(compat::install::Command),
    /// Serve as a cluster's conductor: take runs, queue them and keep their history
    Conductor(cluster::services::Conductor),
    /// Serve as the agent of one of a cluster's hosts
    SectionLeader(cluster::services::SectionLeader),
    /// Make the credentials of a cluster
    Certificates(cluster::certificates::Certificates),
    /// Probe a conductor or section leader, and exit with 0 if it is ready
    Health(cluster::services::Health),
    /// Print a reference page, or a JSON Schema for editors
    Reference {
        /// What to print
        page: Page,
    },
    /// Print the script that completes these commands in a shell
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Conduct {
        /// Only there to be seen in `ps`.
        run: String,
    },
    #[command(hide = true)]
    SendTrace,
    #[command(hide = true)]
    Errand,
    #[command(hide = true)]
    Player {
        /// Only there to be seen in `ps`.
        label: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Page {
    /// Every stage and its keys, as Markdown
    Stages,
    /// Every command and its options, as Markdown
    Commands,
    /// The JSON Schema of a job file, for editors
    Schema,
    /// The same for a sequence
    SequenceSchema,
}

/// How a command ends badly. It has already said why.
pub struct Failure(u8);

impl Failure {
    pub const FAILED: Self = Self(1);
    pub const INVALID: Self = Self(2);

    fn of(error: &Error) -> Self {
        if error.kind == ErrorKind::Invalid { Self::INVALID } else { Self::FAILED }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        terminal::Sources::default().show(&[error])
    }
}

fn main() -> ExitCode {
    let arguments = arguments::take();
    compat::main(&arguments).unwrap_or_else(|| exit_code(execute(parse(arguments).command)))
}

fn parse(arguments: Vec<OsString>) -> CommandLine {
    let matches = usage::with_headings(CommandLine::command()).try_get_matches_from(arguments);
    let parsed = matches.and_then(|mut matches| CommandLine::from_arg_matches_mut(&mut matches));
    parsed.unwrap_or_else(|error| usage::with_tip(error).exit())
}

fn exit_code(result: Result<(), Failure>) -> ExitCode {
    result.map_or_else(|Failure(status)| status.into(), |()| ExitCode::SUCCESS)
}

/// Does what `tutti ARGUMENTS` does.
fn native(arguments: impl IntoIterator<Item = String>) -> Result<(), Failure> {
    execute(CommandLine::parse_from(["tutti".to_owned()].into_iter().chain(arguments)).command)
}

fn execute(command: Command) -> Result<(), Failure> {
    match command {
        Command::Compat(compat) => compat.execute(),
        Command::New(new) => new.execute(),
        Command::Run(run) => run.execute(),
        Command::Check(check) => check.execute(),
        Command::Score(score) => score.execute(),
        Command::Test(test) => test.execute(),
        Command::Preview(preview) => preview.execute(),
        Command::Debug(debug) => debug.execute(),
        Command::Import(import) => import.execute(),
        Command::Uses(uses) => uses.execute(),
        Command::Lineage(lineage) => lineage.execute(),
        Command::Infer(infer) => infer.execute(),
        Command::Profile(profile) => profile.execute(),
        Command::Standardize(standardize) => standardize.execute(),
        Command::Eval(eval) => eval.execute(),
        Command::Dataset(command) => command.execute(),
        Command::Reference { page: Page::Stages } => terminal::print(tutti_score::stage_reference()),
        Command::Reference { page: Page::Commands } => {
            let options = clap_markdown::MarkdownOptions::new().title("Commands".into()).show_footer(false);
            let page = clap_markdown::help_markdown_custom::<CommandLine>(&options.show_table_of_contents(false));
            terminal::print(format!("{}\n", page.trim_end()))
        }
        Command::Reference { page: Page::SequenceSchema } => {
            terminal::print(format!("{:#}\n", tutti_score::sequence::schema()))
        }
        Command::Reference { page: Page::Schema } => terminal::print(format!("{:#}\n", tutti_score::job_schema())),
        Command::Runs(runs) => runs.execute(),
        Command::Top(top) => top.execute(),
        Command::Project(projects) => projects.execute(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "tutti", &mut script);
            terminal::print(String::from_utf8_lossy(&script))
        }
        Command::Errand => tutti_conductor::launch::errand().map_err(Failure::from),
        Command::Ui(ui) => ui.execute(),
        Command::Conductor(conductor) => conductor.execute(),
        Command::SectionLeader(leader) => leader.execute().map_err(Failure::from),
        Command::Certificates(certificates) => certificates.execute(),
        Command::Health(health) => health.execute().map_err(Failure::from),
        Command::Conduct { run: _ } => tutti_conductor::launch::conduct_submitted().map_err(Failure::from),
        Command::SendTrace => tutti_proto::trace::send_standard_input().map_err(Failure::from),
        Command::Player { label: _ } => tutti_player::play().map_err(Failure::from),
    }
}
