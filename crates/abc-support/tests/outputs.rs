//! Writing an output preserves what is already at its path, and paths can hold any bytes.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_support::{files, paths};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

fn create_paths<const N: usize>(names: [&str; N]) -> (TempDir, [PathBuf; N]) {
    let directory = tempfile::tempdir().unwrap();
    let paths = names.map(|name| directory.path().join(name));
    (directory, paths)
}

fn read_text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn a_symlink_is_followed_even_if_it_dangles() {
    let (_directory, [first, second, target]) = create_paths(["first", "second", "new/target"]);
    symlink("second", &first).unwrap();
    symlink("new/target", &second).unwrap();
    assert!(files::check_distinct_files([], [&first, &target]).is_err());
    for text in ["created", "updated"] {
        files::write_atomically(&first, text.as_bytes()).unwrap();
        assert!(first.is_symlink() && second.is_symlink());
        assert_eq!(read_text(&target), text);
    }
}

#[test]
fn a_symlink_loop_is_an_error() {
    let (_directory, [link]) = create_paths(["loop"]);
    symlink("loop", &link).unwrap();
    assert!(files::write_atomically(&link, b"new").is_err());
    assert!(link.is_symlink());
}

#[test]
fn a_fifo_receives_the_output() {
    let (_directory, [fifo]) = create_paths(["fifo"]);
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    files::check_replaceable(&fifo, "// abc").unwrap();
    files::check_distinct_files([], [&fifo, &fifo]).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| files::write_atomically(&fifo, b"new").unwrap());
        assert_eq!(read_text(&fifo), "new");
    });
    assert!(fifo.metadata().unwrap().file_type().is_fifo());
}

#[test]
fn a_descriptor_is_written_at_its_offset() {
    let (_directory, [log, link]) = create_paths(["log", "stdout"]);
    let mut file = File::create(&log).unwrap();
    symlink(format!("/dev/fd/{}", file.as_raw_fd()), &link).unwrap();
    file.write_all(b"before ").unwrap();
    files::write_atomically(&link, b"output").unwrap();
    file.write_all(b" after").unwrap();
    assert_eq!(read_text(&log), "before output after");

    let (sender, mut receiver) = UnixStream::pair().unwrap();
    files::write_atomically(format!("/dev/fd/{}", sender.as_raw_fd()).as_ref(), b"new").unwrap();
    let mut received = [0; 3];
    receiver.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"new");
}

#[test]
fn a_file_keeps_its_mode_owner_and_hard_links() {
    let (_directory, [path, link]) = create_paths(["output", "link"]);
    fs::write(&path, "old").unwrap();
    // Only root can change the owner. For other users the file keeps their IDs.
    _ = chown(&path, Some(1234), Some(5678));
    fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
    let get_metadata = || {
        path.metadata().map(|metadata| (metadata.mode(), metadata.uid(), metadata.gid())).unwrap()
    };
    let (expected, mut reader) = (get_metadata(), File::open(&path).unwrap());
    files::write_atomically(&path, b"a longer text").unwrap();
    assert_eq!(get_metadata(), expected);
    assert_eq!(std::io::read_to_string(&mut reader).unwrap(), "old", "the update is atomic");

    fs::hard_link(&path, &link).unwrap();
    assert!(files::check_distinct_files([&link], [&path]).is_err());
    files::write_atomically(&path, b"short").unwrap();
    assert_eq!((read_text(&link).as_str(), get_metadata()), ("short", expected));
}

#[test]
fn a_failed_or_refused_write_changes_nothing() {
    let (directory, [path]) = create_paths(["output"]);
    fs::write(&path, "old").unwrap();
    let write_and_fail = |file: &mut File| {
        file.write_all(b"partial")?;
        anyhow::bail!("encoding failed")
    };
    assert!(files::write_atomically_with(&path, write_and_fail).is_err());
    fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
    let error = files::write_atomically(&path, b"new").unwrap_err();
    assert!(format!("{error:#}").contains("read-only (mode 444)"), "{error:#}");
    assert_eq!(read_text(&path), "old");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn generated_files_do_not_replace_user_files() {
    let (_directory, [data, link, lock]) = create_paths(["data", "link", "data.lock"]);
    fs::write(&lock, "user text").unwrap();
    symlink("data", &link).unwrap();
    let _guard = files::lock_for_update(&data).unwrap();
    assert!(files::lock_for_update(&link).is_err());
    assert_eq!(read_text(&lock), "user text");

    files::check_replaceable(&data, "// abc").unwrap();
    for (text, is_replaceable) in [("", true), ("// abc 1", true), ("user text", false)] {
        fs::write(&data, text).unwrap();
        assert_eq!(files::check_replaceable(&link, "// abc").is_ok(), is_replaceable, "{text:?}");
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct PathFields {
    #[serde(with = "paths")]
    single: PathBuf,
    #[serde(default, with = "paths")]
    optional: Option<PathBuf>,
    #[serde(with = "paths")]
    list: Vec<PathBuf>,
}

#[test]
fn a_utf8_path_is_serialized_as_a_string() {
    assert_eq!(serde_json::to_string(&paths::encode("a/café")).unwrap(), r#""a/café""#);
}

fn generate_argument() -> impl Strategy<Value = OsString> {
    let special = prop::sample::select(b" '\"\\$`\n\t*~#a".to_vec());
    prop::collection::vec(prop_oneof![special, 1..=u8::MAX], 0..8).prop_map(OsString::from_vec)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_path_round_trips_through_json_and_toml(argument in generate_argument(), is_present: bool) {
        let path = PathBuf::from(argument);
        let fields = PathFields { single: path.clone(), optional: is_present.then(|| path.clone()), list: vec![path] };
        prop_assert_eq!(&serde_json::from_str::<PathFields>(&serde_json::to_string(&fields)?)?, &fields);
        prop_assert_eq!(&toml::from_str::<PathFields>(&toml::to_string(&fields)?)?, &fields);
    }

    #[test]
    fn the_shell_parses_a_quoted_argument_unchanged(argument in generate_argument()) {
        let command = paths::quote_command(["printf".into(), "[%s]".into(), argument.clone()]);
        let output = Command::new("sh").args(["-c", &command]).output()?;
        prop_assert_eq!(output.stdout, [b"[", argument.as_encoded_bytes(), b"]"].concat());
    }
}
