//! Markdown tables that also line up in a terminal.

/// Prints a table whose first column names each row, and whose other columns are figures.
pub fn print<const COLUMNS: usize>(headings: [&str; COLUMNS], rows: &[[String; COLUMNS]]) {
    let headings = headings.map(String::from);
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        let cells = rows.iter().chain([&headings]).map(|row| &row[column]);
        cells.map(|cell| cell.chars().count()).fold(3, usize::max)
    });
    let rule = std::array::from_fn(|column| match column {
        0 => "-".repeat(widths[0]),
        _ => "-".repeat(widths[column] - 1) + ":",
    });
    println!();
    for row in [&headings, &rule].into_iter().chain(rows) {
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            match column {
                0 => print!("| {cell:width$} |"),
                _ => print!(" {cell:>width$} |"),
            }
        }
        println!();
    }
}
