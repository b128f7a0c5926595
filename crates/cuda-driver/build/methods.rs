//! Writes what Rust code calls: the types of handles and constants, the plain methods, and the list of raw ones.

use crate::facts::{Facts, Form};
use crate::field::{Roles, roles_in};
use crate::rows::{CallRow, Rows, Type, around_parentheses, base_name, split};
use std::collections::BTreeMap;

pub fn all(facts: &Facts, rows: &Rows) -> String {
    let mut code: String = rows.types.iter().map(|known| rust_type(facts, known)).collect();
    let mut made: Vec<&Form> = Vec::new();
    for row in &rows.calls {
        for line in &row.methods {
            let (head, doc) = line.split_once(": ").unwrap_or((line, ""));
            let (head, symbols) = match head.strip_prefix("raw") {
                Some(symbols) => ("", symbols),
                None => head.split_once(" by ").unwrap_or((head, "")),
            };
            let mut forms: Vec<_> = symbols.split_whitespace().map(|symbol| facts.form(symbol)).collect();
            if forms.is_empty() {
                let mut of_the_call =
                    facts.forms.iter().filter(|form| base_name(form.symbol) == base_name(&row.symbol));
                forms.extend(of_the_call.rfind(|form| rows.describing(form).symbol == row.symbol));
            }
            if let Some(signature) = head.strip_prefix("fn ") {
                code += &Method::of(facts, rows, forms[0], signature).as_rust(&forms, doc);
            }
            made.extend(forms);
        }
    }
    made.dedup_by_key(|form| form.symbol);
    code + &list_of_raw_methods(facts, rows, &made) + &list_of_other_symbols(facts, &made)
}

fn list_of_other_symbols(facts: &Facts, made: &[&Form]) -> String {
    let mut symbols = Vec::new();
    for form in &facts.forms {
        if !made.iter().any(|other| other.symbol == form.symbol) {
            symbols.push(form.symbol);
        }
        symbols.extend(form.per_thread.map(|(twin, _)| twin));
    }
    format!(
        "/// Hands every symbol that [`calls_made`] lacks to another macro.\n\
         #[macro_export] macro_rules! other_symbols {{ ($with:path) => {{ $with! {{ {} }} }} }}\n",
        symbols.join(" ")
    )
}

fn rust_type(facts: &Facts, Type { kind, c_type, rust_type, doc }: &Type) -> String {
    // A handle that a method consumes must not be copied.
    let copy = if matches!(&**kind, "" | "device" | "node") { "Clone, Copy," } else { "" };
    let head = format!("#[doc = {doc:?}] #[derive({copy} Debug, PartialEq, Eq)] #[repr(transparent)]");
    match facts.constants(c_type) {
        _ if rust_type.is_empty() => String::new(),
        // Any thread may use a handle, if the handle's context is current there.
        None => format!(
            "{head} pub struct {rust_type} {{ pub(crate) handle: sys::{c_type} }} unsafe impl Send for {rust_type} {{}}\n"
        ),
        Some((prefix, constants)) => {
            let mut code = format!("{head} pub struct {rust_type}(pub i32); impl {rust_type} {{");
            for (name, value) in constants {
                code += &format!(
                    "#[doc = \"`{prefix}{name}`\"] pub const {}: Self = Self({value});\n",
                    name.trim_start_matches("ERROR_")
                );
            }
            code + "}\n"
        }
    }
}

/// No enum of cudarc's stands for one of the driver's, since a driver may know more values.
fn raw_type(facts: &Facts, rows: &Rows, c_type: &str) -> String {
    match (c_type.split_at(1), rows.type_of(c_type)) {
        (("*", pointee), _) => format!("*mut {}", raw_type(facts, rows, pointee)),
        (("&", pointee), _) => format!("*const {}", raw_type(facts, rows, pointee)),
        (_, Some(constants)) if constants.kind.is_empty() => constants.rust_type.clone(),
        _ if facts.constants(c_type).is_some() => "i32".into(),
        _ if c_type.starts_with("CU") => format!("sys::{c_type}"),
        _ => c_type.into(),
    }
}

fn list_of_raw_methods(facts: &Facts, rows: &Rows, made: &[&Form]) -> String {
    let mut list = String::new();
    for (index, form) in made.iter().enumerate() {
        list += &format!("{index} {} {}(", form.version, form.symbol);
        let mut arguments = Vec::new();
        for (roles, c_type) in roles_in(&rows.describing(form).arguments, rows).iter().zip(&form.parameters) {
            arguments.push(format!("r#{}: {}", roles.name, raw_type(facts, rows, c_type)));
        }
        list += &(arguments.join(", ") + ");\n");
    }
    format!(
        "/// Hands the calls that probes make to another macro, which needs [`abi`](crate::abi) in scope. Each is\n\
         /// `INDEX VERSION symbol(name: Type, ...);`.\n\
         #[macro_export] macro_rules! calls_made {{ ($with:path) => {{ $with! {{ {list} }} }} }}\n"
    )
}

/// The pieces of a plain method, as Rust.
struct Method<'a> {
    rows: &'a Rows,
    row: &'a CallRow,
    name: &'a str,
    parameters: Vec<String>,
    /// They declare the variables that the driver fills in.
    statements: String,
    /// What is passed for each argument of the row.
    arguments: BTreeMap<&'a str, String>,
    results: Vec<String>,
    result_types: Vec<String>,
}

