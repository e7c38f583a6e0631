//! The options of `abc port cuda`.

use crate::build::FortranSources;

pub struct CudaConfig {
    pub fortran: FortranSources,
    pub routine: String,
    /// The argument that receives the loop index. It is inferred if `None`.
    pub item_argument: Option<String>,
    /// The arguments for which the loop passes a different array element to each item.
    pub per_item_arguments: Vec<String>,
    /// The arrays of which the user asserts that no two items access the same element.
    pub independent_variables: Vec<String>,
}
