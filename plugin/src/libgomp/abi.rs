//! How the plugin interface differs between GCC's releases. A new release is a new row of [`RELEASES`].

use std::ffi::CStr;

/// One release's plugin interface.
#[derive(Clone, Copy, Debug)]
pub struct Abi {
    /// GCC's major version.
    pub gcc: u32,
    /// A symbol that its libgomp is the first to have, and that symbol's version.
    pub first_to_have: (&'static CStr, &'static CStr),
    /// `GOMP_VERSION`, which the plugin must echo.
    pub version: u32,
    /// The variable whose range follows those of the image's own in `load_image`'s table, if libgomp takes one.
    pub extra_variable: Option<&'static str>,
    /// Whether libgomp itself puts an OpenACC kernel's array of arguments on the device.
    pub arguments_on_device: bool,
    /// Whether `get_num_devices` is told what the program `requires`.
    pub passes_requirements: bool,
    /// Whether libgomp stops copying data once the plugin accepts `unified_shared_memory`.
    pub shares_memory_on_request: bool,
    /// How reverse offload is called. With it, `load_image` has a fifth argument.
    pub reverse_offload: Option<ReverseCall>,
    /// Whether `load_image` has a sixth argument, the host's indirect functions.
    pub indirect_functions: bool,
    /// Whether its images take a pool for `omp_alloc` from a launch's dynamic shared memory.
    pub low_latency_pool: bool,
}

/// The last arguments of `GOMP_PLUGIN_target_rev`, which changed under one symbol version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReverseCall {
    /// Two functions that copy, and a token for them.
    WithCopyFunctions,
    /// A queue.
    WithQueue,
}

const GCC_11: Abi = Abi {
    gcc: 11,
    first_to_have: (c"GOMP_alloc", c"GOMP_5.0.1"),
    version: 1,
    extra_variable: None,
    arguments_on_device: false,
    passes_requirements: false,
    shares_memory_on_request: false,
    reverse_offload: None,
    indirect_functions: false,
    low_latency_pool: false,
};
const GCC_12: Abi =
    Abi { gcc: 12, first_to_have: (c"GOMP_teams4", c"GOMP_5.1"), extra_variable: Some("__gomp_device_num"), ..GCC_11 };
const GCC_13: Abi = Abi {
    gcc: 13,
    first_to_have: (c"GOMP_PLUGIN_target_rev", c"GOMP_PLUGIN_1.4"),
    version: 2,
    extra_variable: Some("__gomp_additional_icvs"),
    arguments_on_device: true,
    passes_requirements: true,
    reverse_offload: Some(ReverseCall::WithCopyFunctions),
    ..GCC_12
};
const GCC_14: Abi = Abi {
    gcc: 14,
    first_to_have: (c"GOMP_target_map_indirect_ptr", c"GOMP_5.1.2"),
    version: 3,
    reverse_offload: Some(ReverseCall::WithQueue),
    indirect_functions: true,
    low_latency_pool: true,
    ..GCC_13
};
const GCC_15: Abi =
    Abi { gcc: 15, first_to_have: (c"omp_get_uid_from_device", c"GOMP_6.0"), shares_memory_on_request: true, ..GCC_14 };
const GCC_16: Abi = Abi { gcc: 16, first_to_have: (c"omp_target_memset", c"GOMP_6.0.1"), ..GCC_15 };

/// The releases that we speak, oldest first.
pub const RELEASES: [Abi; 6] = [GCC_11, GCC_12, GCC_13, GCC_14, GCC_15, GCC_16];

/// How many symbol versions the newest release's libgomp defines. One with more is newer still, and GCC has changed
/// this interface before without raising `GOMP_VERSION`.
pub const SYMBOL_VERSIONS: usize = 41;
