//! Follows the chain that offloading hangs on, without running the program: device code in the file, a libgomp that
//! loads plugins, our plugin first on the path, a device, and code that links on it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail};
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectKind};
use oxacc_runtime::context::Context;
use oxacc_runtime::device::ModuleSource;
use oxacc_runtime::settings::Settings;

use super::libgomp::{self, Libgomp};
use super::loader::{self, Needed};
use crate::libraries::Libraries;

const PLUGIN: &str = "libgomp-plugin-nvptx.so.1";
const SET_USER_OR_GROUP: u32 = 0o6000;

#[derive(Default)]
pub struct Findings {
    pub facts: Vec<String>,
    /// Each says what stops offloading, and what to do about it.
    pub obstacles: Vec<String>,
}

type Devices = oxacc_runtime::Result<Vec<Context>>;

pub fn examine(path: &Path, ours: &Libraries, settings: &Settings, devices: &Devices) -> Result<Findings> {
    let bytes = fs::read(path)?;
    let is_dynamic = match ElfFile64::<LittleEndian>::parse(&*bytes) {
        Ok(file) if file.kind() == ObjectKind::Relocatable => {
            bail!("device code is made at link time: name the program")
        }
        Ok(file) => file.dynamic_symbols().next().is_some(),
        Err(_) if bytes.starts_with(b"#!") => bail!("it is a script: name the program or library that it runs"),
        Err(_) => bail!("it is not an x86-64 program or shared library"),
    };
    let needed = if is_dynamic { loader::libraries(path, PLUGIN, Some(ours.plugin_folder()))? } else { Vec::new() };
    let (plugin, needed): (Vec<_>, Vec<_>) = needed.into_iter().partition(|library| library.name == PLUGIN);

    let mut findings = Findings::default();
    if findings.device_code(path, &bytes, &needed, devices)? {
        findings.libgomp(&bytes, &needed, settings)?;
    }
    for Needed { name, .. } in needed.iter().filter(|library| library.path.is_none()) {
        findings.obstacles.push(format!("It cannot start: the loader does not find {name}."));
    }
    if let Some(other) = plugin.into_iter().find_map(|plugin| plugin.path).filter(|plugin| *plugin != ours.plugin()) {
        findings.obstacles.push(format!(
            "Its DT_RPATH leads to {} ahead of oxacc. Link it with -Wl,--enable-new-dtags, or set LD_PRELOAD={}.",
            other.display(),
            ours.plugin().display(),
        ));
    }
    if fs::metadata(path)?.permissions().mode() & SET_USER_OR_GROUP != 0 {
        findings
            .obstacles
            .push("It is setuid or setgid, so the loader ignores LD_LIBRARY_PATH. Run a plain copy.".into());
    }
    findings.environment(devices);
    Ok(findings)
}

impl Findings {
    /// Returns whether the program or its libraries have any.
    fn device_code(&mut self, path: &Path, bytes: &[u8], needed: &[Needed], devices: &Devices) -> Result<bool> {
        let mut has_code = self.load(path, bytes, devices);
        let mut has_regions = has_regions(bytes);
        let is_ours = |library: &&Needed| !library.name.starts_with("libgomp");
        for library in needed.iter().filter(is_ours).filter_map(|library| library.path.as_ref()) {
            let bytes = fs::read(library)?;
            has_code |= self.load(library, &bytes, devices);
            has_regions |= self::has_regions(&bytes);
        }
        self.obstacles.extend(match (has_code, has_regions) {
            (true, _) => None,
            (false, true) => Some(
                "It has offloaded regions, but no nvptx code for them. Install GCC's offload compiler (on Debian, \
                 gcc-12-offload-nvptx), and compile and link with -foffload=nvptx-none."
                    .into(),
            ),
            (false, false) => Some(
                "It has no OpenACC or OpenMP target regions built by GCC. Compile and link with -fopenacc (or -fopenmp) \
                 -foffload=nvptx-none. If it opens such code with dlopen, name that library."
                    .into(),
            ),
        });
        Ok(has_code)
    }

