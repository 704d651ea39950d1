//! `oxacc install`, which lays out a relocatable copy. The `.deb` and the tarball are made of what it writes.

use std::env;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use oxacc_runtime::settings::DEFAULTS;

use crate::libraries::{CARRIED, INSTALLED};

const EXECUTABLE: u32 = 0o755;
const DATA: u32 = 0o644;
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/oxacc"),
    (Shell::Fish, "share/fish/vendor_completions.d/oxacc.fish"),
    (Shell::Zsh, "share/zsh/site-functions/_oxacc"),
];

#[derive(clap::Args)]
pub struct Options {
    /// The folder that gets bin, lib and share, such as /opt/oxacc or ~/.local
    prefix: PathBuf,
}

pub fn run(Options { prefix }: &Options) -> Result<ExitCode> {
    ensure!(!CARRIED.is_empty(), "only a release build can be installed");
    let put = |name: &Path, mode, contents: &[u8]| {
        let path = prefix.join(name);
        replace(&path, mode, contents).with_context(|| format!("cannot write {}", path.display()))
    };
    put("bin/oxacc".as_ref(), EXECUTABLE, &fs::read(env::current_exe()?)?)?;
    for (name, contents) in CARRIED {
        put(&Path::new(INSTALLED).join(name), DATA, contents)?;
    }
    let module = concat!("share/modules/modulefiles/oxacc/", env!("CARGO_PKG_VERSION"));
    put(module.as_ref(), DATA, include_bytes!("modulefile.tcl"))?;
    put("share/doc/oxacc/config.toml".as_ref(), DATA, DEFAULTS.as_bytes())?;

    let mut command = crate::Command::command().disable_help_subcommand(true);
    for (shell, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "oxacc", &mut script);
        put(name.as_ref(), DATA, &script)?;
    }
    for page in command.get_subcommands().chain([&command]).cloned().map(Man::new) {
        let mut text = Vec::new();
        page.render(&mut text)?;
        put(&Path::new("share/man/man1").join(page.get_filename()), DATA, &text)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Renames a new file into place, since running jobs may have the old one mapped.
fn replace(path: &Path, mode: u32, contents: &[u8]) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    draft.write_all(contents)?;
    draft.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}
