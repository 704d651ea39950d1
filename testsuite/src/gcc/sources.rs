//! Finds GCC's tests, in a source tree or in a tarball that is unpacked into the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;

use crate::{Language, Run, Toolchain};

/// What to unpack. A few of libgomp's tests include the compiler's.
const NEEDED: [&str; 5] = [
    "*/libgomp",
    "*/include",
    "*/gcc/testsuite/*/goacc",
    "*/gcc/testsuite/*/gomp",
    "*/gcc/testsuite/*/execute/math.f90",
];

/// Which of libgomp's tests to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Suite {
    /// The OpenACC tests.
    Openacc,
    /// The OpenMP tests that use `target`.
    Openmp,
}

/// One source file, in one language.
pub struct Test {
    /// DejaGnu's name for it.
    pub name: String,
    /// The file.
    pub path: PathBuf,
    /// Its text.
    pub text: String,
    /// What it is compiled as.
    pub language: Language,
}

/// The parts of a GCC source tree that the tests need.
pub struct Tree {
    /// The folder that holds `libgomp` and `include`.
    pub root: PathBuf,
    /// A hash of the tests, which include one another.
    pub hash: blake3::Hash,
}

impl Tree {
    /// Opens a tree or a tarball; without one, the tarball that Debian's `gcc-N-source` put beside the compiler.
    pub fn open(named: Option<&Path>, toolchain: &Toolchain) -> Result<Self> {
        let path = named.map_or_else(|| debian_tarball(toolchain), |path| Ok(std::path::absolute(path)?))?;
        let root = if path.is_dir() { path } else { unpack(&path)? };
        let tests = root.join("libgomp/testsuite");
        ensure!(tests.is_dir(), "{} is not a GCC source tree: it has no libgomp/testsuite", root.display());
        let mut hasher = blake3::Hasher::new();
        for file in crate::files_below(&tests)? {
            hasher.update(&fs::read(file)?);
        }
        Ok(Self { root, hash: hasher.finalize() })
    }

    /// The tests of a suite. Those common to C and C++ are compiled as C, and as C++ too if `common_as_cxx`.
    pub fn tests(&self, suite: Suite, common_as_cxx: bool) -> Result<Vec<Test>> {
        let family = if suite == Suite::Openacc { "libgomp.oacc-" } else { "libgomp." };
        let mut folders = vec![
            (format!("{family}c"), Language::C),
            (format!("{family}c/../{family}c-c++-common"), Language::C),
            (format!("{family}c++"), Language::Cxx),
            (format!("{family}fortran"), Language::Fortran),
        ];
        if common_as_cxx {
            folders.push((format!("{family}c++/../{family}c-c++-common"), Language::Cxx));
        }
        let base = self.root.join("libgomp/testsuite");
        let mut tests = Vec::new();
        for (folder, language) in folders {
            let written_in = if folder.ends_with("common") { Language::C } else { language };
            for path in crate::files_below(&base.join(folder))? {
                // A `.cc` file is a further source of some test.
                if Language::of(&path) != Some(written_in) || path.extension().is_some_and(|suffix| suffix == "cc") {
                    continue;
                }
                let text = read(&path)?;
                if suite == Suite::Openacc || uses_target(&path, &text) {
                    tests.push(Test { name: path.strip_prefix(&base)?.display().to_string(), path, text, language });
                }
            }
        }
        Ok(tests)
    }

    /// The folder of `subr.ptx` and `timer.h`.
    pub fn common_folder(&self) -> PathBuf {
        self.root.join("libgomp/testsuite/libgomp.oacc-c-c++-common")
    }
}

fn read(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// Whether a test, or another test that it includes, has a `target` construct or calls a device routine.
fn uses_target(path: &Path, text: &str) -> bool {
    static TARGET: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)omp\s+(begin\s+)?(declare\s+)?target|omp_target_|omp\s+interop").unwrap());
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"include\s+["'](.*\.(c|C|[fF]90))["']"#).unwrap());
    let mut included = INCLUDE.captures_iter(text).filter_map(|found| read(&path.with_file_name(&found[1])).ok());
    TARGET.is_match(text) || included.any(|text| TARGET.is_match(&text))
}

fn debian_tarball(toolchain: &Toolchain) -> Result<PathBuf> {
    let folder = toolchain.prefix.join(format!("src/gcc-{}", toolchain.major));
    let files = fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut names = files.filter_map(|entry| entry.file_name().into_string().ok());
    let name = names.find(|name| name.starts_with("gcc-") && name.contains(".tar.")).with_context(|| {
        format!("no GCC tarball in {}: install gcc-{}-source, or pass --sources", folder.display(), toolchain.major)
    })?;
    Ok(folder.join(name))
}

fn unpack(tarball: &Path) -> Result<PathBuf> {
    let size = fs::metadata(tarball).with_context(|| format!("cannot read {}", tarball.display()))?.len();
    crate::cached("sources", blake3::hash(format!("{} {size} {NEEDED:?}", tarball.display()).as_bytes()), |folder| {
        let mut tar = Command::new("tar");
        tar.arg("-xf").arg(tarball).arg("-C").arg(folder);
        tar.args(["--strip-components=1", "--wildcards", "--no-wildcards-match-slash"]).args(NEEDED);
        tar.run()?.require_success()?;
        Ok(())
    })
}
