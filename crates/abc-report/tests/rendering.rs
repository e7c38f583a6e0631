//! The generated tables, pages and charts.

use std::collections::BTreeMap;

use abc_report::{
    Bar, Curve, StackedBar, Table, draw_bars, draw_curves, draw_stacked_bars, is_generated_chart,
    is_generated_page, render_page,
};

#[test]
fn numeric_columns_are_aligned_to_the_right() {
    let mut table = Table::new(["name", "count"]).with_numeric_columns();
    table.add_row(["f", "7"].map(String::from));
    assert_eq!(table.to_string(), "| name | count |\n|------|-------|\n| f    |     7 |");
}

#[test]
fn a_page_escapes_its_title_and_values_and_is_recognized() {
    let values = BTreeMap::from([("name", "max<int>")]);
    let page = render_page("min<int>", "<p>{{ name }}</p>", values).unwrap();
    assert!(page.contains("<title>min&lt;int&gt;") && page.contains("<p>max&lt;int&gt;</p>"));
    assert!(is_generated_page(page.as_bytes()));
    assert!(!is_generated_page(b"<!doctype html><p>A user's page</p>"));
}

#[test]
fn every_kind_of_chart_has_its_label_and_is_recognized() {
    let label = || "the label".to_owned();
    let curve = Curve { title: label(), x_label: "x", y_label: "y", points: vec![(1.0, 2.0)] };
    let bar = Bar { label: label(), low: 1.0, value: 2.0, high: 3.0 };
    let stacked_bar = StackedBar { label: label(), segments: vec![1.0, 2.0], note: String::new() };
    for svg in [
        draw_curves(&[curve]).unwrap(),
        draw_bars(&[bar], "x").unwrap(),
        draw_stacked_bars(&[("title".to_owned(), vec![stacked_bar])], &["a", "b"], "x").unwrap(),
    ] {
        assert!(svg.contains(&label()) && is_generated_chart(svg.as_bytes()), "{svg}");
    }
    assert!(!is_generated_chart(b"<svg xmlns=\"http://www.w3.org/2000/svg\"/>"));
}
