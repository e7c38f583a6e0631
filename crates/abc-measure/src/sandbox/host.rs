//! The mounts that all views on this machine share, as bwrap arguments.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use abc_support::process::{CommandError, run_checked};
use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

use super::layer::Layer;
use super::mounts::{KERNEL_DIRECTORIES, MountKind, MountTable, SYSTEM_DIRECTORIES};
use super::storage::{self, rebase_path, remove_tree};
use super::unmapped::{CopyQuota, UnmappedCopier};
use crate::sampler_library;

pub const SUPERVISOR_PATH: &str = "/.abc/supervisor";
/// The mount point of a session's own directory.
pub const SESSION_PATH: &str = "/.abc/session";
const SUPERVISOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/supervisor"));
const CAP_SYS_ADMIN: u32 = 21;
/// bwrap fails if another process deletes a directory after it was selected for an overlay. This is
/// the number of times that a sandbox's setup is attempted, each time with a valid mount plan.
pub const MAX_SETUP_ATTEMPT_COUNT: usize = 4;

const PURPOSE: &str = "abc runs your commands in a sandbox, so that they cannot change your files";
const INSTALL_ADVICE: &str = "Install bubblewrap 0.11 or later (`sudo apt-get install bubblewrap`)";
const NAMESPACE_ADVICE: &str = "Allow user namespaces. In Docker, pass `--security-opt \
    seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`. On \
    Ubuntu, give bwrap an AppArmor profile with `userns,`. Elsewhere, set the sysctl \
    user.max_user_namespaces above 0";

pub struct Mount {
    pub target: PathBuf,
    pub kind: MountKind,
    /// The directory directly above the host's in the overlay, with abc's copies of host files.
    /// `None` if all storage directories are under `target`.
    base: Option<PathBuf>,
}

/// This machine's mount plan and storage directories.
pub struct Host {
    pub mounts: Vec<Mount>,
    /// The host's listening Unix sockets, which cannot be reached through an overlay.
    pub sockets: BTreeSet<PathBuf>,
    /// The parent of overlayfs upper directories.
    pub storage: &'static Path,
    /// The parent of small upper directories: on a tmpfs, if one has enough free space.
    pub fast_storage: &'static Path,
    needs_user_namespace: bool,
    /// For each layer in use, one export for each mount.
    exports: Mutex<HashMap<Layer, Vec<Export>>>,
}

/// The part of a [`Layer`] under one mount, converted to overlayfs lower directories.
#[derive(Default)]
struct Export {
    directory: Option<PathBuf>,
    lowers: Vec<PathBuf>,
}

impl Host {
    /// Plans the mounts on the first call, and again when a new mount point or a deleted directory
    /// invalidates an overlay.
    pub fn get_current() -> Result<Arc<Host>> {
        static CURRENT: Mutex<Option<Arc<Host>>> = Mutex::new(None);

        let (mut current, table) =
            (CURRENT.lock().expect("the lock is not poisoned"), MountTable::read()?);
        match &*current {
            Some(host) if host.is_plan_valid(&table) => Ok(host.clone()),
            _ => {
                let host = Host::create_checked(&table).context(PURPOSE)?;
                Ok(current.insert(Arc::new(host)).clone())
            }
        }
    }

    fn is_plan_valid(&self, table: &MountTable) -> bool {
        self.mounts.iter().all(|mount| match mount.kind {
            MountKind::Overlay => {
                mount.target.is_dir() && table.list_submounts(&mount.target).next().is_none()
            }
            MountKind::ReadOnly | MountKind::Split => true,
        })
    }

    /// Plans the mounts and checks them. It plans again if a directory is deleted in between.
    fn create_checked(table: &MountTable) -> Result<Host> {
        let mut attempt_count = 1;
        loop {
            let mut host = Host::create(table)?;
            let result = host.check_mounts();
            if result.is_ok()
                || attempt_count == MAX_SETUP_ATTEMPT_COUNT
                || host.is_plan_valid(table)
            {
                return result.map(|()| host);
            }
            attempt_count += 1;
        }
    }

