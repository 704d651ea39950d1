//! Compiles a program, once: the result is cached under a hash of the compiler, the options and the sources.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::{Language, Run, Toolchain};

/// A program to build. Relative paths start at the `testsuite` folder.
#[derive(Clone, Debug)]
pub struct Program {
    sources: Vec<PathBuf>,
    language: Option<Language>,
    flags: Vec<String>,
    device_libraries: Vec<&'static str>,
    includes: Option<blake3::Hash>,
}

impl Program {
    /// A program built with no options but those given to [`Program::flags`].
    pub fn plain(source: impl AsRef<Path>) -> Self {
        let source = crate::root().join(source);
        let language = Language::of(&source);
        Self { sources: vec![source], language, flags: Vec::new(), device_libraries: Vec::new(), includes: None }
    }

    /// An OpenACC program with nvptx code, and the maths library on both sides.
    pub fn openacc(source: impl AsRef<Path>) -> Self {
        Self::plain(source).flags(["-fopenacc", "-foffload=nvptx-none"]).device_libraries()
    }

    /// An OpenMP `target` program with nvptx code, and the maths library on both sides.
    pub fn openmp(source: impl AsRef<Path>) -> Self {
        Self::plain(source).flags(["-fopenmp", "-foffload=nvptx-none"]).device_libraries()
    }

    /// Links the device code with the libraries that its language needs.
    pub(crate) fn device_libraries(mut self) -> Self {
        let fortran = self.language == Some(Language::Fortran);
        self.device_libraries = if fortran { vec!["-lgfortran", "-lm"] } else { vec!["-lm"] };
        self
    }

    /// Adds compiler options. They follow the sources, so they may name libraries.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Adds sources, named from the first one's folder.
    pub fn sources(mut self, sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let folder = self.folder().to_owned();
        self.sources.extend(sources.into_iter().map(|source| folder.join(source)));
        self
    }

    /// Overrides the language that the extension implies.
    pub(crate) fn language(mut self, language: Language) -> Self {
        self.language = Some(language);
        self
    }

    /// Gives a hash of all that the sources may include. Without one, the headers in and above their folder count.
    pub(crate) fn includes(mut self, hash: blake3::Hash) -> Self {
        self.includes = Some(hash);
        self
    }

    fn folder(&self) -> &Path {
        self.sources[0].parent().unwrap_or(Path::new("/"))
    }

    /// Returns the path of the executable. If the compiler refuses, its messages are the error.
    pub fn build(&self, toolchain: &Toolchain) -> Result<PathBuf> {
        let language = self.language.with_context(|| format!("{}: unknown language", self.sources[0].display()))?;
        let name = self.sources[0].file_stem().unwrap_or_default();
        let option = if toolchain.major < 12 { "-foffload" } else { "-foffload-options" };
        let mut command = Command::new(toolchain.compiler(language));
        command.args(&self.sources).args(&self.flags).arg("-lm");
        command.args(self.device_libraries.iter().map(|library| format!("{option}={library}")));
        command.arg("-o").arg(name).env("LC_ALL", "C");

        let folder = crate::cached("programs", self.key(toolchain, &command)?, |folder| {
            // The dumps and module files that some options leave behind stay in the scratch folder.
            let scratch = tempfile::tempdir_in(folder)?;
            let finished = command.current_dir(&scratch).run()?;
            if !finished.status.success() {
                let remark = |line: &&str| line.contains(": note: ") || line.contains(": optimized: ");
                let messages: Vec<_> = finished.stderr.lines().filter(|line| !remark(line)).collect();
                bail!("{}\n{command:?}: {}", messages.join("\n"), finished.status);
            }
            Ok(fs::rename(scratch.path().join(name), folder.join(name))?)
        })?;
        Ok(folder.join(name))
    }

    fn key(&self, toolchain: &Toolchain, command: &Command) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{} {command:?} {:?}", toolchain.version, self.includes).as_bytes());
        let mut inputs = self.sources.clone();
        if self.includes.is_none() {
            for folder in self.folder().ancestors().take(2) {
                let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
                inputs.extend(
                    files.filter(|file| {
                        file.extension().is_some_and(|extension| extension == "h" || extension == "inc")
                    }),
                );
            }
            inputs.sort();
        }
        for input in inputs {
            hasher.update(&fs::read(&input).with_context(|| format!("cannot read {}", input.display()))?);
        }
        Ok(hasher.finalize())
    }
}
