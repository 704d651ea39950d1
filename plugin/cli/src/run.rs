//! `oxacc run`, which sets the environment and becomes the program.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

use crate::environment::{self, Environment, LIBRARY_PATH};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    environment: environment::Options,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// What our parent wanted done with `SIGPIPE`. Rust changes that before `main`, and again before `exec`.
static INHERITED_SIGPIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_SIGPIPE: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: there is one thread, and Rust is about to make the same change.
        INHERITED_SIGPIPE.store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Ordering::Relaxed);
    }
    remember
};

pub fn run(Options { environment, command }: Options) -> Result<ExitCode> {
    let Environment { libraries, folders, variables } = Environment::new(&environment)?;
    let inherited = env::var_os(LIBRARY_PATH).filter(|path| !path.is_empty());
    // An enclosing `oxacc run` may have put our driver there, where it would hide the real one.
    let ours = [libraries.plugin_folder(), libraries.driver_folder()];
    let inherited = inherited.iter().flat_map(env::split_paths).filter(|folder| !ours.contains(folder));
    let path = env::join_paths(folders.into_iter().chain(inherited))?;

    let mut program = Command::new(&command[0]);
    program.args(&command[1..]).envs(variables).env(LIBRARY_PATH, path);
    // SAFETY: `signal` is safe to call at this point, and the value is `SIG_DFL` or `SIG_IGN`.
    unsafe {
        program.pre_exec(|| {
            libc::signal(libc::SIGPIPE, INHERITED_SIGPIPE.load(Ordering::Relaxed));
            Ok(())
        })
    };
    let error = program.exec();
    writeln!(io::stderr(), "oxacc: cannot run {}: {error}", command[0].display()).ok();
    // The statuses that shells and `env` use.
    Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into())
}
