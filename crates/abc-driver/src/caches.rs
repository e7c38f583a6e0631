//! Keeps the keys of ccache, sccache and the linker's ThinLTO cache correct.
//!
//! None of them hashes abc's plan, model or plugin, so abc adds a digest of those to an input that
//! the cache does hash:
//!
//! | cache | the digest is in |
//! |---|---|
//! | ccache or sccache that runs abc | the preprocessor's output |
//! | ccache that abc runs | an `-mllvm` option without effect |
//! | the linker's ThinLTO cache | a key that `abc-lto-hook` adds |

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

use abc_plan::{Plan, env_vars};
use abc_policy::{CompileSettings, Model};
use abc_support::paths;
use anyhow::{Result, bail};

use crate::Compiler;
use crate::command_line::CommandLine;
use crate::digest::{compute_digest, compute_json_digest};
use crate::embedded::PLUGIN;

/// A string option of a pass that never runs, so its value has no effect.
const INERT_OPTION: &str = "-attributor-depgraph-dot-filename-prefix=";
/// The number of wrapper scripts that may run between a cache and abc.
const MAX_INTERMEDIATE_PROCESS_COUNT: usize = 2;

/// A digest of everything that affects abc's code for `sources`, or for any source if it is `None`.
fn compute_settings_digest(
    settings: &CompileSettings,
    sources: Option<&[PathBuf]>,
) -> Result<String> {
    let restrict_plan = |plan: &Plan| {
        sources.map_or_else(|| plan.clone(), |sources| plan.restrict_to_sources(sources))
    };
    let mut plan = settings.plan.as_ref().map(restrict_plan);
    // The profile's contents replace its path, so that checkouts in other directories share objects.
    let profile = plan.as_mut().and_then(|plan| plan.pgo_lto.as_mut()?.profile.take());
    let profile = profile.map(fs::read).transpose()?;
    let model = settings.model.as_ref().map(Model::to_bytes).transpose()?;
    let file_digests =
        [Some(PLUGIN), profile.as_deref(), model.as_deref()].map(|file| file.map(compute_digest));
    compute_json_digest(&(file_digests, plan, format!("{:?}", settings.disabled)))
}

/// If reports are requested, the key is unique, so that every module is a cache miss.
pub fn compute_lto_cache_key(settings: &CompileSettings) -> Result<String> {
    if env_vars::are_reports_requested() {
        return Ok(format!("{:?}", SystemTime::now()));
    }
    compute_settings_digest(settings, None)
}

/// Ignores the ` (deleted)` that `/proc` appends if the executable was replaced while it ran.
fn has_file_name(executable: &Path, expected: &str) -> bool {
    executable.file_name().and_then(|name| name.to_str()?.split(' ').next()) == Some(expected)
}

/// The executable and process id of the cache that runs this process, directly or through scripts.
fn find_ancestor_cache() -> Option<(PathBuf, u32)> {
    let read_parent_pid = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let ancestors = std::iter::successors(Some(parent_id()), read_parent_pid)
        .take(MAX_INTERMEDIATE_PROCESS_COUNT + 1);
    let mut executables =
        ancestors.filter_map(|pid| Some((fs::read_link(format!("/proc/{pid}/exe")).ok()?, pid)));
    executables.find(|(file, _)| has_file_name(file, "ccache") || has_file_name(file, "sccache"))
}

/// Changes if the `PATH` selects another compiler, or the compiler is upgraded.
fn compute_compiler_digest(compiler: &Compiler) -> Result<String> {
    let installation = compiler.find_installation()?;
    let libraries = [env_vars::LLVM_SONAME, "libclang-cpp.so.22.1"]
        .map(|file_name| installation.find_library(file_name));
    let files = [compiler.find_executable(), Some(installation.prefix.join("bin/clang-22"))];
    let read_metadata = |path: PathBuf| {
        let metadata = fs::metadata(&path).ok()?;
        Some((paths::encode(path), metadata.len(), metadata.mtime()))
    };
    let files: Vec<_> = files.into_iter().chain(libraries).flatten().map(read_metadata).collect();
    compute_json_digest(&files)
}

/// The flags that add the settings digest to ccache's key. Empty unless `compiler` is a symlink to
/// ccache, as those in `/usr/lib/ccache` are.
pub fn compute_ccache_key_flags(
    compiler: &Compiler,
    command_line: &CommandLine,
    settings: &CompileSettings,
) -> Result<Vec<OsString>> {
    if !compiler.find_executable().is_some_and(|file| has_file_name(&file, "ccache")) {
        return Ok(Vec::new());
    }
    let digest = compute_settings_digest(settings, command_line.original_sources().as_deref())?;
    Ok(vec!["-mllvm".into(), format!("{INERT_OPTION}{digest}").into()])
}

