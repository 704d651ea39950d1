//! What device code calls.

use std::ffi::CStr;

use oxacc_machine::guard::guarded;
use oxacc_machine::{DeviceAddress, FaultKind, system};

fn format<T>(template: &CStr, arguments: &T) -> (String, i32) {
    let (template, arguments) = (DeviceAddress::from_real(template.as_ptr()), DeviceAddress::from_real(arguments));
    // SAFETY: each test passes the arguments that its format names.
    let (text, count) = unsafe { system::format(template, arguments, &|address| address.to_real()) };
    (String::from_utf8(text).unwrap(), count)
}

#[test]
fn arguments_are_aligned_to_their_size() {
    #[repr(C)]
    struct Arguments(i32, f64, i32, i32, i32, i64, DeviceAddress, DeviceAddress);
    let word = DeviceAddress::from_real(c"words".as_ptr());
    let arguments = Arguments(-7, 2.5, 'x' as i32, -5, 0x1ff, 1 << 40, word, DeviceAddress::NULL);
    let (text, count) = format(c"%+04d %.2f %c|%*hhx|%#llx %6.4s %s 100%%\n", &arguments);
    assert_eq!(text, "-007 2.50 x|ff   |0x10000000000   word (null) 100%\n");
    assert_eq!(count, 8);
}

#[test]
fn unknown_conversions_are_printed_as_they_are() {
    assert_eq!(format(c"%n %5y %d %", &3), ("%n %5y 3 %".to_owned(), 1));
    assert_eq!(format(c"%c", &0), ("\0".to_owned(), 1));
}

#[test]
fn a_block_is_freed_once() {
    let block = system::malloc(100);
    assert!(block.0.is_multiple_of(16));
    assert_eq!(system::heap::find(block.offset(99)), Some((block, 100)));
    assert_eq!(system::heap::find(block.offset(100)), None);
    // SAFETY: nothing uses the block, and the closure holds nothing.
    let free = |address| unsafe { guarded(|| system::free(address)) }.map_err(|interruption| interruption.kind);
    assert_eq!(free(block.offset(8)), Err(FaultKind::BadFree(block.offset(8))));
    assert_eq!(free(block), Ok(()));
    assert_eq!(free(block), Err(FaultKind::BadFree(block)));
    assert_eq!(free(DeviceAddress::NULL), Ok(()));
    assert_eq!(system::malloc(u64::MAX), DeviceAddress::NULL);
}
