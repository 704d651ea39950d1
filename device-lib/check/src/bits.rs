//! One bit for each byte of some memory. It starts as zeroed pages, which take no room until they are written.

use std::ops::Range;

#[derive(Debug, Default)]
pub struct Bits(Vec<u64>);

impl Bits {
    /// All clear.
    pub fn new(length: usize) -> Self {
        Self(vec![0; length.div_ceil(64)])
    }

    pub fn set(&mut self, range: Range<usize>, value: bool) {
        for (index, mask) in words(range) {
            // Looking first leaves untouched pages untouched.
            let wrong = mask & if value { !self.0[index] } else { self.0[index] };
            if wrong != 0 {
                self.0[index] ^= wrong;
            }
        }
    }

    /// The first bit in the range that has this value.
    #[inline]
    pub fn find(&self, range: Range<usize>, value: bool) -> Option<usize> {
        words(range).find_map(|(index, mask)| {
            let found = mask & if value { self.0[index] } else { !self.0[index] };
            (found != 0).then(|| index * 64 + found.trailing_zeros() as usize)
        })
    }

    #[inline]
    pub fn any(&self, range: Range<usize>) -> bool {
        self.find(range, true).is_some()
    }
}

/// The words that a range covers, each with the mask of its part.
#[inline]
fn words(Range { start, end }: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (start / 64..end.div_ceil(64)).map(move |index| {
        let (below, above) = (start.saturating_sub(index * 64), (index * 64 + 64).saturating_sub(end));
        (index, u64::MAX << below & u64::MAX >> above)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_may_start_and_end_anywhere() {
        for (start, end) in [(0, 1), (3, 64), (63, 65), (64, 128), (5, 190), (70, 70)] {
            let mut bits = Bits::new(200);
            bits.set(start..end, true);
            assert!((0..200).all(|bit| bits.any(bit..bit + 1) == (start..end).contains(&bit)));
            assert_eq!(bits.find(start..200, false), Some(end));
        }
    }
}
