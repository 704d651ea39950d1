//! What we can work out about the construct that a thread is in. libgomp's calls to a plugin do not say.
//!
//! Nothing here has a destructor, since a program's static destructors run after its threads' and may still offload.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::sync::Once;

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::context::Construct;
use oxacc_runtime::device::Region;

use crate::libgomp::profiling::{self, Event, Info, Profiled};
use crate::{boundary, state};

/// The most arguments that are remembered. A kernel with more has them read back from the device.
const MOST_ARGUMENTS: usize = 512;

#[derive(Clone, Copy)]
struct Current {
    construct: Construct,
    /// libgomp's record of it. A program can switch off the event that tells us of its end.
    info: *mut Info,
    /// The device on which it may have an upload held back.
    uploaded_to: Option<c_int>,
    launched: bool,
}

/// The start of the thread's latest allocation, as far as uploads have filled it.
struct Head {
    start: DeviceAddress,
    filled: usize,
    bytes: [u8; MOST_ARGUMENTS * 8],
}

thread_local! {
    static CURRENT: Cell<Option<Current>> = const { Cell::new(None) };
    static HEAD: RefCell<Head> = const { RefCell::new(Head { start: DeviceAddress::NULL, filled: 0, bytes: [0; _] }) };
}

/// Has libgomp tell us from now on where compute constructs begin and end, and what their `async` numbers are.
pub fn follow() {
    extern "C" fn begin(info: *mut Info, _: *mut c_void, _: *mut c_void) {
        CURRENT.set(Some(Current { construct: Construct::begin(), info, uploaded_to: None, launched: false }));
    }
    extern "C" fn end(_: *mut Info, _: *mut c_void, _: *mut c_void) {
        if let Some(Current { construct, uploaded_to: Some(ordinal), .. }) = CURRENT.take() {
            boundary::succeeds(|| Ok(state::device(ordinal)?.context.end_construct(construct)?));
        }
    }
    static FOLLOWING: Once = Once::new();
    FOLLOWING.call_once(|| {
        profiling::listen(Event::ComputeEnd, end);
        profiling::listen(Event::ComputeStart, begin);
    });
}

#[inline]
fn update(change: impl FnOnce(Current) -> Option<Current>) -> Option<Construct> {
    let current =
        CURRENT.get().filter(|current| Profiled::now().is_some_and(|now| now.info.as_ptr() == current.info))?;
    CURRENT.set(Some(change(current)?));
    Some(current.construct)
}

/// The compute construct that this thread is in, if that is known.
#[inline]
pub fn current() -> Option<Construct> {
    update(Some)
}

/// The construct whose launch an upload may wait for.
#[inline]
pub fn for_upload(ordinal: c_int) -> Option<Construct> {
    update(|current| (!current.launched).then_some(Current { uploaded_to: Some(ordinal), ..current }))
}

/// The construct that is launching its kernel.
#[inline]
pub fn for_launch() -> Option<Construct> {
    update(|current| Some(Current { launched: true, ..current }))
}

/// From GCC 13 on, libgomp uploads a kernel's arguments to the start of the construct's block. This starts to watch one.
pub fn watch_block(start: DeviceAddress) {
    HEAD.with_borrow_mut(|head| (head.start, head.filled) = (start, 0));
}

/// Remembers an upload that has been made, if it touches the start of the watched block.
pub fn watch_upload(destination: DeviceAddress, source: &[u8]) {
    HEAD.with_borrow_mut(|head| {
        let offset = Region { start: head.start, size: 0 }.offset_of(destination);
        if offset <= head.filled {
            let count = source.len().min(head.bytes.len() - offset);
            head.bytes[offset..][..count].copy_from_slice(&source[..count]);
            head.filled = head.filled.max(offset + count);
        }
    });
}

/// Fills in the arguments that libgomp uploaded to `array`, if they were all seen.
pub fn recall_arguments(array: DeviceAddress, slots: &mut [DeviceAddress]) -> bool {
    HEAD.with_borrow(|head| {
        let (words, _) = head.bytes[..head.filled].as_chunks();
        slots.iter_mut().zip(words).for_each(|(slot, &word)| *slot = DeviceAddress(u64::from_ne_bytes(word)));
        head.start == array && words.len() >= slots.len()
    })
}
