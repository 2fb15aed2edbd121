//! Lays out a workload's data, and pairs it with a store's adapter.

use std::path::Path;

use anyhow::Result;
use hashindex::kind::{Map, Multi, Ordered};

use super::bare::Bare;
use super::ceiling::Ceiling;
use super::contender::MapContender;
use super::multimap::{MultimapContender, Pairs};
use super::streamed::StreamedContender;
use super::{Contender, Workload};
use crate::data::{Dataset, Family, Shape};
use crate::stores::hashindex::Ours;
use crate::stores::redb::{Bytes, Redb};
use crate::stores::{StoreId, candystore, fjall, lmdb, ptrhash, rocksdb, tinycdb, tkrzw};

pub enum Data {
    Map(Dataset),
    Multimap(Pairs),
}

impl Data {
    pub fn new(Workload { shape, entries }: Workload) -> Result<Self> {
        Ok(if shape.family() == Family::Multimap {
            Self::Multimap(Pairs::new(shape, entries)?)
        } else {
            Self::Map(Dataset::new(shape, entries)?)
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Map(data) => data.len(),
            Self::Multimap(pairs) => pairs.len(),
        }
    }

    pub(super) fn contender<'a>(
        &'a self,
        store: StoreId,
        scratch: &'a Path,
    ) -> Box<dyn Contender + 'a> {
        match self {
            Self::Map(data) if data.shape.family() == Family::Streamed => match store {
                StoreId::Hashindex => StreamedContender::<Ours<Map>>::boxed(data, scratch),
                StoreId::Fjall => StreamedContender::<fjall::Fjall>::boxed(data, scratch),
                StoreId::Rocksdb => StreamedContender::<rocksdb::RocksDb>::boxed(data, scratch),
                _ => unreachable!("{store} has no streamed build"),
            },
            Self::Map(data) => match store {
                StoreId::Hashindex => MapContender::<Ours<Map>>::boxed(data, scratch),
                StoreId::Btree => MapContender::<Ours<Ordered>>::boxed(data, scratch),
                StoreId::Positioned => MapContender::<Ours<Map, true>>::boxed(data, scratch),
                StoreId::Lmdb => MapContender::<lmdb::Lmdb>::boxed(data, scratch),
                StoreId::Redb => match data.shape {
                    Shape::Small | Shape::Sequential => {
                        MapContender::<Redb<u64, &[u8; 8]>>::boxed(data, scratch)
                    }
                    Shape::Large => {
                        MapContender::<Redb<&[u8; 24], &[u8; 150]>>::boxed(data, scratch)
                    }
                    _ => MapContender::<Redb<Bytes, Bytes>>::boxed(data, scratch),
                },
                StoreId::Fjall => MapContender::<fjall::Fjall>::boxed(data, scratch),
                StoreId::Rocksdb => MapContender::<rocksdb::RocksDb>::boxed(data, scratch),
                StoreId::FjallBlobs => MapContender::<fjall::Fjall<true>>::boxed(data, scratch),
                StoreId::RocksdbBlobs => {
                    MapContender::<rocksdb::RocksDb<true>>::boxed(data, scratch)
                }
                StoreId::Tkrzw => MapContender::<tkrzw::Tkrzw>::boxed(data, scratch),
                StoreId::Candystore => MapContender::<candystore::Candy>::boxed(data, scratch),
                StoreId::Bare => Box::new(Bare { data, scratch }),
                StoreId::Tinycdb => Ceiling::<tinycdb::Tinycdb>::boxed(data, scratch),
                StoreId::Ptrhash => Ceiling::<ptrhash::PtrHashArray>::boxed(data, scratch),
            },
            Self::Multimap(pairs) => match store {
                StoreId::Hashindex => MultimapContender::<Ours<Multi>>::boxed(pairs, scratch),
                StoreId::Lmdb => MultimapContender::<lmdb::Lmdb>::boxed(pairs, scratch),
                _ => unreachable!("{store} has no multimap"),
            },
        }
    }
}
