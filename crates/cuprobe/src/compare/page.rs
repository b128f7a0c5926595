//! A page of plain text or of Markdown, on which text from a result file stays text.

use crate::cli::text::{markdown_code, printable, table};

pub struct Page {
    pub is_markdown: bool,
    pub blocks: Vec<String>,
}

impl Page {
    /// Text from a result file.
    pub fn literal(&self, text: &str) -> String {
        if self.is_markdown { markdown_code(text) } else { printable(text) }
    }

    pub fn list(&self, names: &[&str]) -> String {
        names.iter().map(|name| self.literal(name)).collect::<Vec<_>>().join(", ")
    }

    pub fn group(&self, names: &[&str]) -> String {
        match names {
            [first, _, _, ..] => format!("{} and {} more", self.literal(first), names.len() - 1),
            _ => self.list(names),
        }
    }

    pub fn section(&mut self, title: &str, body: String) {
        self.blocks.push(match self.is_markdown {
            true => format!("### {title}\n\n{body}"),
            false => format!("{title}:\n  {}", body.replace('\n', "\n  ")),
        });
    }

    pub fn table(&self, rows: &[Vec<String>]) -> String {
        if !self.is_markdown {
            return table(rows);
        }
        let line = |row: &Vec<String>| {
            let cells: String = row.iter().map(|c| format!(" {} |", c.replace('|', "\\|"))).collect();
            format!("|{cells}")
        };
        let mut lines: Vec<_> = rows.iter().map(line).collect();
        lines.insert(1, format!("|{}", "---|".repeat(rows[0].len())));
        lines.join("\n")
    }
}

/// Indented code has no closing fence for a probe's output to imitate.
pub fn code_block(lines: &[String], indent: usize) -> String {
    let lines: Vec<_> = lines.iter().map(|line| format!("{:indent$}    {}", "", printable(line))).collect();
    lines.join("\n")
}
