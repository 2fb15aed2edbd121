//! How to load in bulk, and into what.

use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::{BulkLoader, Draft, Producer, Target};
use crate::api::handle::KeyForm;
use crate::api::layout::Layout;
use crate::codec::Type;
use crate::config::Config;
use crate::kind::{AnyKind, Map, Schema};
use crate::model::limits::{PAGE_BYTES, check_memory};
use crate::model::order::Hasher;
use crate::model::table_id::TableId;
use crate::sort::{Job, OnProgress, PlaceValue, Sorter};
use crate::storage::IndexFiles;
use crate::store::{Loading, NewFile};
use crate::{
    AnyTable, Duplicates, Error, HashIndex, IfExists, Options, Progress, Result, Table, TableKind,
    TableTypes,
};

const MIN_PRODUCER_BYTES: usize = 256 << 10;
/// What a further thread that builds pages takes, and the budget for which a load gets one.
const BUILDER_BYTES: usize = 3 << 19;
const BUDGET_PER_BUILDER: usize = 16 << 20;

/// The choices for a bulk load, and the calls that start one.
#[derive(Clone)]
#[must_use]
pub struct BulkOptions {
    index: Options,
    memory_bytes: Option<usize>,
    producers: usize,
    fill_factor: f64,
    duplicates: Duplicates,
    if_exists: IfExists,
    host_position: Option<u64>,
    fingerprint_secret: Option<u128>,
    table_types: Option<TableTypes>,
    on_progress: Option<OnProgress>,
}

impl Default for BulkOptions {
    fn default() -> Self {
        Self {
            index: Options::new(),
            memory_bytes: None,
            producers: 1,
            fill_factor: 1.0,
            duplicates: Duplicates::Fail,
            if_exists: IfExists::Fail,
            host_position: None,
            fingerprint_secret: None,
            table_types: None,
            on_progress: None,
        }
    }
}

