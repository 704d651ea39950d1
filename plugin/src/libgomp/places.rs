//! The cores that the process was given, when OpenMP's thread binding hides them.
//!
//! Under `OMP_PROC_BIND` or `OMP_PLACES`, libgomp binds the main thread to one place before `main`. Threads that we
//! start would inherit that place, and the CPU device would have one core.

use std::ffi::c_int;

use super::library::Library;

/// The cores of all of libgomp's places. There are none unless it binds threads.
pub fn cores(library: Library) -> Option<Vec<usize>> {
    // SAFETY: these are the types that `omp.h` gives the functions.
    let (places, size_of_place, cores_of_place) = unsafe {
        (
            library.function::<extern "C" fn() -> c_int>(c"omp_get_num_places")?,
            library.function::<extern "C" fn(c_int) -> c_int>(c"omp_get_place_num_procs")?,
            library.function::<unsafe extern "C" fn(c_int, *mut c_int)>(c"omp_get_place_proc_ids")?,
        )
    };
    let of_place = |place| {
        let mut cores = vec![0; size_of_place(place).try_into().unwrap_or(0)];
        // SAFETY: there is room for the place's cores.
        unsafe { cores_of_place(place, cores.as_mut_ptr()) };
        cores
    };
    let cores: Vec<_> = (0..places()).flat_map(of_place).filter_map(|core| core.try_into().ok()).collect();
    (!cores.is_empty()).then_some(cores)
}
