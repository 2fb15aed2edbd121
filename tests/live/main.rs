//! Living with an index: other processes, backup, salvage, inspection, and getting space back.

mod backup;
#[path = "../common/mod.rs"]
mod common;
mod compact;
mod held;
mod inspect;
mod processes;
mod salvage;
mod space;
mod values;

use common::history;