impl BulkOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most heap that the load uses, at least 4 MiB. The default is the index's budget.
    /// What does not fit is spilled to unnamed files beside the index.
    pub fn memory_bytes(mut self, memory_bytes: usize) -> Self {
        self.memory_bytes = Some(memory_bytes);
        self
    }

    /// How many threads can add at once, through [`BulkLoader::producers`]. They share the
    /// memory equally, and each needs 256 KiB. Sorting uses all cores whatever this is.
    pub fn producers(mut self, count: usize) -> Self {
        self.producers = count;
        self
    }

    /// How full to make the pages, from 0.1 to 1. The default is 1: no page is changed in place,
    /// so spare room only makes sparse later changes a little cheaper.
    pub fn fill_factor(mut self, fill_factor: f64) -> Self {
        self.fill_factor = fill_factor;
        self
    }

    /// What to do with a key that comes twice. The default is to fail.
    pub fn duplicates(mut self, duplicates: Duplicates) -> Self {
        self.duplicates = duplicates;
        self
    }

    /// What a new index does to a file at its path. The default is to fail.
    pub fn if_exists(mut self, if_exists: IfExists) -> Self {
        self.if_exists = if_exists;
        self
    }

    /// How to make and open a new index.
    pub fn index_options(mut self, options: Options) -> Self {
        self.index = options;
        self
    }

    /// Has the load carry a position in the host's own log, as a commit can.
    pub fn host_position(mut self, position: u64) -> Self {
        self.host_position = Some(position);
        self
    }

    /// For copying a fingerprint table: the new table takes this secret, and the keys added are
    /// the fingerprints that iterating over the old table gives.
    pub fn fingerprints_under(mut self, secret: u128) -> Self {
        self.fingerprint_secret = Some(secret);
        self
    }

    /// The types that a new table stores although it is loaded as bytes, as in a copy or where they are
    /// known only at run time. The caller makes sure that the entries are of those types.
    pub fn table_types(mut self, types: TableTypes) -> Self {
        self.table_types = Some(types);
        self
    }

    /// Calls `report` every 16,384 entries added, at each value over 12 KiB, and for each sorted
    /// part written, from the threads that add and finish. `Break` cancels the load. It may look up
    /// and scan; other calls on the index may get [`Error::InCallback`].
    pub fn on_progress(
        mut self,
        report: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.on_progress = Some(Arc::new(report));
        self
    }

    /// Starts a new index at `path`, with the entries in its default table. The file appears
    /// whole when the load finishes, or not at all.
    ///
    /// # Errors
    /// [`Error::AlreadyExists`], [`Error::Locked`] if another load has the same path,
    /// [`Error::InvalidInput`] for an option out of range, and [`Error::Io`].
    pub fn create(&self, path: impl AsRef<Path>) -> Result<BulkLoader> {
        Ok(self.add_draft_table::<Map>(self.draft(path)?, "")?.then(Draft::publish))
    }

    /// As [`Self::create`], with the entries in a table called `name`.
    ///
    /// # Errors
    /// As for [`Self::create`].
    pub fn create_with_table<K: Schema>(
        &self,
        path: impl AsRef<Path>,
        name: &str,
    ) -> Result<BulkLoader<Table<K>, K::Key, K::Value>> {
        let (loader, name) = (self.add_draft_table::<K>(self.draft(path)?, name)?, name.to_owned());
        Ok(loader.then(move |draft| draft.publish()?.open_table(&name)))
    }

    /// Starts a new index at `path` that is to have several tables.
    ///
    /// # Errors
    /// As for [`Self::create`].
    pub fn draft(&self, path: impl AsRef<Path>) -> Result<Draft> {
        let file = NewFile::begin(path.as_ref(), self.index.0.clone(), self.if_exists)?;
        Ok(Draft(Box::new(file)))
    }

    /// Starts a table in a draft. A map with the empty name is the default table.
    ///
    /// It ignores [`Self::index_options`] and [`Self::if_exists`]: the draft keeps those that it
    /// was started with.
    ///
    /// # Errors
    /// [`Error::TableExists`], [`Error::TooLarge`] for a long name, and [`Error::InvalidInput`].
    /// Any error destroys the draft, with the tables loaded so far.
    pub fn add_draft_table<K: Schema>(
        &self,
        draft: Draft,
        name: &str,
    ) -> Result<BulkLoader<Draft, K::Key, K::Value>> {
        self.start_draft_table(draft, name, Layout::of::<K>())
    }

    /// Starts a table in a draft, of a kind that is chosen at run time.
    ///
    /// # Errors
    /// As for [`Self::add_draft_table`].
    pub fn add_any_draft_table(
        &self,
        draft: Draft,
        name: &str,
        kind: TableKind,
    ) -> Result<BulkLoader<Draft>> {
        self.start_draft_table(draft, name, Layout::new(kind, None))
    }

    fn start_draft_table<K: Type, V: Type>(
        &self,
        Draft(mut file): Draft,
        name: &str,
        layout: Layout,
    ) -> Result<BulkLoader<Draft, K, V>> {
        let Layout { kind, types } = self.with_chosen_types(layout)?;
        let config = file.config().clone();
        file.limit_memory(self.budget(&config)?);
        let table = file.add_table(name, kind, types, self.fingerprint_secret)?;
        let (id, key_form) = (table.id, KeyForm::new(kind, table.fingerprint_secret));
        let job = self.job(&config, file.files().clone(), file.hasher().clone(), id);
        let file = Arc::new(Mutex::new(Some(file)));
        let shared = file.clone();
        let place_value: PlaceValue = Box::new(move |value| {
            let pointer = shared.lock().as_mut().ok_or(Error::Cancelled)?.write_value(value)?;
            Ok(zerocopy::transmute!(pointer))
        });
        // Values then lie as they came, which a file that is to be reproducible cannot have. And a
        // value that a duplicate displaced would stay in the file.
        let may_place = config.hash_secret.is_none() && self.duplicates == Duplicates::Fail;
        let job = Job { place_value: may_place.then_some(place_value), ..job };
        let target = Box::new(move |sorter: Sorter, loading| {
            let mut file = file.lock().take().expect("a load finishes once");
            sorter.run(|stream| file.load(id, loading, stream)).map(|()| Draft(file))
        });
        self.start(&config, job, key_form, target)
    }

    /// Starts a new table in an open index. Other writes go on, and the table appears whole.
    ///
    /// # Errors
    /// [`Error::TableExists`], [`Error::ReadOnly`] and [`Error::InvalidInput`].
    pub fn add_table<K: Schema>(
        &self,
        index: &HashIndex,
        name: &str,
    ) -> Result<BulkLoader<Table<K>, K::Key, K::Value>> {
        Ok(self.start_table(index, name, Layout::of::<K>())?.then(|table| Ok(table.cast())))
    }

    /// Starts a new table in an open index, of a kind that is chosen at run time.
    ///
    /// # Errors
    /// As for [`Self::add_table`].
    pub fn add_any_table(
        &self,
        index: &HashIndex,
        name: &str,
        kind: TableKind,
    ) -> Result<BulkLoader<AnyTable>> {
        self.start_table(index, name, Layout::new(kind, None))
    }

    fn start_table<K: Type, V: Type>(
        &self,
        index: &HashIndex,
        name: &str,
        layout: Layout,
    ) -> Result<BulkLoader<AnyTable, K, V>> {
        let layout = self.with_chosen_types(layout)?;
        let (kind, types) = (layout.kind, layout.types.clone());
        let engine = index.engine();
        engine.check_can_load(Some(name))?;
        let secret = self.fingerprint_secret.map_or_else(|| engine.files.random_bits(), Ok)?;
        let job = self.job(
            &engine.config,
            engine.files.clone(),
            engine.hasher.clone(),
            TableId::of_kind(kind),
        );
        let (index, name) = (index.clone(), name.to_owned());
        let target = Box::new(move |sorter: Sorter, loading| {
            let engine = index.engine();
            sorter.run(|stream| {
                engine.load_new_table((&name, types), (kind, secret), loading, stream)
            })?;
            index.open_as(&name, Some(&layout))
        });
        self.start(&engine.config, job, KeyForm::new(kind, secret), target)
    }

    /// Starts a load into a table that is in use. When it finishes, writers wait while it
    /// merges, and the file may hold the table twice. Readers see all of it or none.
    ///
    /// # Errors
    /// [`Error::TableGone`], [`Error::ReadOnly`] and [`Error::InvalidInput`].
    pub fn merge_into<K: AnyKind>(
        &self,
        table: &Table<K>,
    ) -> Result<BulkLoader<Table<K>, K::Key, K::Value>> {
        let engine = table.engine();
        engine.check_can_load(None)?;
        let secret = table.snapshot().view()?.table.fingerprint_secret;
        check(
            self.fingerprint_secret.is_none_or(|given| given == secret),
            "the table has another fingerprint secret",
        )?;
        let job =
            self.job(&engine.config, engine.files.clone(), engine.hasher.clone(), table.at.id);
        let (index, at) = (table.index(), table.at.clone());
        let target = Box::new(move |sorter: Sorter, loading| {
            sorter.run(|stream| index.engine().load_into_table(at.id, loading, stream))?;
            Ok(Table::new(index.table.handle, at))
        });
        self.start(&engine.config, job, table.at.key_form.clone(), target)
    }

    /// Gives a layout without types those of [`Self::table_types`].
    fn with_chosen_types(&self, layout: Layout) -> Result<Layout> {
        let chosen = Layout::new(layout.kind, self.table_types.clone());
        let layout = if layout.types.is_some() { layout } else { chosen };
        layout.check_sizes().map(|()| layout)
    }

    fn budget(&self, config: &Config) -> Result<usize> {
        let memory_bytes = self.memory_bytes.unwrap_or(config.memory_bytes);
        check_memory(memory_bytes).map(|()| memory_bytes)
    }

    fn job(&self, config: &Config, files: IndexFiles, hasher: Hasher, table: TableId) -> Job {
        let on_progress = self.on_progress.clone();
        Job {
            files,
            hasher,
            table,
            duplicates: self.duplicates,
            max_cached_bytes: config.geometry.max_cached_bytes,
            place_value: None,
            on_progress,
            added: AtomicU64::new(0),
        }
    }

    fn start<Output, K, V>(
        &self,
        config: &Config,
        job: Job,
        key_form: KeyForm,
        target: Target<Output>,
    ) -> Result<BulkLoader<Output, K, V>> {
        let budget = self.budget(config)?;
        check(
            (0.1..=1.0).contains(&self.fill_factor),
            "the fill factor must lie between 0.1 and 1",
        )?;
        let most_producers = budget / MIN_PRODUCER_BYTES;
        check(
            (1..=most_producers).contains(&self.producers),
            "a load needs a producer, and 256 KiB of memory for each",
        )?;
        // The rest is for building and writing pages.
        let most_threads = config.threads_up_to(1 + budget / BUDGET_PER_BUILDER);
        let sort_bytes = budget
            - (budget / 8).min(4 << 20)
            - (budget / 8).min(2 << 20)
            - (most_threads - 1) * BUILDER_BYTES;
        let takes_fingerprints =
            job.table.kind() == TableKind::Fingerprints && self.fingerprint_secret.is_some();
        let (sorter, producers) =
            Sorter::new(job, sort_bytes.min(config.geometry.max_sort_bytes), self.producers);
        let key_form = if takes_fingerprints { KeyForm::default() } else { key_form };
        let producers = producers.into_iter().map(|inner| Producer {
            inner,
            key_form: key_form.clone(),
            takes_fingerprints,
            types: PhantomData,
        });
        let fill_bytes = (self.fill_factor * PAGE_BYTES as f64) as usize;
        Ok(BulkLoader {
            producers: producers.collect(),
            sorter,
            loading: Loading { fill_bytes, host_position: self.host_position, most_threads },
            target,
        })
    }
}

fn check(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidInput { problem: problem.into() }) }
}

impl fmt::Debug for BulkOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkOptions")
            .field("memory_bytes", &self.memory_bytes)
            .field("producers", &self.producers)
            .field("fill_factor", &self.fill_factor)
            .field("duplicates", &self.duplicates)
            .field("if_exists", &self.if_exists)
            .finish_non_exhaustive()
    }
}
