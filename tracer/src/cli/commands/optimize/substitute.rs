//! Lets one command see a file in the place of another, which stays as it is for everyone else.
//!
//! The command then finds a program or a library however it looks for it: by `$ORIGIN`, through a
//! script or with `dlopen`.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libc::{MS_BIND, MS_NOSUID, MS_RDONLY, MS_REC, MS_REMOUNT, MS_SLAVE};
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sched::{CloneFlags, unshare};
use nix::sys::{prctl, stat::Mode};
use nix::unistd;

/// Makes `command` start in a mount namespace of its own, with `file` at each of `places`.
pub(super) fn substitute(command: &mut Command, file: &Path, places: &[PathBuf]) -> io::Result<()> {
    let for_c = |path: &Path| CString::new(path.as_os_str().as_bytes());
    let file = for_c(file)?;
    let places: Vec<_> = places
        .iter()
        .map(|it| for_c(it))
        .collect::<Result<_, _>>()?;
    let [user, group] = [unistd::geteuid().as_raw(), unistd::getegid().as_raw()];
    let same_ids = [
        (c"/proc/self/setgroups", "deny".into()),
        (c"/proc/self/uid_map", format!("{user} {user} 1")),
        (c"/proc/self/gid_map", format!("{group} {group} 1")),
    ];
    let enter = move || {
        // A user who is not root may mount only within a user namespace.
        if unshare(CloneFlags::CLONE_NEWNS).is_err() {
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
            // With file capabilities, a process's own files in /proc belong to root until then.
            prctl::set_dumpable(true)?;
            for (path, text) in &same_ids {
                unistd::write(
                    fcntl::open(*path, OFlag::O_WRONLY, Mode::empty())?,
                    text.as_bytes(),
                )?;
            }
        }
        mount(c"", c"/", MS_REC | MS_SLAVE)?;
        for place in &places {
            mount(&file, place, MS_BIND)?;
            // This lifts the `noexec` of a temporary folder, where the kernel allows that.
            let _ = mount(c"", place, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID);
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

fn mount(source: &CStr, place: &CStr, flags: libc::c_ulong) -> nix::Result<()> {
    let none = std::ptr::null();
    // SAFETY: both strings end in a NUL, and these flags need neither a type nor data.
    Errno::result(unsafe { libc::mount(source.as_ptr(), place.as_ptr(), none, flags, none.cast()) })
        .map(drop)
}
