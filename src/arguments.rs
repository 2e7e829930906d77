//! The program's arguments, which `ps` shows to every user of the host.
//!
//! Which parameters are secret is known only once the job has been found and read, and a mistyped name never is. So
//! every value is blotted out, before anything else is done.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The place of `arg_start` among the fields of `/proc/self/stat` that follow the program's name.
const START_FIELD: usize = 45;

/// The arguments as they were given. From now on `std::env::args` has them as `ps` does.
pub fn take() -> Vec<OsString> {
    let given: Vec<OsString> = std::env::args_os().collect();
    let (mut shown, is_dscc) =
        (Vec::new(), given.first().is_some_and(|own| Path::new(own).file_stem() == Some("dscc".as_ref())));
    for (at, word) in given.iter().enumerate() {
        let (before, word) = (given[at.saturating_sub(1)].as_bytes(), word.as_bytes());
        let (public, private) = word.split_at(public_part(before, word, is_dscc));
        shown.extend(public.iter().copied().chain(private.iter().map(|_| b'*')).chain([0]));
    }
    if shown.contains(&b'*') {
        show(&shown);
    }
    given
}

/// How many bytes of a word come before any parameter's value or password, in Tutti's spellings and DataStage's.
fn public_part(before: &[u8], word: &[u8], is_dscc: bool) -> usize {
    let (before, word) = (before.to_ascii_lowercase(), word.to_ascii_lowercase());
    let past_name = |from: usize| word[from..].iter().position(|&byte| byte == b'=').map(|at| from + at + 1);
    let starts = |options: &[&str]| options.iter().find(|own| word.starts_with(own.as_bytes())).map(|own| own.len());
    match &before[..] {
        b"-p" | b"/p" if is_dscc => 0,
        _ if is_dscc => starts(&["-p=", "/p="]).unwrap_or(word.len()),
        b"-password" => 0,
        b"-p" | b"-param" | b"--param" => past_name(0).unwrap_or(0),
        _ => match starts(&["--param=", "-p="]) {
            Some(option) => past_name(option).unwrap_or(option),
            None => starts(&["-p"]).and_then(past_name).unwrap_or(word.len()),
        },
    }
}

fn show(arguments: &[u8]) -> Option<()> {
    let status = std::fs::read_to_string("/proc/self/stat").ok()?;
    let address = status.rsplit_once(") ")?.1.split(' ').nth(START_FIELD)?.parse().ok()?;
    std::fs::File::options().write(true).open("/proc/self/mem").ok()?.write_all_at(arguments, address).ok()
}
