//! Files as people save them read alike, and wrong ones get the line and the way out.

use std::io::Write;

use crate::shell::{Shell, assert_has, numbers};

const CLEAN: &str = "id,name\n007,José\n b ,Alan\n";
const ENTRIES: [&str; 2] = [" b \tAlan", "007\tJosé"];

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn entries_of(name: &str, bytes: impl AsRef<[u8]>, options: &str) -> Vec<String> {
    let shell = Shell::new();
    shell.write(name, bytes).run(&format!("build i {name} {options}")).ok();
    shell.entries()
}

#[test]
fn ordinary_files_read_like_a_clean_one() {
    let tabs = CLEAN.replace(',', "\t");
    let json = "{\"id\":\"007\",\"name\":\"Jos\\u00e9\"}\r\n\n{\"Name\":\"Alan\",\"id\":\" b \"}";
    let files: [(&str, Vec<u8>); _] = [
        ("clean.csv", CLEAN.into()),
        ("no-last-newline.csv", CLEAN.trim_end().into()),
        ("bom.csv", format!("\u{feff}{CLEAN}").into()),
        ("crlf.csv", CLEAN.replace('\n', "\r\n").into()),
        ("cr.csv", CLEAN.replace('\n', "\r").into()),
        ("semicolons.csv", CLEAN.replace(',', ";").into()),
        ("bars.csv", CLEAN.replace(',', "|").into()),
        ("declared.csv", format!("sep=;\n{}", CLEAN.replace(',', ";")).into()),
        ("empty-rows.csv", format!("\n{}", CLEAN.replace('\n', "\n\n,\n \n")).into()),
        ("upper-header.CSV", CLEAN.replace("id,name", "ID, Name ").into()),
        ("title.csv", format!("Staff,\n\nAs of May\n{CLEAN}").into()),
        ("quoted.csv", "\u{feff}\"id\",\"name\"\r\n\"007\",José\r\n\" b \",\"Alan\"".into()),
        ("tabs.tsv", tabs.clone().into()),
        ("spreadsheet.txt", utf16(&format!("\u{feff}{tabs}"), u16::to_le_bytes)),
        ("big-endian.csv", utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes)),
        ("two-members.csv.gz", [gzip(&CLEAN[..10]), gzip(&CLEAN[10..])].concat()),
        ("padded.csv.gz", [gzip(CLEAN), vec![0; 100_000]].concat()),
        ("pad-between.csv.gz", [gzip(&CLEAN[..10]), vec![0; 7], gzip(&CLEAN[10..])].concat()),
        ("marked-rows.csv", CLEAN.replace('\n', "\n\u{feff}").into()),
        ("marked-twice.csv", format!("\u{feff}\u{feff}{CLEAN}").into()),
        ("marked-rows.jsonl", json.replace('\n', "\n\u{feff}").into()),
        ("cr.jsonl", json.replace('\n', "\r").into()),
        ("cr-inside.jsonl", json.replace(':', ":\r").into()),
        ("objects.jsonl", json.into()),
        ("objects.ndjson.gz", gzip(json)),
    ];
    for (name, bytes) in files {
        assert_eq!(entries_of(name, bytes, "--key id --value name"), ENTRIES, "{name}");
    }
}

#[test]
fn options_say_what_a_file_does_not() {
    let files: [(&str, Vec<u8>); _] = [
        ("-k 1 -v 2", CLEAN.into()),
        ("-k 1 -v 2 --no-header", CLEAN[8..].into()),
        ("-k 1 -v 2 --skip 2", format!("Staff\n\n{CLEAN}").into()),
        ("-k id -v name --delimiter :", CLEAN.replace(',', ":").into()),
        ("-k id -v name --gzip", gzip(CLEAN)),
        ("-k id -v name --encoding windows-1252", b"id,name\n007,Jos\xe9\n b ,Alan\n".into()),
        ("-k id -v name --encoding utf-16le", utf16(CLEAN, u16::to_le_bytes)),
        (
            "-k 1 -v 2 --no-header --encoding windows-1252",
            format!("\u{feff}{}", &CLEAN[8..]).into(),
        ),
        ("-k id -v name --encoding utf-16", utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes)),
        ("-k 1 -v 2 --format jsonl", "[\"007\",\"José\"]\n[\" b \",\"Alan\"]\n".into()),
    ];
    for (options, bytes) in files {
        let shell = Shell::new();
        shell.pipe(&format!("build i - {options}"), bytes).ok();
        assert_eq!(shell.entries(), ENTRIES, "{options}");
    }
}

