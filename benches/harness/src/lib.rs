//! What the benchmarks share: interleaved rounds that can be resumed, statistics, tables, plots
//! and seeded keys. It knows nothing of the index, so a change there does not rebuild it.

mod clients;
mod journal;
pub mod keys;
pub mod plot;
mod report;
mod session;
pub mod stats;

pub use clients::throughput;
pub use report::{Markdown, count, percent, significant};
pub use session::{Flags, Length, Session};
