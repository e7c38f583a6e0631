//! Sites: the loops and calls to which an action can be restricted.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use crate::Action;

/// Names a site within its function, by a hash of the site's own operations. It does not depend on
/// line numbers, constants, or the code around the site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SiteId(pub u32);

impl FromStr for SiteId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_valid = text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = u32::from_str_radix(text, 16).ok().filter(|_| is_valid);
        id.map(SiteId).with_context(|| {
            format!("invalid site `{text}`: expected the 8 hexadecimal digits from `abc explain --sites`")
        })
    }
}

impl fmt::Display for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl TryFrom<String> for SiteId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<SiteId> for String {
    fn from(id: SiteId) -> String {
        id.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SiteKind {
    /// The outermost loop has depth 1.
    Loop {
        depth: u32,
    },
    Call {
        callee: String,
    },
}

/// One site of a function, at the start of the middle stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteReport {
    pub id: SiteId,
    pub kind: SiteKind,
    /// The source line, if the module has line tables.
    pub line: Option<u32>,
    /// The site's thousandths of the function's estimated executed instructions.
    pub fraction: u32,
    /// The function's predicted hotness times `fraction`, in thousandths.
    pub hotness: u32,
    /// The estimated executions of the loop's header or of the call, per call of the function.
    pub frequency: f32,
    /// Includes the instructions of subloops.
    pub instruction_count: u32,
    /// `None` unless the site is a loop with a constant trip count.
    pub trip_count: Option<u32>,
    /// The actions that can be restricted to the site, without the site's ID.
    pub matches: Vec<Action>,
    /// The actions that nearly match it, each with the reason why it does not.
    pub rejections: Vec<(Action, String)>,
    /// The transformations that rewrote it, without the site's ID.
    pub rewrites: Vec<Action>,
}
