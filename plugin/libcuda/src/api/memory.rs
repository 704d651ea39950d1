//! Allocating memory, and asking about it.

use std::ffi::{c_int, c_uint};

use oxacc_runtime::DeviceAddress;
use oxacc_runtime::device::{Device, Region};

use crate::context::Context;
use crate::driver::call;
use crate::ffi::Out;
use crate::memory::{self, Allocation, Kind};
use crate::status::{Result, Status};

fn allocate(size: usize, kind: Kind) -> Result<DeviceAddress> {
    let context = Context::current()?;
    Status::INVALID_VALUE.unless(size > 0)?;
    let start = context.device.allocate(size)?;
    memory::register(Allocation { region: Region { start, size }, kind, context });
    Ok(start)
}

/// Like the driver, it first waits for the memory's context.
fn free(start: DeviceAddress, kind: Kind) -> Result {
    Context::current()?;
    let Allocation { region, context, .. } = memory::take(start, kind).ok_or(Status::INVALID_VALUE)?;
    context.device.synchronize_all()?;
    // SAFETY: the region came from this device, which is idle.
    Ok(unsafe { context.device.free(region) }?)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Status {
    call("cuMemGetInfo", |_| {
        let device = &Context::current()?.device;
        free.set(device.free_memory()?).and(total.set(device.info().total_memory))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<DeviceAddress>, size: usize) -> Status {
    call("cuMemAlloc", |_| address.set_with(|| allocate(size, Kind::Device)))
}

/// No address of the CPU device is valid on the host too, so its `MANAGED_MEMORY` attribute is 0.
#[unsafe(no_mangle)]
extern "C" fn cuMemAllocManaged(_address: Out<DeviceAddress>, _size: usize, _flags: c_uint) -> Status {
    call("cuMemAllocManaged", |_| Err(Status::NOT_SUPPORTED))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: DeviceAddress) -> Status {
    call("cuMemFree", |_| {
        if address == DeviceAddress::NULL { Context::current().map(drop) } else { free(address, Kind::Device) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(host: Out<*mut u8>, size: usize) -> Status {
    call("cuMemAllocHost", |_| host.set_with(|| allocate(size, Kind::Pinned).map(DeviceAddress::to_real)))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(host: Out<*mut u8>, size: usize, flags: c_uint) -> Status {
    /// Portable, mapped and write-combined.
    const FLAGS: c_uint = 0b111;
    call("cuMemHostAlloc", |_| {
        Status::INVALID_VALUE.unless(flags & !FLAGS == 0)?;
        host.set_with(|| allocate(size, Kind::Pinned).map(DeviceAddress::to_real))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(host: *mut u8) -> Status {
    call("cuMemFreeHost", |_| if host.is_null() { Ok(()) } else { free(DeviceAddress::from_real(host), Kind::Pinned) })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(address: Out<DeviceAddress>, host: *mut u8, flags: c_uint) -> Status {
    call("cuMemHostGetDevicePointer", |_| {
        Context::current()?;
        Status::INVALID_VALUE.unless(flags == 0 && memory::find_pinned(host).is_some())?;
        address.set(DeviceAddress::from_real(host))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(start: Out<DeviceAddress>, size: Out<usize>, address: DeviceAddress) -> Status {
    call("cuMemGetAddressRange", |_| {
        Context::current()?;
        let region = memory::find(address).ok_or(Status::NOT_FOUND)?.region;
        start.offer(region.start);
        size.offer(region.size);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuPointerGetAttribute(value: Out<c_int>, attribute: c_int, pointer: *const u8) -> Status {
    const MEMORY_TYPE: c_int = 2;
    const DEVICE_ORDINAL: c_int = 9;
    const CU_MEMORYTYPE_HOST: c_int = 1;
    const CU_MEMORYTYPE_DEVICE: c_int = 2;
    call("cuPointerGetAttribute", |_| {
        let found = memory::find(DeviceAddress(pointer.addr() as u64)).or_else(|| memory::find_pinned(pointer));
        let found = found.ok_or(Status::INVALID_VALUE)?;
        match attribute {
            MEMORY_TYPE if found.kind == Kind::Pinned => value.set(CU_MEMORYTYPE_HOST),
            MEMORY_TYPE => value.set(CU_MEMORYTYPE_DEVICE),
            DEVICE_ORDINAL => value.set(found.context.gpu),
            _ => Err(Status::NOT_SUPPORTED),
        }
    })
}
