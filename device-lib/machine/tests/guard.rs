//! Faults inside a guarded call are contained, and those outside are the program's.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use oxacc_machine::guard::{abandon, guarded};
use oxacc_machine::{DeviceAddress, FaultKind};

fn read(address: DeviceAddress) -> Result<u8, FaultKind> {
    // SAFETY: the closure holds nothing.
    unsafe { guarded(|| address.to_real().read_volatile()) }.map_err(|interruption| interruption.kind)
}

#[test]
fn a_fault_gives_its_device_address() {
    let byte = 7u8;
    let host_pointer = DeviceAddress((&raw const byte).addr() as u64);
    assert_eq!(read(DeviceAddress::from_real(&byte)), Ok(7));
    assert_eq!(read(host_pointer), Err(FaultKind::IllegalAddress(host_pointer)));
    assert_eq!(read(DeviceAddress(8)), Err(FaultKind::IllegalAddress(DeviceAddress(8))));
    assert_eq!(read(DeviceAddress(0x1234_5678_9abc_def0)), Err(FaultKind::WildAddress));
}

#[test]
fn an_exhausted_stack_is_contained() {
    fn descend(depth: u64) -> u64 {
        if black_box(depth) == u64::MAX { 0 } else { black_box([descend(depth + 1); 64])[3] }
    }
    // SAFETY: the recursion holds nothing.
    let interruption = unsafe { guarded(|| descend(0)) }.unwrap_err();
    assert!(interruption.program_counter().is_some());
}

#[test]
fn calls_nest_and_panics_pass_through() {
    // SAFETY: the closures hold nothing.
    let outer = unsafe {
        guarded::<(), _>(|| {
            assert!(read(DeviceAddress::NULL).is_err());
            abandon(FaultKind::Trap)
        })
    };
    assert_eq!(outer.unwrap_err().kind, FaultKind::Trap);
    // SAFETY: as above.
    assert!(std::panic::catch_unwind(|| unsafe { guarded::<(), _>(|| panic!("passes through")) }).is_err());
}

/// Runs this test again in a process of its own, with the given handler in place, to fault outside a guarded call.
fn fault_outside(test: &str, handler: libc::sighandler_t) -> std::process::ExitStatus {
    const CHILD: &str = "GUARD_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        // SAFETY: this process exists in order to crash.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::signal(libc::SIGSEGV, handler);
            assert!(read(DeviceAddress::NULL).is_err());
            DeviceAddress::NULL.to_real().read_volatile();
        }
    }
    Command::new(std::env::current_exe().unwrap()).args([test, "--exact"]).env(CHILD, "1").output().unwrap().status
}

#[test]
fn other_faults_reach_the_programs_handler() {
    extern "C" fn handler(_signal: i32) {
        // SAFETY: it may be called from a handler.
        unsafe { libc::_exit(42) }
    }
    assert_eq!(fault_outside("other_faults_reach_the_programs_handler", handler as *const () as _).code(), Some(42));
}

#[test]
fn other_faults_kill_by_default() {
    assert_eq!(fault_outside("other_faults_kill_by_default", libc::SIG_DFL).signal(), Some(libc::SIGSEGV));
}
