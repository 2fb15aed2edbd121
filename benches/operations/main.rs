//! Criterion benchmarks: the hash index, the B-tree and the B-tree over hash side by side, and
//! then concurrent writers, multimaps and files of many tables. Summary tables follow at the end.
//!
//! Every answer is checked, and a fixture is built only if a selected benchmark needs it.

mod fixture;
mod multimaps;
mod order;
mod reads;
mod suite;
mod summary;
mod tables;
mod writers;
mod writes;

fn main() {
    let mut suite = suite::Suite::from_arguments();
    reads::run(&mut suite);
    order::run(&mut suite);
    writes::run(&mut suite);
    writers::run(&mut suite);
    multimaps::run(&mut suite);
    tables::run(&mut suite);
    suite.finish();
}
