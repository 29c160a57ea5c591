//! Takes the release's `.deb` through its life on a stock Debian, and runs the DaemonSet's pod there.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{Profile, VERSION, check, pod};
use crate::guest::Arch;
use crate::guest::stock_debian::StockDebian;

/// The guest's side: the script `check`, its unit, and the source of its workloads.
const GUEST_FILES: &str = "xtask/guest/debian";

pub fn run(sh: &Shell) -> Result<()> {
    let (files, packages, arch) = (sh.create_temp_dir()?, sh.create_temp_dir()?, Arch::X86_64);
    let inputs = sh.create_dir(files.path().join("opt/check"))?;
    let tracer = super::link_statically(sh, arch, Profile::Release)?;
    let pack = |version: &str, profile| {
        super::write_deb(sh, arch, &tracer, version, profile, packages.path())
    };
    let deb = pack(VERSION, Profile::Release)?;
    sh.copy_file(&deb, inputs.join("first.deb"))?;
    sh.copy_file(
        pack(&format!("{VERSION}+1"), Profile::Quick)?,
        inputs.join("upgrade.deb"),
    )?;

    super::write_tarball(sh, &deb)?;
    check::build_image(sh, packages.path(), &inputs.join("agent/image"))?;
    let neighbour = pod::ordinary("neighbour", &["/in_a_container"]);
    for (name, config) in [("agent", pod::agent(sh)?), ("neighbour", neighbour)] {
        sh.write_file(inputs.join(name).join("config.json"), config.to_string())?;
    }
    add_guest_programs(sh, files.path(), &inputs)?;

    let guest = StockDebian::with(sh, files.path())?;
    for boot in ["first", "second"] {
        let said = guest.boot()?;
        print!("{said}");
        ensure!(
            said.contains(&format!("the {boot} boot passed")),
            "a check failed in the guest"
        );
    }
    Ok(())
}

/// Each workload spends its time in a function with its own name, which the store must show.
fn add_guest_programs(sh: &Shell, root: &Path, inputs: &Path) -> Result<()> {
    let _inside = sh.push_dir(GUEST_FILES);
    sh.copy_file("check", inputs)?;
    let units = root.join("etc/systemd/system");
    let wanted = sh.create_dir(units.join("multi-user.target.wants"))?;
    sh.copy_file("check.service", units)?;
    cmd!(sh, "ln --symbolic ../check.service {wanted}").run()?;
    let workloads = [
        ("", "before_the_reboot"),
        ("", "after_the_reboot"),
        ("", "after_the_upgrade"),
        ("jail", "in_a_jail"),
        ("neighbour/image", "in_a_container"),
    ];
    for (number, (folder, name)) in workloads.into_iter().enumerate() {
        let number = number.to_string();
        let program = sh.create_dir(inputs.join(folder))?.join(name);
        cmd!(
            sh,
            "gcc -O1 -static -DNAME={name} -DNUMBER={number} workload.c -o {program}"
        )
        .quiet()
        .run()?;
    }
    Ok(())
}
