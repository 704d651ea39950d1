//! The downloads that may not have landed yet, on every device of the process.
//!
//! GCC's plugin blocks in an asynchronous download, so programs may copy the same host memory again at once, on any
//! queue or device. Such a copy waits here for the download before it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::device::{self, Device, Event};
use crate::table::HostRange;

struct Downloads {
    /// By their start. They never overlap, as each waited for those before it.
    by_start: BTreeMap<usize, Download>,
    /// How many there may be before we ask which have landed.
    sweep_at: usize,
}

#[derive(Clone)]
struct Download {
    end: usize,
    device: Arc<dyn Device>,
    landed: Event,
}

const FEW: usize = 64;
static DOWNLOADS: Mutex<Downloads> = Mutex::new(Downloads { by_start: BTreeMap::new(), sweep_at: FEW });
/// Spares the lock in a program that has never queued a download.
static USED: AtomicBool = AtomicBool::new(false);

/// Notes that `host` will have been written once `landed` is reached.
pub(super) fn expect(host: HostRange, device: Arc<dyn Device>, landed: Event) {
    USED.store(true, Ordering::Release);
    let Downloads { by_start, sweep_at } = &mut *DOWNLOADS.lock();
    if by_start.len() >= *sweep_at {
        by_start.retain(|_, download| !download.device.is_reached(&download.landed).unwrap_or(true));
        *sweep_at = FEW.max(2 * by_start.len());
    }
    by_start.insert(host.start, Download { end: host.end, device, landed });
}

/// Waits until no download into any part of `host` is on its way.
#[inline]
pub(super) fn wait_for(host: HostRange) -> device::Result<()> {
    while USED.load(Ordering::Acquire)
        && let Some((start, download)) = last_in(host)
    {
        download.device.synchronize_event(&download.landed)?;
        let by_start = &mut DOWNLOADS.lock().by_start;
        by_start.extract_if(start..=start, |_, listed| listed.landed.is(&download.landed)).for_each(drop);
    }
    Ok(())
}

fn last_in(host: HostRange) -> Option<(usize, Download)> {
    let downloads = DOWNLOADS.lock();
    let (&start, download) = downloads.by_start.range(..host.end).next_back()?;
    (download.end > host.start).then(|| (start, download.clone()))
}

/// Lets go of a device that is closing.
pub(super) fn forget_device(device: &Arc<dyn Device>) {
    DOWNLOADS.lock().by_start.retain(|_, download| !Arc::ptr_eq(&download.device, device));
}