#[test]
fn cells_keep_their_exact_text() {
    let quotes = "k,v\r\n\"a\r\nb\",\"say \"\"hi\"\", ok\"\r\n5\" disk,\r\n";
    let expected = ["5\" disk\t", "a\\r\\nb\tsay \"hi\", ok"];
    assert_eq!(entries_of("a.csv", quotes, "-k k -v v"), expected);
    assert_eq!(entries_of("a.csv", "k,v\n\"a\nb\",\"c\"\r\n", "-k v"), ["c\t\"a\\nb\",\"c\""]);
    assert_eq!(entries_of("a.tsv", "k\tv\n\"a\"\t\"b\n", "-k k -v v --no-quotes"), ["\"a\"\t\"b"]);
    assert_eq!(
        entries_of("a.csv", b"k,v\n\xff,\0\n", "-k k -v v --encoding bytes"),
        ["\\xff\t\\x00"]
    );
    assert_eq!(entries_of("a.csv", "k, v\na , b\n", "-k k -v v --spaces keep"), ["a \t b"]);
    assert_eq!(entries_of("a.csv", "k, v\na , b\n", "-k k -v v --spaces trim"), ["a\tb"]);
    let json = "{\"k\":12345678901234567890123.50,\"v\":{\"a\": [1e3]}}";
    assert_eq!(
        entries_of("a.jsonl", json, "-k k -v v"),
        ["12345678901234567890123.50\t{\"a\": [1e3]}"]
    );
}

#[test]
fn the_header_settles_the_delimiter() {
    assert_eq!(entries_of("a.csv", "k;price, net\na;1,5\n", "-k k -v 2"), ["a\t1,5"]);
    assert_eq!(entries_of("a.tsv", "a,b\tc;d\n", "-k 1 -v 2 --no-header"), ["a,b\tc;d"]);
    assert_eq!(entries_of("a.tsv", "a,b\n", "-k 1 --no-header"), ["a,b\ta,b"]);
    assert_eq!(entries_of("a.csv", "k\na\n", "-k k"), ["a\ta"]);
}

#[test]
fn plain_lines_have_no_header_and_no_columns() {
    let expected = ["\"b, c\t\"b, c", "a\ta"];
    for (name, options) in [("a.txt", "-q"), ("a", "--format lines"), ("a", "--key 1")] {
        assert_eq!(entries_of(name, "a\r\n\n \n\u{feff}\"b, c\n", options), expected, "{options}");
    }
}

#[test]
fn rows_and_characters_may_straddle_reads() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut file, mut expected) = (String::from("k,v\r\n"), Vec::new());
    for n in 0..3000 {
        let len = if n % 1000 == 0 { 200_000 } else { random.usize(..200) };
        let value: String =
            (0..len).map(|_| ['é', '\n', '"', ',', '€'][random.usize(..5)]).collect();
        file += &format!("{n},\"{}\"\r\n", value.replace('"', "\"\""));
        expected.push(format!("{n}\t{}", value.replace('\n', "\\n")));
    }
    expected.sort();
    assert!(entries_of("a.csv", file, "-k k -v v") == expected);
}

