//! The parser of filter files.

use abc_conv::Filter;

#[test]
fn separators_and_line_endings_do_not_change_the_filter() {
    let expected = Filter::new(2, 2, vec![1.0, -2.5, 0.0, 4.0]).unwrap();
    for text in [
        "1 -2.5\n0 4",
        "2\n1 -2.5\n0 4\n",
        "2x2\n1\t-2.5\n0\t4\n",
        "\u{feff}2,\r\n1,-2.5\r\n\r\n0, 4,\r\n,\r\n",
        "1 -2.5\r0 4\r",
        "sep=;\n1;-2,5\n0;4",
        "1;-2,5\n0;4",
        "\"1\",\"-2.5\"\n\"0\",\"4\"",
        "# a comment\n\n  +1\u{a0} −25e-1  \n-0 4. # another",
    ] {
        assert_eq!(text.parse::<Filter>().unwrap(), expected, "{text:?}");
    }
}

#[test]
fn a_first_line_is_a_size_or_a_row() {
    for (text, rows, columns, first) in [
        ("3", 1, 1, 3),
        ("1x1\n2", 1, 1, 2),
        ("2 × 1, # a column\n1\n2", 2, 1, 1),
        ("2\n1 2\n3 4", 2, 2, 1),
        ("1x2\n3 4", 1, 2, 3),
        ("2 3\n4 5", 2, 2, 2),
        ("1 2", 1, 2, 1),
        ("1 3\n2 3 4", 1, 3, 2),
        ("2 1\n3\n4", 2, 1, 3),
        ("2x2\n3 4\n5 6", 2, 2, 3),
        ("1 2 3\n4 5 6", 2, 3, 1),
    ] {
        let weights = (first..).take(rows * columns).map(|weight| weight as f32).collect();
        assert_eq!(
            text.parse::<Filter>().unwrap(),
            Filter::new(rows, columns, weights).unwrap(),
            "{text:?}"
        );
    }
}

#[test]
fn an_invalid_filter_is_rejected_with_its_line_number() {
    for (text, phrase) in [
        ("", "no numbers"),
        ("1 2 3\n\n4 5\n6 7 8", "line 3 has 2 numbers, but line 1 has 3"),
        ("3\n1 2 3\n4 5 6 7\n1 2 3", "line 3 has 4 numbers, but the declared width is 3"),
        ("3\n1 2 3\n4 5 6", "3 rows, but 2 follow"),
        ("1 2\n3 4 5\n6 7 8", "line 2 has 3"),
        ("1 2\n3", "line 2 has 1"),
        ("1\n2\n1", "`3x1`"),
        ("1\n2", "ambiguous"),
        ("1 2\n3 4", "put the line `2x2` before it; if it is the size, write it as `1x2`"),
        ("2 2\n4 4\n2 2", "ambiguous"),
        ("1 2; 3 4", "its own line"),
        ("2x2\n1 2", "2 rows, but 1 follow"),
        ("2x2", "no numbers"),
        ("1 2\n3 x", "line 2: \"x\""),
        ("1 nan\n3 4", "line 1"),
        ("1e39", "finite"),
        ("1,2,3\n#N/A,5,6\n7,8,9", "line 2: a cell contains the spreadsheet error #N/A"),
        ("1,,2", "empty"),
        ("0,5 0,5\n1 1", "decimal commas"),
    ] {
        let message = format!("{:#}", text.parse::<Filter>().unwrap_err());
        assert!(message.contains(phrase), "{text:?}: {message}");
    }
}
