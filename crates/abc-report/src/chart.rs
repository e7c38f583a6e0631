//! SVG charts.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

pub struct Curve {
    pub title: String,
    pub x_label: &'static str,
    pub y_label: &'static str,
    pub points: Vec<(f64, f64)>,
}

/// A value with its confidence interval.
pub struct Bar {
    pub label: String,
    pub low: f64,
    pub value: f64,
    pub high: f64,
}

/// A bar of consecutive segments, followed by a text note.
pub struct StackedBar {
    pub label: String,
    pub segments: Vec<f64>,
    pub note: String,
}

const MAX_COLUMN_COUNT: usize = 2;
/// Half of a bar's thickness, as a fraction of the distance between bars.
const BAR_HALF_WIDTH: f64 = 0.35;
const LEGEND_HEIGHT: u32 = 30;
const PANEL_SIZE: (u32, u32) = (480, 320);

/// Whether `svg` starts like this module's images: with a size and a white background. Digits are
/// ignored, so the size does not matter.
pub fn is_generated_chart(svg: &[u8]) -> bool {
    let non_digit_bytes = svg.iter().filter(|byte| !byte.is_ascii_digit()).copied();
    let expected = "<svg width=\"\" height=\"\" viewBox=\"   \" xmlns=\"http://www.w.org//svg\">\n\
        <rect x=\"\" y=\"\" width=\"\" height=\"\" opacity=\"\" fill=\"#FFFFFF\" stroke=\"none\"/>";
    non_digit_bytes.take(expected.len()).eq(expected.bytes())
}

/// A line chart for each curve that has points.
pub fn draw_curves(curves: &[Curve]) -> Result<String> {
    let curves: Vec<&Curve> = curves.iter().filter(|curve| !curve.points.is_empty()).collect();
    let column_count = curves.len().clamp(1, MAX_COLUMN_COUNT);
    let row_count = curves.len().div_ceil(column_count).max(1);
    let size = (PANEL_SIZE.0 * column_count as u32, PANEL_SIZE.1 * row_count as u32);
    render_svg(size, |image| {
        let panels = image.split_evenly((row_count, column_count));
        curves.iter().zip(&panels).try_for_each(|(curve, panel)| draw_curve(panel, curve))
    })
}

/// A horizontal bar chart with error bars. The first bar is at the top.
pub fn draw_bars(bars: &[Bar], x_label: &str) -> Result<String> {
    render_svg((720, 70 + 32 * bars.len() as u32), |image| {
        let bounds = bars.iter().flat_map(|bar| [bar.low, bar.high]).chain([0.0]);
        let x_range = compute_axis_range(bounds);
        let labels = bars.iter().map(|bar| &bar.label).collect();
        let mut chart = draw_bar_axes(&mut ChartBuilder::on(image), x_range, labels, x_label)?;
        for (y, bar) in (0..).map(f64::from).zip(bars.iter().rev()) {
            chart.draw_series([create_bar(0.0..bar.value, y, BLUE.mix(0.5))])?;
            let interval = [(bar.low, y), (bar.high, y)];
            chart.draw_series([PathElement::new(interval, BLACK.stroke_width(2))])?;
        }
        Ok(())
    })
}

/// A stacked bar chart for each title in `panels`, below a legend of `segment_names`.
pub fn draw_stacked_bars(
    panels: &[(String, Vec<StackedBar>)],
    segment_names: &[&str],
    x_label: &str,
) -> Result<String> {
    let compute_height = |bars: &[StackedBar]| 100 + 28 * bars.len() as u32;
    let panels_height: u32 = panels.iter().map(|(_, bars)| compute_height(bars)).sum();
    render_svg((900, LEGEND_HEIGHT + panels_height), |image| {
        draw_legend(image, segment_names)?;
        let mut remaining_area = image.margin(LEGEND_HEIGHT, 0, 0, 0);
        for (title, bars) in panels {
            let panel;
            (panel, remaining_area) = remaining_area.split_vertically(compute_height(bars));
            draw_stacked_bar_panel(&panel, title, bars, x_label)?;
        }
        Ok(())
    })
}

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Calls `draw` on a white image of `size` pixels.
fn render_svg(size: (u32, u32), draw: impl FnOnce(&Canvas) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    let image = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    image.fill(&WHITE)?;
    draw(&image)?;
    image.present()?;
    drop(image);
    Ok(svg)
}

