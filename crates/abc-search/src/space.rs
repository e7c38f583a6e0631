//! The interface of a search space.

use crate::measurement::CostEstimate;

/// The random number generator of every search. A seed gives the same sequence on every host.
pub type SeededRng = rand_pcg::Pcg64;

pub trait SearchSpace {
    type Point: Clone + PartialEq;

    /// The point that costs are relative to. It is selected if no other point is better.
    fn baseline(&self) -> Self::Point;
    fn sample_point(&self, rng: &mut SeededRng) -> Self::Point;
    /// A random neighbor of `point`.
    fn mutate(&self, point: &Self::Point, rng: &mut SeededRng) -> Self::Point;
    fn crossover(
        &self,
        first: &Self::Point,
        second: &Self::Point,
        rng: &mut SeededRng,
    ) -> Self::Point;
    /// The point's regression terms: one index for each of its differences from the baseline. The
    /// surrogate model learns one coefficient for each term.
    fn list_terms(&self, point: &Self::Point) -> Vec<usize>;
    /// The exclusive upper bound of term indices.
    fn term_count(&self) -> usize;
    /// The prior distribution of a term's coefficient.
    fn prior(&self, _term: usize) -> CostEstimate {
        CostEstimate { change: 0.0, std_error: 0.04 }
    }
    /// The points that result from undoing one of the differences of `point` from the baseline.
    fn list_simplifications(&self, point: &Self::Point) -> Vec<Self::Point>;
}
