//! The file and the variables lie over the defaults, and a mistake in either is reported with its place.

use std::collections::BTreeSet;

use oxacc_runtime::settings::{ByteSize, DeviceChoice, Origin, Sources, variable_name};

fn sources(file: &str, variables: &[(&str, &str)]) -> Sources {
    let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.into())).collect();
    Sources { file: Some(("mine.toml".into(), file.to_owned())), variables }
}

fn error(file: &str, variables: &[(&str, &str)]) -> String {
    sources(file, variables).resolve().unwrap_err().to_string()
}

#[test]
fn variables_win_over_the_file_and_the_file_over_the_defaults() {
    let file = "device = 'cpu'\npool.idle_limit = '1 KiB'\n\n[cpu]\nthreads = 3\n";
    let (settings, entries) = sources(file, &[("OXACC_CPU_THREADS", "5"), ("OXACC_SUMMARY", "1")]).resolve().unwrap();
    assert_eq!((settings.device, settings.cpu.threads, settings.summary), (DeviceChoice::Cpu, 5, true));
    assert_eq!((settings.pool.idle_limit, settings.pool.enabled), (ByteSize(1024), true));
    let origin = |key| entries.iter().find(|entry| entry.key == key).unwrap().origin.to_string();
    assert_eq!(
        ["pool.idle_limit", "cpu.threads", "check"].map(origin),
        ["mine.toml:2", "OXACC_CPU_THREADS", "default"]
    );
}

#[test]
fn every_key_has_a_variable_of_its_own() {
    let (_, entries) = Sources::default().resolve().unwrap();
    assert!(entries.iter().all(|entry| entry.origin == Origin::Default));
    let names: BTreeSet<_> = entries.iter().map(|entry| variable_name(&entry.key)).collect();
    assert_eq!(names.len(), entries.len());
    assert!(!names.contains("OXACC_CONFIG"));
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let (settings, entries) = sources("\u{feff}device = 'cpu'\r\n[cpu]\r\nthreads = 3\r\n", &[]).resolve().unwrap();
    assert_eq!((settings.device, settings.cpu.threads), (DeviceChoice::Cpu, 3));
    assert!(entries.iter().any(|entry| entry.origin == Origin::File("mine.toml".into(), 3)));
}

#[test]
fn an_unknown_key_is_reported_with_the_nearest() {
    for (file, place, key) in [
        ("\n[cpu]\nthraeds = 2", "mine.toml:3", "cpu.thraeds"),
        ("[cpus]\nthreads = 2", "mine.toml:2", "cpus.threads"),
        ("threads = 2", "mine.toml:1", "threads"),
    ] {
        assert_eq!(error(file, &[]), format!("{place}: unknown setting `{key}`; the nearest is `cpu.threads`"));
    }
    assert!(error("[cpu]\ndevice = 'cpu'", &[]).contains("`cpu.device`"));
    assert!(error("", &[("OXACC_DEVISE", "cpu")]).ends_with("the nearest is `OXACC_DEVICE`"));
    assert!(error("", &[("OXACC_THREADS", "2")]).ends_with("the nearest is `OXACC_CPU_THREADS`"));
    assert!(sources("", &[("OXACC_MY_SCRIPTS_OWN", "1")]).resolve().is_ok());
}

#[test]
fn a_bad_value_is_reported_with_its_place_and_what_was_expected() {
    for (file, variable, expected) in [
        ("[cpu]\nthreads = 'two'", None, ["mine.toml:2: bad value for `cpu.threads`", "string"]),
        ("[cpu]\nthreads = -1", None, ["mine.toml:2: bad value for `cpu.threads`", "-1"]),
        ("device = 'gpu'", None, ["mine.toml:1: bad value for `device`", "cuda-on-cpu"]),
        ("\n\ndevice = cpu", None, ["mine.toml:3: ", "quoted"]),
        ("", Some(("OXACC_CHECK", "maybe")), ["OXACC_CHECK: bad value", "1 or 0"]),
        ("", Some(("OXACC_CPU_THREADS", "2.5")), ["OXACC_CPU_THREADS: bad value", "integer"]),
        ("", Some(("OXACC_POOL_IDLE_LIMIT", "lots")), ["OXACC_POOL_IDLE_LIMIT: bad value", "lots"]),
    ] {
        let message = error(file, variable.as_slice());
        assert!(message.starts_with(expected[0]) && message.contains(expected[1]), "{message}");
    }
}
