//! Allocating and freeing through the pool.
//!
//! `cuMemFree` waits for the device and a pool does not, and what a kernel touches cannot be known from its
//! arguments. So a freed block is reused only once every queue has passed the point where it stood at the free. If
//! foreign code may hold the block, it waits for the whole device instead.

use std::collections::VecDeque;

use super::schedule::Ticket;
use super::transfer::Allocation;
use super::{Construct, Context, Owner, QueueId, State};
use crate::device::{DeviceError, Note, Region};
use crate::pool::{Cut, Pool};
use crate::{DeviceAddress, Error, Result};

/// How a device's memory is used, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUse {
    /// Allocated by the program and not yet freed.
    pub live: usize,
    /// In how many allocations.
    pub allocations: usize,
    /// Held by the pool beyond that.
    pub pooled: usize,
}

#[derive(Debug, Default)]
pub(super) struct Memory {
    pool: Pool,
    /// Freed blocks that queued work may still use, oldest first.
    behind_queues: VecDeque<(Ticket, Region)>,
    /// Freed blocks that foreign code's work may still use, oldest first.
    behind_device: Vec<Region>,
    /// The bytes in both lists.
    waiting: usize,
    live: usize,
    allocations: usize,
}

impl Memory {
    pub fn holds(&self, address: DeviceAddress) -> bool {
        self.pool.holds(address)
    }

    pub fn into_segments(self) -> impl Iterator<Item = Region> {
        self.pool.into_segments()
    }

    fn spare(&self) -> usize {
        self.pool.idle() + self.waiting
    }
}

impl State {
    /// Returns to the pool the blocks that every queue has passed.
    fn reclaim(&mut self) {
        let Self { memory, schedule, .. } = self;
        while let Some((_, block)) = memory.behind_queues.pop_front_if(|(ticket, _)| schedule.has_passed(*ticket)) {
            memory.waiting -= block.size;
            memory.pool.give_back(block);
        }
    }
}

impl Context {
    /// Allocates device memory, whose contents are undefined.
    pub fn allocate(&self, size: usize, construct: Option<Construct>) -> Result<DeviceAddress> {
        let mut state = self.state.lock();
        state.reclaim();
        let block = match self.take_block(&mut state, size) {
            Some(block) => block,
            None => {
                drop(state);
                let block = self.explaining(|| self.find_block(size))?;
                state = self.state.lock();
                block
            }
        };
        let region = Region { start: block.start, size };
        state.table.insert(region, Owner::Program { block, construct });
        state.memory.live += size;
        state.memory.allocations += 1;
        drop(state);
        self.device.note(Note::Allocated(region));
        Ok(region.start)
    }

    /// Frees device memory. Work that is already queued may go on using it.
    ///
    /// With a `queue`, the free is part of that queue's work, and never makes the host wait.
    pub fn free(&self, address: DeviceAddress, queue: Option<QueueId>, within: Option<Construct>) -> Result<()> {
        let mut state = self.state.lock();
        let entry = state.table.find(address).map(|entry| (entry.region(), &entry.owner));
        let (region, block, construct) = match entry {
            Some((region, &Owner::Program { block, construct })) if region.start == address => {
                (region, block, construct)
            }
            _ => {
                drop(state);
                return self.free_foreign(address);
            }
        };
        let stream = state.schedule.stream(queue)?;
        self.device.note(Note::Freed(region, stream.as_ref()));
        state.table.remove(address);
        state.held.discard_within(region);
        let State { memory, schedule, .. } = &mut *state;
        memory.live -= region.size;
        memory.allocations -= 1;
        memory.waiting += block.size;
        if self.info().shared_with_foreign_code && (construct.is_none() || construct != within) {
            memory.behind_device.push(block);
        } else {
            memory.behind_queues.push_back((schedule.latest(), block));
        }
        let excess = memory.spare() > self.idle_limit();
        drop(state);
        if excess && queue.is_none() {
            let _resizing = self.resizing.lock();
            self.explaining(|| self.trim())?;
        }
        Ok(())
    }

    /// How the device's memory is used.
    pub fn memory_use(&self) -> MemoryUse {
        let Memory { pool, live, allocations, .. } = &self.state.lock().memory;
        MemoryUse { live: *live, allocations: *allocations, pooled: pool.held() - live }
    }

    /// The bytes that the program could still allocate. What the pool keeps counts as free.
    pub fn free_memory(&self) -> Result<usize> {
        Ok((self.device.free_memory()? + self.memory_use().pooled).min(self.info().total_memory))
    }