#[test]
fn wrong_input_names_the_line_and_leaves_the_old_index() {
    let shell = Shell::with_numbers(3);
    let old = shell.read("i");
    let unclosed = format!("k,v\na,\"1\n{}", "b,2\n".repeat(1000));
    let cut_short = gzip(&numbers(1000))[..500].to_vec();
    let cases: [(&str, Vec<u8>, &[&str]); _] = [
        ("-k k", "k,v\n\"a\nb\",1\n\nc\n".into(), &["line 5 has 1 column", "--delimiter"]),
        ("-k k", "k,v\na,1,2\n".into(), &["line 2 has 3 columns"]),
        ("-k key", "k;v\na;1\n".into(), &["line 1", "no column \"key\" among \"k\", \"v\""]),
        ("-k a", "k,v\na,1\nb,2\n".into(), &["line 1", "no column \"a\""]),
        ("-k 3 --no-header", "a,1\n".into(), &["line 1", "from 1 to 2"]),
        ("-k id", "Id,ID\na,1\n".into(), &["line 1", "several columns"]),
        ("-k 1", "k,1\na,1\n".into(), &["line 1", "number of one column and the name"]),
        ("-k 1", "k,v;w\na,1;2\n".into(), &["line 1", "--delimiter"]),
        ("-k 1", "Staff;\nk;v\na;1\n".into(), &["line 1", "title", "--skip"]),
        ("-k v", "k, v\na, 1\n".into(), &["line 1", "--spaces"]),
        ("-k v", "k, v, w\na, 1,\"x\"\n".into(), &["line 1", "--spaces"]),
        ("-k 2 --no-header", "a, 1\nb, 2\n".into(), &["line 1", "--spaces"]),
        (
            "-k k",
            "k,v\n\u{feff}\"a,1\nb,2\nc\"x,3\n".into(),
            &["line 2 has a quote", "--no-quotes"],
        ),
        ("-k k", "k\tv\n\"a\t1\"\n".into(), &["line 2 has 1 column", "--no-quotes"]),
        ("-k k", "k\na\rb\nc\n".into(), &["line 2 has a carriage return"]),
        ("--format lines", "a\rb\nc\n".into(), &["line 1 has a carriage return"]),
        ("-k k --format jsonl", "{\"k\":\r1}\n{\"k\":\"a\rb\"}\n".into(), &["line 2", "control"]),
        ("-k v --spaces trim", "k, v\na, \"1\"\n".into(), &["line 2", "space before a quote"]),
        ("-k k", unclosed.clone().into(), &["line 2 has an unclosed quote", "--no-quotes"]),
        ("-k k --max-row 1KiB", unclosed.into(), &["line 2 has an unclosed quote", "--max-row"]),
        ("-k k", "k,v\na,\"1\nb,\"2\"\n".into(), &["line 2 has a quote"]),
        ("-k k", "k,v\na,\"1\"\"\nb,2".into(), &["line 2 has an unclosed quote"]),
        (
            "-k k",
            format!("k,v\n{}", "x".repeat(17 << 20)).into(),
            &["line 2 is longer", "--max-row"],
        ),
        ("-k k", format!("k,v\n{}", ",".repeat(70_000)).into(), &["line 2 has over"]),
        ("-k k", format!("k,v\n{},1", "x".repeat(70_000)).into(), &["line 2", "key takes 70000"]),
        ("-k k", b"k,v\na,1\nJos\xe9,2\n".into(), &["line 3 is not UTF-8", "--encoding"]),
        ("-k 1", utf16(CLEAN, u16::to_le_bytes), &["line 1", "utf-16le"]),
        ("-k id", gzip(CLEAN), &["line 1", "--gzip"]),
        ("--format lines --encoding bytes", gzip(CLEAN), &["line 1", "--gzip"]),
        ("-k id --gzip", [&gzip(CLEAN)[..], b"\0\0c,Ada\n"].concat(), &["cannot read"]),
        ("-k key --gzip", cut_short, &["cannot read"]),
        ("-k k", "".into(), &["empty"]),
        ("-q", CLEAN.into(), &["--key"]),
        ("-k k", "{\"k\":1}\n".into(), &["--format jsonl"]),
        ("-k k --format jsonl", "{\"k\":1}\n{\"k\":\n".into(), &["line 2", "one whole object"]),
        ("-k k --format jsonl", "{\"k\":1}\n{\"j\":1}\n".into(), &["line 2", "no column \"k\""]),
        ("-k k --format jsonl", "{\"k\":null}\n".into(), &["line 1", "null"]),
        ("-k k --key-type hex", "k,v\nabc,1\n".into(), &["line 2", "hex digits", "--key-type"]),
        ("-k k --key-type u32", "k,v\n4294967296,1\n".into(), &["line 2", "fits u32"]),
        ("-k id --offsets", utf16("\u{feff}id\n", u16::to_le_bytes), &["--offsets needs UTF-8"]),
    ];
    for (options, bytes, message) in cases {
        shell.pipe(&format!("build i - {options}"), bytes).fails(message);
        assert!(shell.read("i") == old, "{message:?}");
        assert_eq!(shell.files(), ["i"], "{message:?}");
    }
}

