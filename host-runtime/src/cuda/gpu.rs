//! What the driver says about one GPU. None of it needs a context.

use std::ffi::CStr;

use oxacc_ptx::ast::Version;

use super::driver::{CUdevice, Called, DeviceAttribute, Driver, output};
use crate::device::DeviceInfo;

pub(super) struct Gpu {
    pub device: CUdevice,
    pub info: DeviceInfo,
    /// The driver's CUDA release: 12040 for 12.4.
    pub driver_version: u32,
    /// The 90 of `sm_90`.
    pub architecture: u32,
    pub multiprocessors: u32,
    threads_per_multiprocessor: u32,
    pub registers_per_multiprocessor: u32,
}

impl Gpu {
    /// How many threads it holds at once.
    pub fn resident_threads(&self) -> usize {
        (self.multiprocessors * self.threads_per_multiprocessor).max(1) as usize
    }

    /// What the rewrites need to know of it.
    pub fn target(&self) -> oxacc_gpu::Gpu {
        // CUDA 11.4 reads PTX 7.4, and so on, except that 12.6 brought no new version.
        let (major, minor) = (self.driver_version / 1000, self.driver_version % 1000 / 10);
        let newest_ptx =
            Version { major: major.saturating_sub(4), minor: minor - u32::from(major == 12 && minor >= 6) };
        oxacc_gpu::Gpu { sm: self.architecture, newest_ptx, multiprocessors: self.multiprocessors }
    }

    pub fn query(driver: &'static Driver, ordinal: usize) -> Called<Self> {
        // SAFETY: it only stores a handle.
        let device = output(|device| unsafe { driver.cuDeviceGet(device, ordinal.try_into().unwrap_or(-1)) })?;
        let attribute = |which| {
            // SAFETY: it only stores a number.
            output(|value| unsafe { driver.cuDeviceGetAttribute(value, which, device) }).map(i32::cast_unsigned)
        };
        let mut name = [0u8; 256];
        // SAFETY: each call stores no more than its pointer has room for.
        let (driver_version, uuid, total_memory) = unsafe {
            driver.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device)?;
            (
                output(|version| driver.cuDriverGetVersion(version))?.cast_unsigned(),
                output(|uuid| driver.cuDeviceGetUuid(uuid, device))?,
                output(|bytes| driver.cuDeviceTotalMem(bytes, device))?,
            )
        };
        let uuid = format!("{:032x}", u128::from_be_bytes(uuid));
        let info = DeviceInfo {
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            vendor: "Nvidia".to_owned(),
            driver: format!("CUDA Driver {}.{}", driver_version / 1000, driver_version % 1000 / 10),
            uid: ["GPU", &uuid[..8], &uuid[8..12], &uuid[12..16], &uuid[16..20], &uuid[20..]].join("-"),
            total_memory,
            clock_khz: attribute(DeviceAttribute::ClockRate)?,
            shared_with_foreign_code: true,
            reads_host_memory: attribute(DeviceAttribute::PageableMemoryAccess)? != 0,
        };
        Ok(Self {
            device,
            info,
            driver_version,
            architecture: 10 * attribute(DeviceAttribute::ComputeCapabilityMajor)?
                + attribute(DeviceAttribute::ComputeCapabilityMinor)?,
            multiprocessors: attribute(DeviceAttribute::MultiprocessorCount)?,
            threads_per_multiprocessor: attribute(DeviceAttribute::MaxThreadsPerMultiprocessor)?,
            registers_per_multiprocessor: attribute(DeviceAttribute::MaxRegistersPerMultiprocessor)?,
        })
    }
}
