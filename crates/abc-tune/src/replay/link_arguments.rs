//! Turns a recorded link into the compiler driver's arguments for linking with lld.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use abc_driver::build_recorder::{LinkArgument, get_stored_path};
use abc_driver::pgo_lto::LLD_FLAGS;

use super::objects::ObjectOverrides;
use crate::record::recorded_build::{RecordedBuild, UnitId};

/// Stripping would remove the symbols that samples are attributed to. lld needs no groups, and
/// rejects `--start-lib` inside one.
const OMITTED_LINKER_FLAGS: [&str; 8] =
    ["-s", "--strip-all", "-x", "--discard-all", "--start-group", "--end-group", "-(", "-)"];

/// Returns the arguments, except `-o`, that link the target from `objects`.
pub fn build_link_arguments(
    recorded: &RecordedBuild,
    target_index: usize,
    objects: &ObjectOverrides,
) -> Vec<OsString> {
    let step_index = recorded.targets[target_index].step_index;
    let (store, link) = objects.cargo_links.get_link(recorded, target_index);
    let find_member = |digest: &String| match recorded.find_unit_by_object_digest(digest) {
        Some(unit) => objects.find_object(recorded, unit),
        None => Some(get_stored_path(store, digest)),
    };
    let exists = |path: &Path| recorded.view.resolve_path(path).is_some();

    let added_objects = objects.added.get(&target_index).into_iter().flatten();
    let mut arguments: Vec<OsString> = added_objects.map(OsString::from).collect();
    let mut is_in_whole_archive = false;
    for argument in &link.arguments {
        match argument {
            LinkArgument::Flag(flag) if OMITTED_LINKER_FLAGS.iter().any(|name| flag == *name) => {
                arguments.pop_if(|previous| previous == "-Xlinker");
            }
            LinkArgument::Flag(flag) => {
                if flag.as_bytes().ends_with(b"-whole-archive") {
                    is_in_whole_archive = !flag.as_bytes().ends_with(b"no-whole-archive");
                }
                arguments.push(flag.clone());
            }
            &LinkArgument::Unit(unit_index) => {
                let object = objects.find_object(recorded, UnitId { step_index, unit_index });
                arguments.extend(object.map(OsString::from));
            }
            LinkArgument::Objects { member_digests, is_archive, .. } => {
                arguments.pop_if(|previous| previous == "-Xlinker");
                // `--start-lib` gives separate objects the semantics of an archive's members.
                let is_lazy = *is_archive && !is_in_whole_archive;
                arguments.extend(is_lazy.then(|| "-Wl,--start-lib".into()));
                arguments.extend(member_digests.iter().filter_map(find_member).map(OsString::from));
                arguments.extend(is_lazy.then(|| "-Wl,--end-lib".into()));
            }
            LinkArgument::OtherFile { argument, path, digest } => {
                // The build may have deleted the file, or the directory that its path is relative to.
                arguments.push(if exists(path) && exists(&recorded.steps[step_index].directory) {
                    argument.clone()
                } else {
                    replace_path(argument, &get_stored_path(store, digest))
                });
            }
        }
    }
    arguments.extend(LLD_FLAGS.into_iter().chain(["-Qunused-arguments", "-w"]).map(OsString::from));
    arguments.extend(objects.link_flags.iter().cloned());
    arguments
}

/// Replaces the path in an argument of the form `PATH` or `OPTION=PATH`.
fn replace_path(argument: &OsStr, path: &Path) -> OsString {
    let bytes = argument.as_bytes();
    let option_length = bytes.iter().rposition(|&byte| byte == b'=').map_or(0, |index| index + 1);
    OsString::from_vec([&bytes[..option_length], path.as_os_str().as_bytes()].concat())
}
