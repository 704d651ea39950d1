//! Modules, their kernels, and launching those with checked arguments.

use std::sync::Arc;

use bytemuck::Pod;

use super::{Accelerator, Buffer, Queue};
use crate::context::{self, Image};
use crate::device::{KernelInfo, ModuleSource, Parameter};
use crate::{DeviceAddress, Error, LaunchShape, Result};

/// Loaded code. It is unloaded, after all queued work, once its clones, kernels and variables are gone.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    accelerator: Accelerator,
    image: Image,
}

/// A kernel of a [`Module`].
pub struct Kernel {
    kernel: context::Kernel,
    module: Module,
}

/// Something that can be a kernel's parameter: a number, an array of them, a [`Buffer`] or a [`DeviceAddress`].
pub trait Argument {
    /// The parameter's bytes.
    fn bytes(&self) -> &[u8];
}

macro_rules! number_arguments {
    ($($number:ty)*) => {$(
        impl Argument for $number {
            fn bytes(&self) -> &[u8] {
                bytemuck::bytes_of(self)
            }
        }
    )*};
}
number_arguments!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

impl<T: Pod, const N: usize> Argument for [T; N] {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Argument for DeviceAddress {
    fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl<T> Argument for Buffer<T> {
    fn bytes(&self) -> &[u8] {
        self.region.start.bytes()
    }
}

impl Accelerator {
    /// Loads PTX, a fatbin or, on a GPU, a cubin. Messages call it `name`.
    pub fn load(&self, name: &str, code: impl AsRef<[u8]>) -> Result<Module> {
        let image = self.context.load(&ModuleSource {
            name,
            objects: &[code.as_ref()],
            roots: None,
            from_gcc: false,
            openacc: &[],
        })?;
        Ok(Module(Arc::new(Loaded { accelerator: self.clone(), image })))
    }

    /// Runs a kernel and waits for it. The shape and the arguments' number and sizes are checked.
    ///
    /// # Safety
    /// A kernel is foreign code. Given these arguments, it must stay within memory that is allocated at this call.
    pub unsafe fn launch(&self, kernel: &Kernel, shape: LaunchShape, arguments: &[&dyn Argument]) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { kernel.launch(self, None, shape, arguments) }
    }
}

impl Module {
    /// Finds a kernel.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Loaded { accelerator, image } = &*self.0;
        let kernel = accelerator.context.kernel(image, name)?.ok_or_else(|| image.lacks("kernel", name))?;
        Ok(Kernel { kernel, module: self.clone() })
    }

    /// Finds a variable in the global or constant space, as an array of `T`.
    pub fn variable<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        let Loaded { accelerator, image } = &*self.0;
        let region = accelerator.context.variable(image, name)?.ok_or_else(|| image.lacks("variable", name))?;
        Ok(Buffer::new(accelerator.clone(), region, Some(self.clone())))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // Only a fault can make this fail, and the next call that waits reports that again.
        self.accelerator.context.unload(&self.image).ok();
    }
}

impl Kernel {
    /// Its parameters and limits.
    pub fn info(&self) -> &KernelInfo {
        self.kernel.info()
    }

    pub(super) unsafe fn launch(
        &self,
        accelerator: &Accelerator,
        queue: Option<&Queue>,
        shape: LaunchShape,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        accelerator.check_same(&self.module.0.accelerator)?;
        let refuse = |reason| Error::InvalidLaunch { kernel: self.kernel.name().to_owned(), reason };
        let packed = pack(self.info().parameters.as_deref(), arguments).map_err(refuse)?;
        // SAFETY: the caller vouches for the kernel.
        unsafe { accelerator.context.launch(&self.kernel, shape, &packed, queue.map(Queue::id)) }
    }
}

/// Lays arguments out as the kernel declares them or, where that is unknown, as C would lay out numbers.
fn pack(parameters: Option<&[Parameter]>, arguments: &[&dyn Argument]) -> Result<Vec<u8>, String> {
    if let Some(parameters) = parameters.filter(|parameters| parameters.len() != arguments.len()) {
        return Err(format!("it takes {} arguments, but was given {}", parameters.len(), arguments.len()));
    }
    let mut packed = Vec::new();
    for (index, bytes) in arguments.iter().map(|argument| argument.bytes()).enumerate() {
        let offset = match parameters.map(|parameters| parameters[index]) {
            Some(Parameter { offset, size }) if size == bytes.len() => offset,
            Some(Parameter { size, .. }) => {
                return Err(format!("argument {} has {} bytes, but the kernel takes {size}", index + 1, bytes.len()));
            }
            None => packed.len().next_multiple_of(1 << bytes.len().trailing_zeros().min(3)),
        };
        packed.resize(offset, 0);
        packed.extend(bytes);
    }
    Ok(packed)
}
