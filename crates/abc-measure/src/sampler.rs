//! Preloads `abc-sampler` into a command, and attributes its samples to functions.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::command_spec::CommandSpec;
use crate::elf::SymbolTable;
use crate::profile::{Profile, SamplingClock};
use crate::sandbox::View;
use crate::{layout, sampler_library};

pub(crate) struct Sampler {
    /// Each sampled process writes its files here.
    directory: TempDir,
    view: Option<View>,
}

impl Sampler {
    pub fn attach(command: &mut CommandSpec, clock: SamplingClock) -> Result<Sampler> {
        let directory = TempDir::new()?;
        command.view = command.view.take().map(|view| view.with_shared_directory(directory.path()));
        let library_path = match command.view {
            Some(_) => sampler_library::SANDBOX_PATH.into(),
            None => sampler_library::get_host_path()?,
        };
        let mut preload_list = OsString::from(library_path + ":");
        preload_list.extend(std::env::var_os("LD_PRELOAD"));
        let mut set_variable =
            |name: &str, value: OsString| command.environment.push((name.into(), Some(value)));
        set_variable("LD_PRELOAD", preload_list);
        set_variable(layout::DIRECTORY_VARIABLE, directory.path().into());
        if clock == SamplingClock::Cpu {
            set_variable(layout::CPU_CLOCK_VARIABLE, "1".into());
        }
        Ok(Sampler { directory, view: command.view.clone() })
    }

    pub fn collect_profile(self) -> Result<Profile> {
        let mut profile = Profile::default();
        let mut addresses_by_object: HashMap<PathBuf, Vec<u64>> = HashMap::new();
        for entry in fs::read_dir(&self.directory)? {
            let path = entry?.path();
            profile.has_started_threads |= path.ends_with(layout::THREAD_MARKER_FILE);
            if path.extension() != Some(layout::SAMPLES_EXTENSION.as_ref()) {
                continue;
            }
            let objects = read_object_paths(&path.with_extension(layout::OBJECTS_EXTENSION))?;
            for sample in read_samples(&path)? {
                profile.total_sample_count += 1;
                if let Some((object, address)) = decode_sample(sample, &objects) {
                    addresses_by_object.entry(object.clone()).or_default().push(address);
                }
            }
            profile.loaded_objects.extend(objects);
        }
        for (object, addresses) in addresses_by_object {
            // A workload may delete a program after running it.
            let Some(table) = self.read_symbol_table(&object) else { continue };
            for symbol in addresses.into_iter().filter_map(|address| table.find_symbol(address)) {
                *profile.samples.entry(symbol.clone()).or_default() += 1;
            }
        }
        Ok(profile)
    }

    fn read_symbol_table(&self, object: &Path) -> Option<SymbolTable> {
        match &self.view {
            Some(view) => SymbolTable::read(&view.resolve_path(object)?).ok(),
            None => SymbolTable::read(object).ok(),
        }
    }
}

/// The object and the address in it. A zero sample is a slot that was reserved but not written.
fn decode_sample(sample: u64, objects: &[PathBuf]) -> Option<(&PathBuf, u64)> {
    let object = objects.get((sample >> layout::OBJECT_SHIFT) as usize)?;
    (sample != layout::UNATTRIBUTED_SAMPLE && sample != 0)
        .then_some((object, sample % (1 << layout::OBJECT_SHIFT)))
}

fn read_object_paths(path: &Path) -> Result<Vec<PathBuf>> {
    let bytes = fs::read(path)?;
    Ok(bytes.split(|&byte| byte == 0).map(|entry| OsStr::from_bytes(entry).into()).collect())
}

fn read_samples(path: &Path) -> Result<Vec<u64>> {
    let file = File::open(path)?;
    let read_words = |word_count: u64| -> Result<Vec<u64>> {
        let mut bytes = Vec::new();
        (&file).take(word_count.saturating_mul(8)).read_to_end(&mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect())
    };
    let sample_count = read_words(1)?.first().copied().unwrap_or(0);
    read_words(sample_count)
}
