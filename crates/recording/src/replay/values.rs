//! Reading a recorded call by its description.

use super::{Call, Lookup, Mark, Object, POISON, Piece, Reference, Span, Symbol};
use cuda_driver::described::number_in;
use cuda_driver::description::{Access, Direction, Extent, Field, Handle, Kind, Life, Shape, Wait, Work};

/// An argument, a member of a structure, or an element of a list.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub field: &'static Field,
    pub piece: &'a Piece,
    pub offset: u64,
    /// Its place in a list.
    index: u64,
    among: Members<'a>,
}

/// The arguments of a call, or the members of one structure.
#[derive(Clone, Copy)]
struct Members<'a> {
    fields: &'static [Field],
    piece: &'a Piece,
    start: u64,
}

impl<'a> Members<'a> {
    fn value(self, field: &'static Field, index: u64) -> Option<Value<'a>> {
        let own = self.start + u64::from(field.offset);
        let step = index * u64::from(field.bytes);
        let (piece, offset) = match field.shape {
            Shape::Value if index == 0 => (self.piece, own),
            Shape::Array(count) if index < count.into() => (self.piece, own + step),
            Shape::Pointer if index == 0 => (self.piece.child(own)?, 0),
            Shape::List(_) => (self.piece.child(own)?, step),
            Shape::ListOfPointers(_) => (self.piece.child(own)?.child(8 * index)?, 0),
            _ => return None,
        };
        (offset < piece.bytes.len() as u64).then_some(Value { field, piece, offset, index, among: self })
    }

    /// That element of another list, or else the field's only value.
    fn number(self, field: u8, index: u64) -> Option<u64> {
        let field = &self.fields[usize::from(field)];
        self.value(field, index).or_else(|| self.value(field, 0)).map(Value::number)
    }

    fn collect(self, values: &mut Vec<Value<'a>>) {
        for field in self.fields {
            for value in (0..).map_while(|index| self.value(field, index)) {
                let Kind::Structure(structure, selector) = field.kind else {
                    values.push(value);
                    continue;
                };
                let selector = selector.and_then(|field| self.number(field, value.index));
                let fields = structure.fields(selector.unwrap_or(value.number()) as i32);
                Members { fields, piece: value.piece, start: value.offset }.collect(values);
            }
        }
    }
}

impl<'a> Value<'a> {
    /// Up to eight bytes of it, as they were before the call.
    pub fn number(self) -> u64 {
        let rest = &self.piece.bytes[self.offset as usize..];
        number_in(&rest[..rest.len().min(self.field.bytes.into())])
    }

    /// What goes in, and then what comes out.
    pub fn marks(self) -> impl Iterator<Item = &'a Mark> {
        self.piece.marks.iter().filter(move |(offset, _)| *offset == self.offset).map(|(_, mark)| mark)
    }

    pub fn mark(self) -> Option<&'a Mark> {
        self.marks().next()
    }

    pub fn reference(self) -> Option<Reference> {
        if let Some(Mark::Refers(to)) = self.mark() { Some(*to) } else { None }
    }

    pub fn text(self) -> Option<String> {
        let text = self.piece.child(self.offset).filter(|_| matches!(self.field.kind, Kind::Text))?;
        Some(String::from_utf8_lossy(text.bytes.strip_suffix(&[0])?).into())
    }

    /// The memory that an address stands for, if its row gives a plain length.
    pub fn span(self) -> Option<Span> {
        let Extent::Bytes(amount) = self.field.extent else { return None };
        let count = amount.field.map_or(Some(0), |field| self.among.number(field, self.index))?;
        Some(Span::at(self.reference()?, amount.given(count)))
    }
}

/// An argument for [`Call::plain`].
pub(super) fn refers(to: Reference) -> (u64, Option<Mark>) {
    (0, Some(Mark::Refers(to)))
}

