//! Help, man pages and completions.

use std::fs;
use std::process::Command;

use crate::support::{succeed, tracer};

const COMMANDS: &[&str] = &[
    "run", "script", "report", "annotate", "export", "optimize", "top", "doctor",
];

#[test]
fn each_command_has_examples_and_a_man_page() {
    let folder = tempfile::tempdir().unwrap();
    let bystander = folder.path().join("bystander");
    fs::write(&bystander, "precious").unwrap();
    std::os::unix::fs::symlink(&bystander, folder.path().join("tracer.1")).unwrap();
    succeed(tracer().arg("man").arg(folder.path()));
    assert_eq!(fs::read_to_string(bystander).unwrap(), "precious");
    for &command in COMMANDS {
        let help = succeed(tracer().args([command, "--help"])).stdout;
        let (_, examples) = help.split_once("Examples:").expect(command);
        assert!(examples.contains(&format!("tracer {command}")), "{command}");
        let page = fs::read_to_string(folder.path().join(format!("tracer-{command}.1"))).unwrap();
        assert!(page.contains(".SH OPTIONS"), "{command}");
    }
}

#[test]
fn bash_completes_a_flag() {
    let script = succeed(tracer().args(["completions", "Bash"])).stdout;
    let ask =
        "COMP_WORDS=(tracer run --misp); COMP_CWORD=2; _tracer tracer --misp run; echo $COMPREPLY";
    let completed = succeed(Command::new("bash").args(["-c", &format!("{script}\n{ask}")]));
    assert_eq!(completed.stdout, "--mispredicted\n");
}
