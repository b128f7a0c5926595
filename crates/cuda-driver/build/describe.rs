//! Writes the description: a static for each form of a call, each structure and each family of constants.

use crate::facts::{Facts, Form, Member};
use crate::field::{Roles, Scope, roles_in};
use crate::rows::{Rows, StructureRow, base_name, split};
use std::collections::BTreeSet;

pub fn camel_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// The name of the static that describes a C type.
pub fn constant_name(c_type: &str) -> String {
    c_type.replace(['.', '*'], "_")
}

pub fn all(facts: &Facts, rows: &Rows) -> String {
    let used: Vec<_> = facts.forms.iter().map(|form| rows.describing(form)).collect();
    for row in &rows.calls {
        assert!(
            used.iter().any(|&other| std::ptr::eq(other, row)),
            "the headers have no {}, or it has two rows",
            row.symbol
        );
    }
    for name in &rows.common {
        assert!(facts.forms.iter().any(|form| base_name(form.symbol) == name), "the headers have no {name}");
    }
    let mut code = String::from(
        "/// The kinds of handle.\n#[derive(Clone, Copy, Debug, PartialEq, Eq)]\npub enum Handle {",
    );
    let mut handle_names = Vec::new();
    for handle in rows.types.iter().filter(|known| !known.kind.is_empty()) {
        code += &format!("#[doc = {:?}] {},", handle.doc, camel_case(&handle.kind));
        handle_names.push(&handle.kind);
    }
    code += &format!("}}\nconst HANDLE_NAMES: &[&str] = &{handle_names:?};\n");
    let symbols: String = facts.forms.iter().map(|form| format!("&{},", form.symbol)).collect();
    code += &format!("/// Every form of every call.\npub static CALLS: &[&Call] = &[{symbols}];\n");
    for form in &facts.forms {
        code += &call(facts, rows, form);
    }
    for c_type in facts.layouts.keys() {
        if let Some(row) = rows.structure(c_type) {
            code += &structure(facts, rows, row, c_type);
        }
    }
    for row in rows.structures.iter().filter(|row| matches!(&*row.keyword, "value" | "words")) {
        code += &structure(facts, rows, row, &row.name);
    }
    let families = code.split("Constant(&").skip(1).chain(code.split("Flags(&").skip(1));
    let families: BTreeSet<_> = families.filter_map(|rest| rest.split(')').next()).collect();
    let names: String = families.into_iter().map(|family| names(facts, family)).collect();
    code + &names
}

fn fields(owner: &str, scope: &Scope, members: &[Member]) -> String {
    assert!(scope.roles.len() == members.len(), "the row of {owner} must have {} names", members.len());
    let field = |(roles, &member): (&Roles, &Member)| match scope.field(roles, member) {
        Ok(field) => field + ",",
        Err(problem) => {
            panic!("in the row of {owner}, `{}` is a {}, and {problem}", roles.name, member.c_type)
        }
    };
    scope.roles.iter().zip(members).map(field).collect()
}

fn call(facts: &Facts, rows: &Rows, form: &Form) -> String {
    let Form { symbol, version, per_thread, parameters } = form;
    let row = rows.describing(form);
    let unnamed = "argument: opaque,".repeat(parameters.len());
    let roles = roles_in(if row.opaque.is_some() { &unnamed } else { &row.arguments }, rows);
    // As `abi::Slot` lays them out.
    let mut members = Vec::new();
    let mut offset = 0;
    for &c_type in parameters {
        members.push(Member { offset, c_type, count: 1 });
        offset += facts.bytes(c_type).next_multiple_of(8);
    }
    let (mut work, mut wait) = ("None".to_string(), "Never");
    for effect in &row.effects {
        match effect.split_once(' ').unwrap_or((effect, "")) {
            ("queues", kind) => work = format!("Some(Work::{})", camel_case(kind)),
            ("waits", "") => wait = "Always",
            ("may-wait", "") => wait = "Maybe",
            ("polls", "") => wait = "Polls",
            ("makes" | "destroys", name) if roles.iter().any(|argument| argument.name == name) => {}
            _ => panic!("in the row of {symbol}, `{effect}` is no effect"),
        }
    }
    let arguments = fields(symbol, &Scope { facts, rows, roles: &roles, call: Some(row) }, &members);
    let is_common = rows.common.iter().any(|name| name == base_name(symbol));
    format!(
        "#[doc = \"`{symbol}({})`\"] pub static {symbol}: Call = Call {{ symbol: {symbol:?}, version: {version}, per_thread: {per_thread:?}, \
         arguments: &[{arguments}], work: {work}, wait: Wait::{wait}, is_common: {is_common}, opaque: {:?} }};\n",
        row.arguments, row.opaque
    )
}

fn structure(facts: &Facts, rows: &Rows, row: &StructureRow, c_type: &str) -> String {
    let mut unused = facts.layouts.get(c_type).map(Vec::as_slice);
    let mut parts = String::new();
    for part in split(&row.members, ';') {
        let (constants, text) = part.split_once("=> ").unwrap_or(("OTHER", part));
        let when = match constants.trim() {
            "OTHER" => "None".into(),
            "NEVER" => "Some(&[])".into(),
            _ => {
                let values = split(constants, '|').into_iter().map(|name| facts.value(&row.selector, name));
                format!("Some(&{:?})", Vec::from_iter(values))
            }
        };
        let roles = roles_in(text, rows);
        let members = match &mut unused {
            Some(unused) => unused.split_off(..roles.len().min(unused.len())).unwrap_or_default().to_vec(),
            None => vec![Member { offset: 0, c_type: type_of_value(rows, &roles[0]).leak(), count: 1 }],
        };
        let scope = Scope { facts, rows, roles: &roles, call: None };
        parts += &format!("Part {{ when: {when}, fields: &[{}] }},", fields(c_type, &scope, &members));
    }
    assert!(unused.unwrap_or_default().is_empty(), "the row of {c_type} has too few names");
    format!(
        "pub(crate) static {}: Structure = Structure {{ name: {c_type:?}, parts: &[{parts}] }};\n",
        constant_name(c_type)
    )
}

/// The headers say only `void` of a value whose type depends on another argument, so its row gives the type.
fn type_of_value(rows: &Rows, roles: &Roles) -> String {
    match rows.types.iter().find(|known| known.kind == roles.kind) {
        _ if !roles.c_type.is_empty() => roles.c_type.into(),
        Some(handle) => handle.c_type.clone(),
        None => "*c_void".into(),
    }
}

/// One text for a whole family, since a table of pointers would add many kilobytes to every probe.
fn names(facts: &Facts, family: &str) -> String {
    let pattern = family.strip_suffix("__").map_or(family.into(), |start| format!("{start}_*"));
    let (prefix, constants) = facts.constants(&pattern).expect("a field has named it");
    let list: Vec<_> = constants.iter().map(|(name, value)| format!("{value}={name}")).collect();
    format!(
        "#[doc = \"The names of its constants.\"] pub static {family}: Names = Names {{ prefix: {prefix:?}, list: {:?} }};\n",
        list.join(" ")
    )
}
