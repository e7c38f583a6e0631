//! Output for users: tables, SVG charts, HTML pages and progress bars.

mod chart;
mod page;
mod progress;
mod table;

pub use chart::{
    Bar, Curve, StackedBar, draw_bars, draw_curves, draw_stacked_bars, is_generated_chart,
};
pub use page::{is_generated_page, render_page};
pub use progress::Progress;
pub use table::{Table, format_symbol_name};
