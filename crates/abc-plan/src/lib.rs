//! The data types that the compiler, the tuner and the trainer share.
//!
//! An [`Action`] is one change to how a function is optimised, and a [`Recipe`] is one function's
//! ordered actions. A [`Plan`] stores a program's recipes. [`Features`] describe a function to the
//! policy, and a [`ModuleReport`] records the features and recipes of one compile.

mod action;
mod catalogue;
mod categorical_features;
mod code_summary;
mod effect;
pub mod env_vars;
mod feature;
mod function_id;
mod journal_metadata;
mod libm;
mod plan;
mod recipe;
mod report;
pub mod rust;
mod site;
mod stage;
mod transform;
mod worker_request;

pub use action::{Action, ActionSet};
pub use catalogue::ActionFamily;
pub use categorical_features::CategoricalFeatures;
pub use code_summary::{CandidateCode, CodeMetric, CodeSummary};
pub use effect::{CallSiteFilter, Effect, LlvmOptions, LoopNestFilter, PollyStep};
pub use feature::{Feature, Features};
pub use function_id::{
    BASELINE_BODY_SUFFIX, FunctionId, OPT_OUT_ANNOTATION, SUPPORT_FUNCTION_INFIX,
    find_owning_symbol, strip_baseline_suffix,
};
pub use journal_metadata::{TunedFunction, TunedProgram};
pub use libm::INEXACT_LIBM_FUNCTIONS;
pub use plan::{PgoLtoConfig, Plan, PlanEntry};
pub use recipe::Recipe;
pub use report::{
    FunctionReport, InstrumentedBranch, InstrumentedFunction, ModuleReport, RecipeOrigin,
};
pub use site::{SiteId, SiteKind, SiteReport};
pub use stage::Stage;
pub use transform::Transform;
pub use worker_request::{WorkerQuery, WorkerRequest};
