//! A dump carries any bytes and every table through `build`.

use hashindex::kind::{Fingerprints, Kind, Map, Multi, Ordered};
use hashindex::{Batch, CompositeKey, HashIndex, Value};

use crate::shell::{Shell, sorted_lines};

fn awkward_entries() -> Vec<(Vec<u8>, Vec<u8>)> {
    let pieces = ["", "#end", "#", "\\", "\\!", "\t", "\r\n", "\u{feff}", "\u{202e}", "\"", " "];
    let mut texts: Vec<Vec<u8>> = pieces.map(Vec::from).into();
    texts.extend((0..=255).map(|byte| vec![byte]));
    texts.push((0..=255).cycle().take(60_000).collect());
    let mut random = fastrand::Rng::with_seed(1);
    let mut pick = || texts[random.usize(..texts.len())].clone();
    texts.iter().flat_map(|text| [(text.clone(), pick()), (pick(), text.clone())]).collect()
}

fn fill<K: Kind>(index: &HashIndex, name: &str) {
    let (table, mut batch) = (index.open_or_create_table::<K>(name).unwrap(), Batch::new());
    awkward_entries().iter().for_each(|(key, value)| batch.table(&table).insert(key, value));
    index.commit(&batch).unwrap();
}

fn contents<K: Kind>(index: &HashIndex, name: &str) -> Vec<(Value, Value)> {
    let table = index.open_table::<K>(name).unwrap();
    let mut entries: Vec<_> = table.iter().map(Result::unwrap).collect();
    entries.sort();
    entries
}

#[test]
fn every_kind_of_table_comes_back() {
    let shell = Shell::new();
    let old = shell.index("i");
    fill::<Map>(&old, "");
    fill::<Multi>(&old, "many\t\n#values");
    fill::<Fingerprints>(&old, "prints");
    fill::<Ordered>(&old, "ordered");
    old.open_or_create_table::<Map>("empty").unwrap();
    old.insert("long", vec![0; 5 << 20]).unwrap();

    shell.pipe("build copy -", shell.run("dump i").ok()).ok();
    let new = shell.index("copy");
    assert_eq!(new.tables(), old.tables());
    assert!(contents::<Map>(&new, "") == contents::<Map>(&old, ""));
    assert!(
        contents::<Multi>(&new, "many\t\n#values") == contents::<Multi>(&old, "many\t\n#values")
    );
    assert!(contents::<Ordered>(&new, "ordered") == contents::<Ordered>(&old, "ordered"));
    assert!(contents::<Fingerprints>(&new, "prints") == contents::<Fingerprints>(&old, "prints"));
    let prints = new.open_table::<Fingerprints>("prints").unwrap();
    assert!(awkward_entries().iter().all(|(key, value)| prints.contains_pair(key, value).unwrap()));
}

#[test]
fn types_and_the_main_table_come_back() {
    let shell = Shell::new();
    shell.pipe("build i - -k a -k b --key-type hex,i64 --offsets --multi", "a,b\nFF,-2\n").ok();
    let dump = shell.run("dump i").ok();
    let tables = "#table\t\tmap\ttext:text\n#main\tmulti\tmultimap\thex,i64:u64\nff\t-2\t4\n";
    assert_eq!(dump, format!("#hashindex dump 1\n{tables}#end\n"));
    for dump in [dump.replace('\n', "\r\n"), shell.run("dump i --table multi").ok()] {
        shell.write("saved.tsv", dump).run("build copy saved.tsv").ok();
        assert_eq!(shell.run("get copy ff -2").ok(), "4\n");
    }
}

#[test]
fn bytes_that_do_not_fit_the_types_come_back() {
    let shell = Shell::new();
    shell.pipe("build i - -k a -k b --key-type text,u32 --offsets", "a,b\n#,1\n").ok();
    let old = shell.index("i");
    fill::<Map>(&old, "");
    old.insert(CompositeKey::new().field("a").null(), "").unwrap();
    let dump = shell.run("dump i").ok();
    shell.pipe("build copy -", &dump).ok();
    assert!(contents::<Map>(&shell.index("copy"), "") == contents::<Map>(&old, ""));
    assert!(sorted_lines(&shell.run("dump copy").ok()) == sorted_lines(&dump));
}

#[test]
fn a_fault_in_a_later_table_leaves_the_old_index() {
    let shell = Shell::with_numbers(1);
    let start = "#hashindex dump 1\n#main\t\tmap\ttext:text\na\t1\n#table\tt\tmap\ttext:text\n";
    for (rest, message) in [
        ("b\t2\n", "cut short"),
        ("b\\q\t2\n#end\n", "line 5: a backslash"),
        ("b\t1\nb\t2\n#end\n", "duplicate key"),
        ("#table\tt\tmap\ttext:text\n#end\n", "already a table"),
        ("#table\tu\tfingerprint\ttext:text\n#end\n", "secret"),
        ("#end\nb\t2\n", "line 6 follows #end"),
    ] {
        shell.pipe("build i -", [start, rest].concat()).fails(&[message]);
        assert_eq!((shell.files(), shell.entries()), (vec!["i".into()], vec!["key0\t0".into()]));
    }
}
