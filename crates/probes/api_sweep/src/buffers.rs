//! A recipe's buffers, and what each should hold. A check covers the whole buffer, so all that lies round a
//! changed range is its canary.

use crate::recipe::Word;
use probe_core::{Buffer, HostMemory, Outcome, Run, Stage, data};
use std::rc::Rc;

/// In every buffer. The kernel has the same number.
pub const WORDS: usize = 4096;
const BYTES: usize = 4 * WORDS;

enum Place {
    OnDevice(Buffer),
    OnHost { name: Word, memory: Rc<HostMemory<u32>>, before: Vec<u32>, expected: Vec<u32>, stage: Stage },
}

struct Entry {
    address: u64,
    place: Place,
    is_unchecked: bool,
}

#[derive(Default)]
pub struct Buffers(Vec<Entry>);

impl Entry {
    fn expected(&self) -> Vec<u32> {
        match &self.place {
            Place::OnDevice(buffer) => buffer.expected(),
            Place::OnHost { expected, .. } => expected.clone(),
        }
    }

    fn on_device(&self) -> Option<&Buffer> {
        if let Place::OnDevice(buffer) = &self.place { Some(buffer) } else { None }
    }

    fn check(&mut self, run: &Run) -> Outcome {
        self.is_unchecked = false;
        match &self.place {
            Place::OnDevice(buffer) => run.check(buffer),
            Place::OnHost { name, memory, before, expected, stage } => {
                let mut got = vec![0; WORDS];
                memory.read_part(0, &mut got);
                run.check_replaced(name, before, expected, &got, *stage)
            }
        }
    }
}

impl Buffers {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    /// Fills it with fresh words, and reads them back.
    pub fn add_on_device(&mut self, run: &Run, name: Word, address: u64) -> Outcome {
        let buffer = run.view(name, address, WORDS);
        run.reseed(&buffer)?;
        self.0.push(Entry { address, place: Place::OnDevice(buffer), is_unchecked: false });
        Ok(())
    }

    pub fn add_on_host(&mut self, run: &Run, name: Word, memory: Rc<HostMemory<u32>>) {
        let (address, expected) = (memory.address(), run.fresh(WORDS));
        memory.write_bytes(0, &data::to_bytes(&expected));
        let place = Place::OnHost { name, memory, before: Vec::new(), expected, stage: Stage::Unknown };
        self.0.push(Entry { address, place, is_unchecked: false });
    }

    /// The index of the buffer that holds this address, and the offset in it.
    fn find(&self, address: u64) -> (usize, usize) {
        let index = self.0.iter().rposition(|entry| address.wrapping_sub(entry.address) < BYTES as u64);
        let index = index.expect("the address lies in a buffer");
        (index, (address - self.0[index].address) as usize)
    }

    /// `change` is `copy` or `mix`, with an address for its `source`, or `fill` or a kernel's `store`, with a value.
    pub fn expect(&mut self, target: u64, change: Word, source: u64, options: &[(Word, u64)]) {
        let option =
            |name| options.iter().find(|(known, _)| *known == name).map(|&(_, value)| value as usize);
        let (index, offset) = self.find(target);
        let is_a_value = matches!(change, "fill" | "store");
        let input = (!is_a_value).then(|| self.find(source));
        let (entry, input_entry) = (&self.0[index], input.map(|(index, _)| &self.0[index]));
        let (key, width) = (option("key").unwrap_or(0) as u32, option("width").unwrap_or(4));

        let new = match (change, input_entry) {
            ("copy", Some(input)) => data::to_bytes(&input.expected()),
            ("mix", Some(input)) => {
                data::to_bytes(&Vec::from_iter(input.expected().into_iter().map(|word| data::mix(word, key))))
            }
            ("fill" | "store", _) => source.to_le_bytes()[..width].repeat(BYTES / width),
            _ => panic!("`{change}` is no change"),
        };
        let mut bytes = data::to_bytes(&entry.expected());
        let length = option("bytes").unwrap_or(if is_a_value { width } else { BYTES - offset });
        for row in 0..option("rows").unwrap_or(1) {
            let to = offset + row * option("to_pitch").unwrap_or(length);
            let from = input.map_or(0, |(_, start)| start + row * option("from_pitch").unwrap_or(length));
            bytes[to..to + length].copy_from_slice(&new[from..from + length]);
        }

        let device_input = input_entry.and_then(Entry::on_device);
        let stage = match (change, device_input, entry.on_device()) {
            _ if target == source && change == "copy" => Stage::Unknown,
            ("mix" | "store", ..) => Stage::Launch,
            ("fill", ..) => Stage::Memset,
            (_, Some(_), Some(_)) => Stage::Copy,
            (_, None, Some(_)) => Stage::Upload,
            (_, _, None) => Stage::Readback,
        };
        match (entry.on_device(), device_input) {
            // This way, diagnosis knows what a kernel leaves that runs too early.
            (Some(buffer), Some(input)) if change == "mix" && length == BYTES => {
                buffer.expect_mix(input, key)
            }
            (Some(buffer), input) => buffer.expect(&data::from_bytes(&bytes), stage, input.as_slice()),
            (None, _) => {}
        }
        let entry = &mut self.0[index];
        entry.is_unchecked = true;
        if let Place::OnHost { before, expected, stage: own_stage, .. } = &mut entry.place {
            *before = std::mem::replace(expected, data::from_bytes(&bytes));
            *own_stage = stage;
        }
    }

    /// Host memory is looked at as it is now. For the device's, the context is synced first.
    pub fn check(&mut self, run: &Run, address: u64) -> Outcome {
        let (index, _) = self.find(address);
        if self.0[index].on_device().is_some() {
            run.context_synchronize()?;
        }
        self.0[index].check(run)
    }

    /// Syncs the context, and checks each buffer that has been told of a change. The device's come first, since
    /// their diagnosis can name the stage.
    pub fn check_all(&mut self, run: &Run) -> Outcome {
        if self.0.iter().any(|entry| entry.is_unchecked) {
            run.context_synchronize()?;
        }
        for is_on_device in [true, false] {
            for entry in &mut self.0 {
                if entry.is_unchecked && entry.on_device().is_some() == is_on_device {
                    entry.check(run)?;
                }
            }
        }
        Ok(())
    }
}
