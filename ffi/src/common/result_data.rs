//! The figures of a compiled function.

use super::arguments::{Growable, growable, known};
use super::status::{Checked, same_numbers};
use super::terms::isojit_compiler_handle;
use isojit::{Figure, ResultData};

/// In `isojit_result_data.present`, as are the next five.
pub const ISOJIT_HAS_TARGET_CODE_SIZE: u32 = 1;
pub const ISOJIT_HAS_TOTAL_FRAME_SIZE: u32 = 2;
pub const ISOJIT_HAS_EXCEPTION_HANDLERS_COUNT: u32 = 4;
pub const ISOJIT_HAS_INFOPOINTS_COUNT: u32 = 8;
pub const ISOJIT_HAS_MARKS_COUNT: u32 = 16;
pub const ISOJIT_HAS_DATA_PATCHES_COUNT: u32 = 32;

same_numbers!(Figure: bits
    ISOJIT_HAS_TARGET_CODE_SIZE = TargetCodeSize, ISOJIT_HAS_TOTAL_FRAME_SIZE = TotalFrameSize,
    ISOJIT_HAS_EXCEPTION_HANDLERS_COUNT = ExceptionHandlersCount,
    ISOJIT_HAS_INFOPOINTS_COUNT = InfopointsCount, ISOJIT_HAS_MARKS_COUNT = MarksCount,
    ISOJIT_HAS_DATA_PATCHES_COUNT = DataPatchesCount,
);

/// The figures of a compiled function.
#[repr(C)]
pub struct isojit_result_data {
    pub struct_size: u32,
    /// `ISOJIT_HAS_` bits: which figures the compiler gave.
    pub present: u32,
    /// For `isojit_compilation_infopoints`. A compiler leaves it 0.
    pub handle: isojit_compiler_handle,
    pub target_code_size: u64,
    pub total_frame_size: u64,
    pub exception_handlers_count: u64,
    pub infopoints_count: u64,
    pub marks_count: u64,
    pub data_patches_count: u64,
}
growable!(isojit_result_data = 64);

impl isojit_result_data {
    fn figures(&mut self) -> impl Iterator<Item = (Figure, &mut u64)> {
        let Self {
            target_code_size,
            total_frame_size,
            exception_handlers_count,
            infopoints_count,
            marks_count,
            data_patches_count,
            ..
        } = self;
        let fields = [
            target_code_size,
            total_frame_size,
            exception_handlers_count,
            infopoints_count,
            marks_count,
            data_patches_count,
        ];
        Figure::ALL.iter().copied().zip(fields)
    }

    pub(crate) fn of(data: ResultData, handle: isojit_compiler_handle) -> Self {
        let present = data.iter().map(|(figure, _)| 1 << figure as u32).sum();
        let mut record = Self { present, handle, ..Self::blank() };
        record.figures().for_each(|(figure, field)| *field = data.get(figure).unwrap_or(0));
        record
    }

    pub(crate) fn into_data(mut self) -> Checked<ResultData> {
        let present = known(
            Some(self.present).filter(|present| present >> Figure::ALL.len() == 0),
            "set of figures",
            self.present,
        )?;
        let given = self.figures().filter(|(figure, _)| present >> *figure as u32 & 1 != 0);
        Ok(given.fold(ResultData::new(), |data, (figure, value)| data.with(figure, *value)))
    }
}
