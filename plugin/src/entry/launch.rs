//! Running OpenACC compute constructs and OpenMP `target` regions.

use std::ffi::{c_int, c_void};
use std::ptr;

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::context::{AccLaunch, QueueId};
use oxacc_runtime::device::{RequestedDims, StreamKind};
use smallvec::SmallVec;

use super::queue::Queue;
use crate::boundary::{self, Error, Result};
use crate::construct;
use crate::image::{Function, array, requested_dims};
use crate::libgomp::profiling::{Event, Profiled, Step};
use crate::state::{self, Device};
use crate::teams::{self, Request};

/// How libgomp describes a construct's mappings.
#[derive(Clone, Copy)]
struct Mappings {
    count: usize,
    host: *const usize,
    /// An array on the host or on the device, according to the release.
    device: *const DeviceAddress,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_openacc_exec(
    function: &Function,
    count: usize,
    host: *const usize,
    device: *const DeviceAddress,
    dims: &[u32; 3],
    _mapped: *mut c_void,
) {
    // SAFETY: the arguments are libgomp's.
    boundary::fatal(|| unsafe { exec(function, Mappings { count, host, device }, *dims, None) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_openacc_async_exec(
    function: &Function,
    count: usize,
    host: *const usize,
    device: *const DeviceAddress,
    dims: &[u32; 3],
    _mapped: *mut c_void,
    queue: &Queue,
) {
    // SAFETY: the arguments are libgomp's.
    boundary::fatal(|| unsafe { exec(function, Mappings { count, host, device }, *dims, Some(queue)) });
}

unsafe fn exec(function: &Function, mappings: Mappings, dims: [u32; 3], queue: Option<&Queue>) -> Result<()> {
    let device = state::device(function.ordinal)?;
    let (Device { context, libgomp, .. }, kernel) = (&*device, &function.kernel);
    let queue = queue.map(|queue| queue.named(context)).transpose()?;

    let sources = [function.dims, requested_dims(dims), device.default_dims];
    let first = |axis: fn(&RequestedDims) -> Option<u32>| sources.iter().find_map(axis);
    let (gangs, workers, vector) = (first(|dims| dims.gangs), first(|dims| dims.workers), first(|dims| dims.vector));
    let dims = context.dims(kernel, RequestedDims { gangs, workers, vector })?;
    if let Some(debug) = libgomp.debug {
        let format = c"  nvptx_exec: kernel %s: launch gangs=%u, workers=%u, vectors=%u\n";
        // SAFETY: the arguments match the format.
        unsafe { debug(0, format.as_ptr(), function.name.as_ptr(), dims.gangs, dims.workers, dims.vector) };
    }

    let mut slots = SmallVec::new();
    // SAFETY: libgomp passes arrays of this length.
    let host_addresses = unsafe {
        mappings.read_slots(&device, queue, &mut slots)?;
        array(mappings.host, mappings.count)
    };
    let (default_gangs, construct) = (gangs.is_none(), construct::for_launch());
    let launch = AccLaunch { kernel, dims, default_gangs, slots: &slots, host_addresses, construct };
    Profiled::between([Event::LaunchStart, Event::LaunchEnd], Step::launch(function.name.as_ptr(), dims), || {
        // SAFETY: GCC compiled the kernel for these mappings.
        Ok(unsafe { context.launch_acc(&launch, queue) }?)
    })
}

impl Mappings {
    /// The word that the kernel gets for each mapping.
    #[inline]
    unsafe fn read_slots(
        self,
        device: &Device,
        queue: Option<QueueId>,
        slots: &mut SmallVec<DeviceAddress, 64>,
    ) -> Result<()> {
        if !device.libgomp.abi.arguments_on_device {
            // SAFETY: under such a release both arrays are on the host.
            let pairs = unsafe { array(self.device, self.count).iter().zip(array(self.host, self.count)) };
            slots.extend(pairs.map(|(&slot, &host)| if slot.0 == 0 { DeviceAddress(host as u64) } else { slot }));
            return Ok(());
        }
        slots.resize(self.count, DeviceAddress::NULL);
        let on_device = DeviceAddress(self.device.addr() as u64);
        if !construct::recall_arguments(on_device, slots) && self.count > 0 {
            let bytes = ptr::slice_from_raw_parts_mut(slots.as_mut_ptr().cast(), size_of_val(&slots[..]));
            // SAFETY: any bytes make an address, and the copy has finished once the queue has.
            unsafe { device.context.download(bytes, on_device, queue, None) }?;
            queue.map(|queue| device.context.wait(queue)).transpose()?;
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_run(
    ordinal: c_int,
    function: &Function,
    variables: DeviceAddress,
    arguments: *const isize,
) {
    boundary::fatal(|| {
        let device = state::device(ordinal)?;
        // SAFETY: the arguments are libgomp's.
        let launch = |queue| unsafe { teams::launch(&device, function, variables, Request::decode(arguments), queue) };
        let stacks = match device.reverse.get() {
            Some(reverse) => reverse.serve(&device, |queue| launch(Some(queue))),
            None => launch(None),
        };
        stacks?.free(None)
    });
}

/// Starts a `target nowait` region, and tells libgomp from another thread when it has ended.
#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_async_run(
    ordinal: c_int,
    function: &Function,
    variables: DeviceAddress,
    arguments: *const isize,
    task: *mut c_void,
) {
    let task = task.expose_provenance();
    boundary::fatal(|| {
        let device = state::device(ordinal)?;
        let completion = device.libgomp.task_completion.ok_or_else(|| Error::new("nowait needs a shared libgomp"))?;
        // SAFETY: libgomp keeps the task until it has been told, once.
        let complete = move || unsafe { completion(ptr::with_exposed_provenance_mut(task)) };
        if device.reverse.get().is_some() {
            // SAFETY: the arguments are libgomp's. The program's own code must run on one of its own threads.
            unsafe { GOMP_OFFLOAD_run(ordinal, function, variables, arguments) };
            complete();
            return Ok(());
        }
        let queue = device.context.create_queue(StreamKind::Blocking)?;
        // SAFETY: the arguments are libgomp's.
        unsafe { teams::launch(&device, function, variables, Request::decode(arguments), Some(queue)) }?
            .free(Some(queue))?;
        let watcher = oxacc_runtime::spawn_thread("oxacc-nowait".into(), move || {
            boundary::or_abandon(move || Ok(device.context.destroy_queue(queue)?));
            complete();
        });
        watcher.map(drop).map_err(|error| Error::new(format_args!("cannot start a thread: {error}")))
    });
}
