//! Finds the names of tracepoints in a recording's tracing data, which is a copy of the `format`
//! files in the recorded machine's tracefs.

use crate::abi::{Fields, Malformed};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// Calls `found` with the ID and the `system:name` of each tracepoint.
pub(super) fn read_names(
    mut data: Fields,
    mut found: impl FnMut(u64, String),
) -> Result<(), Malformed> {
    if data.bytes(MAGIC.len() as u64)? != MAGIC {
        return Err(Malformed);
    }
    let _version = data.c_string()?;
    let _byte_order_long_size_and_page_size = data.bytes(6)?;
    for _page_and_event_header in 0..2 {
        data.c_string()?;
        file(&mut data)?;
    }
    let mut read_system = |data: &mut Fields, system: &str| {
        for _ in 0..data.read::<u32>()? {
            if let Some((id, name)) = id_and_name(&file(data)?.text()) {
                found(id, format!("{system}:{name}"));
            }
        }
        Ok(())
    };
    read_system(&mut data, "ftrace")?;
    for _ in 0..data.read::<u32>()? {
        let system = super::format::shortened(&data.c_string()?.text());
        read_system(&mut data, &system)?;
    }
    Ok(())
}

fn file<'a>(data: &mut Fields<'a>) -> Result<Fields<'a>, Malformed> {
    let len = data.read()?;
    data.bytes(len).map(Fields)
}

fn id_and_name(format: &str) -> Option<(u64, &str)> {
    let value = |key| format.lines().find_map(|line| line.strip_prefix(key));
    Some((value("ID:")?.trim().parse().ok()?, value("name:")?.trim()))
}