    fn create(table: &MountTable) -> Result<Host> {
        let working_directory = std::env::current_dir()?;
        let runtime_directory = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let user_directories: Vec<_> = [working_directory.clone(), std::env::temp_dir()]
            .into_iter()
            .chain(std::env::home_dir())
            .chain(runtime_directory)
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        let storages = storage::get_directories(table);
        let storage = storages.first().context(
            "no temporary directory can hold an overlay; set TMPDIR to a writable directory on a \
             local file system",
        )?;
        let mut host = Host {
            mounts: Vec::new(),
            sockets: list_sockets()?,
            storage,
            fast_storage: storages
                .iter()
                .find(|path| storage::is_large_tmpfs(path))
                .unwrap_or(storage),
            needs_user_namespace: !has_capability(CAP_SYS_ADMIN)?,
            exports: Mutex::default(),
        };
        let (mut quota, mut large_files) = (CopyQuota::default(), Vec::new());
        for (target, kind) in table.plan_mounts(&user_directories) {
            let storage = storages.iter().find(|storage| match kind {
                MountKind::ReadOnly => false,
                MountKind::Overlay => !storage.starts_with(&target),
                MountKind::Split => true,
            });
            let base = storage.map(tempfile::tempdir_in).transpose()?.map(|base| base.keep());
            if let Some(base) = base.as_ref().filter(|_| kind == MountKind::Split) {
                large_files.extend(copy_entries(&target, base, &mut quota)?);
            }
            host.mounts.push(Mount { target, kind, base });
        }
        let read_only = |target| Mount { target, kind: MountKind::ReadOnly, base: None };
        host.mounts.extend(large_files.into_iter().map(read_only));
        if host.needs_user_namespace {
            host.copy_unmapped_files(&working_directory, &user_directories, &mut quota);
        }
        host.install_programs()?;
        Ok(host)
    }

    /// Copies the files that would otherwise be unwritable in a user namespace.
    fn copy_unmapped_files(
        &self,
        working_directory: &Path,
        user_directories: &[PathBuf],
        quota: &mut CopyQuota,
    ) {
        for Mount { target, kind, base } in &self.mounts {
            let (MountKind::Overlay, Some(base)) = (kind, base) else { continue };
            let mut copier = UnmappedCopier { target, base, quota };
            for directory in user_directories.iter().filter(|path| path.starts_with(target)) {
                copier.copy_directory(directory);
            }
            if working_directory.starts_with(target) {
                copier.copy_tree(working_directory);
            } else if target.starts_with(working_directory) {
                copier.copy_tree(target);
            }
            if !SYSTEM_DIRECTORIES.iter().any(|system| target.starts_with(system)) {
                copier.copy_top_directories();
            }
        }
    }

