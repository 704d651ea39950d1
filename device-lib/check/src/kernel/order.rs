//! Which accesses of different threads in one launch are ordered.
//!
//! The accesses that one instruction makes in one warp, between two of the warp's synchronisations, share a *record*.
//! Records are numbered as they are made, so their numbers also serve as the time. An earlier access is ordered before
//! the present one if
//!
//! - the same thread made it;
//! - the same warp did, and its lanes have waited for each other since, as they do in every shuffle;
//! - another warp of the block did, and barriers have connected the two since; or
//! - its block has run a fence since, and this warp one after that. So any lock counts, whatever its address.

use oxacc_interp::Mask;
use oxacc_ir::WARP_SIZE;

use super::SiteId;

const WARPS: usize = WARP_SIZE as usize;

/// Zero is no record.
pub type RecordId = u32;

#[derive(Clone, Copy, Default)]
pub struct Record {
    pub block: u64,
    pub site: u32,
    pub warp: u8,
    pub synchronising: bool,
}

/// How an earlier record stands to the running warp.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Ordered,
    /// Ordered only within a lane.
    SameWarp,
    Unordered,
}

pub struct Order {
    records: Vec<Record>,
    /// How many warps a block has, and when they last all met.
    warps: u32,
    met: RecordId,
    block: u64,
    /// The first record of the running block.
    block_start: RecordId,
    /// `known[a][b]`: warp `b`'s records below this are ordered before what warp `a` does now.
    known: Vec<[RecordId; WARPS]>,
    /// A warp's records below this may not be used again.
    reusable: [RecordId; WARPS],
    /// When each warp last ran a fence, or learnt of one at a barrier.
    acquired: [RecordId; WARPS],
    /// For each fence, when it ran and when its block started.
    releases: Vec<(RecordId, RecordId)>,
}

impl Order {
    /// When there are this many records the launch starts afresh, to bound their memory.
    const MOST_RECORDS: usize = 1_000_000;

    pub fn new(warps: u32) -> Self {
        let (records, releases) = (vec![Record::default()], Vec::new());
        Self {
            records,
            warps,
            met: 0,
            block: 0,
            block_start: 1,
            known: vec![[0; WARPS]; WARPS],
            reusable: [1; WARPS],
            acquired: [0; WARPS],
            releases,
        }
    }

    pub fn is_full(&self) -> bool {
        self.records.len() >= Self::MOST_RECORDS
    }

    /// Forgets every record.
    pub fn restart(&mut self) {
        *self = Self { block: self.block, ..Self::new(self.warps) };
    }

    fn now(&self) -> RecordId {
        self.records.len() as RecordId
    }

    pub fn block(&self) -> u64 {
        self.block
    }

    pub fn start_block(&mut self, block: u64) {
        (self.block, self.block_start) = (block, self.now());
        (self.reusable, self.acquired) = ([self.now(); WARPS], [0; WARPS]);
    }

    /// The record for an access that a warp makes now. `latest` is the instruction's last one in this warp.
    #[inline]
    pub fn record(&mut self, latest: &mut RecordId, site: SiteId, warp: usize, synchronising: bool) -> RecordId {
        if *latest < self.reusable[warp] {
            *latest = self.now();
            self.records.push(Record { block: self.block, site: site as u32, warp: warp as u8, synchronising });
        }
        *latest
    }

    #[inline]
    pub fn get(&self, id: RecordId) -> Record {
        self.records[id as usize]
    }

    /// All the threads of these warps have waited for each other.
    #[inline]
    pub fn synchronise(&mut self, warps: Mask) {
        let now = self.now();
        for warp in warps.iter() {
            self.known[warp][warp] = now;
            self.reusable[warp] = now;
        }
        if warps.0.count_ones() > 1 {
            self.met = if warps.0.count_ones() == self.warps { now } else { self.met };
            let join = |all: [RecordId; WARPS], warp: usize| {
                std::array::from_fn(|other| all[other].max(self.known[warp][other]))
            };
            let known = warps.iter().fold([0; WARPS], join);
            let acquired = warps.iter().map(|warp| self.acquired[warp]).max().unwrap_or(0);
            warps.iter().for_each(|warp| (self.known[warp], self.acquired[warp]) = (known, acquired));
        }
    }

    pub fn fence(&mut self, warp: usize) {
        let release = (self.now(), self.block_start);
        (self.acquired[warp], self.reusable) = (self.now(), [self.now(); WARPS]);
        if self.releases.last() != Some(&release) {
            self.releases.push(release);
        }
    }

    #[inline]
    pub fn relation(&self, earlier: RecordId, warp: usize) -> Relation {
        let other = (earlier >= self.block_start).then(|| usize::from(self.get(earlier).warp));
        match other {
            Some(other) if earlier < self.known[warp][other] => Relation::Ordered,
            _ if earlier < self.acquired[warp] && self.was_released(earlier) => Relation::Ordered,
            Some(other) if other == warp => Relation::SameWarp,
            _ => Relation::Unordered,
        }
    }

    /// When the block started, when its warps last met, and when this warp's lanes did. That settles how most
    /// records stand, unless there has been a fence.
    #[inline]
    pub fn landmarks(&self, warp: usize) -> Option<[RecordId; 3]> {
        self.releases.is_empty().then(|| [self.block_start, self.met, self.known[warp][warp]])
    }

    /// Whether the first fence after a record was in its block.
    fn was_released(&self, record: RecordId) -> bool {
        let next = self.releases.get(self.releases.partition_point(|&(time, _)| time <= record));
        next.is_some_and(|&(_, block_start)| block_start <= record)
    }
}
