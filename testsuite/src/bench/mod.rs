//! The benchmark: oxacc beside its peers, taking turns in one run, with every result checked.

mod cpu;
mod gpu;
mod overheads;
mod race;
mod table;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;

use crate::{Device, Group, Toolchain, Workload};

/// Measure oxacc against its peers, and print Markdown tables.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Run only the workloads, or whole tables, whose name matches one of these regular expressions. The tables are
    /// loops, ispc, launch, target, startup, scaling, tracing, checker and compilers
    filters: Vec<Regex>,
    /// `cpu`, or `cuda` for a GPU. `cuda-on-cpu` only rehearses the GPU's tables
    #[arg(short, long, default_value = "cpu")]
    device: Device,
    /// Smaller sizes and one round: a check that everything runs, and no basis for figures
    #[arg(long)]
    quick: bool,
    /// How many turns each peer has
    #[arg(long, default_value = "3")]
    rounds: NonZero<u32>,
    /// The folder that holds bin/gcc
    #[arg(long, value_name = "PREFIX", env = "TESTSUITE_GCC", default_value = "/usr")]
    gcc: PathBuf,
    /// Another GCC, whose builds to set beside the first one's
    #[arg(long, value_name = "PREFIX")]
    compare_gcc: Vec<PathBuf>,
}

/// What all the tables share.
struct Bench {
    options: Options,
    toolchain: Toolchain,
    workloads: Vec<Workload>,
}

type Section = fn(&Bench) -> Result<()>;

/// Prints the chosen tables, and returns whether every program gave the right result.
pub fn run(options: Options) -> Result<bool> {
    let sections: &[Section] = match options.device {
        Device::Cpu => &[
            cpu::loops,
            cpu::ispc,
            cpu::launch,
            cpu::target,
            overheads::startup,
            overheads::scaling,
            overheads::tracing,
            overheads::checker,
            overheads::compilers,
        ],
        Device::Cuda | Device::CudaOnCpu => &[gpu::loops, overheads::startup, overheads::tracing, overheads::compilers],
        other => bail!("the benchmark runs on cpu, cuda or cuda-on-cpu, not on {other}"),
    };
    let bench = Bench { toolchain: Toolchain::at(&options.gcc)?, workloads: Workload::all()?, options };
    let tables = ["loops", "ispc", "launch", "target", "startup", "scaling", "tracing", "checker", "compilers"];
    let mut names = tables.into_iter().chain(bench.workloads.iter().map(Workload::name));
    ensure!(names.any(|name| bench.wants(name)), "no workload or table matches the filter");
    bench.describe()?;
    let failures = sections.iter().filter_map(|section| section(&bench).err());
    Ok(failures.inspect(|error| eprintln!("\nerror: {error:#}")).count() == 0)
}

impl Bench {
    fn describe(&self) -> Result<()> {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo")?;
        let model = cpuinfo.lines().find(|line| line.starts_with("model name")).and_then(|line| line.split_once(": "));
        let vectors = if is_x86_feature_detected!("avx512f") {
            "AVX-512"
        } else if is_x86_feature_detected!("avx2") {
            "AVX2"
        } else {
            "SSE2"
        };
        let cores = std::thread::available_parallelism()?;
        println!("{}, {cores} cores, {vectors}. {}.", model.unwrap_or_default().1, self.toolchain.version);
        println!("Device `{}`; the best of {} turns of each peer.", self.options.device, self.rounds());
        if self.options.quick || cfg!(debug_assertions) {
            println!("This is a quick run or an unoptimised build, so do not quote its figures.");
        }
        if self.options.device == Device::CudaOnCpu {
            println!("The driver is emulated on the CPU: these figures say nothing about a GPU.");
        }
        Ok(())
    }

    fn rounds(&self) -> u32 {
        if self.options.quick { 1 } else { self.options.rounds.get() }
    }

    fn wants(&self, name: &str) -> bool {
        self.options.filters.is_empty() || self.options.filters.iter().any(|filter| filter.is_match(name))
    }

    /// The workloads of some groups that belong in a table. A workload's name picks it only in the main tables.
    fn chosen(&self, table: &str, groups: &[Group]) -> impl Iterator<Item = &Workload> {
        let by_name = matches!(table, "loops" | "target");
        self.workloads.iter().filter(move |workload| {
            groups.contains(&workload.group) && (self.wants(table) || by_name && self.wants(workload.name()))
        })
    }

    fn named(&self, name: &str) -> &Workload {
        self.workloads.iter().find(|workload| workload.name() == name).expect("workloads.toml lists it")
    }

    /// The one binary that oxacc, the host fallback and GCC's plugin all run.
    fn build(&self, workload: &Workload) -> Result<PathBuf> {
        if workload.group == Group::Target {
            self.options.device.require_openmp_offloading(&self.toolchain)?;
        }
        workload.offloading().flags(["-O2"]).build(&self.toolchain)
    }

    /// Adds the size to measure at. The programs' defaults are meant for a GPU.
    fn sized(&self, mut command: Command, workload: &Workload) -> Command {
        match self.options.device {
            _ if self.options.quick => command.arg(workload.sizes.medium.to_string()),
            Device::Cuda => &mut command,
            _ => command.arg(workload.sizes.large.to_string()),
        };
        command
    }

    fn on(&self, device: Device, workload: &Workload) -> Result<Command> {
        Ok(self.sized(device.command(&self.build(workload)?)?, workload))
    }

    /// What the same binary would run on without oxacc.
    fn stock_device(&self) -> (Device, &'static str) {
        match self.options.device {
            Device::Cuda => (Device::Stock, "GCC's plugin"),
            Device::CudaOnCpu => (Device::StockOnCpu, "GCC's plugin"),
            _ => (Device::Host, "Host fallback"),
        }
    }
}
