//! A content-addressed store: each blob is kept once, under its SHA-256.
//!
//! Names point to blobs, and a multimap lists each blob's names, so that a blob goes with its
//! last name. One transaction changes all three tables.

use hashindex::kind::{Map, Multi};
use hashindex::{HashIndex, Result, Table, Transaction};
use sha2::{Digest, Sha256};

struct ContentStore {
    index: HashIndex,
    blobs: Table<Map>,
    digests: Table<Map>,
    names: Table<Multi>,
}

impl ContentStore {
    fn open(path: &std::path::Path) -> Result<Self> {
        let index = HashIndex::open_or_create(path)?;
        Ok(Self {
            blobs: index.open_or_create_table("blob by digest")?,
            digests: index.open_or_create_table("digest by name")?,
            names: index.open_or_create_table("names by digest")?,
            index,
        })
    }

    fn put(&self, name: &str, content: &[u8]) -> Result<()> {
        let digest = Sha256::digest(content);
        let mut transaction = self.index.transaction()?;
        self.unlink(&mut transaction, name)?;
        transaction.table(&self.blobs)?.try_insert(digest, content)?;
        transaction.table(&self.digests)?.insert(name, digest)?;
        transaction.table(&self.names)?.insert(digest, name)?;
        transaction.commit()
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        // Both lookups see one moment, so the blob cannot go between them.
        let digests = self.digests.snapshot();
        let Some(digest) = digests.get(name)? else { return Ok(None) };
        Ok(digests.table(&self.blobs)?.get(digest)?.map(Vec::from))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let mut transaction = self.index.transaction()?;
        self.unlink(&mut transaction, name)?;
        transaction.commit()
    }

    fn unlink(&self, transaction: &mut Transaction<'_>, name: &str) -> Result<()> {
        let Some(digest) = transaction.table(&self.digests)?.get(name)? else { return Ok(()) };
        transaction.table(&self.digests)?.remove(name)?;
        transaction.table(&self.names)?.remove_pair(&digest, name)?;
        if transaction.table(&self.names)?.count(&digest)? == 0 {
            transaction.table(&self.blobs)?.remove(&digest)?;
        }
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("content.idx");
    let photo = vec![7; 1 << 20];

    let store = ContentStore::open(&path)?;
    store.put("holiday.jpg", &photo)?;
    store.put("holiday (copy).jpg", &photo)?;
    store.put("notes.txt", b"a draft")?;
    store.put("notes.txt", b"the final text")?;
    store.index.close()?;
    let size_bytes = path.metadata()?.len();
    assert!(size_bytes < 2 * photo.len() as u64);

    let store = ContentStore::open(&path)?;
    assert_eq!((store.digests.len()?, store.blobs.len()?), (3, 2));
    store.remove("holiday.jpg")?;
    assert_eq!(store.get("holiday (copy).jpg")?, Some(photo));
    store.remove("holiday (copy).jpg")?;
    assert_eq!(store.blobs.len()?, 1);
    assert_eq!(store.get("notes.txt")?.as_deref(), Some(&b"the final text"[..]));
    println!("three names shared two blobs in {size_bytes} bytes");
    Ok(())
}
