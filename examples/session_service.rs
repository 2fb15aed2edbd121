//! A session store for an async service: typed rows, a secondary index, expiry and paging.
//!
//! A write that reads nothing is submitted, so no thread waits for the disk. One that reads first is a
//! transaction, which may wait, and so runs on a blocking thread. Reads need neither.

use std::path::Path;

use anyhow::{Result, ensure};
use hashindex::codec::Postcard;
use hashindex::kind::{Map, Multi, Ordered};
use hashindex::{Batch, Error, HashIndex, Table};
use tokio::task::{JoinSet, spawn_blocking, yield_now};

type SessionId = u64;
type Seconds = u64;

/// One transaction expires no more than this, so that other writers never wait long.
const EXPIRED_PER_COMMIT: usize = 100;

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Session {
    user: String,
    expires_at: Seconds,
}

#[derive(Clone)]
struct Service {
    index: HashIndex,
    sessions: Table<Map<SessionId, Postcard<Session>>>,
    by_user: Table<Multi<String, SessionId>>,
    by_expiry: Table<Ordered<(Seconds, SessionId), ()>>,
}

impl Service {
    fn start(path: &Path) -> Result<Self> {
        let index = HashIndex::open_or_create(path)?;
        let mut transaction = index.transaction()?;
        let sessions = transaction.open_or_create_table("sessions")?;
        let by_user = transaction.open_or_create_table("by user")?;
        let by_expiry = transaction.open_or_create_table("by expiry")?;
        transaction.commit()?;
        Ok(Self { index, sessions, by_user, by_expiry })
    }

    /// Returns once the session is durable. The id must be new.
    async fn log_in(&self, id: SessionId, session: &Session) -> Result<()> {
        let mut batch = Batch::new();
        batch.table(&self.sessions).insert(id, session);
        batch.table(&self.by_user).insert(&session.user, id);
        batch.table(&self.by_expiry).insert((session.expires_at, id), ());
        loop {
            match self.index.submit(&batch) {
                Err(Error::QueueFull) => yield_now().await,
                ticket => return Ok(ticket?.await?),
            }
        }
    }

    /// Moves a session's end, and says whether there still was such a session.
    fn extend(&self, id: SessionId, expires_at: Seconds) -> Result<bool> {
        let mut transaction = self.index.transaction()?;
        let Some(old) = transaction.table(&self.sessions)?.get(id)? else { return Ok(false) };
        let mut by_expiry = transaction.table(&self.by_expiry)?;
        by_expiry.remove((old.expires_at, id))?;
        by_expiry.insert((expires_at, id), ())?;
        transaction.table(&self.sessions)?.insert(id, Session { expires_at, ..old })?;
        transaction.commit()?;
        Ok(true)
    }

    /// Removes some of the sessions that ended before `now`, and returns how many.
    fn expire(&self, now: Seconds) -> Result<usize> {
        let (mut transaction, mut count) = (self.index.transaction()?, 0);
        let due = transaction.table(&self.by_expiry)?.range(..(now, 0));
        for entry in due.take(EXPIRED_PER_COMMIT) {
            let ((expires_at, id), ()) = entry?;
            transaction.table(&self.by_expiry)?.remove((expires_at, id))?;
            if let Some(session) = transaction.table(&self.sessions)?.take(id)? {
                transaction.table(&self.by_user)?.remove_pair(&session.user, id)?;
            }
            count += 1;
        }
        transaction.commit()?;
        Ok(count)
    }

    /// One page of a user's sessions. The client sends the last id back to get the next.
    fn page(&self, user: &str, after: Option<SessionId>) -> Result<Vec<(SessionId, Session)>> {
        let by_user = self.by_user.snapshot();
        let ids = after.map_or_else(|| by_user.get_all(user), |id| by_user.get_all_after(user, id));
        let ids = ids.take(20).collect::<Result<Vec<_>, _>>()?;
        let sessions = by_user.table(&self.sessions)?.get_many(&ids)?;
        ensure!(sessions.iter().all(Option::is_some), "one snapshot shows the tables in step");
        Ok(ids.into_iter().zip(sessions.into_iter().flatten()).collect())
    }
}

const SESSION_COUNT: u64 = 1000;
const USER_COUNT: u64 = 7;
const NOW: Seconds = 50;
const MUCH_LATER: Seconds = 1000;

/// What a client asks for. Every tenth one extends its session afterwards.
fn requested(id: SessionId) -> (Session, bool) {
    let session = Session { user: format!("user {}", id % USER_COUNT), expires_at: id * 37 % 100 };
    (session, id.is_multiple_of(10))
}

async fn client(service: Service, id: SessionId) -> Result<()> {
    let (session, is_extended) = requested(id);
    service.log_in(id, &session).await?;
    let listed = service.page(&session.user, id.checked_sub(1))?;
    ensure!(listed.first() == Some(&(id, session)), "a client sees its own commit");
    if is_extended {
        ensure!(spawn_blocking(move || service.extend(id, MUCH_LATER)).await??, "it is not there");
    }
    Ok(())
}

/// Pages through a user's sessions with a restart before each page, and compares them with the requests.
fn check_user(path: &Path, user: u64) -> Result<()> {
    let mut found: Vec<(SessionId, Session)> = Vec::new();
    loop {
        let last_id = found.last().map(|(id, _)| *id);
        let page = Service::start(path)?.page(&format!("user {user}"), last_id)?;
        if page.is_empty() {
            break;
        }
        found.extend(page);
    }
    let ids = (user..SESSION_COUNT).step_by(USER_COUNT as usize);
    let expected = ids.filter_map(|id| match requested(id) {
        (session, true) => Some((id, Session { expires_at: MUCH_LATER, ..session })),
        (session, false) => (session.expires_at >= NOW).then_some((id, session)),
    });
    ensure!(expected.eq(found), "user {user} has the wrong sessions");
    Ok(())
}

fn main() -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(run())
}

async fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("sessions.idx");
    let service = Service::start(&path)?;
    let clients: JoinSet<_> = (0..SESSION_COUNT).map(|id| client(service.clone(), id)).collect();
    clients.join_all().await.into_iter().collect::<Result<()>>()?;

    spawn_blocking(move || {
        let mut expired = 0;
        while let count @ 1.. = service.expire(NOW)? {
            expired += count as u64;
        }
        let lens = [service.sessions.len()?, service.by_user.len()?, service.by_expiry.len()?];
        ensure!(lens == [SESSION_COUNT - expired; 3], "the tables are out of step: {lens:?}");
        service.index.close()?;
        (0..USER_COUNT).try_for_each(|user| check_user(&path, user))?;
        println!("{SESSION_COUNT} sessions were opened and {expired} expired. The rest are right.");
        Ok(())
    })
    .await?
}