fn draw_curve(panel: &Canvas, curve: &Curve) -> Result<()> {
    let x_range = compute_axis_range(curve.points.iter().map(|&(x, _)| x));
    let y_range = compute_axis_range(curve.points.iter().map(|&(_, y)| y).chain([0.0]));
    let mut chart = ChartBuilder::on(panel)
        .caption(&curve.title, ("sans-serif", 18))
        .margin(12)
        .x_label_area_size(36)
        .y_label_area_size(48)
        .build_cartesian_2d(x_range, y_range)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).x_labels(6).x_label_formatter(&|x| format!("{x:.0}"));
    mesh.x_desc(curve.x_label).y_desc(curve.y_label).draw()?;
    let line = LineSeries::new(curve.points.iter().copied(), BLUE.stroke_width(2));
    chart.draw_series(line.point_size(1))?;
    Ok(())
}

fn draw_legend(image: &Canvas, segment_names: &[&str]) -> Result<()> {
    for (index, name) in segment_names.iter().enumerate() {
        let x = 200 + 120 * index as i32;
        image.draw(&Rectangle::new([(x, 10), (x + 14, 24)], get_segment_color(index).filled()))?;
        image.draw(&Text::new(*name, (x + 20, 11), ("sans-serif", 16)))?;
    }
    Ok(())
}

fn draw_stacked_bar_panel(
    panel: &Canvas,
    title: &str,
    bars: &[StackedBar],
    x_label: &str,
) -> Result<()> {
    let max_length = bars.iter().map(|bar| bar.segments.iter().sum()).fold(0.0, f64::max);
    let mut chart = draw_bar_axes(
        ChartBuilder::on(panel).caption(title, ("sans-serif", 18)),
        // The extra width is for the notes.
        0.0..1.6 * max_length,
        bars.iter().map(|bar| &bar.label).collect(),
        x_label,
    )?;
    for (y, bar) in (0..).map(f64::from).zip(bars.iter().rev()) {
        let mut x = 0.0;
        for (index, length) in bar.segments.iter().enumerate() {
            chart.draw_series([create_bar(x..x + length, y, get_segment_color(index))])?;
            x += length;
        }
        let note_position = (x + max_length / 80.0, y + 0.2);
        chart.draw_series([Text::new(bar.note.clone(), note_position, ("sans-serif", 15))])?;
    }
    Ok(())
}

fn get_segment_color(segment_index: usize) -> RGBAColor {
    [BLUE.mix(0.6), RGBColor(230, 140, 30).mix(0.8)][segment_index % 2]
}

fn create_bar(x_range: std::ops::Range<f64>, y: f64, color: RGBAColor) -> Rectangle<(f64, f64)> {
    let corners = [(x_range.start, y - BAR_HALF_WIDTH), (x_range.end, y + BAR_HALF_WIDTH)];
    Rectangle::new(corners, color.filled())
}

type BarChartContext<'a, 'b> =
    ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Axes with a row for each label, the first at the top. The rows are at `y` = 0, 1, and so on.
fn draw_bar_axes<'a, 'b>(
    builder: &mut ChartBuilder<'a, '_, SVGBackend<'b>>,
    x_range: std::ops::Range<f64>,
    labels: Vec<&String>,
    x_label: &str,
) -> Result<BarChartContext<'a, 'b>> {
    let mut chart = builder
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(190)
        .build_cartesian_2d(x_range, -0.5..labels.len() as f64 - 0.5)?;
    let format_label = |y: &f64| {
        let label = labels.iter().rev().nth(*y as usize).filter(|_| y.fract() == 0.0);
        label.map_or(String::new(), |&label| label.clone())
    };
    let mut mesh = chart.configure_mesh();
    mesh.disable_y_mesh()
        .max_light_lines(0)
        .y_labels(labels.len() + 1)
        .y_label_formatter(&format_label);
    mesh.label_style(("sans-serif", 16)).x_desc(x_label).draw()?;
    Ok(chart)
}

/// The range of `values`, extended upwards by 5%.
fn compute_axis_range(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    low..high + if high > low { (high - low) / 20.0 } else { 1.0 }
}
