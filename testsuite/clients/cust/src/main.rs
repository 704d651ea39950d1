//! A CUDA program on `cust` that shares its context, a stream and a buffer with a library of OpenACC code.
//!
//! Usage: `cust-client LIBRARY (cuda-first | openacc-first)`. It prints the array that both have worked on.

use std::error::Error;
use std::ffi::{c_int, c_void};

use cust::context::ContextHandle;
use cust::prelude::*;
use libloading::Library;

/// Adds one to each element.
const INCREMENT: &str = "
.version 6.0
.target sm_50
.address_size 64
.visible .entry increment(.param .u64 array) {
    .reg .u64 %element;
    .reg .u32 %index, %value;
    ld.param.u64 %element, [array];
    mov.u32 %index, %tid.x;
    mad.wide.u32 %element, %index, 4, %element;
    ld.u32 %value, [%element];
    add.u32 %value, %value, 1;
    st.u32 [%element], %value;
    ret;
}";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, order] = arguments.as_slice() else { return Err("expected a library and an order".into()) };
    // SAFETY: the library is `programs/library.c`, whose functions have these types.
    let (start, scale_on, stop) = unsafe {
        let library: &Library = Box::leak(Box::new(Library::new(path)?));
        (
            library.get::<extern "C" fn() -> *mut c_void>("start")?,
            library.get::<unsafe extern "C" fn(*mut c_void, u64, c_int, c_int)>("scale_on")?,
            library.get::<extern "C" fn()>("stop")?,
        )
    };

    let early = (order == "openacc-first").then(|| start());
    cust::init(CudaFlags::empty())?;
    let context = Context::new(Device::get_device(0)?)?;
    assert_eq!(early.unwrap_or_else(|| start()), context.get_inner().cast(), "both use the primary context");

    let module = Module::from_ptx(INCREMENT, &[])?;
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
    let array = DeviceBuffer::from_slice(&[1, 2, 3, 4])?;
    // SAFETY: both kernels keep to the array's four elements, and it outlives them.
    unsafe {
        launch!(module.increment<<<1, 4, 0, stream>>>(array.as_device_ptr()))?;
        scale_on(stream.as_inner().cast(), array.as_device_ptr().as_raw(), 4, 10);
        launch!(module.increment<<<1, 4, 0, stream>>>(array.as_device_ptr()))?;
    }
    stream.synchronize()?;
    // The context and all that is in it outlive OpenACC's use of them.
    stop();
    println!("{:?}", array.as_host_vec()?);
    Ok(())
}
