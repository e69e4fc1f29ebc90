//! Opening SQLite, migrating it, and sharing its connections.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bilifold_core::digest::Digest;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::Compressor;

use crate::Home;

/// A store's format version is the number of these that it has run. Released ones never change.
const MIGRATIONS: [&str; 1] = [include_str!("../migrations/1.sql")];
/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(2);
/// How many idle connections, and how many idle compressors, are kept.
const IDLE: usize = 2;
const ZSTD_LEVEL: i32 = 2;

/// Why the store could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// SQLite failed: the file is locked, damaged, read-only, or the disk is full.
    #[error("the store failed: {0}")]
    Sqlite(rusqlite::Error),
    /// A file or folder could not be made or read.
    #[error("the store failed: {0}")]
    Io(io::Error),
    /// A row does not hold what it should.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// Another process changed a conversation at the same time.
    #[error("another process changed the conversation")]
    Conflict,
    /// No conversation goes by an id.
    #[error("no conversation has the id {0:?}; `bilifold sessions` lists them")]
    NoSuchSession(String),
    /// Several conversations' ids start alike.
    #[error("several conversations have ids that start with {0:?}; give more of the id")]
    AmbiguousSession(String),
    /// A later release wrote the store.
    #[error("the store has format {0}, and this Bilifold knows formats up to {known}; upgrade Bilifold", known = MIGRATIONS.len())]
    TooNew(u32),
}

// The causes are part of the message, for the log. As sources too, commands would print them twice.
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        // The error's own text can quote a message, and it ends up in logs.
        Self::Damaged(format!("a record does not parse at column {}", error.column()))
    }
}

impl Error {
    pub(crate) fn code(&self) -> Option<ErrorCode> {
        if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }
}

/// The result of a call to the store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One SQLite file, made on first use.
pub(crate) struct Database {
    home: Home,
    path: PathBuf,
    migrations: &'static [&'static str],
    idle: Mutex<Vec<Connection>>,
    /// Threads queue here, since SQLite's own wait for a lock sleeps for whole milliseconds.
    writer: Mutex<()>,
    /// The last write ran out of patience, so the next ones do not wait.
    locked: AtomicBool,
}

impl Database {
    pub fn main(home: &Home) -> Self {
        Self::new(home, "store.db", &MIGRATIONS)
    }

    pub fn new(home: &Home, name: &str, migrations: &'static [&'static str]) -> Self {
        let path = home.data().join(name);
        Self {
            home: home.clone(),
            path,
            migrations,
            idle: Mutex::default(),
            writer: Mutex::default(),
            locked: false.into(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs a job on a connection of its own.
    pub fn with<T>(&self, job: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let idle = self.idle.lock().pop();
        let outcome = idle.map_or_else(|| self.open(), Ok).and_then(|mut connection| {
            connection.busy_timeout(self.patience())?;
            Ok((job(&mut connection)?, connection))
        });
        let mut idle = self.idle.lock();
        match outcome {
            Ok((value, connection)) => {
                let has_room = idle.len() < IDLE;
                idle.extend(has_room.then_some(connection));
                Ok(value)
            }
            Err(error) => {
                // The file may be mended or replaced before the next try.
                idle.clear();
                self.locked.fetch_or(error.code() == Some(ErrorCode::DatabaseBusy), Ordering::Relaxed);
                Err(error)
            }
        }
    }

    /// Runs a job that sees one state of the file.
    pub fn read<T>(&self, job: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.with(|connection| job(&*connection.transaction()?))
    }

    /// Runs a job whose writes all happen or none do.
    pub fn write<T>(&self, job: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let _turn = self.writer.lock();
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = job(&transaction)?;
            transaction.commit()?;
            self.locked.store(false, Ordering::Relaxed);
            Ok(value)
        })
    }

    /// Rewrites the file and empties its log, so that deleted text is in neither.
    pub fn scrub(&self) -> Result<()> {
        self.with(|connection| {
            connection.execute_batch("VACUUM")?;
            let blocked: bool = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
            if blocked { Err(io::Error::other("another process is reading it; try again").into()) } else { Ok(()) }
        })
    }

    /// Deletes the file and its side files.
    pub fn remove(&self) -> Result<()> {
        self.idle.lock().clear();
        std::fs::remove_file(&self.path)?;
        // They exist only while a connection is open.
        ["db-wal", "db-shm"].iter().for_each(|side| _ = std::fs::remove_file(self.path.with_extension(side)));
        Ok(())
    }

    fn patience(&self) -> Duration {
        if self.locked.load(Ordering::Relaxed) { Duration::ZERO } else { PATIENCE }
    }

    fn open(&self) -> Result<Connection> {
        self.home.private_folder("")?;
        // SQLite gives its side files the mode of this one. An existing file is not touched: closing it would drop
        // this process's locks on it.
        match Home::private_file().create_new(true).open(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(self.patience())?;
        connection.set_prepared_statement_cache_capacity(40);
        self.switch_to_wal(&connection)?;
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 16000;
             PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -512",
        )?;
        self.migrate(&mut connection)?;
        Ok(connection)
    }

    /// Two processes that make the file at once can both be refused the switch without waiting, so it is tried again.
    fn switch_to_wal(&self, connection: &Connection) -> Result<()> {
        let switch = || connection.execute_batch("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL");
        let retries = if self.patience().is_zero() { 0 } else { 3 };
        for _ in 0..retries {
            if switch().is_ok() {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(switch()?)
    }

    fn migrate(&self, connection: &mut Connection) -> Result<()> {
        let version =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        if version(connection)? as usize == self.migrations.len() {
            return Ok(());
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let done = version(&transaction)?;
        for migration in self.migrations.get(done as usize..).ok_or(Error::TooNew(done))? {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", self.migrations.len() as u32)?;
        Ok(transaction.commit()?)
    }
}

pub(crate) fn blob(digest: Digest) -> [u8; 16] {
    digest.0.to_le_bytes()
}

pub(crate) fn digest(row: &Row, column: usize) -> rusqlite::Result<Digest> {
    row.get(column).map(|bytes| Digest(u128::from_le_bytes(bytes)))
}

/// A count, which SQLite holds as a signed number.
pub(crate) fn count(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::unsigned_abs)
}

/// Idle compressors. Setting one up takes longer than compressing a typical message.
static COMPRESSORS: Mutex<Vec<Compressor<'static>>> = Mutex::new(Vec::new());

/// One zstd frame. Its checksum keeps a damaged original from passing for a whole one.
pub(crate) fn pack(bytes: &[u8]) -> Result<Vec<u8>> {
    let idle = COMPRESSORS.lock().pop();
    let mut compressor = idle.map_or_else(|| Compressor::new(ZSTD_LEVEL), Ok)?;
    compressor.include_checksum(true)?;
    let mut frame = compressor.compress(bytes)?;
    frame.shrink_to_fit();
    let mut idle = COMPRESSORS.lock();
    if idle.len() < IDLE {
        idle.push(compressor);
    }
    Ok(frame)
}

pub(crate) fn unpack(frame: &[u8]) -> Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or(0).min(1 << 30);
    zstd::bulk::decompress(frame, size as usize).map_err(|error| Error::Damaged(error.to_string()))
}

pub(crate) fn pack_json(value: &impl Serialize) -> Result<Vec<u8>> {
    pack(&serde_json::to_vec(value)?)
}

pub(crate) fn unpack_json<T: DeserializeOwned>(frame: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(&unpack(frame)?)?)
}
