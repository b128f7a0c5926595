//! A script as a C program, which makes the same calls and keeps a model of its own.
//!
//! Names are the only text of a script that reaches the program. They hold only letters, digits and
//! underscores, so a script cannot inject code.

mod libcudart;
mod route;
mod statements;

use crate::plan::Plan;
use crate::script::{Block, Script, Step};
use probe_core::Route;
use statements::variable;
use std::fmt::Write;
use std::path::Path;

/// The support code, in paragraphs that empty lines separate. A paragraph uses only those above it.
const SUPPORT: &str = include_str!("support.c");
/// A paragraph whose first line is `//? NAME` is left out unless `NAME` occurs further down in the program.
const ONLY_FOR: &str = "//? ";
/// How long a call may take, besides the script's own delays.
const HANG_SECONDS: u64 = 60;

/// What the program calls.
#[derive(Clone, Copy)]
pub enum Api<'a> {
    /// libcuda, by that route. With none, it chooses as a probe does.
    Driver(Option<Route>),
    /// A CUDA runtime: this one, unless the program is given another.
    Runtime(&'a Path),
}

/// The script must be valid, and for a runtime it must have no second context. `ptx` has the kernels.
pub fn c_program(script: &Script, ptx: &str, api: Api) -> String {
    let is_for_runtime = matches!(api, Api::Runtime(_));
    let (subject, library) = if is_for_runtime { ("runtime", "LIBCUDART") } else { ("driver", "LIBCUDA") };
    let mut text = format!(
        "// Makes the CUDA {subject} calls of the script below, and checks every byte. It needs no CUDA toolkit.\n\
         //\n\
         //     cc THIS_FILE.c -ldl && ./a.out [PATH_OF_{library}]\n\
         //\n\
         // The last line is STATUS OK or STATUS FAIL. The exit code is 0, 1, or 125 if CUDA does not start.\n\
         // Read steps() first: it follows the script line by line.\n\
         //\n",
    );
    for line in script.to_string().lines() {
        text += format!("//     {line}").trim_end();
        text += "\n";
    }
    let steps = steps_as_c(script, is_for_runtime);
    let longest_wait = Plan::of(script, 0).expect("the script is valid").longest_wait;
    _ = write!(text, "\n#define HANG_SECONDS {}\n", HANG_SECONDS + 2 * longest_wait.as_secs());
    let support = support_for(&libcudart::lines_for(is_for_runtime, SUPPORT), &steps);
    let code = format!("{support}{steps}\n");
    text += &match api {
        Api::Driver(route) => route::lines_for(route, &code),
        Api::Runtime(name) => libcudart::with_its_names(name, &route::lines_for(Some(Route::Direct), &code)),
    };
    text += "// The kernels. mix: to[i] = 5 * from[i] + byte i % 4 of the key. bump: the same in place.\n\
             // delay: spins for that long, then adds its key to a word.\n\
             static const char *kernels_as_ptx(void) {\n    return";
    for line in ptx.lines().filter(|line| !line.trim().is_empty()) {
        let escaped = line.replace('\t', " ").replace('\\', "\\\\").replace('"', "\\\"");
        _ = write!(text, "\n        \"{escaped}\\n\"");
    }
    text + ";\n}\n"
}

/// The part of the support code that `steps` needs.
fn support_for(support: &str, steps: &str) -> String {
    let mut needed = String::new();
    // From the bottom up, so that a paragraph's users have been chosen before it.
    for paragraph in support.rsplit("\n\n") {
        let (name, code) = paragraph
            .strip_prefix(ONLY_FOR)
            .and_then(|rest| rest.split_once('\n'))
            .unwrap_or(("", paragraph));
        // In the steps, only a call such as `new_stream(` counts: a bare word may be one of the user's names.
        if needed.contains(name) || (name.ends_with('(') && steps.contains(name)) {
            needed = format!("{}\n\n{needed}", code.trim_end());
        }
    }
    // Drop the declaration of each driver call that is named nowhere else.
    let code = format!("{needed}{steps}");
    let is_unused = |call: &str| code.matches(&format!("({call},")).count() == 1;
    let mut text = String::new();
    for line in needed.lines() {
        if !route::declared_call(line).is_some_and(is_unused) {
            _ = writeln!(text, "{line}");
        }
    }
    text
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
fn steps_as_c(script: &Script, is_for_runtime: bool) -> String {
    let mut text = String::new();
    for step in &script.steps {
        if let Some(name) = step.declared_name() {
            _ = writeln!(text, "static Object *{};", variable(name));
        }
    }
    let watch_delays = if script.has_delay() { "watch_delays();" } else { "" };
    let check_delays = if script.has_delay() { "download_all(current.sum_of_delays);" } else { "" };
    let mut function = Function::named("steps".into());
    let mut outer_functions = Vec::new();
    let mut blocks = Vec::new();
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
                match block {
                    Block::Repeat(_) => function.depth += 1,
                    Block::Context => function.add(watch_delays),
                    _ => {}
                }
                blocks.push(block);
            }
            Step::Close => match blocks.pop().expect("the script is valid") {
                Block::Thread => {
                    text += &function.text();
                    function = outer_functions.pop().expect("it was pushed with its block");
                }
                block => {
                    if matches!(block, Block::Repeat(_)) {
                        function.depth -= 1;
                    }
                    function.add(&statements::closing(block));
                    if *block == Block::Scope {
                        function.add(check_delays);
                    }
                }
            },
            _ => function.add(&format!("// {step}\n{}", statements::of_step(step, script, is_for_runtime))),
        }
    }
    text + &function.text()
}
