//! Splits the text of rows/ into its rows. `field.rs` reads what stands between their parentheses.
//!
//! # A row
//!
//! ```text
//! cuMemcpyHtoDAsync(writes to: on_device(bytes), reads from: on_host(bytes), bytes, stream) queues copy, may-wait
//! cuStreamCreate(out stream, flags: CUstream_flags) makes stream
//!     fn stream_create(flags=DEFAULT): A blocking stream, as `cudaStreamCreate` makes.
//! ```
//!
//! A row names the arguments in their order; those names are what `--trace` shows. It also serves later forms of
//! its call, up to the next that has a row. A line that is indented by eight spaces continues the one before it.
//!
//! An argument is `DIRECTION NAME?[COUNT]: KIND(EXTENT) of SOURCE`, of which only the name is needed.
//!
//! - `out`, `inout`: The driver writes the value.
//! - `reads`, `writes`: What the call, or its work, does with the memory at that address, or the file of that
//!   name.
//! - `?`: It may be null.
//! - `[count]`, `[rank - 1]`, `[4]`: It is a list of that many.
//! - No kind: A number, or the enum or structure that the header says. A name that is a kind of handle, such as
//!   `stream`, has that kind.
//! - `on_device`, `on_host`, `anywhere`: An address. Its extent is `(bytes)`, `(count * 4)`, `(width, height,
//!   pitch)`, or `(box)` if several other fields give it.
//! - `context`, `event` and the others in `0-types.txt`: A handle.
//! - `CUstream_flags`, `CU_TRSF_*`: Flags with the names of that enum, or of those macros.
//! - `text`, `image`, `callback`, `user`, `file`, `boolean`: A C string; device code; a function; a pointer that
//!   is handed back to it; a descriptor; 0 or 1.
//! - `parameters`, `extra`: A kernel's parameters, in either form.
//! - `by(type)`, `pool_value(attribute)`: A union, or a value, whose type that other field chooses.
//! - `opaque`, and the name `_`: Bytes that are private; bytes that must be zero.
//! - `of machine`, `of moment`: The answer depends on the GPU or its driver; it may differ between two runs. Any
//!   other must be the same everywhere, but for the bits of a handle or an address.
//!
//! After the parentheses comes what the call does:
//!
//! - `makes NAME`, `destroys NAME`: Begins or ends the life of that object or allocation.
//! - `queues launch`, `graph`, `copy`, `memset`, `write`, `callback` or `order`: Puts that into a stream. `order`
//!   computes no data.
//! - `waits`, `polls`, `may-wait`: Returns when the work is done; says whether it is; may block, but proves
//!   nothing.
//!
//! The `common` row lists the calls that real programs have been seen to make.
//!
//! A `struct` row names its members in the same way. A `union` row lists its parts, each after the constants that
//! choose it. `OTHER` stands for every other constant, and `NEVER` for padding. A `value` row does that for what
//! a `void *` leads to, and a `words` row for what lies in the pointer itself; there, `as` gives each C type.
//!
//! A line below a row lets probes make that call:
//!
//! - `fn NAME(a, b, flags=0): Doc.`: A safe method for the newest form. It takes the listed arguments, returns
//!   the outputs, and consumes what it destroys.
//! - `fn NAME(a) by OLDER NEWER: Doc.`: The same, by whichever form the library has. The runtime's route prefers
//!   the newer.
//! - `raw`, or `raw SYMBOL...`: An unsafe method with the symbol's own name, for a hand-written one in `src/`.
//!
//! An output starts as a pattern that no driver would give, so that a call which writes nothing shows. It starts
//! as zero if the call makes it, or if the line says `NAME=0`. A probe holds the names of all these calls, but
//! the code and the roles of only those that it makes.

use crate::facts::Form;

/// A kind of handle, or an enum whose constants get a Rust type.
pub struct Type {
    /// Empty for an enum.
    pub kind: String,
    pub c_type: String,
    /// Empty if it has none that is generated.
    pub rust_type: String,
    pub doc: String,
}

#[derive(Default)]
pub struct CallRow {
    pub symbol: String,
    pub arguments: String,
    pub effects: Vec<String>,
    pub opaque: Option<String>,
    /// The `fn` and `raw` lines below it.
    pub methods: Vec<String>,
}

impl CallRow {
    /// Whether it has an effect such as `makes stream`.
    pub fn has(&self, verb: &str, argument: &str) -> bool {
        self.effects.contains(&format!("{verb} {argument}"))
    }
}

