//! Lookups in a structure that cannot change, which show how much faster any store could be.

use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use super::reads::Probes;
use super::{Contender, Turn, files};
use crate::data::Dataset;
use crate::stores::Static;

pub struct Ceiling<'a, S> {
    data: &'a Dataset,
    scratch: &'a Path,
    built: Option<(S, TempDir)>,
}

impl<'a, S: Static + 'a> Ceiling<'a, S> {
    pub fn boxed(data: &'a Dataset, scratch: &'a Path) -> Box<dyn Contender + 'a> {
        Box::new(Self { data, scratch, built: None })
    }
}

impl<S: Static> Contender for Ceiling<'_, S> {
    fn take(&mut self, turn: Turn) -> Result<f64> {
        if self.built.is_none() {
            let folder = files::fresh_folder(self.scratch)?;
            self.built = Some((S::build(folder.path(), self.data.loaded.all())?, folder));
        }
        let (store, folder) = self.built.as_mut().expect("just built");
        files::cache(folder.path())?;
        Probes::new(self.data, turn).rate_of(|key, expected| Ok(store.get(key)? == expected))
    }
}
