//! Writes an annotated function for a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{Layout, Role, Sheet};
use crate::analysis::annotate::Listing;
use crate::model::Printable;

/// How a part of a line looks in a terminal.
fn style(role: Role) -> Style {
    match role {
        Role::Hot => AnsiColor::Red.on_default().bold(),
        Role::Warm => AnsiColor::Yellow.on_default(),
        Role::Plain => Style::new(),
        Role::Faint => Style::new().dimmed(),
        Role::Arrow => AnsiColor::Blue.on_default(),
        Role::Name => AnsiColor::Cyan.on_default(),
        Role::Source => AnsiColor::Green.on_default(),
        Role::Type => AnsiColor::Magenta.on_default(),
    }
}

impl Listing {
    /// Writes a title, the headings and the lines, as `layout` says.
    pub(crate) fn write_text(
        &self,
        out: &mut impl Write,
        layout: Layout,
        colour: bool,
    ) -> io::Result<()> {
        let shown = |style| if colour { style } else { Style::new() };
        let sheet = Sheet::new(self, layout);
        let bold = shown(Style::new().bold());
        let (name, dso, shares) = (&self.name, Printable(&self.name.dso), self.shares());
        if let Some(copy) = layout.only {
            write!(out, "{bold}{}{bold:#}, inlined in ", Printable(&copy.name))?;
        }
        writeln!(out, "{bold}{name}{bold:#} in {dso}: {shares}\n")?;
        writeln!(out, "{bold}{}{bold:#}", sheet.heading)?;
        for line in &sheet.lines {
            for (role, text) in &line.spans {
                let style = shown(style(*role));
                write!(out, "{style}{text}{style:#}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
