//! Writes the plan and its profile.

use std::fs;

use abc_plan::Plan;
use abc_support::files;
use anyhow::Result;

use crate::config::TuneConfig;

/// Writes `plan` to `--out`, and copies its profile next to it.
pub fn save_plan(mut plan: Plan, config: &TuneConfig) -> Result<()> {
    // Rewriting an equal plan would remove the user's comments.
    if matches!(config.load_existing_plan(), Some(Ok(existing)) if existing == plan) {
        return Ok(());
    }
    if let Some(profile) = plan.pgo_lto.as_mut().and_then(|pgo_lto| pgo_lto.profile.as_mut()) {
        let destination = config.profile_path();
        files::write_atomically(&destination, &fs::read(&profile)?)?;
        *profile = destination.file_name().unwrap_or_default().into();
    }
    plan.save(&config.out)
}
