//! One argument or member: its roles from a row, held against its type from the headers.

use crate::describe::{camel_case, constant_name};
use crate::facts::{Facts, Member};
use crate::rows::{CallRow, Rows, around_parentheses, split};

/// `DIRECTION NAME?[COUNT]: KIND(DETAIL) as TYPE of SOURCE`, of which all but the name may be empty.
pub struct Roles<'a> {
    pub direction: &'a str,
    pub name: &'a str,
    pub is_optional: bool,
    count: &'a str,
    pub kind: &'a str,
    detail: &'a str,
    pub c_type: &'a str,
    source: &'a str,
}

pub fn roles_in<'a>(text: &'a str, rows: &Rows) -> Vec<Roles<'a>> {
    let read = |text: &'a str| {
        let (text, source) = text.split_once(" of ").unwrap_or((text, ""));
        let (text, c_type) = text.split_once(" as ").unwrap_or((text, ""));
        let (text, kind) = text.split_once(": ").unwrap_or((text, ""));
        let (mut kind, detail, _) = around_parentheses(kind);
        let (text, count) = text.trim_end_matches(']').split_once('[').unwrap_or((text, ""));
        let (direction, marked_name) = text.split_once(' ').unwrap_or(("", text));
        let name = marked_name.trim_end_matches('?');
        if kind.is_empty() && (name == "_" || rows.types.iter().any(|known| known.kind == name)) {
            kind = name;
        }
        Roles { direction, name, is_optional: name != marked_name, count, kind, detail, c_type, source }
    };
    split(text, ',').into_iter().map(read).collect()
}

impl Roles<'_> {
    pub fn is_list(&self) -> bool {
        !self.count.is_empty()
    }
}

/// The arguments of one call, or the members that exist together in one structure.
pub struct Scope<'a> {
    pub facts: &'a Facts,
    pub rows: &'a Rows,
    pub roles: &'a [Roles<'a>],
    /// `None` in a structure.
    pub call: Option<&'a CallRow>,
}

