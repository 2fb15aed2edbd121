//! Bytes that the caller owns.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

/// With its length and its variant, a value takes one cache line.
const INLINE_BYTES: usize = 62;

/// A key or a value, copied out of the index. It derefs to `[u8]`, and allocates only past 62
/// bytes. A [`Snapshot`](crate::Snapshot) reads without a copy.
#[derive(Clone)]
pub struct Value(Bytes);

#[derive(Clone)]
enum Bytes {
    Inline { len: u8, bytes: [u8; INLINE_BYTES] },
    Heap(Vec<u8>),
}

impl Value {
    #[inline]
    pub(crate) fn empty() -> Self {
        Self(Bytes::Inline { len: 0, bytes: [0; INLINE_BYTES] })
    }

    #[inline(always)]
    pub(crate) fn append(&mut self, more: &[u8]) {
        match &mut self.0 {
            Bytes::Inline { len, bytes } if usize::from(*len) + more.len() <= INLINE_BYTES => {
                bytes[usize::from(*len)..][..more.len()].copy_from_slice(more);
                *len += more.len() as u8;
            }
            Bytes::Inline { .. } => self.0 = Bytes::Heap([&self[..], more].concat()),
            Bytes::Heap(bytes) => bytes.extend_from_slice(more),
        }
    }
}

impl From<&[u8]> for Value {
    #[inline(always)]
    fn from(source: &[u8]) -> Self {
        let mut bytes = [0; INLINE_BYTES];
        // The commonest values are put together in registers, which spares a call and two copies.
        if let (8..=16, Some(first), Some(last)) =
            (source.len(), source.first_chunk::<8>(), source.last_chunk())
        {
            let rest = u64::from_le_bytes(*last).unbounded_shr(8 * (16 - source.len() as u32));
            bytes[..8].copy_from_slice(first);
            bytes[8..16].copy_from_slice(&rest.to_le_bytes());
            return Self(Bytes::Inline { len: source.len() as u8, bytes });
        }
        let mut bytes = [0; INLINE_BYTES];
        match bytes.get_mut(..source.len()) {
            Some(target) => target.copy_from_slice(source),
            None => return Self(Bytes::Heap(source.to_vec())),
        }
        Self(Bytes::Inline { len: source.len() as u8, bytes })
    }
}

impl From<Cow<'_, [u8]>> for Value {
    #[inline(always)]
    fn from(source: Cow<'_, [u8]>) -> Self {
        match source {
            Cow::Borrowed(bytes) => bytes.into(),
            Cow::Owned(bytes) => Self(Bytes::Heap(bytes)),
        }
    }
}

impl From<Value> for Vec<u8> {
    fn from(value: Value) -> Self {
        match value.0 {
            Bytes::Heap(bytes) => bytes,
            Bytes::Inline { .. } => value.to_vec(),
        }
    }
}

impl Deref for Value {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Bytes::Heap(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Value {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Value {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Value {
    #[inline]
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}
