//! Shows that the sweep can fail, and that no sync is needless: without any one, data is lost.

use crate::campaign::{Tally, run_seeds};
use crate::machine::Setup;
use crate::power_cuts::{sweep, sweep_with};

/// The lines of the library that sync. A new one joins the test unasked, if any run reaches it.
const KNOWN_SITES: usize = 12;

#[test]
fn dropping_any_one_sync_is_caught() {
    let sites = run_seeds(0..3, sweep).sync_sites;
    assert!(sites.len() >= KNOWN_SITES, "the runs reach only {sites:#?}");
    for site in sites {
        let caught = (0..300).find_map(|seed| {
            let setup = Setup { dropped_sync: Some(site), ..Setup::of_seed(seed) };
            Some((seed, sweep_with(setup, seed, &mut Tally::default()).err()?))
        });
        let (seed, failure) = caught.unwrap_or_else(|| panic!("the sync at {site} is not missed"));
        println!("without the sync at {site}, seed {seed}: {failure}");
        // With that sync, the same run is sound.
        run_seeds(seed..seed + 1, sweep);
    }
}
