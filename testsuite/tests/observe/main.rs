//! The log, the summary and the timeline, as a user gets them from whole programs.

mod trace;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use oxacc_testsuite::{Device, Finished, Program, Run, Toolchain, oxacc};
use regex_lite::Regex;
use serde_json::Value;
use tempfile::TempDir;
use trace::Trace;

const DEVICES: [Device; 2] = [Device::Cpu, Device::CudaOnCpu];
const ENDINGS: &str = "programs/observe/endings.c";

fn build(source: &str) -> PathBuf {
    Program::openacc(source).flags(["-O2", "-g"]).build(&Toolchain::from_environment().unwrap()).unwrap()
}

/// A run in an empty folder, where its files are.
struct Observed {
    folder: TempDir,
    finished: Finished,
}

impl Observed {
    fn new(command: &mut Command, variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let finished = command.current_dir(&folder).envs(variables.iter().copied()).run().unwrap();
        Self { folder, finished }
    }

    fn run(device: Device, source: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        Self::new(device.command(&build(source)).unwrap().args(arguments), variables)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn trace(&self) -> Trace {
        Trace::read(&self.path("run.json"))
    }

    #[track_caller]
    fn succeeded(self) -> Self {
        self.finished.require_success().unwrap();
        self
    }

    #[track_caller]
    fn says(&self, pattern: &str) {
        assert!(self.count(pattern) > 0, "no `{pattern}` in:\n{}", self.finished);
    }

    fn count(&self, pattern: &str) -> usize {
        Regex::new(&format!("(?m){pattern}")).unwrap().find_iter(&self.finished.stderr).count()
    }
}

const TRACE: (&str, &str) = ("OXACC_TRACE", "run.json");
const SUMMARY: (&str, &str) = ("OXACC_SUMMARY", "1");
const LOG: (&str, &str) = ("OXACC_LOG", "info");

#[test]
fn every_view_has_every_launch_of_a_pipeline() {
    // Eight rounds of sixteen chunks, over four queues.
    for device in DEVICES {
        let run = Observed::run(device, "workloads/transfers.c", &["160000"], &[LOG, SUMMARY, TRACE]).succeeded();
        for queue in 0..4 {
            let launch = r"launch pipeline#0 \(transfers.c:19\) gangs=\d+ workers=1 vector=32$";
            assert_eq!(run.count(&format!(r"^oxacc +[\d.]+ thread \d+ device 0 async {queue}: {launch}")), 32);
            assert_eq!(run.count(&format!("async {queue}: download 80000 bytes$")), 32);
        }
        run.says(r"^pipeline#0 \(transfers.c:19\) +128 ");
        run.says(r"^download +136 +19.5 MiB ");
        run.says(r"^Peak memory on device 0: 1.2 MiB");
        assert_eq!(run.count("Never freed"), 0);

        let trace = run.trace();
        assert_eq!(trace.launches().len(), 128);
        assert!(trace.launch_tracks().into_iter().eq((0..4).map(|queue| format!("device 0 async {queue}"))));
        let submitted = trace.arrows.iter().filter(|(_, _, head)| head.category == "launch");
        assert_eq!(
            submitted.filter(|(_, tail, head)| tail.track.starts_with("host") && tail.name == head.name).count(),
            128
        );
        assert!(trace.memory.iter().max() >= Some(&1_280_000) && trace.memory.last() == Some(&0));
        assert!(run.finished.stderr.ends_with(&trace.summary) && trace.summary.starts_with("oxacc summary"));
    }
}

#[test]
fn a_healthy_run_with_nothing_set_prints_and_writes_nothing() {
    for device in DEVICES {
        let run = Observed::run(device, ENDINGS, &["return"], &[]).succeeded();
        assert_eq!((&*run.finished.stdout, &*run.finished.stderr), ("counted 1\n", ""));
        assert_eq!(fs::read_dir(&run.folder).unwrap().count(), 0);
    }
}

#[test]
fn delays_show_order_overlap_and_waits() {
    let example = oxacc_testsuite::example("overlap").unwrap();
    for device in DEVICES {
        let trace = Observed::new(device.command(&example).unwrap().arg("1000"), &[TRACE]).succeeded().trace();
        // Submission is in one order on any machine, so find each launch by its arrow.
        let mut submitted: Vec<_> = trace.arrows.iter().filter(|(_, _, head)| head.category == "launch").collect();
        submitted.sort_by_key(|(_, tail, _)| tail.start);
        let launches: Vec<_> = submitted.iter().map(|(_, _, head)| head).collect();
        let [left, right, first, second] = launches[..] else { panic!("{launches:?}") };
        assert!(launches.iter().all(|launch| launch.end - launch.start >= 990_000_000), "{launches:?}");
        assert!(left.track != right.track && right.start < left.end && left.start < right.end, "two queues overlap");
        let download = trace.slices.iter().find(|slice| slice.track == left.track && slice.category == "download");
        assert!(left.end <= download.unwrap().start && download.unwrap().end <= first.start, "a queue keeps its order");

        let (_, awaited, wait) = trace.arrows.iter().find(|(name, ..)| name == "wait").unwrap();
        assert_eq!((awaited, &wait.track), (first, &second.track));
        assert_eq!(format!("device 0 {}", wait.name.trim_start_matches("wait for ")), first.track);
        assert!(first.end <= wait.end && wait.end <= second.start, "a queue waits for another");
        assert!(!trace.summary.contains("never overlapped"), "{}", trace.summary);
    }
}

#[test]
fn the_trace_is_whole_however_the_program_ends() {
    for device in DEVICES {
        for (ending, code, signal, launches) in [
            ("return", Some(0), None, 1),
            ("fatal", Some(1), None, 1),
            ("fault", Some(1), None, 1),
            ("abort", None, Some(libc::SIGABRT), 1),
            ("interrupt", None, Some(libc::SIGINT), 1),
            ("handler", Some(0), None, 2),
            ("shutdown", Some(0), None, 2),
            ("fork", Some(0), None, 2),
        ] {
            let run = Observed::run(device, ENDINGS, &[ending], &[TRACE, SUMMARY]);
            let (status, trace) = (run.finished.status, run.trace());
            assert_eq!((status.code(), status.signal()), (code, signal), "{ending} on {device}: {}", run.finished);
            assert_eq!(run.count("^oxacc summary"), 1, "{ending} on {device}: {}", run.finished);
            assert_eq!(trace.launches().len(), launches, "{ending} on {device}");
            assert_eq!(trace.launch_tracks(), ["device 0 async 7"].into());
            let failed = trace.slices.iter().filter(|slice| slice.category == "unfinished");
            assert!(
                failed.map(|slice| &slice.name).eq((ending == "fault").then_some("main#0")),
                "{ending} on {device}"
            );
        }
        let killed = Observed::run(device, ENDINGS, &["kill"], &[TRACE]);
        assert_eq!((killed.finished.status.signal(), &*killed.trace().summary), (Some(libc::SIGKILL), ""));
    }
}

#[test]
fn the_summary_advises_from_evidence() {
    for device in DEVICES {
        let run = Observed::run(device, "programs/observe/habits.f90", &[], &[SUMMARY]).succeeded();
        run.says(r"^- smooth#0 \(habits.f90:22\) ran on one lane.*, in all 5 of its launches");
        run.says(r"^- \*fields::pressure \(781.2 KiB\) went to the device 5 times and came back 5 times");
        run.says(r"^Never freed.*\nfields::forgotten +0 +7.8 KiB");
        assert_eq!(run.count("^- "), 2);
    }
}

#[test]
fn the_manuals_example_lacks_overlap_until_it_is_fixed() {
    let run = Observed::run(Device::Cpu, "../examples/overlap.c", &[], &[SUMMARY, LOG]).succeeded();
    run.says(r"^- The 2 queues never overlapped.* 12 operations .* 14 synchronous");
    assert_eq!(run.count("sync: download 4194304 bytes of right$"), 6);

    let fixed = Program::openacc("../examples/overlap.c").flags(["-O2", "-DFIXED"]);
    let fixed = fixed.build(&Toolchain::from_environment().unwrap()).unwrap();
    let fixed = Observed::new(&mut Device::Cpu.command(&fixed).unwrap(), &[LOG]).succeeded();
    assert_eq!(fixed.count("async 2: download 4194304 bytes of right$"), 6);
    assert_eq!(fixed.finished.stdout, run.finished.stdout);
}

#[test]
fn the_log_goes_to_a_file_as_json_lines() {
    let variables = [("OXACC_LOG", "debug"), ("OXACC_LOG_FORMAT", "json"), ("OXACC_LOG_FILE", "log.json")];
    let run = Observed::run(Device::Cpu, ENDINGS, &["return"], &variables).succeeded();
    assert_eq!(run.finished.stderr, "");
    let text = fs::read_to_string(run.path("log.json")).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let find =
        |key: &str, value: &str| lines.iter().find(|line| line[key] == value).unwrap_or_else(|| panic!("{text}"));
    let (launch, download) = (find("event", "launch"), find("event", "download"));
    assert!(launch["kernel"] == "count#0" && launch["queue"] == "async 7" && launch["thread"].is_u64(), "{launch}");
    assert!(launch["source"].as_str().unwrap().ends_with("observe/endings.c:15"), "{launch}");
    assert!(download["bytes"] == 8192 && download["variable"] == "counts", "{download}");
    assert!(find("message", "allocate")["bytes"].as_u64() >= Some(8192));
}

#[test]
fn a_bad_filter_or_path_is_reported_before_the_first_kernel() {
    for (variables, message) in [
        (&[("OXACC_LOG", "inof")][..], r#"log filter "inof" is invalid"#),
        (&[("OXACC_TRACE", "no/such/run.json")], "cannot write the timeline to no/such/run.json: No such file"),
        (&[("OXACC_TRACE", ".")], "cannot write the timeline to .: Is a directory"),
        (&[LOG, ("OXACC_LOG_FILE", "no/log")], "cannot write the log to no/log"),
    ] {
        let run = Observed::run(Device::Cpu, ENDINGS, &["return"], variables);
        run.says(message);
        assert!(!run.finished.status.success() && run.finished.stdout.is_empty(), "{}", run.finished);
    }
}

#[test]
fn a_full_disk_loses_the_views_and_not_the_results() {
    let variables = [LOG, ("OXACC_LOG_FILE", "/dev/full"), ("OXACC_TRACE", "/dev/full")];
    let run = Observed::run(Device::Cpu, ENDINGS, &["return"], &variables).succeeded();
    assert_eq!(run.finished.stdout, "counted 1\n");
    assert_eq!(run.count("^oxacc: the (log|timeline) /dev/full is lost: No space left"), 2);

    // A limit on the size of files is met in the middle of the run.
    let mut limited = Device::Cpu.command(Path::new("prlimit")).unwrap();
    limited.arg("--fsize=100000").arg(build(ENDINGS)).args(["return", "500"]);
    let run = Observed::new(&mut limited, &[TRACE, ("OXACC_CACHE_ENABLED", "false")]).succeeded();
    assert_eq!((&*run.finished.stdout, run.count("the timeline run.json is lost")), ("counted 500\n", 1));
    assert_eq!(fs::metadata(run.path("run.json")).unwrap().len(), 0);
}

#[test]
fn ranks_write_their_own_files_which_merge_into_one() {
    let folder = tempfile::tempdir().unwrap();
    for (rank, trace) in [("0", "run.json"), ("1", "run.json"), ("2", "page-%r.html")] {
        let mut command = Device::Cpu.command(&build(ENDINGS)).unwrap();
        command.envs([("PMI_RANK", rank), ("PMI_SIZE", "3"), ("OXACC_TRACE", trace), LOG, ("OXACC_LOG_FILE", "log")]);
        command.arg("return").current_dir(&folder).run().unwrap().require_success().unwrap();
        let log = fs::read_to_string(folder.path().join(format!("log.rank{rank}"))).unwrap();
        assert!(log.contains(&format!(" rank {rank} thread ")), "{log}");
    }
    let merge = |arguments: &str| {
        Command::new(oxacc().unwrap()).arg("merge").args(arguments.split(' ')).current_dir(&folder).run().unwrap()
    };
    merge("-o all.json run.rank1.json run.rank0.json page-2.html").require_success().unwrap();
    let trace = Trace::read(&folder.path().join("all.json"));
    // They ran one after another, so the clocks must put them in that order.
    assert_eq!(trace.launches().iter().map(|slice| slice.process).collect::<Vec<_>>(), [2, 1, 3]);
    assert_eq!(trace.summary.matches("oxacc summary").count(), 3);

    assert!(merge("-o out.json log.rank0").stderr.contains("log.rank0: it is not a timeline"));
    assert!(merge("-o all.json all.json").stderr.contains("it is also one of the inputs"));
    assert_eq!(Trace::read(&folder.path().join("all.json")).launches().len(), 3);
}
