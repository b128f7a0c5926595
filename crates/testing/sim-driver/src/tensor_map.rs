//! Tensor maps. No kernel here can use one, so a map holds only its address.

use crate::api::{Out, ensure, give};
use crate::state::in_context;
use cuda_driver::Code;
use cuda_driver::description::{
    CUtensorMapDataType, CUtensorMapFloatOOBfill, CUtensorMapInterleave, CUtensorMapL2promotion,
    CUtensorMapSwizzle,
};

export! {
    fn cuTensorMapEncodeTiled(
        map: Out<[u64; 16]>, kind: i32, _rank: u32, address: u64, _sizes: usize, _strides: usize, _tile: usize,
        _steps: usize, interleave: i32, swizzle: i32, promotion: i32, fill: i32
    ) {
        drop(in_context()?);
        let constants = [
            (&CUtensorMapDataType, kind),
            (&CUtensorMapInterleave, interleave),
            (&CUtensorMapSwizzle, swizzle),
            (&CUtensorMapL2promotion, promotion),
            (&CUtensorMapFloatOOBfill, fill),
        ];
        ensure(constants.iter().all(|(names, value)| names.of((*value).into()).is_some()), Code::INVALID_VALUE)?;
        ensure(address.is_multiple_of(16), Code::INVALID_VALUE)?;
        give(map, [address; 16])
    }
}
