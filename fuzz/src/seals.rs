//! Signing a log's seals again: theirs is the one checksum that is not a CRC.

use memchr::memmem;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const FIRST_SEAL: usize = 8;
const MARKER_BYTES: usize = 11;

/// What it takes to find and sign the seals of one log.
pub(crate) struct Signer {
    marker: Vec<u8>,
    salt: u64,
}

impl Signer {
    /// A marker ends in the log's id, and in the root the salt follows that id.
    pub(crate) fn new(log: &[u8], root: &[u8]) -> Self {
        let marker = log[FIRST_SEAL..][..MARKER_BYTES].to_vec();
        let id_at = memmem::find(root, &marker[3..]).expect("the root names the log");
        Self { marker, salt: u64::from_le_bytes(*root[id_at + 8..].first_chunk().unwrap()) }
    }

    pub(crate) fn sign(&self, log: &mut [u8]) {
        for offset in memmem::find_iter(log, &self.marker).collect::<Vec<_>>() {
            let Some(fields) = log[offset + MARKER_BYTES..].first_chunk_mut::<12>() else { break };
            let signed = [&(offset as u32).to_le_bytes(), &fields[..8]].concat();
            let check = xxh3_64_with_seed(&signed, self.salt) as u32;
            fields[8..].copy_from_slice(&check.to_le_bytes());
        }
    }
}
