//! Having another core take the page faults of fresh memory.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Process, platform};

/// Backs one stretch of memory at a time, and none once it is dropped.
#[derive(Default)]
pub(crate) struct Prefault(Option<(JoinHandle<Duration>, Process)>);

impl Prefault {
    /// Starts to back the whole huge pages in `memory`, which is about to be written from its front.
    pub(crate) fn start(memory: &[u8]) -> Self {
        let addresses = memory.as_ptr().addr()..memory.as_ptr_range().end.addr();
        let work = || {
            let start = Instant::now();
            platform::populate(addresses);
            start.elapsed()
        };
        let builder = thread::Builder::new().name("hashindex-fault".into());
        let handle = cfg!(target_os = "linux").then(|| builder.spawn(work).ok()).flatten();
        Self(handle.map(|handle| (handle, Process::current())))
    }

    /// Waits for the stretch, and returns how long it took.
    pub(crate) fn finish(&mut self) -> Duration {
        // A child of `fork` has no such thread, and would wait for it for ever.
        std::mem::forget(self.0.take_if(|(_, process)| !process.is_current()));
        self.0.take().and_then(|(handle, _)| handle.join().ok()).unwrap_or_default()
    }
}

impl Drop for Prefault {
    fn drop(&mut self) {
        self.finish();
    }
}
