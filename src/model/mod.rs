//! The terms that every other part shares: records, their order, table ids, limits and errors.

pub(crate) mod counters;
pub(crate) mod damage;
pub(crate) mod error;
pub(crate) mod geometry;
pub(crate) mod growth;
pub mod limits;
pub(crate) mod mark;
pub(crate) mod order;
pub(crate) mod record;
pub(crate) mod table_id;
pub(crate) mod work;
