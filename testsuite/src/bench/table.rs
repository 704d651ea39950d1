//! Markdown tables, aligned so that they also read well in a terminal.

/// A titled table whose first column is text and whose others are figures.
pub struct Table {
    title: String,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with the headings in `headings`, which ` | ` separates.
    pub fn new(title: impl Into<String>, headings: &str) -> Self {
        Self { title: title.into(), rows: vec![headings.split(" | ").map(str::to_owned).collect()] }
    }

    /// Adds a row.
    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        self.rows.push(std::iter::once(name.to_owned()).chain(cells).collect());
    }

    /// Adds a last row with the geometric mean of each list of ratios, in the last columns.
    pub fn means(&mut self, ratios: &[&[f64]]) {
        if self.rows.len() > 2 {
            let blanks = std::iter::repeat_n(String::new(), self.rows[0].len() - 1 - ratios.len());
            self.row("**Geometric mean**", blanks.chain(ratios.iter().map(|list| ratio(geometric_mean(list)))));
        }
    }

    /// Prints the table, unless it has no rows.
    pub fn print(&self) {
        if self.rows.len() < 2 {
            return;
        }
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        println!("\n### {}\n", self.title);
        for (index, row) in self.rows.iter().enumerate() {
            let figures = row.iter().zip(&widths).skip(1).map(|(cell, width)| format!(" {cell:>width$} |"));
            println!("| {:1$} |{2}", row[0], widths[0], figures.collect::<String>());
            if index == 0 {
                let rules = widths[1..].iter().map(|width| format!(" {:->width$} |", ":"));
                println!("| {} |{}", "-".repeat(widths[0]), rules.collect::<String>());
            }
        }
    }
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// A measurement, to three figures or to the unit.
pub fn figure(value: f64) -> String {
    let decimals = usize::from(value.abs() < 100.0) + usize::from(value.abs() < 10.0);
    format!("{value:.decimals$}")
}

/// A ratio.
pub fn ratio(value: f64) -> String {
    format!("{}x", figure(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_and_an_equal_loss_cancel() {
        assert_eq!(ratio(geometric_mean(&[8.0, 0.125])), "1.00x");
        assert_eq!([1.234, 12.34, 1234.6].map(figure), ["1.23", "12.3", "1235"]);
    }
}
