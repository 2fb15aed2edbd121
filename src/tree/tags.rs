//! The vector probe: which of sixteen one-byte tags equal a given one.

use wide::u8x16;

const WINDOW: usize = 16;

/// Tags are the hash's low bytes, since the high bits chose the page and the group.
#[inline]
pub(super) fn tags_of(rank: u64) -> [u8; 2] {
    (rank as u16).to_le_bytes()
}

/// A bit for each of the `count` bytes before `end` that equals `tag`, or `None` for over sixteen.
///
/// The probe reads back from `end`, because a branch always has sixteen bytes before its tags, and
/// may have none after them.
#[inline(always)]
pub(super) fn matches(branch: &[u8], end: usize, count: usize, tag: u8) -> Option<u32> {
    let start = end.checked_sub(WINDOW).filter(|_| end <= branch.len())?;
    let window = u8x16::from_array(branch[start..end].try_into().ok()?);
    (count <= WINDOW).then(|| window.simd_eq(u8x16::splat(tag)).to_bitmask() << count >> WINDOW)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain_matches(tags: &[u8], tag: u8) -> u32 {
        tags.iter().rev().fold(0, |bits, &byte| bits << 1 | u32::from(byte == tag))
    }

    #[test]
    fn the_vector_probe_agrees_with_the_plain_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes: Vec<u8> = (0..rng.usize(16..24)).map(|_| rng.u8(126..130)).collect();
            let (end, tag) = (rng.usize(WINDOW..=bytes.len()), rng.u8(126..130));
            let count = rng.usize(..=end);
            let expected = (count <= WINDOW).then(|| plain_matches(&bytes[end - count..end], tag));
            assert_eq!(matches(&bytes, end, count, tag), expected);
        }
    }
}
