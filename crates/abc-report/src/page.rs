//! Self-contained HTML reports.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::Serialize;

/// Renders `template`, a Jinja template of the page's body. Values are HTML-escaped unless the
/// template marks them `safe`.
pub fn render_page(title: &str, template: &str, data: impl Serialize) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    let body = environment.render_str(template, Serde(data))?;
    Ok(environment.render_str(include_str!("page.html"), minijinja::context! { title, body })?)
}

/// Whether [`render_page`] wrote `page`.
pub fn is_generated_page(page: &[u8]) -> bool {
    // The pages of abc 0.1 have no generator tag, so a line of their style sheet identifies them.
    let markers =
        [r#"<meta name="generator" content="abc">"#, ".bar.before { background: #b6bfcc; }"];
    let text = String::from_utf8_lossy(page);
    text.starts_with("<!doctype html>") && markers.iter().any(|marker| text.contains(marker))
}
