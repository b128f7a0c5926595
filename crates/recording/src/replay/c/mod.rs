//! A recording as a C program that needs no header of CUDA's, with a file for its data.

mod arguments;

use super::file::Reader;
use super::{CHUNK_BYTES, Call, Check, Data, Mark, Memory, Object, Objects, POISON, Reference, Step, digest};
use cuda_driver::description::{Handle, Kind, Wait};
use std::collections::HashMap;
use std::io::{self, Read, Seek, Write};

/// Device code needs this much.
const ALIGNMENT: u64 = 64;

struct Program<'a, F> {
    reader: &'a mut Reader<F>,
    data_file: &'a mut dyn Write,
    data_bytes: u64,
    offsets: HashMap<Data, u64>,
    objects: Objects,
    /// The variable of each object.
    names: HashMap<Object, String>,
    /// For each callback in a stream that was made and still exists.
    streams_of_signals: HashMap<Object, Object>,
    declarations: String,
    statements: Vec<String>,
}

/// A string literal. The bytes are a user's, so all that could mean something in C or in a comment is escaped.
fn literal(bytes: &[u8]) -> String {
    let letter = |&byte: &u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' | b'-' | b' ' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(letter).collect::<String>())
}

impl<F: Read + Seek> Program<'_, F> {
    /// Gives the expression for its address. A zero follows it.
    fn data(&mut self, data: &Data) -> io::Result<String> {
        if !self.offsets.contains_key(data) {
            self.offsets.insert(data.clone(), self.data_bytes);
            for &digest in &data.digests {
                self.data_file.write_all(&self.reader.chunk(digest)?)?;
            }
            let room = (data.bytes + 1).next_multiple_of(ALIGNMENT);
            self.data_file.write_all(&vec![0; (room - data.bytes) as usize])?;
            self.data_bytes += room;
        }
        Ok(format!("DATA({})", self.offsets[data]))
    }

    fn declare(&mut self, object: Object, kind: &str) {
        if !self.names.contains_key(&object) {
            let name =
                format!("{kind}{}", 1 + self.names.values().filter(|name| name.starts_with(kind)).count());
            self.declarations +=
                &format!("static word {name}{};\n", if kind == "tensor_map" { "[16]" } else { "" });
            self.names.insert(object, name);
        }
    }

    fn declare_outputs(&mut self, call: &Call) {
        let values = call.values();
        for mark in call.arguments.all_marks() {
            let field = values
                .iter()
                .find(|value| value.marks().any(|own| std::ptr::eq(own, mark)))
                .map(|value| value.field);
            let kind = match (mark, field.map(|field| field.kind)) {
                (Mark::Allocates { memory: Memory::Shared, .. }, _) => "shared",
                (Mark::Allocates { .. }, _) => "memory",
                (Mark::GivesToken { .. }, _) => "tensor_map",
                (Mark::Signal(_), _) => "signal",
                (_, Some(Kind::Handle(kind))) => kind.name(),
                _ => "handle",
            };
            if let Some(object) = mark.gives() {
                self.declare(object, kind);
            }
        }
    }

    fn address(&self, Reference { object, offset }: Reference) -> String {
        if offset == 0 {
            self.names[&object].clone()
        } else {
            format!("{} + {offset:#x}", self.names[&object])
        }
    }

    fn call(&mut self, call: &Call) -> io::Result<()> {
        self.declare_outputs(call);
        if let Some(name) = self.objects.kernel_name(call).filter(|_| call.symbol.form.work.is_some()) {
            self.statements.push(format!("// The kernel is {}.", literal(name.as_bytes())));
        }
        let (arguments, afterwards) = self.arguments(call)?;
        let start = match call.code {
            Some(0) if call.symbol.form.wait == Wait::Polls => "POLL(".into(),
            Some(0) => "CALL(".into(),
            Some(code) => format!("CALL_EXPECTING({code}, "),
            None => "CALL_EXPECTING(ANY_RESULT, ".into(),
        };
        self.statements.push(format!("{start}{}, {arguments});", call.symbol.name).replace(", \n", ",\n"));
        self.statements.extend(afterwards);
        for mark in call.arguments.all_marks() {
            match mark {
                Mark::Gives(object) | Mark::Allocates { object, .. } => {
                    self.statements.push(format!("expect_given({});", self.names[object]))
                }
                Mark::Signal(signal) => {
                    let stream = call.handle(Handle::Stream).and_then(|stream| stream.reference());
                    self.streams_of_signals.extend(stream.map(|stream| (*signal, stream.object)));
                }
                _ => {}
            }
            if let Mark::Allocates { object, bytes, memory: Memory::Shared } = mark {
                self.statements
                    .push(format!("memset((void *){}, {POISON:#x}, {bytes});", self.names[object]));
            }
        }
        let gives_a_context =
            call.handle(Handle::Context).and_then(|context| context.mark()).and_then(Mark::gives).is_some();
        if gives_a_context {
            self.statements.push("exit_code = 1;".into());
        }
        Ok(())
    }

    fn check(&mut self, check: &Check) -> io::Result<()> {
        let mut parts = Vec::new();
        if check.left_out.is_empty() {
            for (start, &digest) in (0..).step_by(CHUNK_BYTES).zip(&check.data.digests) {
                parts.push((start, (check.data.bytes - start).min(CHUNK_BYTES as u64), digest));
            }
        } else {
            let (bytes, mut start) = (self.reader.bytes(&check.data)?, 0);
            for gap in check.left_out.iter().cloned().chain(std::iter::once(check.data.bytes..0)) {
                parts.push((start, gap.start - start, digest(&bytes[start as usize..gap.start as usize])));
                start = gap.end;
            }
        }
        for (start, bytes, digest) in parts {
            let address = self.address(Reference { offset: check.at.offset + start, ..check.at });
            self.statements.push(format!("check({address}, {bytes}, {digest:#018x});"));
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> io::Result<()> {
        match step {
            Step::Call(call) => self.call(call)?,
            Step::Allocate { object, bytes, lead } => {
                self.declare(*object, "host");
                self.statements.push(format!("{} = host_memory({bytes}, {lead});", self.names[object]));
            }
            Step::Write { at, data, marks } => {
                let (to, from) = (self.address(*at), self.data(data)?);
                self.statements.push(format!("copy({to}, {from}, {});", data.bytes));
                for (offset, mark) in marks {
                    self.statements.extend(match mark {
                        Mark::Refers(target) => {
                            Some(format!("AT({to}, {offset}) = {};", self.address(*target)))
                        }
                        Mark::Token(token) => {
                            Some(format!("copy({to} + {offset}, (word){}, 128);", self.names[token]))
                        }
                        _ => None,
                    });
                }
            }
            Step::Check(check) => self.check(check)?,
            Step::Await { signal } => {
                let stream = self.streams_of_signals.get(signal).map_or("0", |stream| &self.names[stream]);
                self.statements.push(format!("await(&{}, {stream});", self.names[signal]));
            }
            Step::Release { object } => self.streams_of_signals.retain(|_, stream| stream != object),
        }
        self.objects.apply(step);
        Ok(())
    }

    fn take_body(&mut self) -> String {
        self.statements.drain(..).map(|statement| format!("    {statement}\n")).collect()
    }
}

/// Gives the text of `NAME.c`, and writes what belongs in `NAME.data`. Each remark goes into the first comment.
pub fn program(
    reader: &mut Reader<impl Read + Seek>,
    name: &str,
    remarks: &[&str],
    data_file: &mut dyn Write,
) -> io::Result<String> {
    let index = reader.index.clone();
    let mut program = Program {
        reader,
        data_file,
        data_bytes: 0,
        offsets: HashMap::new(),
        objects: Objects::default(),
        names: HashMap::new(),
        streams_of_signals: HashMap::new(),
        declarations: String::new(),
        statements: Vec::new(),
    };
    let (mut parts, mut main, mut thread, mut count) = (String::new(), String::new(), 0, 0);
    loop {
        let step = program.reader.next_step()?;
        let next_thread = step.as_ref().map(|step| step.call().map_or(thread, |call| call.thread));
        if next_thread != Some(thread) && thread == 0 {
            main += &program.take_body();
        } else if next_thread != Some(thread) {
            count += 1;
            parts += &format!("\nstatic void part{count}(void) {{\n{}}}\n", program.take_body());
            main += &format!("    in_thread({thread}, part{count});\n");
        }
        let Some((step, next_thread)) = step.zip(next_thread) else { break };
        thread = next_thread;
        program.step(&step)?;
    }
    let lookups = index.symbols.iter().filter_map(|(symbol, lookup)| {
        lookup.map(|lookup| format!("    {{\"{symbol}\", {}, {}, NULL}},\n", lookup.version, lookup.flags))
    });
    let as_comment =
        |remark: &&str| remark.replace(|letter: char| letter.is_control() || letter == '\\', " ");
    let remarks: Vec<_> = remarks.iter().map(as_comment).collect();
    Ok(format!(
        "// A part of the program {}, for a GPU like the {}. Its calls are at the end.\n// {}\n//\n\
         // Build it with `cc {name}.c -ldl`, and run it beside {name}.data. An argument names another libcuda.so.1.\n\
         // It exits with 0 if all is right, with 1 if not, and with 125 if it gets no context.\n\n\
         {}static struct lookup looked_up[] = {{\n{}    {{NULL, 0, 0, NULL}},\n}};\n\n{}{parts}\n\
         int main(int count, char **arguments) {{\n    start(count, arguments, \"{name}.data\", {}, looked_up);\n\
         {main}    is_finished = 1;\n    return 0;\n}}\n",
        literal(index.about.program.as_bytes()),
        literal(index.about.gpu.name.as_bytes()),
        remarks.join("\n// "),
        include_str!("support.c"),
        lookups.collect::<String>(),
        program.declarations,
        program.data_bytes,
    ))
}
