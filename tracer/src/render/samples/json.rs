//! One sample as one line of JSON. `docs/json.md` is the reference for users.
//!
//! ```text
//! {"time_ns":N,"pid":N,"tid":N,"cpu":N,"comm":S,"event":S,"period":N,"mode":S,"source":S,"stack":S,
//!  "ip":ADDRESS,"branches":[BRANCH,...],"accesses":[ACCESS,...],"call_stack":[ADDRESS,...],
//!  "call_stack_cut":true,"regs":{NAME:HEX},"user_regs":{NAME:HEX}}
//! ACCESS   {"ip":ADDRESS,"addr":HEX,"size":N,"kind":S}
//! BRANCH   {"from":ADDRESS,"to":ADDRESS,"kind":S,"mispredicted":B,"cycles":N,"spec":S,"in_tx":true,
//!           "abort":true,"counters":{EVENT:N},"saturated":[EVENT,...]}
//! ADDRESS  {"addr":HEX, and the fields of `Location`}
//! ```
//!
//! Only `event`, `branches`, `from`, `to` and `addr` are always there.

use std::io::{self, Write};

use serde::Serialize;

use super::forms::{Forms, Fragment, Wording};
use super::namer::{Named, Shown};
use super::output::{Cursor, Output, put};
use crate::analysis::Location;
use crate::model::{BranchCounters, BranchFlags, CUT, StackKind};
use crate::render::write_json;

/// The JSON members of an address that are the same throughout its function.
pub(super) fn wording(text: &mut Vec<u8>, location: &Location, _colour: bool) -> Wording {
    Wording {
        head: Fragment::of(text, |text| member(text, "dso", Some(&location.dso))),
        middle: Fragment::of(text, |text| member(text, "sym", location.sym.as_ref())),
        tail: Fragment::of(text, |text| {
            let inlined = Some(&location.inlined).filter(|frames| !frames.is_empty());
            member(text, "file", location.file.as_ref());
            member(text, "line", location.line);
            member(text, "inlined", inlined);
        }),
        width: 0,
    }
}

fn member(out: &mut Vec<u8>, key: &str, value: Option<impl Serialize>) {
    if let Some(value) = value {
        put!(out, ",\"", key, "\":");
        write_json(out, &value).expect("names and numbers always serialize");
    }
}

pub(super) fn sample(out: &mut Output, named: &Named, forms: &Forms) -> io::Result<()> {
    let sample = named.sample;
    header(out, named)?;
    if let Some(ip) = named.ip {
        put!(out, r#","ip":"#);
        address(out, ip, forms);
    }

    put!(out, r#","branches":["#);
    for (index, (branch, &[from, to])) in sample.branches.iter().zip(named.ends).enumerate() {
        put!(out, r#"{"from":"#);
        address(out, from, forms);
        put!(out, r#","to":"#);
        address(out, to, forms);
        flags(out, branch.flags);
        if let (Some(layout), Some(&word)) =
            (&sample.event.counters, sample.branch_counters.get(index))
        {
            counters(out, layout, word)?;
        }
        put!(out, "},");
    }
    close(out, b']');

    if let Some(accesses) = sample.accesses() {
        put!(out, r#","accesses":["#);
        for (access, &ip) in accesses.iter().zip(named.accesses) {
            let (kind, size, addr) = (access.kind.name(), access.size, access.addr.0);
            put!(out, r#"{"ip":"#);
            address(out, ip, forms);
            write!(out, r#","addr":"{addr:#x}","size":{size},"kind":"{kind}""#)?;
            if let Some(latency) = access.latency_ns {
                write!(out, r#","latency_ns":{latency}"#)?;
            }
            put!(out, "},");
        }
        close(out, b']');
    }
    if !sample.call_chain.is_empty() {
        put!(out, r#","call_stack":["#);
        for &frame in named.frames.iter().filter(|it| it.addr != CUT) {
            address(out, frame, forms);
            put!(out, ",");
        }
        close(out, b']');
        if sample.call_chain.last() == Some(&CUT) {
            put!(out, r#","call_stack_cut":true"#);
        }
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

fn header(out: &mut Output, &Named { sample, comm, .. }: &Named) -> io::Result<()> {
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
    if let Some(comm) = comm {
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

fn address(out: &mut Output, shown: Shown, forms: &Forms) {
    /// The most bytes that four numbers and their keys take.
    const MOST: usize = 128;
    let (form, place) = (forms.of(shown), shown.place.0);
    out.append(MOST + form.wording.size(), |out| {
        hex(out, r#"{"addr":"0x"#, shown.addr.0);
        forms.put(out, form.wording.head);
        if form.has_file_offset {
            hex(out, r#","file_offset":"0x"#, place);
        }
        if let Some(bias) = form.vaddr_bias {
            hex(out, r#","vaddr":"0x"#, place.wrapping_add(bias));
        }
        if let Some(start) = form.symbol_start {
            forms.put(out, form.wording.middle);
            put!(out, r#","off":"#);
            out.number(place.wrapping_sub(start));
        }
        forms.put(out, form.wording.tail);
        put!(out, "}");
    });
}

#[inline(always)]
fn hex(out: &mut Cursor, opening: &str, value: u64) {
    put!(out, opening);
    out.hex(value);
    put!(out, "\"");
}

fn flags(out: &mut Output, flags: BranchFlags) {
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
        out.number(cycles, 0);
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

fn counters(out: &mut Output, layout: &BranchCounters, word: u64) -> io::Result<()> {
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
fn close(out: &mut Output, bracket: u8) {
    out.len -= usize::from(out.text().ends_with(b","));
    put!(out, [bracket]);
}