/// A `struct`, `union`, `value` or `words` row.
pub struct StructureRow {
    pub keyword: String,
    pub name: String,
    /// The enum that chooses among its parts.
    pub selector: String,
    pub members: String,
}

#[derive(Default)]
pub struct Rows {
    pub types: Vec<Type>,
    pub calls: Vec<CallRow>,
    pub structures: Vec<StructureRow>,
    /// The names of the calls that real programs make.
    pub common: Vec<String>,
}

/// All files of rows/, in the order of their names.
pub fn text() -> std::io::Result<String> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir("rows")? {
        files.push(entry?.path());
    }
    files.retain(|file| file.extension().is_some_and(|ending| ending == "txt"));
    files.sort();
    files.iter().map(|file| Ok(std::fs::read_to_string(file)? + "\n")).collect()
}

pub fn base_name(symbol: &str) -> &str {
    symbol.split('_').next().unwrap_or_default()
}

/// The pieces between the separators that no parentheses enclose.
pub fn split(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == separator && depth == 0
    };
    text.split(is_separator).map(str::trim).filter(|piece| !piece.is_empty()).collect()
}

/// What stands before, in and after the outermost parentheses.
pub fn around_parentheses(text: &str) -> (&str, &str, &str) {
    let Some((before, rest)) = text.split_once('(') else { return (text, "", "") };
    let (inside, after) = rest.rsplit_once(')').unwrap_or_else(|| panic!("`{text}` lacks a )"));
    (before, inside, after)
}

impl Rows {
    pub fn read(text: &str) -> Rows {
        let mut rows = Rows::default();
        // A line that is indented by eight spaces continues the one before it.
        for line in text.replace("\n        ", " ").lines().map(str::trim) {
            let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
            let (head, doc) = rest.split_once(": ").unwrap_or((rest, ""));
            match keyword {
                "" | "#" => {}
                "fn" | "raw" => {
                    rows.calls.last_mut().expect("a method follows its row").methods.push(line.into())
                }
                "handle" | "constants" => {
                    let (names, rust_type) = head.split_once(" as ").unwrap_or((head, ""));
                    let (kind, c_type) = names.split_once(' ').unwrap_or(("", names));
                    let [kind, c_type, rust_type, doc] = [kind, c_type, rust_type, doc].map(String::from);
                    rows.types.push(Type { kind, c_type, rust_type, doc });
                }
                "common" => rows.common.extend(rest.split_whitespace().map(String::from)),
                "opaque" => {
                    for symbol in head.split_whitespace() {
                        let opaque = Some(doc.into());
                        rows.calls.push(CallRow { symbol: symbol.into(), opaque, ..CallRow::default() });
                    }
                }
                "struct" | "union" | "value" | "words" => {
                    let (names, members, _) = around_parentheses(rest);
                    let (names, selector) = names.split_once(" by ").unwrap_or((names, ""));
                    for name in names.split(' ') {
                        let [keyword, name, selector, members] =
                            [keyword, name, selector, members].map(String::from);
                        rows.structures.push(StructureRow { keyword, name, selector, members });
                    }
                }
                _ => {
                    let (symbol, arguments, effects) = around_parentheses(line);
                    let effects = split(effects, ',').into_iter().map(String::from).collect();
                    let row = CallRow {
                        symbol: symbol.into(),
                        arguments: arguments.into(),
                        effects,
                        ..CallRow::default()
                    };
                    rows.calls.push(row);
                }
            }
        }
        rows
    }

    /// A row describes the form that it names, and the later ones up to the next that has a row.
    pub fn describing(&self, form: &Form) -> &CallRow {
        let name = base_name(form.symbol);
        let prefix = format!("{name}_v");
        let is_of_the_call = |row: &&CallRow| row.symbol == name || row.symbol.starts_with(&prefix);
        let earlier = self.calls.iter().filter(is_of_the_call).filter(|row| *row.symbol <= *form.symbol);
        earlier.max_by_key(|row| &row.symbol).unwrap_or_else(|| panic!("{} has no row", form.symbol))
    }

    /// A row names a structure by its tag, without the ending.
    pub fn structure(&self, c_type: &str) -> Option<&StructureRow> {
        let name = c_type.replace("_st", "").replace("_union", "");
        self.structures.iter().find(|row| row.name == name)
    }

    pub fn type_of(&self, c_type: &str) -> Option<&Type> {
        self.types.iter().find(|known| known.c_type == c_type)
    }
}
