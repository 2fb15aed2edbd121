//! The lines of a dump, which `dump` writes and `build` reads.
//!
//! ```text
//! dump  = FIRST_LINE (table entry*)* LAST_LINE
//! table = ("#table" | "#main") TAB name TAB kind TAB types [TAB fingerprint secret]
//! entry = (key field TAB)+ value
//! ```
//!
//! Names, keys and values are escaped, and no entry starts with `#`. The default table is first.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use hashindex::TableKind;

use crate::escape::{Escaping, quoted, unescape};
use crate::layout::Layout;
use crate::notes;

pub const FIRST_LINE: &str = "#hashindex dump 1";
pub const LAST_LINE: &str = "#end";

/// These names are part of the format, whatever messages call the kinds.
const KINDS: [(TableKind, &str); 4] = [
    (TableKind::Map, "map"),
    (TableKind::Multi, "multimap"),
    (TableKind::Fingerprints, "fingerprint"),
    (TableKind::Ordered, "B-tree"),
];

/// The line that starts a table.
pub struct Heading {
    pub name: String,
    pub is_main: bool,
    pub kind: TableKind,
    pub layout: Layout,
    pub fingerprint_secret: Option<u128>,
}

impl Heading {
    pub fn parse(line: &[u8]) -> Result<Self> {
        let fields: Vec<_> = str::from_utf8(line)?.split('\t').collect();
        let [tag @ ("#table" | "#main"), escaped_name, kind, layout, ref secret @ ..] = fields[..]
        else {
            bail!("expected #table, a name, a kind and types, but found {}", quoted(line));
        };
        let mut name = Vec::new();
        unescape(escaped_name.as_bytes(), &mut name)?;
        ensure!(name != notes::TABLE.as_bytes(), "the name {} is reserved", notes::TABLE);
        let known_kind = KINDS.into_iter().find(|&(_, name)| name == kind);
        let (kind, _) =
            known_kind.with_context(|| format!("{} is no kind of table", quoted(kind)))?;
        let fingerprint_secret = match (kind == TableKind::Fingerprints, secret) {
            (true, [secret]) => Some(u128::from_str_radix(secret, 16).context("bad secret")?),
            (false, []) => None,
            _ => bail!("a fingerprint table has a secret after its types, and no other has"),
        };
        let (name, layout) = (String::from_utf8(name)?, layout.parse()?);
        Ok(Self { name, is_main: tag == "#main", kind, layout, fingerprint_secret })
    }
}

impl fmt::Display for Heading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tag = if self.is_main { "#main" } else { "#table" };
        let name = Escaping::Reversible.text(&self.name);
        let known_kind = KINDS.into_iter().find(|&(kind, _)| kind == self.kind);
        let (_, kind) = known_kind.expect("the format names every kind");
        write!(f, "{tag}\t{name}\t{kind}\t{}", self.layout)?;
        self.fingerprint_secret.iter().try_for_each(|secret| write!(f, "\t{secret:032x}"))
    }
}

pub fn is_entry(line: &[u8]) -> bool {
    !line.starts_with(b"#")
}

pub fn write_entry(layout: &Layout, key: &[u8], value: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    layout.key.write(key, Escaping::Reversible, out);
    if !is_entry(&out[start..]) {
        out.splice(start..=start, *br"\x23");
    }
    out.push(b'\t');
    layout.value.write(value, Escaping::Reversible, out);
}
