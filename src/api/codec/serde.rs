//! Values that serde describes.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Cause, Codec};

/// Any `T` that serde can write and read, in the compact format of the crate `postcard`.
///
/// The stored name is `Postcard<User>` for a `User`, without module paths. The format names no
/// fields, so adding or reordering one changes what old bytes mean: store an enum of versions, or
/// copy the table. The bytes do not sort as the values do.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let index = hashindex::HashIndex::open_or_create(folder.path().join("users.idx"))?;
/// use hashindex::{codec::Postcard, kind::Map};
///
/// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
/// struct User {
///     name: String,
///     born: u16,
/// }
///
/// let users = index.open_or_create_table::<Map<u64, Postcard<User>>>("users")?;
/// let ada = User { name: "Ada".into(), born: 1815 };
/// users.insert(&7, &ada)?;
/// assert_eq!(users.get(&7)?, Some(ada));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Postcard<T>(PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned + 'static> Codec for Postcard<T> {
    type Item = T;
    type Encoded = Vec<u8>;

    fn name() -> String {
        let pieces = std::any::type_name::<T>().split_inclusive(['<', '(', '[', ' ']);
        let name: String = pieces.filter_map(|path| path.rsplit("::").next()).collect();
        format!("Postcard<{name}>")
    }

    fn encode(item: &T) -> Result<Vec<u8>, Cause> {
        // Most rows then take one allocation.
        Ok(postcard::to_extend(item, Vec::with_capacity(128))?)
    }

    fn decode(bytes: &[u8]) -> Result<T, Cause> {
        match postcard::take_from_bytes(bytes)? {
            (item, []) => Ok(item),
            (_, rest) => Err(format!("{} bytes are left over", rest.len()).into()),
        }
    }
}
