//! Reading the arguments of one call, or the members of one structure, by their description.

use crate::description::{Amount, Field, Shape};

/// Described fields, and the memory in which they lie.
#[derive(Clone, Copy)]
pub struct Values {
    fields: &'static [Field],
    start: *const u8,
}

impl Values {
    /// # Safety
    /// `start` must lead to what `fields` describes, with all its pointers valid or null, for as long as this is used.
    pub unsafe fn new<T>(fields: &'static [Field], start: *const T) -> Values {
        Values { fields, start: start.cast() }
    }

    /// Their description.
    pub fn fields(&self) -> &'static [Field] {
        self.fields
    }

    /// Where one of the field's values lies, or `None` if a pointer on the way there is null.
    pub fn place(&self, field: &Field, index: usize) -> Option<*const u8> {
        let follow = |place: *const u8| {
            // SAFETY: the field's shape says that a pointer lies there.
            Some(unsafe { place.cast::<*const u8>().read() }).filter(|pointer| !pointer.is_null())
        };
        let own = self.start.wrapping_add(field.offset.into());
        let step = index * usize::from(field.bytes);
        match field.shape {
            Shape::Value => Some(own),
            Shape::Array(_) => Some(own.wrapping_add(step)),
            Shape::Pointer => follow(own),
            Shape::List(_) => Some(follow(own)?.wrapping_add(step)),
            Shape::ListOfPointers(_) => follow(follow(own)?.wrapping_add(8 * index)),
            Shape::PointerToList(_) => Some(follow(follow(own)?)?.wrapping_add(step)),
        }
    }

    /// What lies in a field whose shape is a pointer.
    pub fn pointer(&self, field: &Field) -> u64 {
        assert!(!matches!(field.shape, Shape::Value | Shape::Array(_)));
        // SAFETY: the field's shape says that a pointer lies there.
        unsafe { self.start.wrapping_add(field.offset.into()).cast::<u64>().read() }
    }

    /// How many values the field has.
    pub fn count(&self, field: &Field) -> usize {
        match field.shape {
            Shape::Value | Shape::Pointer => 1,
            Shape::Array(count) => count.into(),
            Shape::List(count) | Shape::ListOfPointers(count) | Shape::PointerToList(count) => {
                self.amount(count) as usize
            }
        }
    }

    /// The bits of one of the field's values, up to eight bytes of them. `None` if there is no such value.
    pub fn number(&self, field: &Field, index: usize) -> Option<u64> {
        let is_own = self.fields.as_ptr_range().contains(&std::ptr::from_ref(field));
        let place = self.place(field, index).filter(|_| is_own && index < self.count(field))?;
        let mut bytes = [0; 8];
        // SAFETY: the value exists, and the description gives its size.
        unsafe { bytes.as_mut_ptr().copy_from(place, usize::from(field.bytes).min(8)) };
        Some(u64::from_le_bytes(bytes))
    }

    /// Works out a length.
    pub fn amount(&self, amount: Amount) -> u64 {
        let number = amount.field.and_then(|index| self.number(&self.fields[usize::from(index)], 0));
        amount.given(number.unwrap_or(0))
    }
}
