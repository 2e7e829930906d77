//! Checks of what a page names and does not run: commands, options, other tests and links.

use std::fs::read_to_string;
use std::path::Path;

use super::page::Page;
use super::{ROOT, files};
use crate::Sandbox;

/// With `--help` last, a command line is parsed and nothing starts.
fn help(arguments: &[&str]) -> Result<String, String> {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tutti"));
    command.args(arguments).arg("--help");
    let ended = Sandbox::new().launch(command).wait();
    if ended.status == Some(0) { Ok(ended.stdout) } else { Err(ended.stderr) }
}

fn command_lines(script: &str) -> Vec<Vec<String>> {
    let words = |line: &str| shlex::split(line.trim_start_matches("$ ")).unwrap_or_default();
    script.replace("\\\n", " ").lines().map(words).filter(|words| !words.is_empty()).collect()
}

fn options(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    words.filter(|word| word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic))
}

fn has_options(declarations: &str, command: &str) -> Result<(), String> {
    let unknown = options(command).find(|option| !options(declarations).any(|known| known == *option));
    unknown.map_or(Ok(()), |option| Err(format!("there is no option `{option}`")))
}

fn texts(patterns: &[&str]) -> String {
    files(patterns).iter().map(|path| read_to_string(path).unwrap()).collect()
}

/// A word that looks like the path of a script or source file of the repository must be one.
fn source_exists(word: &str) -> Result<(), String> {
    let is_source = word.starts_with("deploy/") || [".rs", ".py", ".sh"].iter().any(|end| word.ends_with(end));
    let is_path = word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "/._-".contains(c));
    let is_ours = word.split_once('/').is_some_and(|(top, _)| top.len() > 2 && Path::new(ROOT).join(top).is_dir());
    let is_missing = is_source && is_path && is_ours && !Path::new(ROOT).join(word).exists();
    if is_missing { Err(format!("there is no {word}")) } else { Ok(()) }
}

const BENCHMARKS: [&str; 2] = ["bench/*.py", "bench/[a-z]*/*.py"];

pub fn run_elsewhere(test: &str, script: &str) -> Result<(), String> {
    let (file, name) = test.split_once("::").unwrap_or((test, ""));
    if !read_to_string(Path::new(ROOT).join(file)).is_ok_and(|text| text.contains(name)) {
        return Err(format!("there is no {test}"));
    }
    for words in command_lines(script) {
        words.iter().try_for_each(|word| source_exists(word))?;
        for command in words.split(|word| word.starts_with(['|', '&', '<', '>', ';'])) {
            let command: Vec<_> = command.iter().map(String::as_str).skip_while(|word| word.contains('=')).collect();
            if let ["tutti", arguments @ ..] = &command[..] {
                help(arguments)?;
            }
        }
    }
    Ok(())
}

pub fn benchmarks(script: &str) -> Result<(), String> {
    let declarations = texts(&BENCHMARKS);
    command_lines(script).iter().try_for_each(|words| {
        let is_script = |word: &String| word.starts_with("bench/") && Path::new(ROOT).join(word).is_file();
        if !words.iter().take(2).any(is_script) {
            return Err(format!("`{}` starts no script in bench/", words.join(" ")));
        }
        has_options(&declarations, &words.join(" "))
    })
}

pub fn faults_in_prose(page: &Page) -> Vec<String> {
    let every_option = texts(&["docs/commands.md", "tests/cluster/*.py"]) + &texts(&BENCHMARKS) + " --help --version";
    let check = |code: &str| match code.strip_prefix("tutti ") {
        Some(arguments) => {
            let is_name = |word: &&str| word.split('-').all(|part| part.starts_with(|c: char| c.is_ascii_lowercase()));
            let unquoted: String = arguments.split(['"', '\'']).step_by(2).collect();
            let names: Vec<_> = arguments.split(' ').take_while(is_name).filter(|name| *name != "help").collect();
            has_options(&help(&names)?, &unquoted)
        }
        None if code.starts_with("--") => has_options(&every_option, code),
        None => source_exists(code),
    };
    page.code_in_prose.iter().filter_map(|(line, code)| Some(page.fault(*line, &check(code).err()?))).collect()
}

pub fn broken_links(page: &Page) -> Vec<String> {
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
        path.exists() && (anchor.is_empty() || Page::read(&path).anchors.iter().any(|own| own == anchor))
    };
    let broken = page.links.iter().filter(|(_, link)| !link.contains("://") && !leads_somewhere(link));
    broken.map(|(line, link)| page.fault(*line, &format!("{link} leads nowhere"))).collect()
}