impl Scope<'_> {
    /// The `Field`, as Rust.
    pub fn field(&self, roles: &Roles, member: Member) -> Result<String, String> {
        let base = member.c_type.trim_start_matches(['*', '&']);
        let pointers = member.c_type.len() - base.len();
        let is_list = roles.is_list();
        let (kind, own_pointers) = self.kind(roles, base, pointers)?;
        let has_values = self.rows.structure(roles.kind).is_some();
        let shape = match (pointers.checked_sub(own_pointers), is_list) {
            (Some(0), false) if member.count > 1 => format!("Array({})", member.count),
            (Some(0), false) => "Value".into(),
            (Some(1), false) => "Pointer".into(),
            (Some(1), true) => format!("List({})", self.amount(roles.count)?),
            (Some(2), true) if has_values => format!("ListOfPointers({})", self.amount(roles.count)?),
            (Some(2), true) => format!("PointerToList({})", self.amount(roles.count)?),
            _ => return Err("it has too few pointers, or too many".into()),
        };
        let (direction, access) = match roles.direction {
            "" => ("In", "None"),
            "reads" => ("In", "Reads"),
            "writes" => ("In", "Writes"),
            "out" => ("Out", "None"),
            "inout" => ("InOut", "None"),
            other => return Err(format!("`{other}` is no direction")),
        };
        if self.call.is_some() && direction != "In" && (shape == "Value" || member.c_type.starts_with('&')) {
            return Err("the driver cannot write to it".into());
        }
        if self.call.is_some() && direction == "In" && shape == "Pointer" && !kind.starts_with("Structure") {
            return Err("a pointer to a plain value must be out, inout or a list".into());
        }
        let life = match self.call {
            Some(call) if call.has("makes", roles.name) => "Made",
            Some(call) if call.has("destroys", roles.name) => "Destroyed",
            _ => "Kept",
        };
        let extent = match split(roles.detail, ',')[..] {
            _ if kind.starts_with("Structure") => "Unstated".into(),
            [] => "Unstated".into(),
            ["box"] => "Box".into(),
            [bytes] => format!("Bytes({})", self.amount(bytes)?),
            [width, height, pitch] => {
                let (height, pitch) = (self.index(height)?, self.index(pitch)?);
                format!("Rows {{ width: {}, height: {height}, pitch: {pitch} }}", self.amount(width)?)
            }
            _ => return Err("an extent is `box`, a number of bytes, or a width, a height and a pitch".into()),
        };
        let source = match roles.source {
            "" => "Program",
            "machine" => "Machine",
            "moment" => "Moment",
            other => {
                return Err(format!("an answer is of the machine or of the moment, and not of `{other}`"));
            }
        };
        let bytes = if own_pointers > 0 { 8 } else { self.facts.bytes(base) };
        Ok(format!(
            "Field {{ name: {:?}, kind: Kind::{kind}, shape: Shape::{shape}, direction: Direction::{direction}, \
             access: Access::{access}, life: Life::{life}, source: Source::{source}, is_optional: {}, extent: Extent::{extent}, offset: {}, bytes: {bytes} }}",
            roles.name, roles.is_optional, member.offset
        ))
    }

    /// The `Kind`, and how many of the type's pointers belong to the value itself, as that of a text does.
    fn kind(&self, roles: &Roles, base: &str, pointers: usize) -> Result<(String, usize), String> {
        let handle = self.rows.type_of(base).filter(|known| !known.kind.is_empty());
        let is_integer = ["u8", "u16", "i32", "u32", "u64", "i64", "usize", "CUlogIterator"].contains(&base);
        let is_device_address = base.starts_with("CUdeviceptr");
        let is_callback = base.ends_with("Callback") || ["CUhostFn", "CUoccupancyB2DSize"].contains(&base);
        let is_void = base == "c_void";
        let is_list = roles.is_list();
        let (kind, own_pointers) = match roles.kind {
            "_" => ("Reserved".into(), pointers),
            "opaque" => ("Opaque".into(), pointers),
            name if handle.is_some_and(|handle| handle.kind == name) => {
                (format!("Handle(Handle::{})", camel_case(name)), 0)
            }
            "on_device" | "on_host" | "anywhere" if is_device_address || pointers > 0 => {
                (format!("Address(Place::{})", camel_case(roles.kind)), usize::from(!is_device_address))
            }
            "text" if base == "c_char" && is_list => ("Letter".into(), 0),
            "text" if base == "c_char" => ("Text".into(), 1),
            name @ ("image" | "user") if is_void => (camel_case(name), 1),
            name @ ("parameters" | "extra") if is_void => (camel_case(name), 2),
            name @ ("boolean" | "file") if is_integer => (camel_case(name), 0),
            "callback" if is_callback => ("Callback".into(), 0),
            "" | "by" if self.facts.layouts.contains_key(base) => {
                self.rows.structure(base).ok_or("its structure has no row")?;
                (self.structure(base, roles.detail)?, 0)
            }
            "" if self.facts.constants(base).is_some() => (format!("Constant(&{})", constant_name(base)), 0),
            "" if base == "f32" => ("Float".into(), 0),
            "" if base.starts_with('i') => ("Signed".into(), 0),
            "" if is_integer || (is_list && is_void) || (base == "c_char" && (is_list || pointers == 0)) => {
                ("Unsigned".into(), 0)
            }
            name if self.facts.constants(name).is_some() && (is_integer || name == base) => {
                (format!("Flags(&{})", constant_name(name)), 0)
            }
            name => match self.rows.structure(name).filter(|_| is_void) {
                Some(row) => (self.structure(name, roles.detail)?, usize::from(row.keyword == "words")),
                None => return Err(format!("the kind `{name}` does not fit it")),
            },
        };
        Ok((kind, own_pointers))
    }

    fn structure(&self, name: &str, selector: &str) -> Result<String, String> {
        let selector = if selector.is_empty() { None } else { Some(self.index(selector)?) };
        Ok(format!("Structure(&{}, {selector:?})", constant_name(name)))
    }

    fn index(&self, name: &str) -> Result<usize, String> {
        self.roles.iter().position(|other| other.name == name).ok_or(format!("nothing is called `{name}`"))
    }

    /// From `4`, `count`, `count * 2` or `rank - 1`.
    fn amount(&self, text: &str) -> Result<String, String> {
        let (field, times, plus) = match text.split(' ').collect::<Vec<_>>()[..] {
            [number] if number.parse::<u8>().is_ok() => (None, "0", number.into()),
            [name] => (Some(self.index(name)?), "1", "0".into()),
            [name, "*", times] => (Some(self.index(name)?), times, "0".into()),
            [name, "-", less] => (Some(self.index(name)?), "1", format!("-{less}")),
            _ => return Err(format!("`{text}` is no amount")),
        };
        Ok(format!("Amount {{ field: {field:?}, times: {times}, plus: {plus} }}"))
    }
}
