//! The command and programs share a table's types.

use hashindex::codec::Postcard;
use hashindex::kind::{Map, Ordered};

use crate::shell::{Shell, sorted_lines};

#[test]
fn a_program_opens_what_the_command_built_with_its_types() {
    let shell = Shell::new();
    shell.write("rows.csv", "id,name\n7,ada\n");
    shell.run("build i rows.csv --key id --key-type u64 --value name").ok();
    let index = shell.index("i");
    assert!(index.tables().is_empty());
    assert_eq!(index.open_table::<Map<u64, String>>("").unwrap().get(7).unwrap().unwrap(), "ada");
}

#[test]
fn the_command_reads_writes_and_copies_the_typed_tables_of_a_program() {
    type Events = Ordered<(String, i64, [u8; 2]), (bool, f64)>;
    type Rows = Map<String, Postcard<(u8, String)>>;
    let shell = Shell::new();
    let index = shell.index("i");
    let events = index.open_or_create_table::<Events>("events").unwrap();
    events.insert(("a\0", -5, [1, 2]), (true, 0.5)).unwrap();
    events.insert(("nan", 0, [0, 0]), (true, -f64::NAN)).unwrap();
    index.open_or_create_table::<Rows>("rows").unwrap().insert("k", (1, "a".into())).unwrap();
    index.open_or_create_table::<Map<String, String>>("text").unwrap();
    index.close().unwrap();

    assert_eq!(shell.run(r"get i -t events -e a\x00 -5 0102").ok(), "true\t0.5\n");
    assert_eq!(shell.run("get i -t rows k").ok(), "010161\n");
    shell.pipe("put i -t events --stdin", "b\t-1\tffff\tfalse\t2\n").ok();
    shell.run("get i -t events b x ffff").fails(&["does not fit the type i64"]);

    let dump = shell.run("dump i").ok();
    shell.pipe("build copy -", &dump).ok();
    assert_eq!(sorted_lines(&shell.run("dump copy").ok()), sorted_lines(&dump));
    let copy = shell.index("copy");
    assert_eq!(copy.tables(), shell.index("i").tables());
    let events = copy.open_table::<Events>("events").unwrap();
    assert_eq!(events.get(("b", -1, [255, 255])).unwrap(), Some((false, 2.0)));
}

#[test]
fn the_types_that_the_first_release_noted_are_read_and_a_copy_stores_them() {
    let shell = Shell::new();
    let index = shell.index("i");
    index.insert(7_u32.to_be_bytes(), (-2_i64).to_be_bytes()).unwrap();
    let notes = index.open_or_create_table::<Map>("hashindex.cli").unwrap();
    notes.insert("types of ", "u32:i64").and_then(|()| index.close()).unwrap();
    shell.pipe("build copy -", shell.run("dump i").ok()).ok();
    for name in ["i", "copy"] {
        assert_eq!(shell.run(&format!("get {name} 7")).ok(), "-2\n");
    }
    assert_eq!(shell.index("copy").default_table().types().unwrap().unwrap().value, "RawI64");
}
