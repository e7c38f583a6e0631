//! A separate test binary, since the emulator replaces CUDA's libraries for the whole process.

mod support;

use std::process::Command;

use abc_device::Api;

#[test]
fn random_settings_match_the_reference_on_emulated_cuda() {
    let directory = tempfile::tempdir().unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../abc/tests/inputs/cuda_emulator.sh");
    assert!(Command::new(script).arg(directory.path()).status().unwrap().success());
    // SAFETY: the libraries have no initialisers with side effects. Later loads by name find these.
    let _libraries = ["libcuda.so", "libnvrtc.so"]
        .map(|name| unsafe { libloading::Library::new(directory.path().join(name)) }.unwrap());
    let device = Api::Cuda.list_devices().unwrap().remove(0);
    assert_eq!(device.name, "emulator");
    support::verify_random_kernels(20, &device);
}
