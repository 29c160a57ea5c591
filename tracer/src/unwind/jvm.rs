//! Notices where a JVM's frame pointer would skip frames.
//!
//! Unless it is told to keep frame pointers, the JVM's compiled code saves the register and leaves it
//! as it is. It then points at an outer frame, and a walk would look whole and lack those between.

use foldhash::HashMap;
use procfs::process::Process;

use super::cursor::Cursor;
use crate::binary::BinaryId;
use crate::model::{Pid, RuntimeAddr};
use crate::process::Space;

const FLAG: &str = "-XX:+PreserveFramePointer";
const MAX_REMEMBERED: usize = 4096;
/// A compiled method's frame is smaller than this.
const MAX_FRAME_BYTES: u64 = 4096;

/// For each process's generated code, whether it is that of a JVM without [`FLAG`].
#[derive(Default)]
pub(super) struct Jvms(HashMap<BinaryId, bool>);

impl Jvms {
    /// Whether the frame pointer of a frame in the generated `code` of `pid` is that of a caller.
    pub(super) fn would_skip(
        &mut self,
        code: BinaryId,
        pid: Pid,
        cursor: &Cursor,
        space: &Space,
    ) -> bool {
        if self.0.len() > MAX_REMEMBERED {
            self.0.clear();
        }
        let lacks_flag = || space.has_binary("libjvm.so") && !has_flag(pid);
        let (Ok(sp), Ok(fp)) = (cursor.sp(), cursor.fp()) else {
            return false;
        };
        // Such a frame ends in the saved frame pointer and the return address.
        let ends_frame = |slot: u64| {
            let is_code = |word| space.mapping(RuntimeAddr(word)).is_ok();
            cursor.read(slot) == Ok(fp) && cursor.read(slot.wrapping_add(8)).is_ok_and(is_code)
        };
        let mut slots = (sp..fp.min(sp.saturating_add(MAX_FRAME_BYTES))).step_by(8);
        *self.0.entry(code).or_insert_with(lacks_flag) && slots.any(ends_frame)
    }
}

/// The flag can be among the arguments, or in a variable such as `JAVA_TOOL_OPTIONS`.
fn has_flag(pid: Pid) -> bool {
    let Ok(process) = Process::new(pid.0) else {
        return false;
    };
    let values = process.environ().unwrap_or_default().into_values();
    let mut texts = values
        .flat_map(|it| it.into_string())
        .chain(process.cmdline().unwrap_or_default());
    texts.any(|it| it.contains(FLAG))
}
