//! One sample as one line of JSON. `docs/json.md` is the reference for users.
//!
//! ```text
//! {"time_ns":N,"pid":N,"tid":N,"cpu":N,"comm":S,"event":S,"period":N,"mode":S,"source":S,"stack":S,
//!  "ip":ADDRESS,"branches":[BRANCH,...],"call_stack":[ADDRESS,...],"regs":{NAME:HEX},"user_regs":{NAME:HEX}}
//! BRANCH   {"from":ADDRESS,"to":ADDRESS,"kind":S,"mispredicted":B,"cycles":N,"spec":S,"in_tx":true,
//!           "abort":true,"counters":{EVENT:N},"saturated":[EVENT,...]}
//! ADDRESS  {"addr":HEX, and the fields of `Location`}
//! ```
//!
//! Only `event`, `branches`, `from`, `to` and `addr` are always there.

use std::io::{self, Write};

use super::rendered::{Piece, Rendered};
use super::{Location, put, put_hex, put_number, write_json};
use crate::model::{BranchCounters, BranchFlags, RuntimeAddr, Sample, StackKind};
use crate::symbols::Symbolizer;

/// What follows `addr` in an address's object, up to its end.
pub fn location(out: &mut Vec<u8>, location: Option<&Location>) {
    let start = out.len();
    match location.map(|location| write_json(out, location)) {
        // In place of the opening brace.
        Some(Ok(())) => out[start] = b',',
        _ => put!(out, "}"),
    }
}

pub fn sample(
    out: &mut Vec<u8>,
    sample: &Sample,
    symbolizer: &Symbolizer,
    rendered: &mut Rendered,
) -> io::Result<()> {
    header(out, sample, symbolizer)?;
    let space = symbolizer.space(sample);
    if let Some(ip) = sample.ip {
        put!(out, r#","ip":"#);
        address(
            out,
            ip,
            rendered.piece(space.mapping_of_ip(ip), ip, ip),
            rendered,
        );
    }

    put!(out, r#","branches":["#);
    for (index, branch) in sample.branches.iter().enumerate() {
        for (key, addr) in [(r#"{"from":"#, branch.from), (r#","to":"#, branch.to)] {
            put!(out, key);
            address(
                out,
                addr,
                rendered.piece(space.mapping(addr), addr, addr),
                rendered,
            );
        }
        flags(out, branch.flags);
        if let (Some(layout), Some(&word)) =
            (&sample.event.counters, sample.branch_counters.get(index))
        {
            counters(out, layout, word)?;
        }
        put!(out, "},");
    }
    close(out, b']');

    if !sample.call_chain.is_empty() {
        put!(out, r#","call_stack":["#);
        for (addr, inside) in space.frames(sample) {
            address(
                out,
                addr,
                rendered.piece(space.mapping(inside), addr, inside),
                rendered,
            );
            put!(out, ",");
        }
        close(out, b']');
    }
    for (key, registers) in [("regs", &sample.regs), ("user_regs", &sample.user_regs)] {
        let Some(registers) = registers else { continue };
        put!(out, ",\"", key, "\":{");
        for (register, value) in registers.iter(sample.event.arch) {
            write!(out, r#""{}":"{value}","#, register.name)?;
        }
        close(out, b'}');
    }
    put!(out, "}\n");
    Ok(())
}

fn header(out: &mut Vec<u8>, sample: &Sample, symbolizer: &Symbolizer) -> io::Result<()> {
    put!(out, "{");
    if let Some(time) = sample.time {
        write!(out, r#""time_ns":{},"#, time.0)?;
    }
    if let Some(task) = sample.task {
        write!(out, r#""pid":{},"tid":{},"#, task.pid, task.tid)?;
    }
    if let Some(cpu) = sample.cpu {
        write!(out, r#""cpu":{cpu},"#)?;
    }
    if let Some(comm) = sample.task.and_then(|task| symbolizer.comm(task)) {
        put!(out, r#""comm":"#);
        write_json(out, comm)?;
        put!(out, ",");
    }
    put!(out, r#""event":"#);
    write_json(out, &sample.event.name)?;
    if let Some(period) = sample.period {
        write!(out, r#","period":{period}"#)?;
    }
    if let Some(mode) = sample.mode {
        put!(out, r#","mode":""#, mode.name(), "\"");
    }
    if let Some(source) = sample.event.source {
        put!(out, r#","source":""#, source.name(), "\"");
        match sample.event.stack {
            StackKind::Consecutive => {}
            StackKind::Filtered => put!(out, r#","stack":"filtered""#),
            StackKind::CallStack => put!(out, r#","stack":"calls""#),
        }
    }
    Ok(())
}

fn address(out: &mut Vec<u8>, addr: RuntimeAddr, piece: Piece, rendered: &Rendered) {
    put!(out, r#"{"addr":""#);
    put_hex(out, addr.0);
    put!(out, "\"", rendered.bytes(piece));
}

fn flags(out: &mut Vec<u8>, flags: BranchFlags) {
    if let Some(kind) = flags.kind() {
        put!(out, r#","kind":""#, kind.name(), "\"");
    }
    match flags.mispredicted() {
        Some(true) => put!(out, r#","mispredicted":true"#),
        Some(false) => put!(out, r#","mispredicted":false"#),
        None => {}
    }
    if let Some(cycles) = flags.cycles() {
        put!(out, r#","cycles":"#);
        put_number(out, cycles);
    }
    if let Some(speculation) = flags.speculation() {
        put!(out, r#","spec":""#, speculation.name(), "\"");
    }
    if flags.in_transaction() {
        put!(out, r#","in_tx":true"#);
    }
    if flags.aborted() {
        put!(out, r#","abort":true"#);
    }
}

fn counters(out: &mut Vec<u8>, layout: &BranchCounters, word: u64) -> io::Result<()> {
    put!(out, r#","counters":{"#);
    for (event, value) in layout.decode(word) {
        write_json(out, event)?;
        write!(out, ":{},", value.count)?;
    }
    close(out, b'}');
    let mut saturated = layout
        .decode(word)
        .filter(|(_, value)| value.saturated)
        .peekable();
    if saturated.peek().is_some() {
        put!(out, r#","saturated":["#);
        for (event, _) in saturated {
            write_json(out, event)?;
            put!(out, ",");
        }
        close(out, b']');
    }
    Ok(())
}

/// Ends a list whose items each came with a comma.
fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
