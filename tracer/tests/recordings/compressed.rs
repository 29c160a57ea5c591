//! Recordings that went through gzip or zstd as a whole, and those that tracer compresses.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use flate2::write::GzEncoder;
use tracer::abi::attr::SampleType;
use tracer::model::*;
use tracer::perfdata::{WriteOptions, Writer};

use crate::craft::*;
use crate::reading::perf;
use crate::scene::{self, Scene};
use crate::support::{finish, installed, succeed, tracer};
use crate::{read, read_bytes, saved};

const SAMPLES: u64 = 20_000;

/// The same samples in file mode and in pipe mode.
fn both_modes() -> [Vec<u8>; 2] {
    let samples = (1..=SAMPLES).map(|time| sample(&[time * 7919 % 65_537, TASK, time]));
    let (attr, samples) = (RawAttr::new(128, IP_TID_TIME), Vec::from_iter(samples));
    [file(&attr, &samples), pipe(&attr, &samples)]
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn error(bytes: &[u8]) -> String {
    format!("{:#}", read_bytes(bytes).err().expect("it was read"))
}

#[test]
fn gzip_and_zstd_files_give_the_same_output_from_a_file_or_a_pipe() {
    if !installed(&["gzip", "zstd", "pzstd"]) {
        return;
    }
    for plain in both_modes().map(|bytes| saved(&bytes)) {
        let expected = succeed(tracer().arg("script").arg(plain.path()));
        for program in ["gzip", "zstd", "pzstd"] {
            let compress = || {
                let mut command = Command::new(program);
                command.arg("-c").arg(plain.path());
                command
            };
            let packed = saved(&compress().output().unwrap().stdout);
            let from_file = succeed(tracer().arg("script").arg(packed.path()));
            let mut child = compress().stdout(Stdio::piped()).spawn().unwrap();
            let stdin = child.stdout.take().unwrap();
            let from_pipe = succeed(tracer().args(["script", "-"]).stdin(stdin));
            child.wait().unwrap();
            for found in [from_file, from_pipe] {
                assert!(found.stdout == expected.stdout, "{program}");
                assert_eq!(found.stderr, expected.stderr, "{program}");
            }
        }
    }
}

#[test]
fn several_members_or_frames_are_one_file() {
    for (plain, compress) in both_modes().into_iter().zip([gzip, zstd]) {
        let pieces = Vec::from_iter(plain.chunks(100_001).map(compress));
        let contents = read_bytes(&pieces.concat()).unwrap();
        assert_eq!(contents.samples().count() as u64, SAMPLES);
    }
}

#[test]
fn a_cut_file_gives_its_whole_records_and_a_damaged_one_an_error() {
    for plain in both_modes() {
        for mut packed in [gzip(&plain), zstd(&plain)] {
            let contents = read_bytes(&packed[..packed.len() * 3 / 4]).unwrap();
            assert!((1..SAMPLES).contains(&(contents.samples().count() as u64)));
            assert!(contents.notices[0].contains("cut short"));
            assert!(error(&packed[..8]).contains("cut short inside its header"));
            *packed.last_mut().unwrap() ^= 1;
            assert!(error(&packed).contains("data cannot be unpacked"));
        }
    }
}

#[test]
fn other_contents_and_other_compressions_are_named() {
    assert!(error(&gzip(b"some text")).ends_with("it is not a perf.data recording"));
    assert!(error(&zstd(&gzip(&both_modes()[0]))).contains("unpack it with gzip"));
    assert!(error(b"\xfd7zXZ\0 and so on").contains("unpack it with xz"));
}

#[test]
fn a_bomb_is_refused_even_if_it_is_compressed_twice() {
    let [file_mode, _] = both_modes();
    let zeros = zstd::encode_all(std::io::repeat(0).take(64 << 20), 1).unwrap();
    let bomb = [zstd(&file_mode[..300]), zeros].concat();
    assert!(error(&bomb).contains("limit of 4000 times"));

    // Each record unpacks to about 1,300 times its size, and the records compress as well.
    let filler = record(200, 0, &[0; 39_992]);
    let records = vec![compressed(COMPRESSED, &*filler, 60_000).remove(0); 5000];
    let inner = pipe(&RawAttr::new(128, IP_TID_TIME), &records);
    assert!(read_bytes(&inner).is_ok());
    assert!(error(&zstd(&inner)).contains("limit of 4000 times"));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn what_tracer_compresses_reads_back_in_tracer_and_in_perf() {
    if !installed(&["perf", "gcc"]) {
        return;
    }
    let (scene, event) = (Scene::new(), scene::event(StackKind::Consecutive));
    let stack = scene.stack(&[scene::CALL, scene::RETURN], |_| BranchFlags::PREDICTED);
    let mut events = scene.events(&event, vec![stack; 700]);
    // These records span several compressed ones, and shrink as far as any can.
    for event in &mut events {
        if let Event::Sample(sample) = event {
            sample.user_stack = vec![0; 60_000];
        }
    }
    let mut attr = scene::attr();
    attr.sample_type |= SampleType::STACK_USER;
    attr.sample_stack_user = 60_000;
    for name in ["finished", "killed", "pipe"] {
        let (path, mut options) = (scene.path(name), WriteOptions::default());
        options.compress = true;
        let start = match name {
            "pipe" => Writer::pipe,
            _ => Writer::file,
        };
        let mut writer = start(File::create(&path).unwrap(), attr, event.clone(), options).unwrap();
        events.iter().for_each(|event| writer.event(event).unwrap());
        match name {
            "killed" => writer.flush().unwrap(),
            _ => writer.finish().unwrap(),
        }
        assert!(fs::metadata(&path).unwrap().len() < 200_000, "{name}");
        let contents = read(&path).unwrap();
        let is_whole = |it: &&Sample| it.user_stack.len() == 60_000 && it.branches.len() == 2;
        assert_eq!(contents.samples().filter(is_whole).count(), 700, "{name}");
        let script = perf("script -F ip,brstacksym", &path).stdout;
        assert_eq!(script.matches("spin+0xb/leaf+0x0/P").count(), 700, "{name}");
        assert_eq!(finish(tracer().arg("report").arg(&path)).code, Some(0));
    }
}
