//! A call's arguments as C expressions, each named in a comment.

use super::{Program, literal};
use crate::replay::addresses::TOKEN_BYTES;
use crate::replay::{Call, Mark, Piece, Value};
use cuda_driver::described::number_in;
use cuda_driver::description::Kind;
use std::io::{self, Read, Seek};

const LINE_LENGTH: usize = 100;

struct Arguments<'a> {
    values: Vec<Value<'a>>,
    /// The statements that take the call's outputs.
    afterwards: Vec<String>,
}

/// On one line if they fit, and else on several.
fn list(items: Vec<String>, depth: usize) -> String {
    if items.iter().map(|item| item.len() + 2).sum::<usize>() <= LINE_LENGTH - 20 {
        return items.join(", ");
    }
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < LINE_LENGTH && !item.contains('\n') => {
                *line += &format!(", {item}")
            }
            _ => lines.push(item),
        }
    }
    let indent = format!("\n{}", "    ".repeat(depth + 2));
    format!("{indent}{}", lines.join(&format!(",{indent}")))
}

fn number(word: u64) -> String {
    if word < 1 << 24 { word.to_string() } else { format!("{word:#x}") }
}

impl<F: Read + Seek> Program<'_, F> {
    /// Gives the text between the parentheses, and the statements that must follow.
    pub(super) fn arguments(&mut self, call: &Call) -> io::Result<(String, Vec<String>)> {
        let mut arguments = Arguments { values: call.values(), afterwards: Vec::new() };
        let words = self.words(&call.arguments, &mut arguments, 0)?;
        let text = if words.is_empty() { "0".into() } else { list(words, 0) };
        Ok((text, arguments.afterwards))
    }

    fn words(&mut self, piece: &Piece, arguments: &mut Arguments, depth: usize) -> io::Result<Vec<String>> {
        let mut bytes = piece.bytes.clone();
        for (offset, _) in piece.marks.iter().filter(|(_, mark)| *mark == Mark::Device) {
            bytes[*offset as usize..][..4].fill(0);
        }
        let mut words = Vec::new();
        let mut offset = 0;
        while offset < bytes.len() {
            let word = number_in(&bytes[offset..]);
            let mark = piece.marks.iter().find(|(at, _)| *at == offset as u64).map(|(_, mark)| mark);
            let is_here =
                |value: &&Value| std::ptr::eq(value.piece, piece) && value.offset as usize / 8 == offset / 8;
            let named: Vec<_> = arguments.values.iter().filter(is_here).map(|value| value.field).collect();
            let text = match mark {
                Some(Mark::Refers(to)) => self.address(*to),
                Some(Mark::Points(child)) if named.iter().any(|field| matches!(field.kind, Kind::Text)) => {
                    format!("TEXT({})", literal(child.bytes.strip_suffix(&[0]).unwrap_or(&child.bytes)))
                }
                Some(Mark::Points(child)) => self.pointer_to(child, arguments, depth + 1)?,
                Some(Mark::Token(token)) => format!("TOKEN({})", self.names[token]),
                Some(Mark::Image(data)) => self.data(data)?,
                Some(Mark::File(data)) => format!("file_with({}, {})", self.data(data)?, data.bytes),
                Some(Mark::Callback(Some(0))) => "(word)raise_first".into(),
                Some(Mark::Callback(Some(2))) => "(word)raise_third".into(),
                Some(Mark::Callback(_)) => "(word)do_nothing".into(),
                Some(Mark::Signal(signal)) => format!("OUT({})", self.names[signal]),
                _ => number(word),
            };
            let mut names: Vec<_> = named.iter().map(|field| field.name).collect();
            names.dedup();
            words.push(if names.is_empty() { text } else { format!("/* {} */ {text}", names.join(", ")) });
            offset += if matches!(mark, Some(Mark::Token(_))) { TOKEN_BYTES } else { 8 };
        }
        Ok(words)
    }

    fn pointer_to(&mut self, piece: &Piece, arguments: &mut Arguments, depth: usize) -> io::Result<String> {
        if let ([(0, Mark::Gives(object) | Mark::Allocates { object, .. })], 8) =
            (&piece.marks[..], piece.bytes.len())
        {
            return Ok(format!("OUT({})", self.names[object]));
        }
        let mut words = self.words(piece, arguments, depth)?;
        while words.len() > 1 && words.last().is_some_and(|word| word == "0") {
            words.pop();
        }
        let count = piece.bytes.len().div_ceil(8).max(1);
        let text =
            format!("WORDS({count}, {})", if words.is_empty() { "0".into() } else { list(words, depth) });
        let name = format!("output{}", self.declarations.matches(" output").count() + 1);
        let before = arguments.afterwards.len();
        for (offset, mark) in &piece.marks {
            let expect =
                |value: String, bytes| format!("expect_answer({name} + {offset}, {value}, {bytes});");
            arguments.afterwards.extend(match mark {
                Mark::Gives(object) | Mark::Allocates { object, .. } => {
                    Some(format!("{} = AT({name}, {offset});", self.names[object]))
                }
                Mark::GivesToken { object, bytes } => {
                    Some(format!("copy((word){}, {name} + {offset}, {bytes});", self.names[object]))
                }
                Mark::Answers(bytes) => Some(expect(literal(bytes), bytes.len())),
                Mark::AnswersReference(to) => Some(expect(format!("&(word){{{}}}", self.address(*to)), 8)),
                Mark::AnswersDevice => Some(expect("&(int){0}".into(), 4)),
                _ => None,
            });
        }
        if arguments.afterwards.len() == before {
            return Ok(text);
        }
        self.declarations += &format!("static word {name};\n");
        Ok(format!("{name} = {text}"))
    }
}
