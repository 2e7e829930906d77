//! DataStage's `APT_*` variables. Each is taken from the job's parameter of that name, or else from its project or
//! the environment.

use std::path::PathBuf;

use serde_json::json;
use tutti_record::{Error, Result, Rules, Type, inputs};
use tutti_score::{Job, PathMapping};
use tutti_stages::Parameter;

/// Expressions and record layouts read these from the job's parameters.
const OF_VALUES: &str = "APT_STRING_PADCHAR APT_DECIMAL_INTERM_PRECISION APT_DECIMAL_INTERM_SCALE \
    APT_DECIMAL_INTERM_ROUND_MODE APT_DECIMAL_INTERM_ROUNDMODE APT_DATE_CENTURY_BREAK_YEAR APT_DATE_ADD_ROLLOVER \
    APT_IMPORT_REJECT_STRING_FIELD_OVERRUNS APT_MAX_DELIMITED_READ_SIZE";
const HONOURED: &str = "APT_CONFIG_FILE APT_DUMP_SCORE APT_DISABLE_COMBINATION APT_PM_SHOW_PIDS APT_RECORD_COUNTS \
    APT_PM_PLAYER_TIMING APT_PM_PLAYER_MEMORY APT_CLOBBER_OUTPUT APT_NO_SORT_INSERTION APT_SORT_INSERTION_CHECK_ONLY \
    APT_NO_PART_INSERTION";
/// The starts of the names of those that tune, trace or install DataStage, or only hold a value for the job to use.
const WITHOUT_EFFECT: &str = "APT_BUFFER APT_PM_ APT_MONITOR APT_NO_JOBMON APT_JOBMON APT_IO_ APT_COMPILE APT_LINK \
    APT_ORCHHOME APT_OPERATOR_REGISTRY APT_STARTUP APT_NO_STARTUP APT_SHOW_ APT_DEBUG APT_MSG_ APT_ERROR_CONF APT_GRID_ \
    APT_YARN_ APT_TSORT_ APT_PERFORMANCE APT_EXECUTION_MODE APT_THIN_SCORE APT_SAVE_SCORE APT_DEFAULT_TRANSPORT_ \
    APT_MAX_TRANSPORT_ APT_MIN_TRANSPORT_ APT_AUTO_TRANSPORT_ APT_LATENCY_ APT_SENDBUFSIZE APT_RECVBUFSIZE \
    APT_PLAYER_CONNECTION APT_CONNECTION_PORT APT_DELIMITED_READ_SIZE APT_FILE_IMPORT_BUFFER APT_FILE_EXPORT_BUFFER \
    APT_IMPORT_BUFFER APT_EXPORT_FLUSH APT_CONSISTENT_BUFFERIO APT_PHYSICAL_DATASET APT_OLD_BOUNDED_LENGTH \
    APT_COMPRESS_BOUNDED APT_DATASET_FLUSH APT_LUTCREATE APT_CHECKPOINT APT_DISABLE_FASTALLOC APT_DISABLE_ROOT_FORKJOIN \
    APT_NO_PARTSORT_OPTIMIZATION APT_SORT_INSERTION_OPTIMIZE APT_NO_ONE_NODE_COMBINING APT_INSERT_COPY_BEFORE_MODIFY \
    APT_IMPORT_PATTERN_USES_FILESET APT_IMPEXP_ALLOW_ZERO_LENGTH_FIXED_NULL APT_USE_IPV4 APT_RDBMS_COMMIT_ROWS \
    APT_ORAUPSERT_COMMIT APT_ORACLE_LOAD APT_ORA_WRITE_FILES APT_ORACLE_NO_OPS APT_DBNAME APT_DB2INSTANCE \
    APT_DB2READ_LOCK APT_TERA_ APT_TRANSFORM_LOOP_WARNING APT_TRANSFORM_ABORT_ON_NULL_WARN APT_DETECT_ \
    APT_TRANSFORM_OPERATOR_DEBUG APT_IMPORT_FORCE_QUOTE_DELIM APT_IMPORT_PATTERN_USES_FIND APT_NO_TRANSFER_BINDING \
    APT_SCRATCH_RESERVE APT_WRITE_DS_VERSION APT_NLS_COMPILE APT_NLS_LINK APT_OS_CHARSET APT_INPUT_CHARSET \
    APT_OUTPUT_CHARSET";

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

/// `None` for what the job leaves to the environment.
fn of_job<'a>(job: &'a Job, name: &str) -> Option<&'a str> {
    let own = job.parameters.iter().find(|parameter| parameter.name.trim_start_matches('$') == name)?;
    (!job.unset.contains(&own.name)).then_some(&own.value)
}

pub fn value(job: &Job, name: &str) -> Option<String> {
    let own = of_job(job, name).or(job.variables.get(name).map(String::as_str));
    own.map(str::to_owned).or_else(|| inputs::variable(name)).filter(|value| !value.is_empty())
}

pub fn is_on(job: &Job, name: &str) -> bool {
    value(job, name).is_some_and(|value| !["0", "false"].contains(&value.to_lowercase().as_str()))
}

/// The job's own `APT_CONFIG_FILE`, if there is such a file: most name one on the server that they have left.
pub fn configuration(job: &Job, mappings: &[PathMapping]) -> Option<PathBuf> {
    let named =
        of_job(job, "APT_CONFIG_FILE").into_iter().chain(job.variables.get("APT_CONFIG_FILE").map(String::as_str));
    named
        .map(|named| PathBuf::from(PathMapping::best(mappings, named).as_deref().unwrap_or(named)))
        .find(|path| path.is_file())
}

/// Makes the changes to an imported job that the variables ask for. Returns an error for each that is not understood.
pub fn apply(job: &mut Job) -> Result<Vec<Error>> {
    if job.rules != Rules::DataStage {
        return Ok(Vec::new());
    }
    for name in OF_VALUES.split_whitespace() {
        if let Some(value) = value(job, name).filter(|_| of_job(job, name).is_none()) {
            job.define(&Parameter { name: name.to_owned(), ty: Type::STRING, value });
        }
    }
    let trusts_order = is_on(job, "APT_NO_SORT_INSERTION") || is_on(job, "APT_SORT_INSERTION_CHECK_ONLY");
    let clobbers = is_on(job, "APT_CLOBBER_OUTPUT");
    for stage in &mut job.stages {
        if clobbers && stage.option("mode").is_some_and(|mode| mode.as_str() == "create") {
            stage.change(&json!({"mode": "replace"}))?;
        }
        // The other keyed stages need sorted rows in DataStage, and give the same rows for those as for any.
        let is_by_hand =
            stage.options.inputs().iter().any(|input| input.0.partition.is_some() || input.0.collect.is_some());
        if trusts_order && stage.kind == "remove_duplicates" && (is_by_hand || stage.common.sequential) {
            stage.change(&json!({"adjacent": true}))?;
        }
    }
    let is_known = |name: &str| {
        is_listed(OF_VALUES, name)
            || is_listed(HONOURED, name)
            || WITHOUT_EFFECT.split_whitespace().any(|start| name.starts_with(start))
            || job.stages.iter().any(|stage| stage.mentions(name))
    };
    let names = job.parameters.iter().map(|parameter| parameter.name.trim_start_matches('$'));
    let unknown = names.filter(|name| name.starts_with("APT_") && !is_known(name) && is_on(job, name));
    let error = |name: &str| {
        Error::invalid(format!("the variable `{name}` is not supported"))
            .help(format!("if it does not change this job's rows, clear it with `-p {name}=`"))
    };
    Ok(unknown.map(error).collect())
}
