//! Writes what Rust code calls: the types of handles and constants, the plain methods, and the list of raw ones.

use crate::facts::{Facts, Form};
use crate::field::roles_in;
use crate::rows::{CallRow, Rows, Type, around_parentheses, split};

pub fn all(facts: &Facts, rows: &Rows) -> String {
    let mut code: String = rows.types.iter().map(|known| rust_type(facts, known)).collect();
    let mut made: Vec<&Form> = Vec::new();
    for row in rows.calls.iter().filter(|row| !row.methods.is_empty()) {
        let of_the_call =
            facts.forms.iter().filter(|form| form.symbol.split('_').next() == row.symbol.split('_').next());
        let forms: Vec<_> = of_the_call.filter(|form| rows.describing(form).symbol == row.symbol).collect();
        let newest = forms[forms.len() - 1];
        for line in &row.methods {
            if let Some(method) = line.strip_prefix("fn ") {
                code += &plain_method(facts, rows, row, newest, method);
            }
            let named = |symbol| {
                *forms.iter().find(|form| form.symbol == symbol).expect("`raw` names a form of its row")
            };
            match line.strip_prefix("raw ") {
                Some(symbols) => made.extend(symbols.split(' ').map(named)),
                None => made.push(newest),
            }
        }
    }
    made.dedup_by_key(|form| form.symbol);
    code + &list_of_raw_methods(facts, rows, &made)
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

/// `method` is `name(parameter, fixed=VALUE, ...): doc`.
fn plain_method(facts: &Facts, rows: &Rows, row: &CallRow, form: &Form, method: &str) -> String {
    let (head, doc) = method.split_once(": ").expect("a method has a doc comment");
    let (name, listed, _) = around_parentheses(head);
    let listed = split(listed, ',');
    let mut parameters = vec![String::new(); listed.len()];
    let (mut outputs, mut arguments, mut results, mut result_types) =
        (String::new(), String::new(), Vec::new(), Vec::new());
    for (roles, c_type) in roles_in(&row.arguments, rows).iter().zip(&form.parameters) {
        let variable = format!("r#{}", roles.name);
        let has = |verb: &str| row.effects.contains(&format!("{verb} {}", roles.name));
        let fixed = listed.iter().find_map(|word| word.strip_prefix(roles.name)?.strip_prefix('='));
        let value_type = if roles.direction == "out" { &c_type[1..] } else { c_type };
        let known = rows.type_of(value_type);
        let is_handle = known.is_some_and(|known| !known.kind.is_empty());
        let rust_type = match known {
            _ if roles.kind == "function" => "Function<impl Sized>".into(),
            _ if roles.kind == "on_device" => "u64".into(),
            Some(known) if is_handle => known.rust_type.clone(),
            _ => raw_type(facts, rows, value_type),
        };
        let is_plain = !rust_type.is_empty() && !rust_type.contains(['*', ':']) && !roles.is_list();
        assert!(
            is_plain || fixed.is_some(),
            "`{}` of {name} is no plain value, so write that method by hand",
            roles.name
        );
        if roles.direction == "out" {
            let start =
                format!("{} as _", fixed.unwrap_or(if has("makes") { "0_u64" } else { "UNANSWERED" }));
            let start = if known.is_some() && !is_handle { format!("{rust_type}({start})") } else { start };
            outputs += &format!("let mut {variable} = {start};");
            arguments += &format!("&raw mut {variable},");
            let (result, result_type) = match roles.kind {
                "boolean" => (format!("{variable} != 0"), "bool".into()),
                _ if is_handle => (format!("{rust_type} {{ handle: {variable} }}"), rust_type),
                _ => (variable, rust_type),
            };
            results.push(result);
            result_types.push(result_type);
        } else if let Some(value) = fixed {
            let family = if roles.kind.is_empty() { c_type } else { roles.kind };
            arguments += &format!("{} as _,", value.parse().unwrap_or_else(|_| facts.value(family, value)));
        } else {
            let place = listed.iter().position(|word| *word == roles.name);
            let is_borrowed = is_handle && !has("destroys") && !matches!(roles.kind, "device" | "function");
            parameters[place.unwrap_or_else(|| panic!("{name} must take or fix `{}`", roles.name))] =
                format!("{variable}: {}{rust_type},", if is_borrowed { "&" } else { "" });
            arguments += &format!("{variable}{},", if is_handle { ".handle" } else { " as _" });
        }
    }
    // It is sound because each pointer that it passes leads to a variable of its own, of the right type.
    let call = format!("unsafe {{ self.{}({arguments}) }}", form.symbol);
    let (result_type, body) = match row.effects.contains(&"polls".into()) {
        true => ("bool".into(), format!("is_done({call})")),
        false => (result_types.join(","), format!("{outputs} {call}?; Ok(({}))", results.join(","))),
    };
    format!(
        "impl Driver {{ #[doc = {doc:?}] #[doc(alias = {:?})] pub fn {name}(&self, {}) -> Result<({result_type})> {{ {body} }} }}\n",
        row.symbol,
        parameters.concat()
    )
}
