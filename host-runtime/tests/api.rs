//! The safe API, on the CPU device.

use std::assert_matches;

use oxacc_runtime::settings::{ByteSize, DeviceChoice, Settings};
use oxacc_runtime::{Accelerator, Buffer, Dim3, Error, LaunchShape, Module, Platform, Queue, Result};

const ONE: Dim3 = Dim3::new(1, 1, 1);
const ALONE: LaunchShape = LaunchShape { grid: ONE, block: ONE, dynamic_shared: 0 };
const MEBIBYTE: usize = 1 << 20;
const KERNELS: &str = "
    .version 6.0
    .target sm_50
    .address_size 64
    .visible .entry store(.param .u8 value, .param .u64 place) {
        .reg .u32 %value; .reg .u64 %place;
        ld.param.u8 %value, [value]; ld.param.u64 %place, [place];
        st.u8 [%place], %value;
        ret;
    }
    .visible .entry wait_at(.param .u64 gate) {
        .reg .pred %closed; .reg .u32 %value; .reg .u64 %gate;
        ld.param.u64 %gate, [gate];
    again:
        ld.volatile.u32 %value, [%gate];
        setp.eq.u32 %closed, %value, 0;
        @%closed bra again;
        ret;
    }";

fn open_with(change: impl FnOnce(&mut Settings)) -> Result<(Accelerator, Module)> {
    let mut settings = Settings { device: DeviceChoice::Cpu, ..Settings::default() };
    settings.cache.enabled = false;
    change(&mut settings);
    let device = Accelerator::from(Platform::select(settings)?.open(0)?);
    let module = device.load("kernels.ptx", KERNELS)?;
    Ok((device, module))
}

fn open() -> Result<(Accelerator, Module)> {
    open_with(|_| {})
}

/// Stalls a queue until it is dropped.
struct Gate(Buffer<u32>, Queue);

impl Gate {
    fn close(device: &Accelerator, module: &Module, queue: &Queue) -> Result<Self> {
        let gate = Self(device.zeroed(1)?, device.queue()?);
        // SAFETY: the kernel reads one word.
        unsafe { queue.launch(&module.kernel("wait_at")?, ALONE, &[&gate.0]) }?;
        Ok(gate)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.1.write(&self.0, &[1]).unwrap();
    }
}

#[test]
fn mappings_nest_and_only_the_outermost_copies() -> Result<()> {
    let (device, module) = open()?;
    let mut data = [1u8, 2, 3, 4];
    let mirror = device.map(&data)?;
    data[2] = 30;
    assert_eq!(device.map(&data[2..])?, mirror.offset(2));
    // SAFETY: the kernel writes one byte of the mirror.
    unsafe { device.launch(&module.kernel("store")?, ALONE, &[&40u8, &mirror.offset(3)]) }?;
    device.unmap_copy_out(&mut data[2..])?;
    assert_eq!(data, [1, 2, 30, 4]);
    device.unmap_copy_out(&mut data)?;
    assert_eq!(data, [1, 2, 3, 40]);
    assert_matches!(device.device_address(&data), Err(Error::NotMapped { .. }));
    assert_eq!(device.memory_use().live, 0);
    Ok(())
}

#[test]
fn updates_copy_only_their_part() -> Result<()> {
    let (device, _module) = open()?;
    let mut data = [0u32; 6];
    device.map(&data[..4])?;
    data.fill(1);
    device.update_device(&data[..1])?;
    device.queue()?.update_device(&data[1..2])?;
    data.fill(2);
    device.update_host(&mut data[..3])?;
    assert_eq!(data, [1, 1, 0, 2, 2, 2]);
    assert_matches!(device.map(&data[3..]), Err(Error::PartlyMapped { .. }));
    assert_matches!(device.update_host(&mut data[4..]), Err(Error::NotMapped { .. }));
    Ok(())
}

#[test]
fn queues_run_apart_until_one_waits_for_another() -> Result<()> {
    let (device, module) = open()?;
    let (first, second, buffer) = (device.queue()?, device.queue()?, device.zeroed::<u8>(MEBIBYTE)?);
    let gate = Gate::close(&device, &module, &first)?;
    assert_eq!(second.read(&buffer)?.wait()?[0], 0);
    first.write(&buffer, &[7])?;
    second.wait_for(&first)?;
    let download = second.read(&buffer)?;
    assert!(!second.is_idle()?);
    drop(gate);
    assert_eq!(download.wait()?[0], 7);
    Ok(())
}

#[test]
fn a_dropped_buffer_outlives_the_work_that_uses_it() -> Result<()> {
    let (device, module) = open()?;
    let (queue, other) = (device.queue()?, device.queue()?);
    let (buffer, gate) = (device.buffer(&vec![5u8; MEBIBYTE])?, Gate::close(&device, &module, &queue)?);
    let download = queue.read(&buffer)?;
    drop(buffer);
    let successor = vec![0u8; MEBIBYTE];
    device.map_uninitialised(&successor)?;
    other.update_device(&successor)?;
    other.wait()?;
    drop(gate);
    assert!(download.wait()?.iter().all(|&byte| byte == 5));
    Ok(())
}

#[test]
fn a_launch_is_checked_against_the_kernel() -> Result<()> {
    let (device, module) = open()?;
    let (store, buffer) = (module.kernel("store")?, device.zeroed::<u8>(1)?);
    let wide = LaunchShape { block: Dim3::new(1024, 2, 1), ..ALONE };
    let empty = LaunchShape { grid: Dim3::new(0, 1, 1), ..ALONE };
    // SAFETY: each is refused.
    let refusals = unsafe {
        [
            (device.launch(&store, ALONE, &[&buffer]), "takes 2 arguments, but was given 1"),
            (device.launch(&store, ALONE, &[&1u32, &buffer]), "argument 1 has 4 bytes, but the kernel takes 1"),
            (device.launch(&store, wide, &[&1u8, &buffer]), "more than the 1024"),
            (device.launch(&store, empty, &[&1u8, &buffer]), "a grid of (0, 1, 1)"),
        ]
    };
    for (result, reason) in refusals {
        assert_matches!(result, Err(error) if error.to_string().contains(reason));
    }
    assert_matches!(module.kernel("absent").map(drop), Err(Error::NoSuchSymbol { .. }));
    assert_matches!(buffer.write(&[1, 2]), Err(Error::InvalidSize(..)));
    assert_matches!(open()?.0.queue()?.write(&buffer, &[1]), Err(Error::Misuse(_)));
    Ok(())
}

#[test]
fn the_pool_keeps_no_more_than_its_limit_and_yields_to_a_large_request() -> Result<()> {
    let (device, _module) = open_with(|settings| {
        settings.cpu.memory = ByteSize::mib(32);
        settings.pool.idle_limit = ByteSize::mib(8);
    })?;
    let buffers = (0..24).map(|_| device.zeroed::<u8>(MEBIBYTE)).collect::<Result<Vec<_>>>()?;
    assert_matches!(device.zeroed::<u8>(9 * MEBIBYTE).map(drop), Err(Error::OutOfMemory { allocations: 24, .. }));
    drop(buffers);
    assert!((MEBIBYTE..=8 * MEBIBYTE).contains(&device.memory_use().pooled));
    assert_eq!(device.zeroed::<u8>(32 * MEBIBYTE)?.len(), 32 * MEBIBYTE);
    Ok(())
}
