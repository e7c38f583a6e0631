//! An SQLite log of trials, written as they complete, so that an interrupted search can resume.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use crate::measurement::{Measurement, TrialOutcome};

const FORMAT_VERSION: u32 = 1;
/// SQLite's `application_id` for a journal: "abcj" in ASCII.
const APPLICATION_ID: u32 = 0x6162_636a;

/// The columns `subject`, `identity`, `error` and `size` hold the fields `target_key`,
/// `fingerprint`, `std_error` and `code_size`.
const SCHEMA: &str = "
    CREATE TABLE notes (search TEXT, name TEXT, value BLOB, PRIMARY KEY (search, name));
    CREATE TABLE trials (search TEXT, subject TEXT, point TEXT, failure TEXT, identity INTEGER, cost REAL, error REAL, size INTEGER);
    CREATE INDEX trials_by_search ON trials (search);";

/// One trial.
#[derive(Clone, Debug, PartialEq)]
pub struct JournalEntry {
    /// Identifies the function or kernel that is being tuned.
    pub target_key: String,
    pub point: String,
    pub outcome: TrialOutcome,
    /// In bytes.
    pub code_size: u32,
}

/// The trials and notes of any number of searches. A note is a named blob of metadata. A search's
/// key must change with everything that would invalidate its measurements.
pub struct Journal(Mutex<Connection>);

impl Journal {
    pub fn in_memory() -> Result<Journal> {
        Journal::open(Path::new(":memory:"))
    }

    /// Creates the file if it does not exist.
    pub fn open(path: &Path) -> Result<Journal> {
        Journal::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)
    }

    pub fn open_existing(path: &Path) -> Result<Journal> {
        Journal::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Journal> {
        let connection = open_database(path, flags)
            .with_context(|| format!("cannot use the journal {}", path.display()))?;
        Ok(Journal(connection.into()))
    }

    fn lock_connection(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().expect("the journal's lock is not poisoned")
    }

    /// The keys of the searches that have trials, sorted.
    pub fn list_search_keys(&self) -> Result<Vec<String>> {
        let connection = self.lock_connection();
        let mut query = connection.prepare("SELECT DISTINCT search FROM trials ORDER BY search")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn read_note(&self, search_key: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let query = "SELECT value FROM notes WHERE search = ? AND name = ?";
        let value = self.lock_connection().query_row(query, [search_key, name], |row| row.get(0));
        Ok(value.optional()?)
    }

    /// Whether any search has a note with this value.
    pub fn has_note_value(&self, value: &[u8]) -> Result<bool> {
        Ok(self
            .lock_connection()
            .prepare("SELECT 1 FROM notes WHERE value = ?")?
            .exists([value])?)
    }

    pub fn write_note(&self, search_key: &str, name: &str, value: &[u8]) -> Result<()> {
        self.lock_connection()
            .execute("REPLACE INTO notes VALUES (?, ?, ?)", params![search_key, name, value])?;
        Ok(())
    }

    /// Appends `entries` in one transaction.
    pub fn append_entries(&self, search_key: &str, entries: &[JournalEntry]) -> Result<()> {
        let connection = self.lock_connection();
        let transaction = connection.unchecked_transaction()?;
        let mut insert =
            connection.prepare_cached("INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
        for JournalEntry { target_key, point, outcome, code_size } in entries {
            let measurement = outcome.ok();
            insert.execute(params![
                search_key,
                target_key,
                point,
                outcome.err().map(|failure| failure.to_string()),
                measurement.map(|measurement| measurement.fingerprint as i64),
                measurement.map(|measurement| measurement.cost),
                measurement.map(|measurement| measurement.std_error),
                code_size
            ])?;
        }
        Ok(transaction.commit()?)
    }

    /// The entries of one search, oldest first.
    pub fn read_entries(&self, search_key: &str) -> Result<Vec<JournalEntry>> {
        let connection = self.lock_connection();
        let mut query = connection.prepare(
            "SELECT subject, point, failure, identity, cost, error, size FROM trials \
             WHERE search = ? ORDER BY rowid",
        )?;
        let entries = query.query_and_then([search_key], |row| {
            let outcome = match row.get::<_, Option<String>>(2)? {
                Some(failure) => Err(failure.parse()?),
                None => Ok(Measurement {
                    fingerprint: row.get::<_, i64>(3)? as u64,
                    cost: row.get(4)?,
                    std_error: row.get(5)?,
                }),
            };
            let (target_key, point, code_size) = (row.get(0)?, row.get(1)?, row.get(6)?);
            Ok(JournalEntry { target_key, point, outcome, code_size })
        });
        entries?.collect()
    }
}

/// Creates the schema in a new database, and checks the format of an existing one.
fn open_database(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    let read_pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    if read_pragma("schema_version")? == 0 && flags.contains(OpenFlags::SQLITE_OPEN_CREATE) {
        connection.execute_batch(&format!(
            "BEGIN; {SCHEMA} PRAGMA application_id = {APPLICATION_ID}; \
             PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
        ))?;
    }
    ensure!(read_pragma("application_id")? == APPLICATION_ID, "the file is not an abc journal");
    abc_support::files::check_version(read_pragma("user_version")?, FORMAT_VERSION)?;
    Ok(connection)
}
