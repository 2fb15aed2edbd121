//! Work on a whole version: verifying, inspecting, backing up and salvaging it.

mod buckets;
mod copy;
mod describe;
mod verify;

pub use buckets::{BucketInfo, Distribution};
pub use copy::Salvage;
pub(crate) use copy::{backup, pack, salvage};
pub use describe::{PageInfo, PageRole};
pub(crate) use verify::Verification;
