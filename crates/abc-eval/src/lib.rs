//! Compares builds by abc with the baseline compiler's, on whole programs.
//!
//! Every round links each build with a new random layout and runs them all, so a confidence interval
//! covers both machine noise and code placement. A second copy of the baseline, the A/A control,
//! shows what the method reports when there is no difference.

mod compilation;
mod configuration;
mod evaluator;
mod results;
mod timing;

pub use configuration::{BuildConfiguration, Planner};
pub use evaluator::{EvalConfig, evaluate};
pub use results::{ConfigurationResult, Evaluation, ProgramResult};