/// The calls that make `context` current in the thread of `like`, and that undo this.
pub(super) fn visit_to(context: Object, like: &Call) -> [Call; 2] {
    let output = Mark::Points(Piece::of(vec![POISON; 8]));
    [
        Call::plain("cuCtxPushCurrent_v2", like, &[refers(Reference::to(context))]),
        Call::plain("cuCtxPopCurrent_v2", like, &[(0, Some(output))]),
    ]
}

impl Call {
    /// A call of our own. Each argument is one word: a number, or what the mark says.
    pub fn plain(name: &str, like: &Call, arguments: &[(u64, Option<Mark>)]) -> Call {
        let symbol = Symbol::named(name).expect("the description has it");
        let mut piece = Piece::default();
        for (number, mark) in arguments {
            piece.marks.extend(mark.clone().map(|mark| (piece.bytes.len() as u64, mark)));
            piece.bytes.extend(number.to_le_bytes());
        }
        let lookup = like.lookup.map(|_| Lookup { version: symbol.version(), flags: 0 });
        let (thread, code) = (like.thread, Some(0));
        Call { number: 0, thread, symbol, lookup, arguments: piece, code, effects: Vec::new() }
    }

    /// Its arguments. The members of a structure take its place.
    pub fn values(&self) -> Vec<Value<'_>> {
        let mut values = Vec::new();
        Members { fields: self.symbol.form.arguments, piece: &self.arguments, start: 0 }.collect(&mut values);
        values
    }

    pub fn value(&self, name: &str) -> Option<Value<'_>> {
        self.values().into_iter().find(|value| value.field.name == name)
    }

    /// The first handle of this kind that the call takes or gives.
    pub fn handle(&self, kind: Handle) -> Option<Value<'_>> {
        self.values().into_iter().find(|value| matches!(value.field.kind, Kind::Handle(own) if own == kind))
    }

    /// The functions and kernels that it takes.
    pub fn kernels(&self) -> Vec<Reference> {
        let is_a_kernel =
            |value: &Value| matches!(value.field.kind, Kind::Handle(Handle::Function | Handle::Kernel));
        self.values().into_iter().filter(is_a_kernel).filter_map(Value::reference).collect()
    }

    /// The memory that it reads or writes, as far as its row tells.
    pub fn spans(&self, access: Access) -> Vec<Span> {
        self.values()
            .into_iter()
            .filter(|value| value.field.access == access)
            .filter_map(Value::span)
            .collect()
    }

    pub fn has_succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Whether its work can change memory.
    pub fn changes_memory(&self) -> bool {
        self.has_succeeded() && !matches!(self.symbol.form.work, None | Some(Work::Callback | Work::Order))
    }

    /// Whether it lets the device read and write mapped memory.
    pub fn opens_memory(&self) -> bool {
        const READ_AND_WRITE: u64 = 3;
        self.value("access").is_some_and(|access| access.number() == READ_AND_WRITE)
    }

    /// Whether the host waits or polls in it, or it puts work in order, as an event does.
    pub fn is_a_wait(&self) -> bool {
        let form = self.symbol.form;
        matches!(form.wait, Wait::Always | Wait::Polls) || form.work == Some(Work::Order)
    }

    pub fn names_a_graph(&self) -> bool {
        let is_of_a_graph = |kind| matches!(kind, Kind::Handle(Handle::Graph | Handle::Exec | Handle::Node));
        self.symbol.form.arguments.iter().any(|field| is_of_a_graph(field.kind))
    }

    pub fn may_end_a_context(&self) -> bool {
        matches!(
            self.symbol.base(),
            "cuCtxDestroy" | "cuCtxDetach" | "cuDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxReset"
        )
    }

    /// Whether it only asks, so that leaving it out changes nothing for other calls.
    pub fn is_a_query(&self) -> bool {
        let form = self.symbol.form;
        let has_effect = form.work.is_some()
            || form.wait != Wait::Never
            || form.arguments.iter().any(|field| field.life != Life::Kept)
            || matches!(self.symbol.base(), "cuCtxPopCurrent" | "cuGraphExecUpdate");
        !has_effect && form.arguments.iter().any(|field| field.direction == Direction::Out)
    }
}
