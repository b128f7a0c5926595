//! Objects of the program's that live as long as a graph does. They show whether a graph is really destroyed.

use crate::api::{Handle, Out, Result, give};
use crate::state::{State, in_context};
use cuda_driver::Code;
use std::sync::Arc;

const MOVE: u32 = 1;

/// Each reference to it is one `Arc`.
pub struct UserObject {
    destructor: extern "C" fn(usize),
    data: usize,
}

impl Drop for UserObject {
    fn drop(&mut self) {
        (self.destructor)(self.data);
    }
}

/// Takes that many of the program's own references.
fn take(state: &mut State, object: Handle, count: u32) -> Result<Vec<Arc<UserObject>>> {
    let references = state.user_objects.get_mut(&object).ok_or(Code::INVALID_VALUE)?;
    let left = references.len().checked_sub(count as usize).ok_or(Code::INVALID_VALUE)?;
    Ok(references.split_off(left))
}

export! {
    fn cuUserObjectCreate(object: Out<Handle>, data: usize, destructor: Option<extern "C" fn(usize)>, count: u32) {
        let made = Arc::new(UserObject { destructor: destructor.ok_or(Code::INVALID_VALUE)?, data });
        let mut state = in_context()?;
        let handle = state.new_handle();
        state.user_objects.insert(handle, vec![made; count as usize]);
        give(object, handle)
    }
    fn cuUserObjectRelease(object: Handle, count: u32) { take(&mut *in_context()?, object, count).map(drop) }
    fn cuGraphRetainUserObject(graph: Handle, object: Handle, count: u32, flags: u32) {
        let mut state = in_context()?;
        state.graph(graph)?;
        let references = if flags == MOVE {
            take(&mut state, object, count)?
        } else {
            let one = state.user_objects.get(&object).and_then(|all| all.first()).ok_or(Code::INVALID_VALUE)?;
            vec![one.clone(); count as usize]
        };
        state.user_objects.entry(graph).or_default().extend(references);
        Ok(())
    }
}