    /// Frees memory that the program got from CUDA itself, as `cuMemFree` would.
    fn free_foreign(&self, address: DeviceAddress) -> Result<()> {
        match self.allocation_around(address) {
            Ok(Allocation { region, foreign: true, .. })
                if region.start == address && self.info().shared_with_foreign_code =>
            {
                self.drain()?;
                // SAFETY: it is a whole allocation, nothing is queued, and the program has given it up.
                Ok(unsafe { self.device.free(region) }?)
            }
            _ => {
                tracing::info!("cannot free: {}", self.describe_address(address));
                Err(Error::BadFree(address))
            }
        }
    }

    fn idle_limit(&self) -> usize {
        if self.settings.pool.enabled { self.settings.pool.idle_limit.0 as usize } else { 0 }
    }

    fn take_block(&self, state: &mut State, size: usize) -> Option<Region> {
        self.settings.pool.enabled.then(|| state.memory.pool.take(size)).flatten()
    }

    /// Gets a block when none is known to be free: from those that were waiting, or else from the device.
    fn find_block(&self, size: usize) -> Result<Region> {
        let _resizing = self.resizing.lock();
        let mut state = self.state.lock();
        if state.memory.waiting > 0 {
            state.schedule.poll(&*self.device)?;
            state.reclaim();
        }
        if let Some(block) = self.take_block(&mut state, size) {
            return Ok(block);
        }
        // Waiting for the device is cheap while our own queues are idle, and is the only way to stay within the limit.
        let cheap = state.schedule.is_idle() && !state.memory.behind_device.is_empty();
        if cheap || state.memory.waiting > self.idle_limit() {
            drop(state);
            self.drain_and_reclaim()?;
            state = self.state.lock();
            if let Some(block) = self.take_block(&mut state, size) {
                return Ok(block);
            }
        }
        let cut = if self.settings.pool.enabled { Cut::pooled(size) } else { Cut::exact(size) };
        let keep = state.memory.pool.idle_allowance(cut.bytes()).min(self.idle_limit());
        drop(state);
        self.shrink(keep)?;
        if let Some(block) = self.grow(cut)? {
            return Ok(block);
        }
        self.drain_and_reclaim()?;
        if let Some(block) = self.take_block(&mut self.state.lock(), size) {
            return Ok(block);
        }
        self.shrink(0)?;
        if let Some(block) = self.grow(Cut::exact(size))? {
            return Ok(block);
        }
        if self.device.make_room(size)?
            && let Some(block) = self.grow(Cut::exact(size))?
        {
            return Ok(block);
        }
        let MemoryUse { live, allocations, .. } = self.memory_use();
        Err(Error::OutOfMemory { asked: size, free: self.free_memory()?, live, allocations })
    }

    fn grow(&self, cut: Cut) -> Result<Option<Region>> {
        match self.device.allocate(cut.bytes()) {
            Ok(start) => {
                tracing::debug!(device = self.ordinal, bytes = cut.bytes(), address = %start, "the pool grew");
                Ok(Some(self.state.lock().memory.pool.grow(start, cut)))
            }
            Err(DeviceError::OutOfMemory) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn shrink(&self, keep: usize) -> Result<()> {
        let segments = self.state.lock().memory.pool.shrink(keep);
        for segment in segments {
            tracing::debug!(device = self.ordinal, bytes = segment.size, address = %segment.start, "the pool shrank");
            // SAFETY: the segment came from this device, and none of its blocks is in use or waiting.
            unsafe { self.device.free(segment) }?;
        }
        Ok(())
    }

    /// Brings the spare memory well within its limit. The caller holds `resizing`.
    fn trim(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.reclaim();
        let waiting = state.memory.waiting;
        drop(state);
        if waiting > self.idle_limit() / 2 {
            self.drain_and_reclaim()?;
        }
        self.shrink(self.idle_limit() / 2)
    }

    /// Gives back what frees on queues left over the limit, if that takes no waiting for a queue.
    pub(super) fn trim_if_settled(&self) -> Result<()> {
        let state = self.state.lock();
        let due = state.memory.spare() > self.idle_limit() && state.schedule.is_idle();
        drop(state);
        match self.resizing.try_lock() {
            Some(_resizing) if due => self.trim(),
            _ => Ok(()),
        }
    }

    /// Waits for the device, and returns every block that was waiting to the pool. The caller holds `resizing`.
    pub(super) fn drain_and_reclaim(&self) -> Result<()> {
        let mut state = self.state.lock();
        self.issue_held(&mut state)?;
        let (ticket, count) = (state.schedule.latest(), state.memory.behind_device.len());
        drop(state);
        self.device.synchronize_all()?;
        let mut state = self.state.lock();
        state.schedule.complete(ticket, |_, _| true);
        state.reclaim();
        let Memory { pool, behind_device, waiting, .. } = &mut state.memory;
        for block in behind_device.drain(..count) {
            *waiting -= block.size;
            pool.give_back(block);
        }
        Ok(())
    }
}
