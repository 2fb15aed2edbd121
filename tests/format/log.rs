//! Records and seals.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::bytes::Input;

pub const INSERT: u8 = 1;
pub const REMOVE: u8 = 2;
pub const ADD_MEMBER: u8 = 3;
pub const REMOVE_MEMBER: u8 = 4;
pub const HOST_POSITION: u8 = 5;
const SEAL: u8 = 6;
pub const INSERT_LONG: u8 = 8;
pub const CREATE_TABLE: u8 = 9;
pub const RENAME_TABLE: u8 = 10;
pub const SET_TYPES: u8 = 11;
pub const CLEAR_TABLE: u8 = 12;
pub const DROP_TABLE: u8 = 13;

/// What the root says of a log.
pub struct Mark {
    pub id: u64,
    pub salt: u64,
    pub len: usize,
    pub crc: u64,
}

pub struct Record {
    pub position: u64,
    pub op: u8,
    pub table: u32,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

/// How far the witness at the start of `page` says that the log is synced.
pub fn witnessed(page: &[u8], mark: &Mark) -> Option<usize> {
    let mut witness = Input(page.get(..20)?);
    let [id, synced, check] = [8, 4, 8].map(|len| witness.number(len));
    (id == mark.id && check == xxh3_64_with_seed(&page[..12], mark.salt)).then_some(synced as usize)
}

/// The records that count, and where they end. It takes any bad end for a torn one.
pub fn read(log: &[u8], generation: u64, mark: &Mark, is_last: bool) -> (Vec<Record>, usize) {
    assert!(log.starts_with(b"hashilog"));
    assert_eq!(u64::from(crc32fast::hash(&log[..mark.len])), mark.crc);
    let log = if is_last { log } else { &log[..mark.len] };
    let (mut sealed, mut unsealed) = (Vec::new(), Vec::new());
    let (mut input, mut offset) = (Input(&log[8..]), 8);
    let mut end = 0;
    while let Some(record) = take_record(&mut input, generation << 31 | offset as u64) {
        match record.op {
            SEAL if offset < mark.len || is_intact(&record.value, &log[..offset], mark) => {
                sealed.append(&mut unsealed);
                end = log.len() - input.0.len();
            }
            INSERT..=HOST_POSITION | INSERT_LONG | CREATE_TABLE..=DROP_TABLE => {
                unsealed.push(record)
            }
            _ => break,
        }
        offset = log.len() - input.0.len();
    }
    (sealed, end)
}

fn take_record(input: &mut Input<'_>, position: u64) -> Option<Record> {
    let op = *input.0.split_off_first()?;
    let table = if op & 0x80 != 0 { input.varint()? as u32 } else { 0 };
    let (key_len, value_len) = (input.varint()?, input.varint()?);
    let key = input.0.split_off(..key_len)?.to_vec();
    let value = input.0.split_off(..value_len)?.to_vec();
    Some(Record { position, op: op & 0x7f, table, key, value })
}

fn is_intact(seal: &[u8], before: &[u8], mark: &Mark) -> bool {
    let mut seal = Input(seal);
    let [id, crc, synced, check] = [8, 4, 4, 4].map(|len| seal.number(len));
    let checked = [before.len() as u32, crc as u32, synced as u32].map(u32::to_le_bytes);
    id == mark.id
        && crc == u64::from(crc32fast::hash(before))
        && check == xxh3_64_with_seed(checked.as_flattened(), mark.salt) & 0xffff_ffff
}
