//! The tables of `abc explain --sites`: one for each function that has sites.

use std::fmt::{self, Formatter};

use abc_plan::{Action, ActionFamily, SiteKind, SiteReport};
use abc_report::{Table, format_symbol_name};

use super::report::FunctionExplanation;

pub fn write_site_table(f: &mut Formatter, function: &FunctionExplanation) -> fmt::Result {
    let Some(sites) = function.sites.as_ref().filter(|sites| !sites.is_empty()) else {
        return Ok(());
    };
    let mut table =
        Table::new(["site", "kind", "line", "share", "hotness", "matches", "applied", "rejected"]);
    for site in sites {
        table.add_row([
            site.id.to_string(),
            format_kind(&site.kind),
            site.line.map(|line| line.to_string()).unwrap_or_default(),
            format_thousandths(site.fraction),
            format_thousandths(site.hotness),
            format_actions(site.matches.iter().copied()),
            format_actions(list_applied_actions(function, site)),
            format_rejections(&site.rejections),
        ]);
    }
    write!(f, "Sites of {}\n\n{table}\n\n", format_symbol_name(&function.name))
}

/// The transformations that rewrote `site`, and the recipe's other actions that name it.
fn list_applied_actions(function: &FunctionExplanation, site: &SiteReport) -> Vec<Action> {
    let named = function.recipe.iter().filter(|action| {
        action.site() == Some(site.id) && action.family() != ActionFamily::Transform
    });
    site.rewrites.iter().chain(named).copied().collect()
}

fn format_kind(kind: &SiteKind) -> String {
    match kind {
        SiteKind::Loop { depth } => format!("loop at depth {depth}"),
        SiteKind::Call { callee } if callee.is_empty() => "indirect call".to_owned(),
        SiteKind::Call { callee } => format!("call of {}", format_symbol_name(callee)),
    }
}

fn format_thousandths(value: u32) -> String {
    format!("{:.1}%", f64::from(value) / 10.0)
}

/// Joins adjacent values of one setting, as in `unroll=2/4/8`.
fn format_actions(actions: impl IntoIterator<Item = Action>) -> String {
    let actions: Vec<Action> = actions.into_iter().collect();
    let format_setting = |variants: &[Action]| {
        let values = variants[1..].iter().filter_map(|action| action.name().split_once('='));
        values.fold(variants[0].name().to_owned(), |text, (_, value)| format!("{text}/{value}"))
    };
    let has_value = |action: &Action| action.name() != action.stem();
    let settings = actions.chunk_by(|a, b| a.stem() == b.stem() && has_value(a) && has_value(b));
    settings.map(format_setting).collect::<Vec<_>>().join(", ")
}

/// Gives each reason once, after the adjacent actions that share it.
fn format_rejections(rejections: &[(Action, String)]) -> String {
    let format_group = |group: &[(Action, String)]| {
        format!("{}: {}", format_actions(group.iter().map(|&(action, _)| action)), group[0].1)
    };
    rejections.chunk_by(|a, b| a.1 == b.1).map(format_group).collect::<Vec<_>>().join("; ")
}
