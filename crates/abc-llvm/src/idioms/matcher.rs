//! The interface of a transformation.
//!
//! A matcher runs on every site of every function, to compute features. So it must reject most
//! sites quickly, must not change the IR, and cannot assume a canonical form. It runs again just
//! before the rewrite, when loops are in LoopSimplify and LCSSA form.

use crate::analysis::{Analyses, Loop, Site};
use crate::ir::Call;

/// Promotes `alloca`s, and removes the redundant instructions and blocks that a rewrite leaves.
pub const DEFAULT_CLEANUP: &str =
    "sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg";

#[derive(Clone, Copy)]
pub struct Transformation {
    pub matcher: Matcher,
    /// The function pipeline that runs after the last site is rewritten.
    pub cleanup: &'static str,
}

/// The last argument is the action's parameter from the catalogue.
#[derive(Clone, Copy)]
pub enum Matcher {
    Loop(for<'a> fn(Loop<'a>, u32) -> MatchResult<'a>),
    /// Also gets the loops that an indirect branch keeps out of LoopSimplify form.
    AnyLoop(for<'a> fn(Loop<'a>, u32) -> MatchResult<'a>),
    Call(for<'a> fn(&'a Analyses, Call, u32) -> MatchResult<'a>),
}

/// Rewrites the site, and leaves valid IR. It must finish its queries and expansions before it
/// changes the control-flow graph.
pub type Rewrite<'a> = Box<dyn FnOnce() + 'a>;

pub type MatchResult<'a> = Result<Rewrite<'a>, Mismatch>;

#[derive(Clone, Copy)]
pub enum Mismatch {
    /// The site does not have the idiom.
    Unrelated,
    /// It has the idiom, but cannot be rewritten. Users read the reason.
    Rejected(&'static str),
}

/// Converts `false` and `None` to a [`Mismatch`], for `?`.
pub trait Require: Sized {
    type Output;

    fn or_mismatch(self, mismatch: Mismatch) -> Result<Self::Output, Mismatch>;

    fn or_unrelated(self) -> Result<Self::Output, Mismatch> {
        self.or_mismatch(Mismatch::Unrelated)
    }

    fn or_reject(self, reason: &'static str) -> Result<Self::Output, Mismatch> {
        self.or_mismatch(Mismatch::Rejected(reason))
    }
}

impl Require for bool {
    type Output = ();

    fn or_mismatch(self, mismatch: Mismatch) -> Result<(), Mismatch> {
        self.then_some(()).ok_or(mismatch)
    }
}

impl<T> Require for Option<T> {
    type Output = T;

    fn or_mismatch(self, mismatch: Mismatch) -> Result<T, Mismatch> {
        self.ok_or(mismatch)
    }
}

impl Transformation {
    pub fn match_site<'a>(
        self,
        analyses: &'a Analyses,
        site: Site<'a>,
        parameter: u32,
    ) -> MatchResult<'a> {
        match (self.matcher, site) {
            (Matcher::Loop(match_loop), Site::Loop(target)) => {
                let rewrite = match_loop(target, parameter)?;
                (!target.has_indirect_edges())
                    .or_reject("a computed `goto` or an `asm goto` enters the loop, or is in it")?;
                Ok(rewrite)
            }
            (Matcher::AnyLoop(match_loop), Site::Loop(target)) => match_loop(target, parameter),
            (Matcher::Call(match_call), Site::Call(call)) => match_call(analyses, call, parameter),
            _ => Err(Mismatch::Unrelated),
        }
    }
}
