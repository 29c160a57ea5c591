//! `perf_event_open` and its ioctls.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use nix::errno::Errno;

use super::{Cpu, Quirk};
use crate::abi::attr::Attr;

const FLAG_FD_CLOEXEC: libc::c_ulong = 8;
const IOC_ENABLE: libc::Ioctl = libc::_IO(b'$' as u32, 0);
const IOC_DISABLE: libc::Ioctl = libc::_IO(b'$' as u32, 1);
const IOC_SET_OUTPUT: libc::Ioctl = libc::_IO(b'$' as u32, 5);
const IOC_SET_BPF: libc::Ioctl = libc::_IOW::<u32>(b'$' as u32, 8);

/// Asks whether events would open. The kernel answers in the product, and a model of a PMU in tests.
pub trait Trials {
    /// Opens `leader` and its `members` as one group on `cpu`, and closes them again.
    fn open(&self, leader: &Attr, members: &[Attr], cpu: Cpu) -> Result<(), Errno>;

    /// Whether the machine has a defect that opening events does not reveal.
    fn has_quirk(&self, _quirk: Quirk) -> bool {
        false
    }
}

/// The running kernel.
#[derive(Clone, Copy, Debug)]
pub struct Kernel;

impl Trials for Kernel {
    fn has_quirk(&self, quirk: Quirk) -> bool {
        quirk.is_present()
    }

    fn open(&self, leader: &Attr, members: &[Attr], cpu: Cpu) -> Result<(), Errno> {
        PerfEvent::open(leader, members, cpu).map(drop)
    }
}

/// An open event that covers one CPU, with the other members of its group.
#[derive(Debug)]
pub struct PerfEvent {
    leader: File,
    members: Vec<File>,
}

impl PerfEvent {
    pub fn open(leader: &Attr, members: &[Attr], cpu: Cpu) -> Result<Self, Errno> {
        let mut event = Self {
            leader: open(leader, cpu, -1)?,
            members: Vec::new(),
        };
        for member in members {
            event
                .members
                .push(open(member, cpu, event.leader.as_raw_fd())?);
        }
        Ok(event)
    }

    pub fn enable(&self) -> Result<(), Errno> {
        self.ioctl(IOC_ENABLE, 0)
    }

    /// Returns once no sample is being taken any more.
    pub fn disable(&self) -> Result<(), Errno> {
        self.ioctl(IOC_DISABLE, 0)
    }

    /// Has the kernel run `program` on each sample.
    pub fn attach(&self, program: BorrowedFd<'_>) -> Result<(), Errno> {
        self.ioctl(IOC_SET_BPF, program.as_raw_fd())
    }

    /// Has the kernel write this event's records to the buffer of `other`.
    pub fn share_buffer(&self, other: &Self) -> Result<(), Errno> {
        self.ioctl(IOC_SET_OUTPUT, other.leader.as_raw_fd())
    }

    /// The first two words of a read: the count, and what the attr's `read_format` puts next.
    pub fn read(&self) -> Result<[u64; 2], Errno> {
        let mut words = [0; 2];
        nix::unistd::read(&self.leader, bytemuck::bytes_of_mut(&mut words))?;
        Ok(words)
    }

    fn ioctl(&self, request: libc::Ioctl, argument: libc::c_int) -> Result<(), Errno> {
        // SAFETY: each of the requests above takes an integer, and no memory.
        Errno::result(unsafe { libc::ioctl(self.leader.as_raw_fd(), request, argument) }).map(drop)
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.leader.as_fd()
    }
}

fn open(attr: &Attr, cpu: Cpu, group: libc::c_int) -> Result<File, Errno> {
    // An older kernel takes a longer attr than its own, as long as the rest is zero.
    let mut attr = Attr {
        size: size_of::<Attr>() as u32,
        ..*attr
    };
    let (attr, every_task) = (&raw mut attr, -1);
    // SAFETY: `attr` is as long as it says, and writable, since the kernel may correct its size.
    let result = unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            attr,
            every_task,
            cpu.0,
            group,
            FLAG_FD_CLOEXEC,
        )
    };
    // SAFETY: the descriptor is new, and nothing else owns it.
    Errno::result(result).map(|fd| unsafe { File::from_raw_fd(fd as libc::c_int) })
}
