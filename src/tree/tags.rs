//! The vector probe: which of sixteen one-byte tags equal a given one.

use wide::u8x16;

pub(super) const WINDOW: usize = 16;

/// Tags are the hash's low bytes, since the high bits chose the page and the group.
#[inline(always)]
pub(super) fn tags_of(rank: u64) -> [u8; 2] {
    (rank as u16).to_le_bytes()
}

/// A bit for each of the first `count` bytes, up to sixteen, that equals `tag`.
#[inline(always)]
pub(super) fn matches(bytes: &[u8], count: usize, tag: u8) -> u16 {
    let all = match bytes.first_chunk::<WINDOW>() {
        Some(window) => u8x16::from_array(*window).simd_eq(u8x16::splat(tag)).to_bitmask(),
        None => plain_matches(bytes, tag),
    };
    (all & ((1 << count.min(WINDOW)) - 1)) as u16
}

#[cold]
fn plain_matches(bytes: &[u8], tag: u8) -> u32 {
    bytes.iter().take(WINDOW).rev().fold(0, |bits, &byte| bits << 1 | u32::from(byte == tag))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_probe_agrees_with_the_plain_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes: Vec<u8> = (0..rng.usize(16..24)).map(|_| rng.u8(126..130)).collect();
            let (count, tag) = (rng.usize(..=bytes.len()), rng.u8(126..130));
            assert_eq!(u32::from(matches(&bytes, count, tag)), plain_matches(&bytes[..count], tag));
        }
    }
}
