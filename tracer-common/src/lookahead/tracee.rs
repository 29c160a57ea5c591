//! A child process under ptrace, for the tests of either interpreter.

use std::io::Error;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{c_uint, iovec};

use super::{MemoryHost, Page, Region};

/// It is killed when it is dropped, unless it was only borrowed.
pub struct Tracee {
    pub pid: libc::pid_t,
    pub ended: bool,
    pub is_borrowed: bool,
    /// Its mappings, if they have been read since it last ran.
    pub regions: Vec<Region>,
}

impl Tracee {
    /// Starts a command, stopped at its first instruction. It shares one CPU with this thread,
    /// which makes a step several times as fast.
    pub fn spawn(command: &mut Command) -> Self {
        // SAFETY: the set is initialized, and `ptrace` may be called between fork and exec.
        unsafe {
            let mut cpus = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut cpus);
            libc::sched_setaffinity(0, size_of_val(&cpus), &cpus);
            command.pre_exec(|| {
                libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0);
                Ok(())
            });
        }
        let mut tracee = Self {
            pid: command.spawn().unwrap().id() as i32,
            ended: false,
            is_borrowed: false,
            regions: Vec::new(),
        };
        assert_eq!(tracee.wait(), Some(libc::SIGTRAP), "{command:?}");
        tracee.request(libc::PTRACE_SETOPTIONS, 0, libc::PTRACE_O_EXITKILL as usize);
        tracee
    }

    /// `data` is a number, or points to what the request needs.
    pub fn request(&self, request: c_uint, address: usize, data: usize) {
        // SAFETY: as above.
        let result = unsafe { libc::ptrace(request, self.pid, address, data) };
        assert_eq!(result, 0, "ptrace {request}: {}", Error::last_os_error());
    }

    /// The signal that stopped it, unless it ended.
    pub fn wait(&mut self) -> Option<i32> {
        self.regions.clear();
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        let waited = unsafe { libc::waitpid(self.pid, &mut status, libc::__WALL) };
        assert_eq!(waited, self.pid);
        self.ended = !libc::WIFSTOPPED(status);
        (!self.ended).then(|| libc::WSTOPSIG(status))
    }

    /// Runs one instruction, and says whether no signal came of it.
    pub fn step(&mut self) -> bool {
        self.request(libc::PTRACE_SINGLESTEP, 0, 0);
        self.wait() == Some(libc::SIGTRAP)
    }

    /// Lets it run for about this long, and says whether it is still there.
    pub fn run_for(&mut self, time: std::time::Duration) -> bool {
        self.request(libc::PTRACE_CONT, 0, 0);
        std::thread::sleep(time);
        // SAFETY: the process has not been reaped, so its ID is still its own.
        unsafe { libc::syscall(libc::SYS_tgkill, self.pid, self.pid, libc::SIGSTOP) };
        loop {
            let passed_on = match self.wait() {
                None => return false,
                Some(libc::SIGSTOP) => return true,
                Some(libc::SIGTRAP) => 0,
                Some(signal) => signal,
            };
            self.request(libc::PTRACE_CONT, 0, passed_on as usize);
        }
    }

    /// Reads as much as it can, and says how much that was.
    pub fn read_bytes(&self, address: u64, bytes: &mut [u8]) -> usize {
        let local = iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: bytes.len(),
        };
        let remote = iovec {
            iov_base: address as _,
            iov_len: bytes.len(),
        };
        // SAFETY: the kernel writes within `bytes`.
        unsafe { libc::process_vm_readv(self.pid, &local, 1, &remote, 1, 0) }.max(0) as usize
    }
}

impl MemoryHost for Tracee {
    fn find_page(&mut self, _: u64, address: u64, page: &mut Page) -> bool {
        let mut region = Region::default();
        let is_mapped = self.find_region(address, &mut region);
        let rights = [
            (Region::READABLE, Page::READABLE),
            (Region::WRITABLE, Page::WRITABLE),
            (Region::EXECUTABLE, Page::EXECUTABLE),
        ];
        let flags = rights.map(|(of_region, of_page)| u64::from(region.has(of_region)) * of_page);
        *page = Page::in_place(address, flags.iter().sum());
        is_mapped
    }

    fn find_region(&mut self, address: u64, region: &mut Region) -> bool {
        let describe = |line: &str| {
            let fields = Vec::from_iter(line.split([' ', '-']).take(2));
            let hex = |digits| u64::from_str_radix(digits, 16).unwrap();
            let rest = Vec::from_iter(line.split_whitespace());
            let flags = [
                (rest[1].contains('r'), Region::READABLE),
                (rest[1].contains('w'), Region::WRITABLE),
                (rest[1].contains('x'), Region::EXECUTABLE),
                (rest[1].contains('s'), Region::SHARED),
                (line.ends_with("[stack]"), Region::GROWS_DOWN),
            ];
            Region {
                start: hex(fields[0]),
                end: hex(fields[1]),
                flags: flags.iter().map(|&(has, flag)| u64::from(has) * flag).sum(),
            }
        };
        if self.regions.is_empty() {
            let maps = std::fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap();
            self.regions.extend(maps.lines().map(describe));
        }
        let found = self.regions.iter().find(|it| it.contains(address));
        found.map(|found| *region = *found).is_some()
    }

    fn lists_accesses(&self) -> bool {
        true
    }

    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        self.read_bytes(address, bytemuck::cast_slice_mut(words)) == size_of_val(words)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        if self.is_borrowed && !self.ended {
            return self.request(libc::PTRACE_DETACH, 0, 0);
        }
        while !self.ended {
            // SAFETY: the process has not been reaped, so its ID is still its own.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
            self.wait();
        }
    }
}