    /// Loads a file's device code on the first device, as libgomp would. Returns whether there is any.
    fn load(&mut self, path: &Path, bytes: &[u8], devices: &Devices) -> bool {
        let image = match oxacc_ptx::embedded::images(bytes).map(|mut images| images.pop()) {
            Ok(Some(image)) => image,
            Ok(None) | Err(oxacc_ptx::embedded::Error::NotElf(_)) => return false,
            Err(error) => {
                self.obstacles.push(format!("{}: {error}.", path.display()));
                return true;
            }
        };
        let objects: Vec<_> = image.sources.iter().map(|module| module.text.as_bytes()).collect();
        let kernels = image.kernels.len();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.facts.push(format!("Device code: {kernels} kernel{} in {name}", if kernels == 1 { "" } else { "s" }));
        let source = ModuleSource { name: &name, objects: &objects, roots: Some(&[]), from_gcc: true, openacc: &[] };
        if let Some(Err(error)) = devices.iter().flatten().next().map(|device| device.load(&source)) {
            self.obstacles.push(format!("Its device code does not load:\n{error}"));
        }
        true
    }

    fn libgomp(&mut self, program: &[u8], needed: &[Needed], settings: &Settings) -> Result<()> {
        const NO_PLUGINS: &str =
            "Its libgomp was built without offloading, as conda-forge's is, and never loads a plugin.";
        let shared = |library: &Needed| -> Option<PathBuf> {
            library.path.clone().filter(|_| library.name.starts_with("libgomp"))
        };
        let obstacle = match needed.iter().find_map(shared).as_deref().map(Libgomp::read).transpose()? {
            Some(found) => {
                self.facts.push(format!("libgomp: {found}"));
                match (found.loads_plugins, found.gcc) {
                    (false, _) => {
                        Some(format!("{NO_PLUGINS} Put the system's first, with LD_PRELOAD or LD_LIBRARY_PATH."))
                    }
                    (true, None) => Some("Its libgomp is too old for oxacc. Run it under a newer one.".into()),
                    (true, Some(_)) => None,
                }
            }
            None if !libgomp::loads_plugins(program) => Some(format!("{NO_PLUGINS} Link it with a shared libgomp.")),
            None => (settings.libgomp.version == 0).then(|| {
                "Its libgomp is static, and cannot tell oxacc its version. Set OXACC_LIBGOMP_VERSION to its GCC's."
                    .into()
            }),
        };
        self.obstacles.extend(obstacle);
        Ok(())
    }

    fn environment(&mut self, devices: &Devices) {
        let variable =
            |name| env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty());
        if let Some(kind) = variable("ACC_DEVICE_TYPE").filter(|kind| kind != "nvidia") {
            self.obstacles.push(format!(
                "ACC_DEVICE_TYPE is {kind}. Unset it, or set it to nvidia, which is also the CPU device."
            ));
        }
        if variable("OMP_TARGET_OFFLOAD").is_some_and(|value| value == "disabled") {
            self.obstacles.push("OMP_TARGET_OFFLOAD is disabled, so libgomp loads no plugin. Unset it.".into());
        }
        let number = variable("ACC_DEVICE_NUM").and_then(|number| number.parse::<usize>().ok()).unwrap_or(0);
        match devices {
            Ok(devices) if number < devices.len() => {
                self.facts.push(format!("Device: {}", devices[number].info().name))
            }
            Ok(devices) => {
                self.obstacles.push(format!("ACC_DEVICE_NUM is {number}, but must be below {}.", devices.len()))
            }
            Err(error) => self.obstacles.push(format!("There is no device: {error}")),
        }
    }
}

fn has_regions(bytes: &[u8]) -> bool {
    ["GOACC_parallel", "GOMP_target"].iter().any(|call| memmem::find(bytes, call.as_bytes()).is_some())
}
