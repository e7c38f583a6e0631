use abc_plan::Action;
use abc_report::Table;
use anyhow::Result;
use serde_json::json;

use super::options::FormatArgs;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  abc actions --json")]
pub struct Actions {
    #[command(flatten)]
    format: FormatArgs,
}

impl Actions {
    pub fn run(self) -> Result<()> {
        const COLUMNS: [&str; 4] = ["action", "family", "stage", "effect"];
        let format_row = |action: Action| {
            [
                action.to_string(),
                action.family().to_string(),
                action.stage().to_string(),
                action.description().to_owned(),
            ]
        };
        let objects = Action::all().map(format_row).map(|[action, family, stage, effect]| {
            json!({"action": action, "family": family, "stage": stage, "effect": effect})
        });
        self.format.print(&objects.collect::<Vec<_>>(), || {
            let mut table = Table::new(COLUMNS);
            Action::all().for_each(|action| table.add_row(format_row(action)));
            table
        })
    }
}
