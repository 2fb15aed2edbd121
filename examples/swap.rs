//! Rebuilding an index under running readers.
//!
//! The builder replaces the file in one step. A reader keeps the old file, whole, until it
//! notices and reopens. The readers are threads here; other processes do just the same.

use std::path::Path;
use std::time::Duration;

use hashindex::{BulkOptions, HashIndex, IfExists, Result};

const LAST_EDITION: u8 = 5;
const PRODUCT_COUNT: u32 = 20_000;

fn publish(path: &Path, edition: u8) -> Result<()> {
    let mut loader = BulkOptions::new().if_exists(IfExists::Replace).create(path)?;
    for product in 0..PRODUCT_COUNT {
        loader.add(product.to_be_bytes(), [edition])?;
    }
    loader.finish()?.close()
}

/// Answers requests until it has served the last edition, and returns how often it reopened.
fn serve(path: &Path) -> Result<u32> {
    let (mut index, mut reopenings) = (HashIndex::open_read_only(path)?, 0);
    loop {
        // One `stat` call: ask before each request, or on a timer.
        if index.is_replaced()? {
            (index, reopenings) = (HashIndex::open_read_only(path)?, reopenings + 1);
        }
        let answers = index.get_many((0..PRODUCT_COUNT).step_by(100).map(u32::to_be_bytes))?;
        let edition = answers[0].as_ref().expect("every edition has every product")[0];
        assert!(answers.iter().all(|answer| *answer == answers[0]), "editions never mix");
        if edition == LAST_EDITION {
            return Ok(reopenings);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("prices.idx");
    publish(&path, 1)?;
    let unaware = HashIndex::open_read_only(&path)?;

    let readers = [path.clone(), path.clone()].map(|path| std::thread::spawn(move || serve(&path)));
    (2..=LAST_EDITION).try_for_each(|edition| publish(&path, edition))?;
    for reader in readers {
        let reopenings = reader.join().expect("the reader's checks hold")?;
        println!("a reader reached edition {LAST_EDITION} after {reopenings} reopenings");
    }

    assert!(unaware.is_replaced()?);
    assert_eq!(unaware.get(0_u32.to_be_bytes())?.as_deref(), Some(&[1][..]));
    Ok(())
}
