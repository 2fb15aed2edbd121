//! Compiles the bridge to Tkrzw.

fn main() {
    let source = "src/stores/tkrzw.cc";
    cc::Build::new().cpp(true).std("c++17").warnings(false).file(source).compile("tkrzw_bridge");
    println!("cargo::rustc-link-lib=tkrzw");
    println!("cargo::rerun-if-changed={source}");
}
