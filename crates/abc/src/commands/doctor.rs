use abc_diagnostics::doctor::{self, DoctorCheck};
use anyhow::Result;

use super::options::FormatArgs;

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 if `abc cc` works, even if optional tools are missing.\n\nExample:\n  abc doctor"
)]
pub struct Doctor {
    #[command(flatten)]
    format: FormatArgs,
}

impl Doctor {
    pub fn run(self) -> Result<u8> {
        let checks: Vec<_> = doctor::run_checks().into_iter().chain(check_accelerators()).collect();
        self.format.print(&checks, || {
            checks.iter().map(DoctorCheck::to_string).collect::<Vec<_>>().join("\n")
        })?;
        Ok(checks.iter().any(|check| check.required && !check.passed).into())
    }
}

#[cfg(feature = "full")]
fn check_accelerators() -> Vec<DoctorCheck> {
    use abc_device::{Api, nvrtc};

    let describe_device = |api: Api| api.list_devices().map(|devices| devices[0].to_string());
    let mut checks = Vec::from(
        Api::ALL.map(|api| DoctorCheck::new(&api.to_string(), false, describe_device(api))),
    );
    checks.push(DoctorCheck::new("nvrtc", false, nvrtc::get_version()));
    checks.push(DoctorCheck::new("mlir", false, abc_graph::get_mlir_version()));
    checks
}

#[cfg(not(feature = "full"))]
fn check_accelerators() -> Vec<DoctorCheck> {
    Vec::new()
}
