//! Parses filter files: rows of numbers, after an optional line with the size.

use std::path::Path;
use std::str::FromStr;

use abc_support::files;
use anyhow::{Context, Result, bail, ensure};

use crate::filter::Filter;

const SPREADSHEET_ERRORS: [&str; 7] =
    ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

/// Rows and columns.
type Size = (usize, usize);

struct Row {
    line_number: usize,
    numbers: Vec<f32>,
}

impl Filter {
    pub fn read(path: &Path) -> Result<Filter> {
        let read = || files::read_text(path)?.parse();
        read().with_context(|| format!("cannot use the filter {}", path.display()))
    }
}

impl FromStr for Filter {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Filter> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (mut rows, mut explicit_size) = (Vec::new(), None);
        for (line_number, text) in (1..).zip(text.split(['\n', '\r'])) {
            if line_number == 1 && text.starts_with("sep=") {
                continue;
            }
            if rows.is_empty() && explicit_size.is_none() {
                explicit_size = parse_explicit_size(text);
                if explicit_size.is_some() {
                    continue;
                }
            }
            let numbers = parse_numbers(text).with_context(|| format!("line {line_number}"))?;
            rows.extend((!numbers.is_empty()).then_some(Row { line_number, numbers }));
        }
        ensure!(!rows.is_empty(), "the file contains no numbers");
        let (rows, size) = match explicit_size {
            Some(_) => (&rows[..], explicit_size),
            None => split_bare_size(&rows)?,
        };
        let columns = size.map_or(rows[0].numbers.len(), |(_, columns)| columns);
        if let Some(Row { line_number, numbers }) =
            rows.iter().find(|row| row.numbers.len() != columns)
        {
            let width_source = if size.is_some() {
                "the declared width is".to_owned()
            } else {
                format!("line {} has", rows[0].line_number)
            };
            bail!("line {line_number} has {} numbers, but {width_source} {columns}", numbers.len());
        }
        if let Some((expected_row_count, _)) = size {
            ensure!(
                rows.len() == expected_row_count,
                "the declared height is {expected_row_count} rows, but {} follow, up to line {}",
                rows.len(),
                rows[rows.len() - 1].line_number
            );
        }
        Filter::new(
            rows.len(),
            columns,
            rows.iter().flat_map(|row| &row.numbers).copied().collect(),
        )
    }
}

/// Parses a line such as `3x2`, which cannot be mistaken for a row of weights.
fn parse_explicit_size(line: &str) -> Option<Size> {
    let (rows, columns) = line.split('#').next()?.split_once(['x', '×'])?;
    let parse_count = |text: &str| {
        text.trim_matches(|character: char| character.is_whitespace() || "\",;".contains(character))
            .parse()
            .ok()
    };
    parse_count(rows).zip(parse_count(columns))
}

/// Separates a first line `N` or `ROWS COLUMNS` from the weights. It is an error if the line could
/// also be a row of weights.
fn split_bare_size(rows: &[Row]) -> Result<(&[Row], Option<Size>)> {
    let (first, rest) = (&rows[0], &rows[1..]);
    let is_count = |number: &f32| *number >= 1.0 && number.fract() == 0.0;
    let size = match first.numbers[..] {
        [size] if is_count(&size) => (size as usize, size as usize),
        [rows, columns] if is_count(&rows) && is_count(&columns) => {
            (rows as usize, columns as usize)
        }
        _ => return Ok((rows, None)),
    };
    let width = first.numbers.len();
    if rest.iter().any(|row| row.numbers.len() != width)
        && !(width == 2 && rows.len() == 2 && size.0 != 1)
    {
        return Ok((rest, Some(size)));
    }
    let fits_as_size = size == (rest.len(), width);
    if !fits_as_size && (rows.len() == width || rest.is_empty()) {
        return Ok((rows, None));
    }
    bail!(
        "line {} is ambiguous. If it is a row of weights, put the line `{}x{width}` before it; if it is the size, write it as `{}x{}`",
        first.line_number,
        rows.len(),
        size.0,
        size.1
    )
}

fn parse_numbers(line: &str) -> Result<Vec<f32>> {
    // These start with `#`, so they would be parsed as comments and a row could be lost.
    if let Some(error) = SPREADSHEET_ERRORS.iter().find(|error| line.contains(**error)) {
        bail!("a cell contains the spreadsheet error {error}");
    }
    let line = line.split('#').next().unwrap_or_default().replace('"', "").replace('−', "-");
    // Spreadsheets that write decimal commas put semicolons between cells.
    let has_semicolons = line.contains(';');
    let line = if has_semicolons { line.replace(',', ".").replace(';', ",") } else { line };
    let cells: Vec<_> = line
        .trim_end_matches(|character: char| character == ',' || character.is_whitespace())
        .split(',')
        .collect();
    let mut numbers = Vec::new();
    for cell in &cells {
        let previous_count = numbers.len();
        for token in cell.split_whitespace() {
            let number = token.parse().ok().filter(|number: &f32| number.is_finite());
            numbers.push(number.with_context(|| {
                format!("{:?} is not a finite number", token.chars().take(40).collect::<String>())
            })?);
        }
        ensure!(cells.len() == 1 || numbers.len() > previous_count, "a cell is empty");
    }
    ensure!(
        !has_semicolons || cells.len() == 1 || numbers.len() <= cells.len(),
        "numbers are separated by both spaces and semicolons. Put each row on its own line"
    );
    let is_between_digits = |pair: &[&str]| {
        pair[0].ends_with(char::is_numeric) && pair[1].starts_with(char::is_numeric)
    };
    ensure!(
        numbers.len() <= cells.len() || !cells.windows(2).any(is_between_digits),
        "the commas could be separators or decimal commas. Use decimal points, and one kind of separator"
    );
    Ok(numbers)
}
