//! Handles are numbers that are never given out twice, so that a stale one is refused and never followed.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::RwLock;

use crate::status::{Result, Status};

/// What C knows a `T` by.
#[repr(transparent)]
pub struct Handle<T>(pub usize, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub const NULL: Self = Self(0, PhantomData);

    pub fn fresh() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
        Self(NEXT.fetch_add(0x10, Ordering::Relaxed), PhantomData)
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// The live objects of one kind.
pub struct Registry<T>(RwLock<BTreeMap<usize, Arc<T>>>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(RwLock::new(BTreeMap::new()))
    }

    pub fn add(&self, object: T) -> Handle<T> {
        self.add_as(Handle::fresh(), object)
    }

    pub fn add_as(&self, handle: Handle<T>, object: T) -> Handle<T> {
        self.0.write().insert(handle.0, Arc::new(object));
        handle
    }

    pub fn get(&self, handle: Handle<T>) -> Result<Arc<T>> {
        self.0.read().get(&handle.0).cloned().ok_or(Status::INVALID_HANDLE)
    }

    pub fn remove(&self, handle: Handle<T>) -> Result<Arc<T>> {
        self.0.write().remove(&handle.0).ok_or(Status::INVALID_HANDLE)
    }

    pub fn remove_where(&self, doomed: impl Fn(&T) -> bool) {
        self.0.write().retain(|_, object| !doomed(object));
    }
}