/// Handles a cache that runs abc. If the command is the cache's preprocessor call, this runs it,
/// appends the digests to its output and returns its status. It fails for an optimising compile that
/// ccache started without such a call. Otherwise it returns `None`.
pub fn preprocess_for_ancestor_cache(
    compiler: &Compiler,
    arguments: &[OsString],
    command_line: &CommandLine,
) -> Result<Option<ExitStatus>> {
    let is_preprocessing = command_line.has_flag("-E");
    let cache = (is_preprocessing || command_line.optimizes()).then(find_ancestor_cache).flatten();
    let Some((cache, pid)) = cache else { return Ok(None) };
    if !is_preprocessing {
        if has_file_name(&cache, "ccache") {
            check_ccache_configuration(&cache, command_line)?;
        }
        return Ok(None);
    }
    // If the user asked for `-E`, the cache only forwards the command, and the output is the user's.
    if read_command_line(pid)?.has_flag("-E") {
        return Ok(None);
    }
    let status = compiler.create_command().args(arguments).status();
    let status = status.map_err(|error| compiler.describe_spawn_error(error))?;
    if status.success() {
        append_digests(compiler, command_line)?;
    }
    Ok(Some(status))
}

fn read_command_line(pid: u32) -> Result<CommandLine> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline"))?;
    let arguments =
        bytes.split(|&byte| byte == 0).map(|argument| OsStr::from_bytes(argument).to_owned());
    Ok(CommandLine::parse(&arguments.collect::<Vec<_>>()))
}

/// Appends a comment with the digests to the preprocessor's output.
fn append_digests(compiler: &Compiler, command_line: &CommandLine) -> Result<()> {
    let settings_digest = match command_line.optimizes() {
        true => compute_settings_digest(
            &CompileSettings::from_environment()?,
            command_line.original_sources().as_deref(),
        )?,
        false => String::new(),
    };
    // The cache hashes abc's executable as the compiler, and does not see the real one.
    let compiler_digest = compute_compiler_digest(compiler)?;
    // A line marker for an unreadable header disables direct mode, which would skip the preprocessor.
    let trailer = format!("\n# 1 \"/proc/abc.h\"\n// abc {settings_digest} {compiler_digest}\n");
    match command_line.output.as_ref().filter(|&path| path != "-") {
        Some(path) => File::options().append(true).open(path)?.write_all(trailer.as_bytes())?,
        None => io::stdout().write_all(trailer.as_bytes())?,
    }
    Ok(())
}

fn check_ccache_configuration(ccache: &Path, command_line: &CommandLine) -> Result<()> {
    let output = Command::new(ccache).arg("-p").output()?;
    if let Some(reason) =
        find_ccache_bypass_reason(&String::from_utf8_lossy(&output.stdout), command_line)
    {
        bail!(
            "ccache would not detect a change of plan or model {reason}. Alternatively, let abc \
             run ccache: remove ccache from the compiler command, and put /usr/lib/ccache first \
             on your PATH"
        );
    }
    Ok(())
}

/// Why ccache would skip abc's preprocessor call, and how to fix that. `configuration` is the output
/// of `ccache -p`.
fn find_ccache_bypass_reason(
    configuration: &str,
    command_line: &CommandLine,
) -> Option<&'static str> {
    let has_setting = |name: &str, substring: &str| {
        let mut values =
            configuration.lines().filter_map(|line| line.split_once(&format!(") {name} = ")));
        values.any(|(_, value)| value.contains(substring))
    };
    let is_preprocessed = |source: &OsString| {
        Path::new(source).extension().is_some_and(|extension| extension == "i" || extension == "ii")
    };
    if command_line.writes_dependencies && has_setting("depend_mode", "true") {
        Some("in its depend mode. Set CCACHE_NODEPEND=1")
    } else if has_setting("prefix_command", "abc") && !has_setting("prefix_command_cpp", "abc") {
        Some("with abc only in CCACHE_PREFIX. Set CCACHE_PREFIX_CPP=abc too")
    } else if command_line.sources().any(is_preprocessed) && !has_setting("run_second_cpp", "false")
    {
        Some("for a source that is already preprocessed. Set CCACHE_DISABLE=1 for it")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ccache_mode_that_skips_the_preprocessor_names_a_variable_to_set() {
        let prefix = "(environment) prefix_command = abc";
        let both_prefixes = format!("{prefix}\n(environment) prefix_command_cpp = abc");
        for (configuration, arguments, expected) in [
            ("(default) depend_mode = false", "-MD a.c", None),
            ("(ccache.conf) depend_mode = true", "a.c", None),
            ("(ccache.conf) depend_mode = true", "-MD a.c", Some("CCACHE_NODEPEND")),
            (prefix, "a.c", Some("CCACHE_PREFIX_CPP")),
            (&both_prefixes, "a.c", None),
            ("(default) run_second_cpp = true", "a.i", Some("CCACHE_DISABLE")),
        ] {
            let reason =
                find_ccache_bypass_reason(configuration, &CommandLine::parse_str(arguments));
            let variable = reason.and_then(|reason| reason.split_once("Set ")?.1.split('=').next());
            assert_eq!(variable, expected, "{configuration}: {arguments}");
        }
    }
}
