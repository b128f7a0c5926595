//! A script as a C program, which makes the same calls and keeps a model of its own.
//!
//! Nothing of the user's text reaches it but names, which hold only letters, digits and underscores.

mod runtime_route;
mod statements;

pub use runtime_route::by_runtime_route;

use crate::plan::Plan;
use crate::script::{Block, Script, Step};
use statements::variable;
use std::fmt::Write;

/// Its paragraphs are the parts that a program may need. Each uses only those above it.
const SUPPORT: &str = include_str!("support.c");
/// Precedes a paragraph that is left out unless the rest of the program has the name that follows.
const ONLY_FOR: &str = "//? ";
/// How long a call may take, besides the script's own delays.
const HANG_SECONDS: u64 = 60;

/// The script must be valid. `ptx` has the kernels.
pub fn c_program(script: &Script, ptx: &str) -> String {
    let mut text = String::from(
        "// Makes the CUDA driver calls of the script below, and checks every byte. It needs no CUDA toolkit.\n\
         //\n\
         //     cc THIS_FILE.c -ldl && ./a.out [PATH_OF_LIBCUDA]\n\
         //\n\
         // The last line is STATUS OK or STATUS FAIL. The exit code is 0, 1, or 125 if CUDA does not start.\n\
         // Read steps() first: it follows the script line by line.\n\
         //\n",
    );
    for line in script.to_string().lines() {
        text += format!("//     {line}").trim_end();
        text += "\n";
    }
    let steps = steps_as_c(script);
    let longest_wait = Plan::of(script, 0).expect("the script is valid").longest_wait;
    _ = write!(text, "\n#define HANG_SECONDS {}\n", HANG_SECONDS + 2 * longest_wait.as_secs());
    _ = writeln!(text, "{}{steps}", support_for(&steps));
    text += "// The kernels. mix: to[i] = 5 * from[i] + byte i % 4 of the key. bump: the same in place.\n\
             // delay: spins for that long, then adds its key to a word.\n\
             static const char *kernels_as_ptx(void) {\n    return";
    for line in ptx.lines().filter(|line| !line.trim().is_empty()) {
        _ = write!(
            text,
            "\n        \"{}\\n\"",
            line.replace('\t', " ").replace('\\', "\\\\").replace('"', "\\\"")
        );
    }
    text + ";\n}\n"
}

fn support_for(steps: &str) -> String {
    let mut needed = String::new();
    for paragraph in SUPPORT.rsplit("\n\n") {
        let (name, code) = paragraph
            .strip_prefix(ONLY_FOR)
            .and_then(|rest| rest.split_once('\n'))
            .unwrap_or(("", paragraph));
        // The steps hold the user's names too, but never before a bracket.
        if needed.contains(name) || (name.ends_with('(') && steps.contains(name)) {
            needed = format!("{}\n\n{needed}", code.trim_end());
        }
    }
    // Of the driver's calls, which take a line each, only those stay that something makes.
    let code = format!("{needed}{steps}");
    let is_used = |line: &&str| match line.strip_prefix("DRIVER(").and_then(|rest| rest.split_once(',')) {
        Some((call, _)) => code.matches(&format!("({call},")).count() > 1,
        None => true,
    };
    needed.lines().filter(is_used).flat_map(|line| [line, "\n"]).collect()
}

/// A function that is being written.
struct Function {
    name: String,
    body: String,
    depth: usize,
}

impl Function {
    fn named(name: String) -> Function {
        Function { name, body: String::new(), depth: 1 }
    }

    fn add(&mut self, code: &str) {
        for line in code.lines() {
            _ = writeln!(self.body, "{:1$}{line}", "", 4 * self.depth);
        }
    }

    fn text(&self) -> String {
        format!("\nstatic void {}(void) {{\n{}}}\n", self.name, self.body)
    }
}

/// The variables, a function for each thread, and `steps`.
fn steps_as_c(script: &Script) -> String {
    let mut text = String::new();
    for step in &script.steps {
        if let Some(name) = step.declared_name() {
            _ = writeln!(text, "static Object *{};", variable(name));
        }
    }
    let watch_delays = if script.has_delay() { "watch_delays();" } else { "" };
    let check_delays = if script.has_delay() { "download_all(current.sum_of_delays);" } else { "" };
    let mut function = Function::named("steps".into());
    let (mut outer_functions, mut blocks) = (Vec::new(), Vec::new());
    function.add(watch_delays);
    for (step, line) in script.steps.iter().zip(1..) {
        match step {
            Step::Blank => {}
            Step::Open(Block::Thread) => {
                function.add(&format!("in_new_thread(thread_of_line_{line});"));
                outer_functions.push(std::mem::replace(
                    &mut function,
                    Function::named(format!("thread_of_line_{line}")),
                ));
                blocks.push(&Block::Thread);
            }
            Step::Open(block) => {
                function.add(&statements::opening(block, line));
                function.depth += usize::from(matches!(block, Block::Repeat(_)));
                function.add(if *block == Block::Context { watch_delays } else { "" });
                blocks.push(block);
            }
            Step::Close => match blocks.pop().expect("the script is valid") {
                Block::Thread => {
                    text += &function.text();
                    function = outer_functions.pop().expect("it was pushed with its block");
                }
                block => {
                    function.depth -= usize::from(matches!(block, Block::Repeat(_)));
                    function.add(&statements::closing(block));
                    function.add(if *block == Block::Scope { check_delays } else { "" });
                }
            },
            _ => function.add(&format!("// {step}\n{}", statements::of_step(step, script))),
        }
    }
    text + &function.text()
}