    fn install_programs(&self) -> Result<()> {
        let root = self.mounts[0].base.as_ref().expect("the root directory is split");
        let get_path = |path| rebase_path(Path::new(path), Path::new("/"), root);
        for directory in KERNEL_DIRECTORIES.into_iter().chain([SESSION_PATH]) {
            fs::create_dir_all(get_path(directory))?;
        }
        let sampler = (sampler_library::SANDBOX_PATH, sampler_library::BYTES);
        for (path, bytes) in [(SUPERVISOR_PATH, SUPERVISOR), sampler] {
            fs::write(get_path(path), bytes)?;
            fs::set_permissions(get_path(path), Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    /// Starts an empty sandbox. If that fails, each directory that overlayfs does not support, such
    /// as one on FAT, is made read-only.
    fn check_mounts(&mut self) -> Result<()> {
        if run_true(self.create_command(&[], None)?).is_ok() {
            return Ok(());
        }
        run_true(self.create_probe(&[])).map_err(|error| add_advice(error, NAMESPACE_ADVICE))?;
        for index in 0..self.mounts.len() {
            if self.is_unsupported_overlay(&self.mounts[index]) {
                let mount = &mut self.mounts[index];
                (mount.kind, mount.base) = (MountKind::ReadOnly, None);
            }
        }
        run_true(self.create_command(&[], None)?).map_err(|error| {
            add_advice(error, &format!("{INSTALL_ADVICE}, on Linux 5.13 or later"))
        })
    }

    fn is_unsupported_overlay(&self, Mount { target, kind, base }: &Mount) -> bool {
        let arguments: Vec<_> = std::iter::once(target)
            .chain(base)
            .flat_map(|lower| ["--overlay-src".as_ref(), lower.as_os_str()])
            .chain(["--tmp-overlay".as_ref(), target.as_os_str()])
            .collect();
        *kind == MountKind::Overlay && run_true(self.create_probe(&arguments)).is_err()
    }

    /// A bwrap command with a read-only root and the additional `arguments`.
    fn create_probe(&self, arguments: &[&OsStr]) -> Command {
        let mut bwrap = self.create_bwrap();
        bwrap.args(["--ro-bind", "/", "/", "--proc", "/proc"]).args(arguments);
        bwrap
    }

    fn create_bwrap(&self) -> Command {
        let mut bwrap = Command::new("bwrap");
        bwrap.args(self.needs_user_namespace.then_some("--unshare-user"));
        bwrap.args(["--unshare-pid", "--as-pid-1", "--die-with-parent"]);
        bwrap
    }

    /// A bwrap command with the mounts of a view. Writes to the mount at index N go to
    /// `upper_directory/N`, or to a tmpfs if `upper_directory` is `None`.
    pub fn create_command(
        &self,
        layers: &[Layer],
        upper_directory: Option<&Path>,
    ) -> Result<Command> {
        let mut exports = self.exports.lock().expect("the lock is not poisoned");
        for (_, removed) in exports.extract_if(|layer, _| !layer.exists()) {
            removed.iter().flat_map(|export| &export.directory).for_each(|path| remove_tree(path));
        }
        for layer in layers {
            if !exports.contains_key(layer) {
                let export = self.export_layer(layer).context("cannot copy a sandbox's files")?;
                exports.insert(layer.clone(), export);
            }
        }
        let mut bwrap = self.create_bwrap();
        for (index, Mount { target, kind, base }) in self.mounts.iter().enumerate() {
            if *kind == MountKind::ReadOnly {
                bwrap.arg("--ro-bind-try").args([target, target]);
                continue;
            }
            let lowers = (*kind == MountKind::Overlay).then_some(target).into_iter().chain(base);
            for lower in lowers.chain(layers.iter().flat_map(|layer| &exports[layer][index].lowers))
            {
                bwrap.arg("--overlay-src").arg(lower);
            }
            if let Some(upper_directory) = upper_directory {
                let directories = [index.to_string(), format!("{index}.work")];
                let directories = directories.map(|name| upper_directory.join(name));
                directories.iter().try_for_each(fs::create_dir)?;
                bwrap.arg("--overlay").args(directories).arg(target);
            } else {
                bwrap.arg("--tmp-overlay").arg(target);
            }
            if index == 0 {
                bwrap.args(["--proc", "/proc", "--ro-bind-try", "/sys", "/sys"]);
                bwrap.args(["--dev-bind", "/dev", "/dev"]);
            }
        }
        Ok(bwrap)
    }

    fn export_layer(&self, layer: &Layer) -> Result<Vec<Export>> {
        let targets: BTreeSet<&Path> = self.mounts.iter().map(|mount| &*mount.target).collect();
        let export_mount = |Mount { target, kind, base }: &Mount| {
            if *kind == MountKind::ReadOnly || !layer.get_path(target).is_dir() {
                return Ok(Export::default());
            }
            let base = base.as_ref().with_context(|| {
                format!("set TMPDIR to a local directory outside {}", target.display())
            })?;
            let directory = tempfile::tempdir_in(base.with_file_name(""))?.keep();
            let lowers = layer.export_lowers(target, |path| targets.contains(path), &directory)?;
            Ok(Export { directory: Some(directory), lowers })
        };
        self.mounts.iter().map(export_mount).collect()
    }
}

/// A directory on a local disk. If this process is killed, the next run of abc deletes it.
pub fn create_temporary_directory() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(Host::get_current()?.storage)?)
}

/// Runs `true` in the sandbox that `bwrap` creates.
fn run_true(mut bwrap: Command) -> Result<(), CommandError> {
    run_checked(bwrap.args(["--", "true"])).map(drop)
}

/// `advice` applies if bwrap is installed.
fn add_advice(error: CommandError, advice: &str) -> anyhow::Error {
    match error {
        CommandError::Spawn { source, .. } => {
            anyhow!("cannot run bwrap: {source}. {INSTALL_ADVICE}")
        }
        CommandError::Failed { stderr, .. } => {
            anyhow!("{}. {advice}", stderr.trim_end_matches('.'))
        }
    }
}

/// Fills the base layer of a split directory. Returns the files that have to be mounted instead.
fn copy_entries(directory: &Path, base: &Path, quota: &mut CopyQuota) -> Result<Vec<PathBuf>> {
    let mut uncopied = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let copy = base.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            fs::create_dir(copy)?;
        } else if let Ok(metadata) = entry.metadata()
            && !quota.try_copy(&entry.path(), &metadata, &copy)
        {
            File::create(copy)?;
            uncopied.push(entry.path());
        }
    }
    Ok(uncopied)
}

fn list_sockets() -> Result<BTreeSet<PathBuf>> {
    let table = fs::read("/proc/net/unix").context("cannot read /proc/net/unix")?;
    let parse_line = |line: &[u8]| {
        // The path follows seven fields.
        let skip_field = |rest: &'_ [u8], _| -> Option<usize> {
            let padding = rest.len() - rest.trim_ascii_start().len();
            Some(padding + rest[padding..].iter().position(|&byte| byte == b' ')? + 1)
        };
        let start =
            (0..7).try_fold(0, |start, index| Some(start + skip_field(&line[start..], index)?))?;
        let path = Path::new(OsStr::from_bytes(&line[start..])).canonicalize().ok()?;
        path.metadata().ok()?.file_type().is_socket().then_some(path)
    };
    Ok(table.split(|&byte| byte == b'\n').skip(1).filter_map(parse_line).collect())
}

fn has_capability(capability: u32) -> Result<bool> {
    let status = fs::read("/proc/self/status").context("cannot read /proc/self/status")?;
    let status = String::from_utf8_lossy(&status);
    let mask = status.lines().find_map(|line| line.strip_prefix("CapEff:")).unwrap_or("0");
    Ok(u64::from_str_radix(mask.trim(), 16)? >> capability & 1 == 1)
}