impl<'a> Method<'a> {
    /// `signature` is `name(parameter, fixed=VALUE, ...)`.
    fn of(facts: &Facts, rows: &'a Rows, form: &Form, signature: &'a str) -> Method<'a> {
        let row = rows.describing(form);
        let (name, listed, _) = around_parentheses(signature);
        let listed = split(listed, ',');
        let mut method = Method {
            rows,
            row,
            name,
            parameters: vec![String::new(); listed.len()],
            statements: String::new(),
            arguments: BTreeMap::new(),
            results: Vec::new(),
            result_types: Vec::new(),
        };
        for (roles, c_type) in roles_in(&row.arguments, rows).iter().zip(&form.parameters) {
            let fixed = listed.iter().find_map(|word| word.strip_prefix(roles.name)?.strip_prefix('='));
            let argument = match (listed.iter().position(|word| *word == roles.name), fixed) {
                _ if roles.direction == "out" => method.add_result(facts, roles, &c_type[1..], fixed),
                (Some(place), _) => method.add_parameter(facts, roles, c_type, place),
                (_, Some(value)) => {
                    let family = if roles.kind.is_empty() { c_type } else { roles.kind };
                    format!("{} as _", value.parse().unwrap_or_else(|_| facts.value(family, value)))
                }
                _ => panic!("{name} must take `{}`, or give it a value", roles.name),
            };
            method.arguments.insert(roles.name, argument);
        }
        method
    }

    /// The type that the method's caller sees, and whether it is a handle.
    fn plain_type(&self, facts: &Facts, roles: &Roles, c_type: &str) -> (String, bool) {
        let handle = self.rows.type_of(c_type).filter(|known| !known.kind.is_empty());
        let rust_type = match (roles.kind, handle) {
            ("function", _) => "Function<impl Sized>".into(),
            ("on_device", _) => "u64".into(),
            (_, Some(handle)) => handle.rust_type.clone(),
            _ => raw_type(facts, self.rows, c_type),
        };
        let is_plain = !rust_type.is_empty() && !rust_type.contains(['*', ':']) && !roles.is_list();
        assert!(is_plain, "`{}` is no plain value, so write {} by hand", roles.name, self.name);
        (rust_type, handle.is_some())
    }

    fn add_parameter(&mut self, facts: &Facts, roles: &Roles, c_type: &str, place: usize) -> String {
        let (rust_type, is_handle) = self.plain_type(facts, roles, c_type);
        let is_copied = matches!(roles.kind, "device" | "function");
        let is_borrowed = is_handle && !is_copied && !self.row.has("destroys", roles.name);
        self.parameters[place] =
            format!("r#{}: {}{rust_type},", roles.name, if is_borrowed { "&" } else { "" });
        format!("r#{}{}", roles.name, if is_handle { ".handle" } else { " as _" })
    }

    /// `start` is what the variable holds if the driver writes nothing.
    fn add_result(&mut self, facts: &Facts, roles: &Roles, c_type: &str, start: Option<&str>) -> String {
        let (rust_type, is_handle) = self.plain_type(facts, roles, c_type);
        let start = start.unwrap_or(if self.row.has("makes", roles.name) { "0_u64" } else { "UNANSWERED" });
        let is_constant = !is_handle && self.rows.type_of(c_type).is_some();
        let wrapper = if is_constant { &*rust_type } else { "" };
        let name = roles.name;
        self.statements +=
            &format!("let mut r#{name} = {wrapper}({start} as _); let to_{name} = &raw mut r#{name};");
        let (result, result_type) = match roles.kind {
            "boolean" => (format!("r#{name} != 0"), "bool".into()),
            _ if is_handle => (format!("{rust_type} {{ handle: r#{name} }}"), rust_type),
            _ => (format!("r#{name}"), rust_type),
        };
        self.results.push(result);
        self.result_types.push(result_type);
        format!("to_{name}")
    }

    /// The call is sound because each pointer leads to a variable of the method's own, or is null and optional.
    fn call(&self, form: &Form) -> String {
        let argument = |roles: Roles| match self.arguments.get(roles.name) {
            Some(argument) => format!("{argument},"),
            None if roles.is_optional => "std::ptr::null_mut(),".into(),
            None => panic!("{} has nothing for `{}` of {}", self.name, roles.name, form.symbol),
        };
        let arguments = roles_in(&self.rows.describing(form).arguments, self.rows).into_iter().map(argument);
        format!("unsafe {{ self.{}({}) }}", form.symbol, String::from_iter(arguments))
    }

    fn as_rust(&self, forms: &[&Form], doc: &str) -> String {
        let Method { name, statements, .. } = self;
        let call = match forms {
            [older, newer] => {
                format!("self.older_or_newer(|| {}, || {})", self.call(older), self.call(newer))
            }
            _ => self.call(forms[0]),
        };
        let (result_type, body) = if self.row.effects.contains(&"polls".into()) {
            ("bool".into(), format!("is_done({call})"))
        } else {
            (self.result_types.join(","), format!("{statements} {call}?; Ok(({}))", self.results.join(",")))
        };
        let alias = base_name(&self.row.symbol);
        let parameters = self.parameters.concat();
        format!(
            "impl Driver {{ #[doc = {doc:?}] #[doc(alias = {alias:?})] \
             pub fn {name}(&self, {parameters}) -> Result<({result_type})> {{ {body} }} }}\n"
        )
    }
}
