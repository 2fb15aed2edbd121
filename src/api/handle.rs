//! What the public types hold: a share in an opening, and the address of a table in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::api::layout::Layout;
use crate::engine::Engine;
use crate::kind::AnyKind;
use crate::model::order::Hasher;
use crate::model::table_id::TableId;
use crate::read::Version;
use crate::{Error, Result, Table, TableKind};

/// Tells one opening of an index from all others in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Opening(u64);

/// Closes the engine when the last user lets go. The checkpoint's thread is not a user.
pub(crate) struct Handle {
    pub(crate) engine: Arc<Engine>,
    opening: Opening,
}

impl Handle {
    pub(crate) fn new(engine: Arc<Engine>) -> Arc<Self> {
        static OPENINGS: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { engine, opening: Opening(OPENINGS.fetch_add(1, Relaxed)) })
    }

    /// The table that is called `name` in `version`. The caller knows that `layout` suits `K`.
    pub(crate) fn open_table<K: AnyKind>(
        self: &Arc<Self>,
        version: &Version,
        name: &str,
        layout: Option<&Layout>,
    ) -> Result<Table<K>> {
        Ok(Table::new(self.clone(), TableRef::named(self.opening, version, name, layout)?))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.engine.journal().is_inherited() {
            // The engine's threads and locks stayed with the parent, so not even its memory can go.
            std::mem::forget(self.engine.clone());
        } else if let Err(error) = self.engine.close_last_handle() {
            log::error!("{error}");
        }
    }
}

/// Turns a user's key into the one that a table stores.
#[derive(Clone, Default)]
pub(crate) struct KeyForm(Option<Arc<Hasher>>);

impl KeyForm {
    pub(crate) fn new(kind: TableKind, fingerprint_secret: u128) -> Self {
        Self(
            (kind == TableKind::Fingerprints)
                .then(|| Arc::new(Hasher::new(fingerprint_secret, u64::MAX))),
        )
    }

    #[inline(always)]
    pub(crate) fn with<T>(&self, key: &[u8], work: impl FnOnce(&[u8]) -> T) -> T {
        let fingerprint = self.0.as_ref().map(|hasher| hasher.hash(key).to_be_bytes());
        work(fingerprint.as_ref().map_or(key, |fingerprint| fingerprint))
    }
}

#[derive(Clone)]
pub(crate) struct TableRef {
    pub(crate) opening: Opening,
    pub(crate) id: TableId,
    pub(crate) key_form: KeyForm,
}

impl TableRef {
    /// The table that is called `name` in `version`, if it suits `layout`.
    pub(crate) fn named(
        opening: Opening,
        version: &Version,
        name: &str,
        layout: Option<&Layout>,
    ) -> Result<Self> {
        let table = version.table_named(name)?;
        layout.map_or(Ok(()), |layout| layout.check(table))?;
        let key_form = KeyForm::new(table.id.kind(), table.fingerprint_secret);
        Ok(Self { opening, id: table.id, key_form })
    }

    pub(crate) fn default_of(handle: &Handle) -> Self {
        Self { opening: handle.opening, id: TableId::DEFAULT, key_form: KeyForm::default() }
    }

    /// An id means nothing, or another table, in another index.
    pub(crate) fn check_opening(&self, opening: Opening) -> Result<()> {
        if self.opening == opening { Ok(()) } else { Err(Error::ForeignTable) }
    }
}
