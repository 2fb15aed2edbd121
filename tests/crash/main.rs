//! Crashes, failing calls and damage, on the simulated disk.
//!
//! A [`machine::Machine`] runs seeded operations and keeps a [`ledger::Ledger`] of the states that
//! a crash may leave. Each sweep is a function of one seed. The tests run a few seeds, and
//! [`campaign`] runs any range of them.

#[path = "../common/mod.rs"]
mod common;
mod digest;
mod ledger;
mod machine;
mod operations;
mod recovery;
mod rig;
mod verdict;

mod aftermath;
mod budget;
mod campaign;
mod damage;
mod dropped_syncs;
mod failures;
mod first_commit;
mod log_end;
mod power_cuts;
mod witness;
mod write_order;
