//! `perf_event_open` and its ioctls.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;

use super::{Cpu, Quirk};
use crate::abi::attr::Attr;
use crate::model::Tid;

const FLAG_PID_CGROUP: libc::c_ulong = 4;
const FLAG_FD_CLOEXEC: libc::c_ulong = 8;
const IOC_ENABLE: libc::Ioctl = libc::_IO(b'$' as u32, 0);
const IOC_DISABLE: libc::Ioctl = libc::_IO(b'$' as u32, 1);
const IOC_SET_OUTPUT: libc::Ioctl = libc::_IO(b'$' as u32, 5);
const IOC_SET_BPF: libc::Ioctl = libc::_IOW::<u32>(b'$' as u32, 8);
const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_PERF_EVENT: u32 = 41;

/// Finds out whether events can be opened. [`Kernel`] asks the running kernel, and tests use a
/// model of a PMU.
pub(crate) trait Trials {
    /// Opens `leader` and its `members` as one group on `cpu`, and closes them again.
    fn open(&self, leader: &Attr, members: &[Attr], cpu: Cpu) -> Result<(), Errno>;

    /// Whether the machine has a defect that opening events does not reveal.
    fn has_quirk(&self, _quirk: Quirk) -> bool {
        false
    }
}

/// The running kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel;

impl Trials for Kernel {
    fn has_quirk(&self, quirk: Quirk) -> bool {
        quirk.is_present()
    }

    fn open(&self, leader: &Attr, members: &[Attr], cpu: Cpu) -> Result<(), Errno> {
        PerfEvent::open(leader, members, Subject::Cpu(cpu)).map(drop)
    }
}

/// What an event watches.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject<'a> {
    /// Every task while it runs on this CPU.
    Cpu(Cpu),
    /// The tasks in or below the cgroup with this folder, while they run on this CPU.
    Cgroup(BorrowedFd<'a>, Cpu),
    /// One thread, on one CPU or on any.
    Thread(Tid, Option<Cpu>),
}

/// An open event, with the other members of its group.
#[derive(Debug)]
pub(crate) struct PerfEvent {
    leader: File,
    members: Vec<File>,
    /// Keeps the program that has a cookie attached.
    link: Option<OwnedFd>,
}

impl PerfEvent {
    pub(crate) fn open(
        leader: &Attr,
        members: &[Attr],
        subject: Subject<'_>,
    ) -> Result<Self, Errno> {
        let mut event = Self {
            leader: open(leader, subject, -1)?,
            members: Vec::new(),
            link: None,
        };
        for member in members {
            event
                .members
                .push(open(member, subject, event.leader.as_raw_fd())?);
        }
        Ok(event)
    }

    pub(crate) fn enable(&self) -> Result<(), Errno> {
        self.ioctl(IOC_ENABLE, 0)
    }

    /// Returns once no sample is being taken any more.
    pub(crate) fn disable(&self) -> Result<(), Errno> {
        self.ioctl(IOC_DISABLE, 0)
    }

    /// Has the kernel run `program` on each sample, and give it `cookie`. A cookie other than 0
    /// takes one more descriptor, and the copies of the event that new tasks inherit lack it.
    pub(crate) fn attach(&mut self, program: BorrowedFd<'_>, cookie: u64) -> Result<(), Errno> {
        if cookie == 0 {
            return self.ioctl(IOC_SET_BPF, program.as_raw_fd());
        }
        /// The start of `link_create` in the kernel's `bpf_attr`.
        #[repr(C)]
        struct LinkRequest {
            program: libc::c_int,
            event: libc::c_int,
            attach_type: u32,
            flags: u32,
            cookie: u64,
        }
        let request = LinkRequest {
            program: program.as_raw_fd(),
            event: self.leader.as_raw_fd(),
            attach_type: BPF_PERF_EVENT,
            flags: 0,
            cookie,
        };
        let size = size_of_val(&request);
        // SAFETY: the kernel only reads the request, which is as long as `size` says.
        let link = unsafe { libc::syscall(libc::SYS_bpf, BPF_LINK_CREATE, &request, size) };
        // SAFETY: the descriptor is new, and nothing else owns it.
        self.link = Some(unsafe { OwnedFd::from_raw_fd(Errno::result(link)? as libc::c_int) });
        Ok(())
    }

    /// Has the kernel write this event's records to the buffer of `other`.
    pub(crate) fn share_buffer(&self, other: &Self) -> Result<(), Errno> {
        self.ioctl(IOC_SET_OUTPUT, other.leader.as_raw_fd())
    }

    /// The first two words of a read: the count, and what the attr's `read_format` puts next.
    pub(crate) fn read(&self) -> Result<[u64; 2], Errno> {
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

fn open(attr: &Attr, subject: Subject<'_>, group: libc::c_int) -> Result<File, Errno> {
    // An older kernel takes a longer attr than its own, as long as the rest is zero.
    let mut attr = Attr {
        size: size_of::<Attr>() as u32,
        ..*attr
    };
    const ANY: libc::c_int = -1;
    let number = |cpu: Cpu| cpu.0 as libc::c_int;
    let (task, cpu, flags) = match subject {
        Subject::Cpu(cpu) => (ANY, number(cpu), 0),
        Subject::Cgroup(folder, cpu) => (folder.as_raw_fd(), number(cpu), FLAG_PID_CGROUP),
        Subject::Thread(tid, cpu) => (tid.0, cpu.map_or(ANY, number), 0),
    };
    // SAFETY: `attr` is as long as it says, and writable, since the kernel may correct its size.
    let result = unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &raw mut attr,
            task,
            cpu,
            group,
            flags | FLAG_FD_CLOEXEC,
        )
    };
    // SAFETY: the descriptor is new, and nothing else owns it.
    Errno::result(result).map(|fd| unsafe { File::from_raw_fd(fd as libc::c_int) })
}
