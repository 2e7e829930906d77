//! `tutti compat install`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use tutti_record::{Error, IoContext, Result, inputs};
use tutti_score::Configuration;

use crate::{Failure, terminal};

const SIGNATURE: &str =
    "# Written by `tutti compat install`, which may write it again. Settings of your own go in dsenv.local.\n";

#[derive(Subcommand)]
pub enum Command {
    /// Lay out a DSHOME, with dsenv and DataStage's commands in bin/
    Install(Install),
}

#[derive(Args)]
pub struct Install {
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Write DIR to the file that scripts find it by, too
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "/.dshome")]
    dshome: Option<PathBuf>,
    /// The conductor that the commands go to [default: $TUTTI_CONDUCTOR, or else none]
    #[arg(long, value_name = "URL")]
    conductor: Option<String>,
}

impl Command {
    pub fn execute(&self) -> Result<(), Failure> {
        let Self::Install(install) = self;
        let home = install.lay_out()?;
        terminal::note(&format!("scripts can now start with: . {}/dsenv", home.display()));
        Ok(())
    }
}

impl Install {
    fn lay_out(&self) -> Result<PathBuf> {
        let (home, program) = (absolute(&self.directory)?, std::env::current_exe().cannot(|| "find this program")?);
        let links: Vec<PathBuf> = super::COMMANDS.iter().map(|(name, _)| home.join("bin").join(name)).collect();
        let dsenv = home.join("dsenv");
        let is_ours = std::fs::read_to_string(&dsenv).is_ok_and(|text| text.starts_with(SIGNATURE));
        let foreign = links.iter().filter(|link| !link.is_symlink() || !is_ours).chain((!is_ours).then_some(&dsenv));
        if let Some(path) = foreign.into_iter().find(|path| path.symlink_metadata().is_ok()) {
            let error = Error::invalid(format!("{} is there already, and is not Tutti's", path.display()));
            return Err(error.help("move it away, or choose another directory"));
        }
        std::fs::create_dir_all(home.join("bin")).cannot(|| format!("make {}/bin", home.display()))?;
        terminal::save(&dsenv, &self.dsenv(&home)?)?;
        // Some scripts run it where they meant to source it, and go on only if that works.
        std::fs::set_permissions(&dsenv, PermissionsExt::from_mode(0o755))
            .cannot(|| format!("write {}", dsenv.display()))?;
        links.iter().try_for_each(|link| replace_link(&program, link))?;
        // In DataStage's own layout, scripts also count on the directories beside this one.
        if let Some(server) = home.parent().filter(|_| home.ends_with("DSEngine")) {
            let (engine, nodes) = (server.join("PXEngine"), server.join("Configurations/default.apt"));
            if engine.symlink_metadata().is_err() {
                replace_link(Path::new("DSEngine"), &engine)?;
            }
            if !nodes.exists() {
                terminal::save(&nodes, &default_nodes()?)?;
            }
        }
        self.dshome.iter().try_for_each(|path| terminal::save(path, &format!("{}\n", home.display())))?;
        Ok(home)
    }

    /// Schedulers give a script little of an environment, so it names the history and the conductor itself.
    fn dsenv(&self, home: &Path) -> Result<String> {
        let conductor = self.conductor.clone().map(Into::into).or_else(|| inputs::setting("TUTTI_CONDUCTOR"));
        let credentials = inputs::setting("TUTTI_CREDENTIALS").map(|path| absolute(path.as_ref())).transpose()?;
        let settings = [
            ("DSHOME", Some(home.into())),
            ("APT_ORCHHOME", Some(home.into())),
            ("TUTTI_HOME", Some(absolute(&tutti_project::home())?.into_os_string())),
            ("TUTTI_CONDUCTOR", conductor),
            ("TUTTI_CREDENTIALS", credentials.map(PathBuf::into_os_string)),
        ];
        let mut text = SIGNATURE.to_owned();
        for (name, value) in settings.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            let quoted = value.to_str().and_then(|value| shlex::try_quote(value).ok());
            let quoted = quoted.ok_or_else(|| Error::invalid(format!("the value of {name} is not UTF-8 text")))?;
            text += &format!("{name}={quoted}; export {name}\n");
        }
        Ok(text
            + "PATH=\"$DSHOME/bin:$PATH\"; export PATH\n"
            + "if [ -f \"$DSHOME/dsenv.local\" ]; then . \"$DSHOME/dsenv.local\"; fi\n")
    }
}

fn default_nodes() -> Result<String> {
    let node = |node: &tutti_score::Node| format!("  node \"{}\" {{ fastname \"localhost\" pools \"\" }}\n", node.name);
    Ok(format!("{{\n{}}}\n", Configuration::local(None)?.nodes.iter().map(node).collect::<String>()))
}

fn absolute(path: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(path).cannot(|| format!("find {}", path.display()))?.components().collect())
}

/// A script that runs meanwhile finds the old link or the new one.
fn replace_link(target: &Path, link: &Path) -> Result<()> {
    let staged = link.with_extension(std::process::id().to_string());
    let made = std::os::unix::fs::symlink(target, &staged).and_then(|()| std::fs::rename(&staged, link));
    made.cannot(|| format!("make the link {}", link.display()))
}
