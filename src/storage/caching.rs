//! Choosing, for each write of a load or a copy, whether it goes through the system's cache.
//!
//! Cached bytes are quick to read again, and as a rule quick to write. But each takes fresh memory,
//! which in a virtual machine can be slower to come by than the disk is to write to. And a file far
//! larger than memory would push out what other programs have cached.

use std::time::Duration;

use super::usable_memory_bytes;

/// So much is cached without asking the system for its memory, or timing anything.
const UNQUESTIONED_BYTES: u64 = 16 << 20;
/// With each write, the times of the route not taken shrink by this part, until it is tried again.
const FORGETTING: u32 = 32;

/// The way that bytes take to the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Cached,
    Uncached,
}

/// How much of the cache one writer may fill, and what it has learned of the two routes.
#[derive(Clone, Copy)]
pub(crate) struct Caching {
    cached_bytes: u64,
    most_bytes: u64,
    /// One part in so many of the usable memory bounds `most_bytes` too, once that has been asked.
    memory_parts: Option<u64>,
    /// The times of the last two long writes by each route, if the faster route is to be taken.
    times: Option<[[Duration; 2]; 2]>,
}

impl Caching {
    pub(super) const ALWAYS: Self =
        Self { cached_bytes: 0, most_bytes: u64::MAX, memory_parts: None, times: None };

    /// Caches up to `most_bytes`, and up to one part in `memory_parts` of the usable memory.
    pub(crate) fn within(most_bytes: u64, memory_parts: u64) -> Self {
        Self { most_bytes, memory_parts: Some(memory_parts), ..Self::ALWAYS }
    }

    /// Counts what an earlier writer of the same work has cached.
    pub(crate) fn after(self, cached_bytes: u64) -> Self {
        Self { cached_bytes, ..self }
    }

    /// Caches only for as long as that is the faster route.
    pub(crate) fn while_faster(self) -> Self {
        Self { times: Some(Default::default()), ..self }
    }

    /// The route of the next write. Only writes that are [timed](Self::note) go by speed.
    pub(super) fn choose(&mut self, len: usize, is_timed: bool) -> Route {
        let is_questioned = self.cached_bytes >= UNQUESTIONED_BYTES;
        if let Some(parts) = self.memory_parts.take_if(|_| is_questioned) {
            self.most_bytes = self.most_bytes.min(usable_memory_bytes() / parts);
        }
        // The better of two times stands for a route, as a thread may be held up by chance.
        let is_slower = self.times.is_some_and(|[cached, uncached]| {
            is_timed && is_questioned && cached.iter().min() > uncached.iter().min()
        });
        if is_slower || self.cached_bytes >= self.most_bytes {
            return Route::Uncached;
        }
        self.cached_bytes += len as u64;
        Route::Cached
    }

    /// Notes how long a long write took.
    pub(super) fn note(&mut self, route: Route, time: Duration) {
        let Some([cached, uncached]) = &mut self.times else { return };
        let (taken, other) =
            if route == Route::Cached { (cached, uncached) } else { (uncached, cached) };
        *taken = [taken[1], time];
        *other = other.map(|time| time - time / FORGETTING);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITE_BYTES: usize = 2 << 20;

    /// How many of 1,000 writes are cached, given the milliseconds of the nth by either route.
    fn cached_count(mut caching: Caching, millis: impl Fn(u64) -> [u64; 2]) -> usize {
        let mut write = |number| {
            let route = caching.choose(WRITE_BYTES, true);
            caching.note(route, Duration::from_millis(millis(number)[route as usize]));
            route
        };
        (0..1000).filter(|&number| write(number) == Route::Cached).count()
    }

    #[test]
    fn nearly_all_writes_take_the_faster_route_even_if_that_changes() {
        let racing = Caching::ALWAYS.while_faster();
        assert!(cached_count(racing, |_| [1, 16]) > 970);
        assert!(cached_count(racing, |_| [5, 1]) < 50);
        assert!((450..600).contains(&cached_count(racing, |n| [if n < 500 { 1 } else { 9 }, 3])));
        let is_held_up = |n: u64| n.is_multiple_of(20);
        assert!(cached_count(racing, |n| [if is_held_up(n) { 50 } else { 1 }, 4]) > 900);
    }

    #[test]
    fn a_writer_caches_no_more_than_its_share_however_slow_the_disk() {
        let within = |writes: u64| Caching::within(writes * WRITE_BYTES as u64, 1);
        assert_eq!(cached_count(within(0), |_| [1, 99]), 0);
        assert_eq!(cached_count(within(12).while_faster(), |_| [1, 99]), 12);
        assert_eq!(cached_count(within(12).after(WRITE_BYTES as u64), |_| [99, 1]), 11);
        assert_eq!(cached_count(Caching::within(u64::MAX, u64::MAX), |_| [1, 99]), 8);
    }
}
