//! The figures of a compiled function.

use isojit_protocol::Figures;
use isojit_protocol::named_enum;
use std::fmt;

named_enum! {
    /// One number in [`ResultData`].
    Figure {
        /// Bytes of machine code.
        TargetCodeSize = 0, "target_code_size";
        /// Bytes of stack frame.
        TotalFrameSize = 1, "total_frame_size";
        /// Exception handlers.
        ExceptionHandlersCount = 2, "exception_handlers_count";
        /// Places at which the runtime can look into the code, such as calls and traps.
        InfopointsCount = 3, "infopoints_count";
        /// Marked positions in the code.
        MarksCount = 4, "marks_count";
        /// Places in the code that the runtime must patch.
        DataPatchesCount = 5, "data_patches_count";
    }
}

/// The figures of a compiled function. Each may be absent.
///
/// ```
/// use isojit::{Figure, ResultData};
///
/// let data = ResultData::new().with(Figure::TargetCodeSize, 96);
/// assert_eq!(data.get(Figure::TargetCodeSize), Some(96));
/// assert_eq!(data.get(Figure::MarksCount), None);
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ResultData(pub(crate) Figures);

const _: () = assert!(Figure::ALL.len() <= 16);

impl ResultData {
    /// Every figure absent.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a figure.
    #[must_use]
    pub fn with(mut self, figure: Figure, value: u64) -> Self {
        self.0.present |= 1 << figure as u32;
        self.0.values[figure as usize] = value;
        self
    }

    /// A figure, if the compiler gave it.
    pub fn get(&self, figure: Figure) -> Option<u64> {
        (self.0.present >> figure as u32 & 1 != 0).then_some(self.0.values[figure as usize])
    }

    /// The figures that the compiler gave.
    pub fn iter(&self) -> impl Iterator<Item = (Figure, u64)> + '_ {
        Figure::ALL.iter().filter_map(|&figure| Some((figure, self.get(figure)?)))
    }
}

impl fmt::Debug for ResultData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
