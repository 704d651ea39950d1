//! How much of the machine this process may use: its share of the cores, and its limit on memory.

use std::num::NonZero;
use std::path::Path;
use std::{fs, thread};

use rustix::process::Pid;

use crate::environment;

/// The variables in which MPI launchers say how many ranks run on this machine: Open MPI, MPICH and Intel MPI,
/// MVAPICH, Cray's PALS, and Slurm's `srun`.
const LOCAL_RANKS: [&str; 5] =
    ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE", "PALS_LOCAL_SIZE", SLURM_TASKS];
const SLURM_TASKS: &str = "SLURM_STEP_TASKS_PER_NODE";

/// The threads that fit this process's affinity mask and CPU quota, and leave other ranks their share.
pub(crate) fn threads() -> usize {
    let own = thread::available_parallelism().map_or(1, NonZero::get);
    let Some((variable, ranks)) = local_ranks() else { return own };
    // A quota belongs to a cgroup, which the ranks share. A mask may have been narrowed for this rank alone.
    let has_quota = cores_of(None).is_some_and(|mask| own < mask);
    let shared = if has_quota { own } else { cores_of(launcher(variable)).unwrap_or(own) };
    (shared / ranks).clamp(1, own)
}

fn local_ranks() -> Option<(&'static str, usize)> {
    LOCAL_RANKS.into_iter().find_map(|variable| {
        let value = environment::text(variable)?;
        let ranks = match variable {
            SLURM_TASKS => slurm_tasks(&value, environment::text("SLURM_NODEID")?.parse().ok()?)?,
            _ => value.parse().ok()?,
        };
        (ranks > 1).then_some((variable, ranks))
    })
}

/// The entry for `node` in a list such as `4(x2),3`.
fn slurm_tasks(list: &str, mut node: usize) -> Option<usize> {
    for item in list.split(',') {
        let (tasks, nodes) = item.strip_suffix(')').map_or(Some((item, "1")), |item| item.split_once("(x"))?;
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

/// The process that started the ranks: the nearest ancestor without `variable`, which wrapper scripts inherit.
fn launcher(variable: &str) -> Option<Pid> {
    let parent_of = |process: &Pid| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Pid::from_raw(field(&status, "PPid")?.parse().ok()?)
    };
    let is_in_rank = |process: &Pid| {
        let environment = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(variable.as_bytes()))
    };
    std::iter::successors(rustix::process::getppid(), parent_of).find(|process| !is_in_rank(process))
}

fn cores_of(process: Option<Pid>) -> Option<usize> {
    Some(rustix::thread::sched_getaffinity(process).ok()?.count() as usize)
}

/// The machine's memory in bytes, or the lowest limit of this process's cgroups.
pub(crate) fn memory() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = system.totalram * u64::from(system.mem_unit);
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_memory(Path::new("/sys/fs/cgroup"), &membership).map_or(installed, |limit| limit.min(installed))
}

fn cgroup_memory(root: &Path, membership: &str) -> Option<u64> {
    let limits = membership.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit_of = |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit_of).min()
    });
    limits.min()
}

/// The processor's name, as its maker gives it.
pub(crate) fn processor() -> String {
    let leaves = (0x8000_0002..=0x8000_0004).map(std::arch::x86_64::__cpuid);
    let bytes: Vec<u8> =
        leaves.flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]).flat_map(u32::to_le_bytes).collect();
    String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ']).to_owned()
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurm_lists_give_each_node_its_count() {
        let tasks: Vec<_> = (0..5).map(|node| slurm_tasks("4(x2),3,12(x1)", node)).collect();
        assert_eq!(tasks, [Some(4), Some(4), Some(3), Some(12), None]);
        assert_eq!(slurm_tasks("many", 0), None);
    }

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts() {
        let root = tempfile::tempdir().unwrap();
        let set = |file: &str, value: &str| {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, value).unwrap();
        };
        set("job/step/memory.max", "max\n");
        assert_eq!(cgroup_memory(root.path(), "0::/job/step\n"), None);
        set("job/memory.max", "4096\n");
        assert_eq!(cgroup_memory(root.path(), "0::/job/step\n"), Some(4096));
        set("memory/old/memory.limit_in_bytes", "1024\n");
        assert_eq!(cgroup_memory(root.path(), "4:memory:/old\n3:cpu:/\n0::/job/step\n"), Some(1024));
    }
}
