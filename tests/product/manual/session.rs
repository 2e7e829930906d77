//! A page's blocks as one bash session. `tests/README.md` says what each fence means.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::page::{Block, Page};
use super::{ROOT, mentions};
use crate::Sandbox;
use crate::exports::spelling;

/// Runs the page, and returns what is wrong with it.
pub fn faults(page: &Page) -> Vec<String> {
    let mut session = Session { scratch: TempDir::new().unwrap(), script: String::new(), expected: Vec::new() };
    let mut faults: Vec<_> =
        page.blocks.iter().filter_map(|block| Some(page.fault(block.line, &session.add(block).err()?))).collect();
    if !session.script.is_empty() {
        faults.extend(session.run(page.name()).iter().map(|(line, problem)| page.fault(*line, problem)));
    }
    faults
}

struct Session {
    /// For the line `N` of the page, `N` has what stands there and `N.out` what came of it.
    scratch: TempDir,
    script: String,
    expected: Vec<(usize, String)>,
}

impl Session {
    fn add(&mut self, block: &Block) -> Result<(), String> {
        let Block { line, text, .. } = block;
        if let Some(function) = block.get("before") {
            self.step(*line, text, function);
        }
        let words = block.fence.split(' ').skip(1).map(|word| word.split_once('=').unwrap_or((word, "")));
        match (block.language(), &words.filter(|(key, _)| *key != "before").collect::<Vec<_>>()[..]) {
            ("sh", []) => self.step(*line, text, ". \"$AT\""),
            ("console", [] | [("status", _)]) => self.add_transcript(block)?,
            ("yaml", []) => self.step(*line, text, "job"),
            (_, [("test", function)]) => self.step(*line, text, function),
            (_, [("file", path)]) => self.step(*line, text, &format!("save '{path}'")),
            (_, [("shows", path)]) => {
                self.step(*line, text, &format!("cp '{path}' \"$AT.out\""));
                self.expected.push((*line, text.clone()));
            }
            (_, [("quotes", path)]) => quotes(path, text)?,
            (_, [("elsewhere", test)]) => mentions::run_elsewhere(test, text)?,
            ("sh", [("benchmark", "")]) => mentions::benchmarks(text)?,
            ("text", []) if !text.lines().any(|line| line.starts_with("tutti ") || line.starts_with("$ ")) => {}
            _ => return Err(format!("nothing tests a block marked `{}`; see tests/README.md", block.fence)),
        }
        Ok(())
    }

    fn step(&mut self, line: usize, text: &str, command: &str) {
        fs::write(self.scratch.path().join(line.to_string()), text).unwrap();
        self.script += &format!("at {line}; {command}\n");
    }

    fn add_transcript(&mut self, block: &Block) -> Result<(), String> {
        let mut exchanges: Vec<(usize, String, String)> = Vec::new();
        for (text, line) in block.text.split_inclusive('\n').zip(block.line + 1..) {
            match (text.strip_prefix("$ "), exchanges.last_mut()) {
                (Some(command), _) => exchanges.push((line, command.into(), String::new())),
                (None, Some((_, command, _))) if command.ends_with("\\\n") => *command += text,
                (None, Some((_, _, output))) => *output += text,
                (None, None) => return Err("a transcript starts with `$ `".into()),
            }
        }
        let mut exchanges = exchanges.into_iter().peekable();
        while let Some((line, command, output)) = exchanges.next() {
            let status = block.get("status").filter(|_| exchanges.peek().is_none()).unwrap_or("0");
            self.step(line, &command, &format!("typed {status}"));
            self.expected.push((line, output));
        }
        Ok(())
    }

    fn run(self, name: &str) -> Vec<(usize, String)> {
        let design = fs::read_to_string(format!("{ROOT}/tests/manual/sales.design")).unwrap();
        fs::write(self.scratch.path().join("sales.dsx"), spelling::dsx(&design)).unwrap();
        let programs = Path::new(env!("CARGO_BIN_EXE_tutti")).parent().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!(". \"$ROOT/tests/manual/session.sh\"\n{}finish", self.script)]);
        bash.env_clear().env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        bash.env("ROOT", ROOT).env("PAGE", name).env("SCRATCH", self.scratch.path());
        let ended = Sandbox::new().launch(bash).wait();

        let read = |name: &str| fs::read_to_string(self.scratch.path().join(name)).ok();
        let difference = |(line, expected): &(usize, String)| {
            let found = read(&format!("{line}.out")).filter(|found| !fits(expected, found))?;
            Some((*line, format!("the page has\n{expected}but this came:\n{found}")))
        };
        let mut faults: Vec<_> = self.expected.iter().filter_map(difference).collect();
        // The status alone would let an `exit` in a block skip the rest.
        if read("finished").is_none() {
            let line = read("line").map_or(0, |line| line.trim().parse().unwrap());
            faults.push((line, format!("the session ended here:\n{}", read("log").unwrap_or(ended.stderr))));
        }
        faults
    }
}

fn quotes(path: &str, excerpt: &str) -> Result<(), String> {
    let whole = fs::read_to_string(Path::new(ROOT).join(path)).map_err(|error| format!("{path}: {error}"))?;
    let [excerpt, whole] = [excerpt, &whole].map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    let pieces: Vec<_> = excerpt.split("...").map(str::trim).collect();
    fits(&format!("...{}...", pieces.join("...")), &whole).then_some(()).ok_or(format!("{path} does not have this"))
}

/// In `expected`, `...` stands for any text. Blanks at the ends of lines do not count.
fn fits(expected: &str, found: &str) -> bool {
    let trimmed = |text: &str| text.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let (expected, found) = (trimmed(expected), trimmed(found));
    let [first, middle @ .., last] = &expected.split("...").collect::<Vec<_>>()[..] else { return expected == found };
    let between = found.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.and_then(|text| middle.iter().try_fold(text, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
