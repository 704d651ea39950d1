//! A module that the driver has loaded.

use std::ffi::CString;
use std::sync::Arc;

use oxacc_ptx::fatbin::{self, Format};
use rustc_hash::FxHashMap;

use super::context::Context;
use super::driver::{CUmodule, Called, Status, output, unless};
use crate::DeviceAddress;
use crate::device::{DeviceError, Parameter, Region, Result};

pub(super) struct CudaModule {
    pub context: Arc<Context>,
    pub handle: CUmodule,
    /// By kernel, where they are known.
    pub parameters: FxHashMap<String, Vec<Parameter>>,
    /// By name, the kernels that were linked and rewritten.
    pub rewritten: FxHashMap<String, oxacc_gpu::Kernel>,
}

impl CudaModule {
    pub fn load(context: &Arc<Context>, image: &[u8]) -> Result<Self> {
        // The driver is not told an image's length, and would read past the end of one that is cut short.
        if extent(image).is_none_or(|extent| extent > image.len()) {
            return Err(DeviceError::InvalidModule("this cubin or fatbin is cut short".to_owned()));
        }
        // It reads the headers in place, so they must be aligned.
        let image: Vec<u64> = bytemuck::pod_collect_to_vec(image);
        let driver = context.enter()?;
        // SAFETY: the image is whole, and the driver keeps no reference to it.
        let handle = output(|module| unsafe { driver.cuModuleLoadData(module, image.as_ptr().cast()) })?;
        Ok(Self {
            context: Arc::clone(context),
            handle,
            parameters: FxHashMap::default(),
            rewritten: FxHashMap::default(),
        })
    }

    /// Calls `find` in the context with `name` as a C string. `None` means that there is no such symbol.
    pub fn look_up<T>(&self, name: &str, find: impl FnOnce(&CString) -> Called<T>) -> Result<Option<T>> {
        let Ok(name) = CString::new(name) else { return Ok(None) };
        let _current = self.context.enter()?;
        Ok(unless(Status::NOT_FOUND, find(&name))?)
    }

    pub fn variable(&self, name: &str) -> Result<Option<Region>> {
        self.look_up(name, |name| {
            let mut size = 0;
            // SAFETY: the module is loaded in the current context.
            let start = output(|start| unsafe {
                self.context.driver.cuModuleGetGlobal(start, &raw mut size, self.handle, name.as_ptr())
            })?;
            Ok(Region { start: DeviceAddress(start), size })
        })
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and once the context is idle none of its kernels is queued.
        self.context.release(|driver| unsafe { driver.cuCtxSynchronize().and(driver.cuModuleUnload(self.handle)) });
    }
}

/// How many bytes the driver will read of `image`, going by its header.
fn extent(image: &[u8]) -> Option<usize> {
    // An ELF file ends with its table of sections or of segments, whose entries have 64 and 56 bytes.
    let table_end = |offset_at: usize, count_at: usize, entry: usize| {
        let offset = usize::from_le_bytes(*image.get(offset_at..)?.first_chunk()?);
        offset.checked_add(entry * usize::from(u16::from_le_bytes(*image.get(count_at..)?.first_chunk()?)))
    };
    match Format::of(image) {
        Format::Cubin => Some(table_end(0x28, 0x3c, 64)?.max(table_end(0x20, 0x38, 56)?)),
        Format::Fatbin => fatbin::length(image).ok(),
        Format::Ptx => Some(image.iter().position(|&byte| byte == 0)? + 1),
    }
}
