//! Criterion benchmarks: the hash index, the B-tree and the B-tree over hash side by side, and
//! then the operations that a storage engine builds on. Summary tables follow at the end.
//!
//! Every answer is checked, and a fixture is built only if a selected benchmark needs it.

#[path = "../common/mod.rs"]
mod common;
mod engine;
mod fixture;
mod multimaps;
mod order;
mod reads;
mod suite;
mod summary;
mod writes;

fn main() {
    let mut suite = suite::Suite::from_arguments();
    reads::run(&mut suite);
    order::run(&mut suite);
    writes::run(&mut suite);
    multimaps::run(&mut suite);
    engine::run(&mut suite);
    suite.finish();
}
