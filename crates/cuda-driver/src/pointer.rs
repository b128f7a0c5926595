//! What the driver knows about an address.

use crate::code::{UNANSWERED, output};
use crate::{Driver, PointerAttribute, Result, description};
use std::ffi::c_void;

/// Room for the largest attribute, which has two words.
type Room = [u64; 2];

impl PointerAttribute {
    /// The part of its first eight bytes that is the answer.
    fn value_in(self, [word, _]: Room) -> u64 {
        let bytes = description::pointer_value.fields(self.0)[0].bytes.min(8);
        word & u64::MAX >> (64 - 8 * bytes)
    }
}

impl Driver {
    /// One attribute of any address.
    #[doc(alias = "cuPointerGetAttribute")]
    pub fn pointer_attribute(&self, address: u64, attribute: PointerAttribute) -> Result<u64> {
        // SAFETY: there is room for any attribute.
        output([UNANSWERED; 2], |slot| unsafe { self.cuPointerGetAttribute(slot.cast(), attribute, address) })
            .map(|slot| attribute.value_in(slot))
    }

    /// Several attributes, in one call.
    #[doc(alias = "cuPointerGetAttributes")]
    pub fn pointer_attributes(&self, address: u64, attributes: &[PointerAttribute]) -> Result<Vec<u64>> {
        let mut asked = attributes.to_vec();
        let mut slots = vec![[UNANSWERED; 2]; attributes.len()];
        let mut places: Vec<*mut c_void> =
            slots.iter_mut().map(|slot| std::ptr::from_mut(slot).cast()).collect();
        // SAFETY: each attribute has a slot with room for any.
        unsafe {
            self.cuPointerGetAttributes(asked.len() as u32, asked.as_mut_ptr(), places.as_mut_ptr(), address)
        }?;
        Ok(attributes.iter().zip(slots).map(|(attribute, slot)| attribute.value_in(slot)).collect())
    }
}
