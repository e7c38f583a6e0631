//! Downloads a tarball of a Debian source package, verifies its checksum, and prints its path.

use abc_corpus::{TarballSpec, fetch_tarball};
use abc_support::files::get_default_cache_directory;
use anyhow::{Result, anyhow};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [source_package, file_name, sha256] =
        arguments.try_into().map_err(|_| anyhow!("usage: fetch PACKAGE FILE SHA256"))?;
    let (destination, member_patterns) = (".".into(), Vec::new());
    let spec = TarballSpec { source_package, file_name, sha256, destination, member_patterns };
    let path = fetch_tarball(&spec, &get_default_cache_directory()?.join("downloads"))?;
    println!("{}", path.display());
    Ok(())
}
