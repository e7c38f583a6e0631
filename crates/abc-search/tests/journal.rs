//! The journal's file format.

use std::fs;

use abc_search::{FailureKind, Journal, JournalEntry, Measurement};

#[test]
fn entries_are_read_back_under_their_search_key() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("journal");
    let outcomes = [
        Ok(Measurement { fingerprint: u64::MAX, cost: 0.5, std_error: 0.1 }),
        Err(FailureKind::TimedOut),
    ];
    let entries = outcomes.map(|outcome| JournalEntry {
        target_key: "f'; --".into(),
        point: "clone".into(),
        outcome,
        code_size: 7,
    });
    Journal::open(&path).unwrap().append_entries("key", &entries).unwrap();
    let journal = Journal::open(&path).unwrap();
    assert_eq!(journal.read_entries("key").unwrap(), entries);
    assert_eq!(journal.read_entries("other key").unwrap(), []);
}

#[test]
fn a_newer_journal_is_rejected() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("journal");
    Journal::open(&path).unwrap();
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert!(format!("{:#}", Journal::open(&path).err().unwrap()).contains("newer"));
}

#[test]
fn another_file_is_rejected_and_left_unchanged() {
    let directory = tempfile::tempdir().unwrap();
    let (path, contents) = (directory.path().join("journal"), "a file that is not a database");
    fs::write(&path, contents).unwrap();
    assert!(Journal::open(&path).is_err());
    assert_eq!(fs::read_to_string(&path).unwrap(), contents);
}

#[test]
fn failure_kinds_keep_their_stored_names() {
    for (name, kind) in [
        ("did-not-build", FailureKind::BuildFailed),
        ("did-not-launch", FailureKind::LaunchFailed),
        ("crashed", FailureKind::Crashed),
        ("hung", FailureKind::TimedOut),
        ("differed", FailureKind::WrongOutput),
    ] {
        assert_eq!((kind.to_string().as_str(), name.parse()), (name, Ok(kind)));
    }
}
