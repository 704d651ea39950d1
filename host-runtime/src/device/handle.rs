//! Shared handles to a device's own objects, whose types only that device knows.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(Arc<dyn Any + Send + Sync>);

        impl $name {
            /// Wraps a device's own object.
            pub fn new(object: impl Any + Send + Sync) -> Self {
                Self(Arc::new(object))
            }

            /// Whether both handles are to one object.
            pub fn is(&self, other: &Self) -> bool {
                Arc::ptr_eq(&self.0, &other.0)
            }

            /// The object that was wrapped.
            ///
            /// # Panics
            /// If another kind of device made the handle.
            pub fn get<T: Any>(&self) -> &T {
                self.0.downcast_ref().expect(concat!("the ", stringify!($name), " belongs to another kind of device"))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:p})", stringify!($name), Arc::as_ptr(&self.0).cast::<()>())
            }
        }
    };
}

handle! {
    /// An ordered sequence of device work.
    Stream
}

handle! {
    /// A point in a stream.
    Event
}

handle! {
    /// Loaded code and its variables.
    Module
}

handle! {
    /// An entry point of a loaded module.
    Kernel
}

/// A CUDA handle as foreign code sees it. The CPU device gives stable, distinct, opaque values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NativeHandle(pub(crate) usize);

impl NativeHandle {
    /// Wraps a pointer that crosses the C boundary.
    pub fn from_ptr(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    /// The address of `object`.
    pub(crate) fn of<T>(object: &T) -> Self {
        Self(std::ptr::from_ref(object).expose_provenance())
    }

    /// The pointer that foreign code expects.
    pub fn as_ptr(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}
