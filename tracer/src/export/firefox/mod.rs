//! The Firefox Profiler's "processed profile", which has a timeline and an inverted call tree.
//!
//! Frames are names and not addresses, so the viewer needs no binary and no symbol server.

mod timeline;

use std::io::{self, Write};
use std::time::Duration;

use foldhash::HashMap;
use fxprof_processed_profile as fx;

use crate::analysis::{LabelKind, StackNamer};
use crate::model::Printable;
pub(crate) use timeline::Timeline;
use timeline::is_clock;

/// Writes a track for each thread and event. Each recording starts at zero, since their clocks may
/// have nothing in common. `start` is the time of day of the first sample, since 1970.
pub(crate) fn write(
    timeline: &Timeline,
    namer: &mut StackNamer,
    start: Option<Duration>,
    out: &mut impl Write,
) -> io::Result<()> {
    let start = fx::ReferenceTimestamp::from_duration_since_unix_epoch(start.unwrap_or_default());
    let interval = fx::SamplingInterval::from_nanos(timeline.interval());
    let mut profile = fx::Profile::new("tracer", start, interval);
    profile.set_symbolicated(true);
    let user = profile.add_category("User", fx::CategoryColor::Yellow);
    let kernel = profile.add_category("Kernel", fx::CategoryColor::Orange);
    let stacks = HashMap::from_iter(timeline.stacks.iter().map(|(frames, &it)| (it, frames)));
    let tracks = &timeline.tracks;
    let has_several_events = tracks
        .iter()
        .any(|it| it.event.name != tracks[0].event.name);
    let mut origins = HashMap::<usize, u64>::default();
    for track in tracks {
        let origin = origins.entry(track.recording).or_insert(u64::MAX);
        *origin = (track.moments.iter()).fold(*origin, |first, it| first.min(it.time));
    }

    let (mut processes, mut has_cpu_time) = (HashMap::default(), false);
    for track in tracks {
        let at = |time| fx::Timestamp::from_nanos_since_reference(time - origins[&track.recording]);
        let zero = fx::Timestamp::from_nanos_since_reference(0);
        let name = |name: Option<&String>| Printable(name.map_or("[unknown]", |it| it)).to_string();
        let [pid, tid] = (track.task).map_or([0; 2], |it| [it.pid.0, it.tid.0]);
        let process = *processes.entry((track.recording, pid)).or_insert_with(|| {
            let known = track.process_name.as_ref().or(track.thread_name.as_ref());
            profile.add_process(&name(known), pid.cast_unsigned(), zero)
        });
        // The viewer shows a main thread under the name of its process.
        let is_main = track.task.is_some() && pid == tid && !has_several_events;
        let thread = profile.add_thread(process, tid.cast_unsigned(), zero, is_main);
        let mut title = name(track.thread_name.as_ref());
        if has_several_events {
            title += &format!(" ({})", Printable(&track.event.name));
        }
        profile.set_thread_name(thread, &title);

        let mut handles = HashMap::default();
        for moment in &track.moments {
            let stack = *handles.entry(moment.stack).or_insert_with(|| {
                let mut frames = Vec::new();
                for &site in stacks[&moment.stack].iter().rev() {
                    frames.extend(namer.labels(site).iter().map(|label| fx::FrameInfo {
                        frame: fx::Frame::Label(
                            profile.intern_string(&Printable(&label.name).to_string()),
                        ),
                        category_pair: match label.kind {
                            LabelKind::Kernel => kernel.into(),
                            _ => user.into(),
                        },
                        flags: fx::FrameFlags::empty(),
                    }));
                }
                profile.intern_stack_frames(thread, frames.into_iter())
            });
            let cpu_time = is_clock(&track.event, moment.weight).then_some(moment.weight.period);
            has_cpu_time |= cpu_time.is_some();
            let cpu_time = fx::CpuDelta::from_nanos(cpu_time.unwrap_or(0));
            let weight = moment.weight.samples.try_into().unwrap_or(i32::MAX);
            profile.add_sample(thread, at(moment.time), stack, cpu_time, weight);
        }
    }
    match has_cpu_time {
        true => serde_json::to_writer(out, &profile)?,
        false => serde_json::to_writer(out, &without_cpu_time(&profile)?)?,
    }
    Ok(())
}

/// The crate always writes CPU times, and zeros would say that every thread was idle.
fn without_cpu_time(profile: &fx::Profile) -> serde_json::Result<serde_json::Value> {
    let mut json = serde_json::to_value(profile)?;
    let remove = |object: &mut serde_json::Value, key| object.as_object_mut()?.remove(key);
    remove(&mut json["meta"], "sampleUnits");
    for thread in json["threads"].as_array_mut().into_iter().flatten() {
        remove(&mut thread["samples"], "threadCPUDelta");
    }
    Ok(json)
}
