//! What the driver says about one GPU. None of it needs a context.

use std::ffi::CStr;

use super::driver::{CUdevice, Called, DeviceAttribute, Driver, output};
use crate::device::DeviceInfo;

pub(super) struct Gpu {
    pub info: DeviceInfo,
    /// The driver's CUDA release: 12040 for 12.4.
    pub driver_version: u32,
    /// The 90 of `sm_90`.
    pub architecture: u32,
    pub multiprocessors: u32,
    pub registers_per_multiprocessor: u32,
}

impl Gpu {
    pub fn query(driver: &'static Driver, device: CUdevice) -> Called<Self> {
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
            info,
            driver_version,
            architecture: 10 * attribute(DeviceAttribute::ComputeCapabilityMajor)?
                + attribute(DeviceAttribute::ComputeCapabilityMinor)?,
            multiprocessors: attribute(DeviceAttribute::MultiprocessorCount)?,
            registers_per_multiprocessor: attribute(DeviceAttribute::MaxRegistersPerMultiprocessor)?,
        })
    }
}
