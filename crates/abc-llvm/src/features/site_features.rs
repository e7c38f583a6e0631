//! Finds the actions that apply to each of a function's sites, and estimates the sites' weights.

use abc_plan::{Action, ActionFamily, Effect, Features, SiteId, SiteKind, SiteReport, Transform};

use crate::analysis::{Analyses, Loop, LoopNest, Site, find_loop_nests};
use crate::ffi::LoopSummary;
use crate::idioms::{Mismatch, get_transformation};
use crate::ir::{Block, Function, Value};
use crate::legality::shields::GuardedBlocks;
use crate::transforms::loop_hints;

/// A call's weight, in instructions, since the callee's work is unknown.
const CALL_WEIGHT: f64 = 20.0;

/// Sets the `*SiteFraction` features, and returns the sites to report.
pub fn describe_sites(
    analyses: &Analyses,
    features: &mut Features,
    is_inlinable: &dyn Fn(Function) -> bool,
    matches_transforms: bool,
) -> Vec<SiteReport> {
    let is_candidate = |action: &Action| {
        action.accepts_site()
            && action.is_legal_for(features)
            && (matches_transforms || action.family() != ActionFamily::Transform)
    };
    let actions: Vec<_> = Action::all().filter(is_candidate).collect();
    let matcher = SiteMatcher {
        analyses,
        is_inlinable,
        guarded_blocks: GuardedBlocks::find_in_source(analyses.function),
        nests: find_loop_nests(analyses.summary()),
    };
    let total_weight = compute_weight(analyses, analyses.function.blocks());
    let mut reports = Vec::new();
    for (index, (site, id)) in Site::list_with_ids(analyses).into_iter().enumerate() {
        let mut report = create_report(analyses, site, index, id, total_weight);
        for &action in &actions {
            match matcher.match_action(action, site, index) {
                Ok(()) => report.matches.push(action),
                Err(Mismatch::Rejected(reason)) => report.rejections.push((action, reason.into())),
                Err(Mismatch::Unrelated) => {}
            }
        }
        add_site_fractions(&report, features);
        if matches!(site, Site::Loop(_)) || report.matches.len() + report.rejections.len() > 0 {
            reports.push(report);
        }
    }
    reports
}

struct SiteMatcher<'a> {
    analyses: &'a Analyses,
    is_inlinable: &'a dyn Fn(Function) -> bool,
    guarded_blocks: GuardedBlocks,
    nests: Vec<LoopNest>,
}

impl<'a> SiteMatcher<'a> {
    /// A loop's `index` among the sites is also its index in the function's summary.
    fn match_action(&self, action: Action, site: Site<'a>, index: usize) -> Result<(), Mismatch> {
        let is_match = match (action.effect(), site) {
            (Effect::Transform(transform, parameter), _) => {
                get_transformation(transform)
                    .match_site(self.analyses, site, parameter)
                    .map(drop)?;
                true
            }
            (Effect::Inline { .. }, Site::Call(call))
                if call.callee().is_some_and(self.is_inlinable) =>
            {
                return Ok(());
            }
            (Effect::RunPolly(steps), Site::Loop(_)) => self.nests.iter().any(|nest| {
                nest.root == index && steps.iter().any(|&(filter, _)| nest.matches_filter(filter))
            }),
            (_, Site::Loop(target)) if action.get_loop_hint().is_some() => {
                let LoopSummary { is_innermost, is_countable, .. } =
                    self.analyses.summary().loops[index];
                let applies =
                    is_innermost && loop_hints::can_change_loop(action, target, is_countable);
                return applies.then_some(()).ok_or(Mismatch::Unrelated);
            }
            _ => false,
        };
        is_match.then_some(()).ok_or(Mismatch::Unrelated)?;
        let reason = self.guarded_blocks.check_site(self.analyses, site);
        reason.map_or(Ok(()), |reason| Err(Mismatch::Rejected(reason)))
    }
}

/// Counts the site once for each transformation, however many of its variants match.
fn add_site_fractions(report: &SiteReport, features: &mut Features) {
    let mut counted: Vec<Transform> = Vec::new();
    for action in &report.matches {
        if let Effect::Transform(transform, _) = action.effect()
            && !counted.contains(&transform)
        {
            counted.push(transform);
            let feature = transform.feature();
            features[feature] = (features[feature] + report.fraction.max(1)).min(1000);
        }
    }
}

/// The estimated instructions that `blocks` execute for each call of the function.
fn compute_weight(analyses: &Analyses, blocks: impl IntoIterator<Item = Block>) -> f64 {
    let weigh = |block: Block| analyses.get_frequency(block) * block.instructions().count() as f64;
    blocks.into_iter().map(weigh).sum()
}

fn find_source_line(target: Loop) -> Option<u32> {
    let latch_branch = target.latch().map(Block::terminator);
    latch_branch.into_iter().chain(target.header().instructions()).find_map(Value::source_line)
}

fn create_report(
    analyses: &Analyses,
    site: Site,
    index: usize,
    id: SiteId,
    total_weight: f64,
) -> SiteReport {
    let frequency = analyses.get_frequency(site.block());
    let (kind, line, weight, instruction_count, trip_count) = match site {
        Site::Loop(target) => {
            let summary = &analyses.summary().loops[index];
            (
                SiteKind::Loop { depth: summary.depth },
                find_source_line(target),
                compute_weight(analyses, target.list_blocks()),
                target.instructions().count() as u32,
                Some(summary.constant_trip_count).filter(|&count| count > 0),
            )
        }
        Site::Call(call) => {
            let callee = call.callee().map(Function::display_name).unwrap_or_default();
            (SiteKind::Call { callee }, call.0.source_line(), CALL_WEIGHT * frequency, 1, None)
        }
    };
    SiteReport {
        id,
        kind,
        line,
        fraction: (1000.0 * weight / total_weight).min(1000.0) as u32,
        hotness: 0,
        frequency: frequency as f32,
        instruction_count,
        trip_count,
        matches: Vec::new(),
        rejections: Vec::new(),
        rewrites: Vec::new(),
    }
}
