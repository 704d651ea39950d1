//! Two queues overlap, until one is made to wait for the other.
//!
//! `cargo run -p oxacc-runtime --example overlap [MILLISECONDS]`.
//! With `OXACC_TRACE=overlap.html` it also draws the timeline.

use std::time::Instant;

use oxacc_runtime::{Accelerator, Dim3, LaunchShape, Result};

fn main() -> Result<()> {
    let milliseconds: u64 = std::env::args().nth(1).and_then(|argument| argument.parse().ok()).unwrap_or(100);
    let device = Accelerator::open()?;
    let delay = device.load("timing.ptx", oxacc_kernels::PTX)?.kernel(oxacc_kernels::DELAY_AND_STORE)?;
    let ticks = milliseconds * u64::from(device.info().clock_khz);
    let shape = LaunchShape { grid: Dim3::new(1, 1, 1), block: Dim3::new(1, 1, 1), dynamic_shared: 0 };
    let (first, second) = (device.queue()?, device.queue()?);

    for ordered in [false, true] {
        let results = [device.zeroed::<u64>(1)?, device.zeroed(1)?];
        let start = Instant::now();
        // SAFETY: the kernel stores one `u64`.
        unsafe { first.launch(&delay, shape, &[&results[0], &ticks, &1u64]) }?;
        if ordered {
            second.wait_for(&first)?;
        }
        // SAFETY: likewise.
        unsafe { second.launch(&delay, shape, &[&results[1], &ticks, &2u64]) }?;
        assert_eq!([first.read(&results[0])?.wait()?, second.read(&results[1])?.wait()?], [[1], [2]]);

        let how = if ordered { "one after the other" } else { "side by side" };
        println!("two kernels of {milliseconds} ms, {how}: {:.0?}", start.elapsed());
    }
    Ok(())
}

#[test]
fn both_queues_deliver() -> Result<()> {
    main()
}