#[test]
fn a_malformed_character_is_refused_in_every_encoding() {
    let shell = Shell::with_numbers(1);
    let marked = |text: &str| utf16(&format!("\u{feff}{text}"), u16::to_le_bytes);
    let lone_surrogate = [marked("k\tv\nA"), vec![0, 0xd8, b'\t', 0, b'1', 0, b'\n', 0]].concat();
    let cases: [(&str, Vec<u8>, &str); _] = [
        ("--encoding shift_jis", b"k,v\nA\xfd,1\nA\xfe,2\n".into(), "line 2 is not Shift_JIS"),
        ("--encoding euc-kr", b"k,v\na,1\nb,\xb0".into(), "line 3 is not EUC-KR"),
        ("--encoding windows-1253", b"k,v\n\xd2,1\n".into(), "line 2 is not windows-1253"),
        ("-q", lone_surrogate.clone(), "line 2 is not UTF-16LE"),
        (
            "-q",
            [marked(&numbers(50_000).replacen("key\tvalue", "k\tv", 1)), vec![b'x']].concat(),
            "line 50002 is",
        ),
    ];
    for (options, bytes, message) in cases {
        shell
            .pipe(&format!("build i - -k k --on-duplicate last {options}"), bytes)
            .fails(&[message]);
    }
    for command in ["get", "put", "remove"] {
        shell
            .pipe(&format!("{command} i --stdin"), &lone_surrogate)
            .fails(&["line 2 is not UTF-16"]);
    }
    assert_eq!(shell.entries(), ["key0\t0"]);
    assert_eq!(entries_of("a.csv", marked("k\n\u{fffd}"), "-k k"), ["\u{fffd}\t\u{fffd}"]);
}

#[test]
fn quotes_that_may_swallow_rows_of_tsv_need_a_choice() {
    let rows = "k\tname\tv\na\t\"Open\t1\nb\tShut\t2\nc\t7\"\t3\n";
    for rows in [rows.into(), rows.replace('\n', "\r")] {
        Shell::new().pipe("build i - -k k", rows).fails(&["line 2", "--no-quotes", "--quotes"]);
    }
    assert_eq!(entries_of("a.tsv", rows, "-k k -v v --no-quotes"), ["a\t1", "b\t2", "c\t3"]);
    assert_eq!(entries_of("a.tsv", rows, "-k k -v v --quotes"), ["a\t3"]);
}

#[test]
fn doubtful_rows_are_warned_of_even_in_a_quiet_build() {
    let swallowed = "k,v,w\na,\"Open,1\nb,Shut,2\nc,7\",3\n";
    for (options, rows, warning) in [
        ("-k k", "k,v\na,1\nb,2\n,3\n", "line 4 has an empty key"),
        ("-k k -k v", "k,v,w\n,a,1\n,,2\n, ,3\n", "line 3 and 1 other have an empty key"),
        ("-k k --format jsonl", "{\"k\":\"\"}\n", "line 1 has an empty key"),
        ("-k k", "\u{feff}k,v\na,1\n\u{feff}k,v\nb,2\n", "line 3 repeats the header"),
        ("-k k", "k,v\na,1\nTotal,1\n\n", "line 3 looks like a total"),
        ("-k k", swallowed, "line 2 opens a quote"),
        ("-k k", "k\n\"Open\nShut\n7\"\n", "line 2 opens a quote"),
        ("-k k", "k\tv\n\"Heroes\"\t1\n7\" single\t2\n", "of line 2 were dropped, though line 3"),
    ] {
        let ran = Shell::new().pipe(&format!("build i - -q {options}"), rows);
        assert_has(&ran.stderr, &["warning", warning]);
        ran.ok();
    }
    for (options, rows) in [
        ("-k k", "k,v\ntotal,1\ntotem,2\n"),
        ("-k k --quotes", swallowed),
        ("-k k", "k,v\na,\"two\nlines\"\n"),
        ("-k k", "k\tv\na\t\"two\nlines\"\nb\t\"a\ttab\"\n"),
    ] {
        let ran = Shell::new().pipe(&format!("build i - -q {options}"), rows);
        assert_eq!((ran.status, ran.stderr.as_str()), (Some(0), ""));
    }
}

