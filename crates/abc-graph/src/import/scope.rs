//! The branches and loops that enclose a node.

use std::rc::Rc;

use crate::ir::{Expr, RegionId};

/// One level of control flow.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// The node runs only if the condition has this value.
    Branch(Expr<'a>, bool),
    Loop(RegionId),
}

/// The scopes that enclose a node, from the outermost to the innermost.
pub type Scopes<'a> = Rc<[Scope<'a>]>;

impl PartialEq for Scope<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Scope::Branch(a, a_polarity), Scope::Branch(b, b_polarity)) => {
                (a.value, a_polarity) == (b.value, b_polarity)
            }
            (Scope::Loop(a), Scope::Loop(b)) => a == b,
            _ => false,
        }
    }
}

pub fn push_scope<'a>(outer: &[Scope<'a>], inner: Scope<'a>) -> Scopes<'a> {
    outer.iter().copied().chain([inner]).collect()
}

/// The innermost loop region, or `None` outside all loops.
pub fn find_region(scopes: &[Scope]) -> Option<RegionId> {
    scopes.iter().rev().find_map(|scope| match scope {
        Scope::Loop(region) => Some(*region),
        Scope::Branch(..) => None,
    })
}

/// The branches inside the innermost loop region, from the innermost outwards.
pub fn list_branches<'a>(scopes: &[Scope<'a>]) -> impl Iterator<Item = (Expr<'a>, bool)> {
    scopes.iter().rev().map_while(|scope| match *scope {
        Scope::Branch(condition, polarity) => Some((condition, polarity)),
        Scope::Loop(_) => None,
    })
}
