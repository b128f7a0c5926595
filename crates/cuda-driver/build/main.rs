//! Joins the facts from the headers with the rows, and writes the description and the methods as Rust.
//!
//! A row that does not fit the headers stops the build. `rows.rs` explains the rows.

mod describe;
mod facts;
mod field;
mod methods;
mod rows;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=rows");
    let facts = facts::Facts::read(include_str!("../facts.txt"));
    let rows = rows::Rows::read(&rows::text()?);

    let out = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("description.rs"), describe::all(&facts, &rows))?;
    std::fs::write(out.join("methods.rs"), methods::all(&facts, &rows))?;
    Ok(())
}
