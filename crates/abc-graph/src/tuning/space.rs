//! The search space of one kernel class: its schedules as points of a grid.

use abc_plan::Recipe;
use abc_search::{Axis, Grid, GridOptimizer, GridPoint, Strategy};

use crate::kernels::{KernelClass, Schedule};

// The grid's axes. Journals store points, so neither the axes nor their values may be reordered.
// On every axis but the first two, coordinate 0 is the default schedule's value.
const ROWS: usize = 0;
const VECTORS: usize = 1;
const UNROLL: usize = 2;
const BY_PANELS: usize = 3;
const PREFETCH: usize = 4;
const THREADS: usize = 5;
const FUSE: usize = 6;
const RECIPE: usize = 7;
const AXIS_COUNT: usize = 8;

const UNROLL_FACTORS: [usize; 5] = [1, 2, 3, 4, 8];
/// The alternatives to the recipe that abc's optimization model selects: the baseline pipeline (empty),
/// and recipes that affect inner loops.
const RECIPES: [&str; 6] = [
    "",
    "lsr=off",
    "sched=off",
    "sched=both,align-loops=64",
    "skip=unroll,skip=licm",
    "first=reassociate,pass=gvn,pass=sink,lsr=registers",
];
/// The space contains only this many of the tile sizes with the lowest estimated cost.
const MAX_TILE_SIZE_COUNT: usize = 16;
/// This many tile sizes after the default are tried before the optimizer's own proposals.
const SUGGESTED_TILE_SIZE_COUNT: usize = 4;

pub struct ScheduleSpace<'a> {
    class: &'a KernelClass,
    unroll_factors: Vec<usize>,
}

impl<'a> ScheduleSpace<'a> {
    pub fn new(class: &'a KernelClass) -> ScheduleSpace<'a> {
        let default_factor = class.default_schedule.unroll;
        let other_factors = UNROLL_FACTORS
            .into_iter()
            .filter(|&factor| class.has_reduction && factor != default_factor);
        ScheduleSpace {
            class,
            unroll_factors: [default_factor].into_iter().chain(other_factors).collect(),
        }
    }

    pub fn to_schedule(&self, point: &GridPoint) -> Schedule {
        let default = &self.class.default_schedule;
        let is_toggled = |axis: usize| point[axis] == 1;
        let by_panels = default.by_panels != is_toggled(BY_PANELS);
        let parse_recipe = |index: usize| {
            RECIPES[index].parse::<Recipe>().expect("RECIPES has only valid actions")
        };
        Schedule {
            rows: point[ROWS] + 1,
            vectors: point[VECTORS] + 1,
            unroll: self.unroll_factors[point[UNROLL]],
            by_panels,
            prefetch: by_panels && !is_toggled(PREFETCH),
            threads: default.threads != is_toggled(THREADS),
            fuse: default.fuse != is_toggled(FUSE),
            recipe: point[RECIPE].checked_sub(1).map(parse_recipe),
        }
    }

    pub fn get_default_point(&self) -> GridPoint {
        create_point_with_tile_size((
            self.class.default_schedule.rows,
            self.class.default_schedule.vectors,
        ))
    }

    /// An optimizer that has already observed the default schedule, whose relative cost is 1.
    pub fn create_optimizer(&self, is_multithreaded: bool, seed: u64) -> GridOptimizer<'a> {
        let class = self.class;
        let axes = self.create_axes(is_multithreaded);
        let suggestions = self.list_suggestions(&axes);
        let tile_sizes = &class.tile_sizes[..class.tile_sizes.len().min(MAX_TILE_SIZE_COUNT)];
        let is_valid = move |point: &GridPoint| {
            let by_panels = class.default_schedule.by_panels != (point[BY_PANELS] == 1);
            tile_sizes.contains(&(point[ROWS] + 1, point[VECTORS] + 1))
                && (by_panels || point[PREFETCH] == 0)
        };
        let grid = Grid::new(axes, self.get_default_point(), is_valid)
            .expect("the default schedule is valid");
        let mut optimizer = GridOptimizer::new(grid, suggestions, Strategy::Guided, seed);
        optimizer.observe(&self.get_default_point(), Ok(1.0));
        optimizer
    }

    fn create_axes(&self, is_multithreaded: bool) -> Vec<Axis> {
        let create_ordered = |length| Axis { length, is_ordered: true };
        let create_toggle =
            |is_tunable| Axis { length: 1 + usize::from(is_tunable), is_ordered: false };
        vec![
            create_ordered(Schedule::MAX_ROWS),
            create_ordered(Schedule::MAX_VECTORS),
            create_ordered(self.unroll_factors.len()),
            create_toggle(self.class.has_reduction),
            create_toggle(self.class.has_reduction),
            create_toggle(is_multithreaded),
            create_toggle(self.class.has_epilogue),
            Axis { length: RECIPES.len() + 1, is_ordered: false },
        ]
    }

    /// The points to try first. Each changes one parameter of the default schedule.
    fn list_suggestions(&self, axes: &[Axis]) -> Vec<GridPoint> {
        let vary_axis = |axis: usize| {
            let mut point = self.get_default_point();
            point[axis] += 1;
            (axes[axis].length > 1).then_some(point)
        };
        let tile_sizes = self.class.tile_sizes.iter().skip(1).take(SUGGESTED_TILE_SIZE_COUNT);
        vary_axis(BY_PANELS)
            .into_iter()
            .chain(tile_sizes.copied().map(create_point_with_tile_size))
            .chain(vary_axis(UNROLL))
            .chain(vary_axis(FUSE))
            .collect()
    }
}

fn create_point_with_tile_size((rows, vectors): (usize, usize)) -> GridPoint {
    let mut point = vec![0; AXIS_COUNT];
    (point[ROWS], point[VECTORS]) = (rows - 1, vectors - 1);
    point
}