#[test]
fn the_summary_shows_a_header_that_no_name_confirms() {
    let ran = Shell::new().pipe("build i - -k 1", "a,x\nb,y\n");
    assert_has(&ran.stderr, &["--no-header if \"a,x\" is data"]);
    assert!(!Shell::new().pipe("build i - -k id", CLEAN).stderr.contains("--no-header"));
}

/// The limit counts what the process allocates, and Linux alone enforces it.
#[cfg(target_os = "linux")]
#[test]
fn a_json_row_of_many_parts_takes_little_more_memory_than_its_text() {
    let array = format!("[{}7]", "0,".repeat(7_999_999));
    let object = format!("{{{}\"K\":7}}", "\"\":0,".repeat(3_000_000));
    for (row, column) in [(array, "8000000"), (object, "k")] {
        let shell = Shell::new();
        let line = format!("build i a.jsonl -k {column} -v {column} --memory 12MiB");
        let child = shell.write("a.jsonl", row).spawn_after("ulimit -d 65536", &line);
        crate::shell::Ran::of(child).ok();
        assert_eq!(shell.entries(), ["7\t7"]);
    }
}

/// Rows that fill many blocks, each with its key and its value. `odd` gives some other rows.
fn long_csv(odd: impl Fn(usize) -> Option<&'static str>) -> String {
    let row = |n: usize| match odd(n) {
        Some(row) => format!("{row}\n"),
        None if n.is_multiple_of(3) => format!("{n},\"two\nlines, \"\"{n}\"\"\"\r\n"),
        None => format!("{n},plain {n}\n"),
    };
    "id,name\n".to_owned() + &(0..60_000).map(row).collect::<String>()
}

#[test]
fn a_long_file_gives_each_row_once_with_its_offset_wherever_blocks_are_cut() {
    // The bare quotes mislead the cutting, and so does a line that ends in a CR alone.
    let cases: [fn(usize) -> Option<&'static str>; 3] = [
        |_| None,
        |n| (n % 9000 == 1).then_some("inches,5\" wide"),
        |n| (n == 30_001).then_some("inches,a\rinches,b"),
    ];
    for odd in cases {
        let (shell, text) = (Shell::new(), long_csv(odd));
        shell.write("in.csv", &text).run("build i in.csv -k id --offsets --on-duplicate last").ok();
        let index = shell.index("i");
        let row_of = |key: &str| {
            let offset = index.get(key).unwrap().unwrap()[..].try_into().unwrap();
            u64::from_be_bytes(offset) as usize
        };
        let keys: Vec<_> =
            (0..60_000).filter(|&n| odd(n).is_none()).map(|n| n.to_string()).collect();
        assert!(keys.iter().all(|key| text[row_of(key) - 1..].starts_with(&format!("\n{key},"))));
        let last_odd = text.rfind("inches,").inspect(|&last| assert_eq!(row_of("inches"), last));
        assert_eq!(index.len().unwrap() as usize, keys.len() + last_odd.iter().count());
    }
}

#[test]
fn errors_and_warnings_deep_in_a_long_file_name_their_lines() {
    let line_of = |text: &str, row: &str| {
        format!("line {} ", text[..=text.find(&format!("\n{row}\n")).unwrap()].lines().count() + 1)
    };
    let shell = Shell::new();
    let text =
        long_csv(|n| [(40_001, "a,b,c"), (41_000, "d")].iter().find(|r| r.0 == n).map(|r| r.1));
    let ran = shell.write("in.csv", &text).run("build i in.csv -k id");
    ran.fails(&[&(line_of(&text, "a,b,c") + "has 3 columns")]);

    let odd = [(20_000, "id,name"), (25_000, "total,1"), (31_000, ",x"), (50_000, "id,name")];
    let text = long_csv(|n| odd.iter().find(|row| row.0 == n).map(|row| row.1));
    let ran = shell.write("in.csv", &text).run("build i in.csv -k id --on-duplicate first");
    let warnings = [
        line_of(&text, "id,name") + "repeats the header",
        line_of(&text, ",x") + "has an empty key",
    ];
    assert_has(&ran.stderr, &[&warnings[0], &warnings[1]]);
    assert!(!ran.stderr.contains("a total"), "{}", ran.stderr);
}
