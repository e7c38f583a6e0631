//! The results of an ablation study, as JSON and as charts.

use std::path::Path;

use abc_eval::{ConfigurationResult, Evaluation};
use abc_measure::Ratio;
use abc_plan::Recipe;
use abc_report::{Bar, Curve, draw_bars, draw_curves, is_generated_chart};
use abc_support::files;
use anyhow::Result;
use serde::Serialize;

use crate::models::calibration::CalibrationBin;

const DATA_FILE: &str = "evidence.json";
const COMPARISON_FILE: &str = "contenders.svg";
const CALIBRATION_FILE: &str = "calibration.svg";

#[derive(Serialize)]
pub struct AblationReport {
    #[serde(flatten)]
    pub evaluation: Evaluation,
    pub is_for_size: bool,
    pub best_fixed_recipe: Recipe,
    /// The confidence gate's reliability diagram on held-out packages. Empty if there is no gate.
    pub calibration: Vec<CalibrationBin>,
}

impl AblationReport {
    /// Fails if [`AblationReport::save`] would replace a file that abc did not write.
    pub fn check_directory(directory: &Path) -> Result<()> {
        files::check_replaceable(&directory.join(DATA_FILE), r#"{"processor":"#)?;
        [COMPARISON_FILE, CALIBRATION_FILE].iter().try_for_each(|name| {
            files::check_replaceable_if(&directory.join(name), is_generated_chart)
        })
    }

    pub fn save(&self, directory: &Path) -> Result<()> {
        let write =
            |name, contents: &[u8]| files::write_atomically(&directory.join(name), contents);
        write(DATA_FILE, &serde_json::to_vec(self)?)?;
        write(COMPARISON_FILE, self.draw_comparison()?.as_bytes())?;
        if !self.calibration.is_empty() {
            write(CALIBRATION_FILE, self.draw_calibration()?.as_bytes())?;
        }
        Ok(())
    }

    fn draw_comparison(&self) -> Result<String> {
        let create_bar = |ConfigurationResult { configuration, mean, .. }: &ConfigurationResult| {
            let Ratio { low, estimate, high, .. } = mean.speedup;
            let improvements = match self.is_for_size {
                true => [1.0 - mean.code_size; 3],
                false => [low, estimate, high].map(|speedup| speedup - 1.0),
            };
            let [low, value, high] = improvements.map(|fraction| 100.0 * fraction);
            Bar { label: configuration.clone(), low, value, high }
        };
        let axis_label = match self.is_for_size {
            true => "machine code saved (%)",
            false => "speed-up (%), with 95% intervals",
        };
        let bars: Vec<Bar> = self.evaluation.results.iter().map(create_bar).collect();
        draw_bars(&bars, axis_label)
    }

    fn draw_calibration(&self) -> Result<String> {
        let to_percent = |fraction: f32| 100.0 * f64::from(fraction);
        let create_curve = |title: &str, y_label, get_value: fn(&CalibrationBin) -> f32| {
            let bins = self.calibration.iter();
            Curve {
                title: title.to_owned(),
                x_label: "predicted probability of a speed-up (%)",
                y_label,
                points: bins
                    .map(|it| (to_percent(it.confidence), to_percent(get_value(it))))
                    .collect(),
            }
        };
        draw_curves(&[
            create_curve("Observed speed-ups", "faster trials (%)", |bin| bin.faster_fraction),
            create_curve("Mean time reduction", "time saved (%)", |bin| bin.mean_reduction),
        ])
    }
}
