//! Stands in for Kubernetes: turns the DaemonSet's pod, and an ordinary one, into settings for runc.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use crate::debian;

pub const MANIFEST: &str = "fleet/daemonset.yaml";
/// The guest has no network, so this folder takes the place of the bucket.
const STORE: &str = "/var/lib/tracer/pod-store";

/// A container that runs `command` in namespaces of its own, with no privileges.
pub fn ordinary(name: &str, command: &[&str]) -> Value {
    let namespaces = ["mount", "network", "ipc", "uts", "cgroup", "pid"];
    json!({
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "process": {"args": command, "cwd": "/", "env": ["PATH=/usr/bin"], "user": {"uid": 0, "gid": 0}},
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            {"destination": "/sys", "type": "sysfs", "source": "sysfs"},
            {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup"},
        ],
        "linux": {
            "cgroupsPath": format!("/pods/{name}"),
            "namespaces": namespaces.map(|kind| json!({"type": kind})),
        },
    })
}

/// The agent's container, with the command, namespaces, volumes and memory that the manifest asks for.
pub fn agent(sh: &Shell) -> Result<Value> {
    debian::install(sh, &["yq"])?;
    let pod: Value = serde_json::from_str(&cmd!(sh, "yq .spec.template.spec {MANIFEST}").read()?)?;
    let container = &pod["containers"][0];
    let command = list(&container["command"])
        .filter_map(Value::as_str)
        .map(|word| match word {
            "$(NODE)" => "node-1",
            _ if word.starts_with("s3://") => STORE,
            _ => word,
        });
    let mut config = ordinary("agent", &Vec::from_iter(command));
    let security = &container["securityContext"];
    config["root"]["readonly"] = json!(security["readOnlyRootFilesystem"] == true);

    ensure!(
        security["privileged"] == true,
        "only a privileged pod is modelled"
    );
    let all = cmd!(sh, "setpriv --list-caps").read()?;
    let all = Vec::from_iter(all.lines().map(|it| format!("CAP_{}", it.to_uppercase())));
    config["process"]["capabilities"] =
        json!({"bounding": all, "effective": all, "permitted": all});
    list_mut(&mut config["linux"]["namespaces"])
        .retain(|it| it["type"] != "cgroup" && !(it["type"] == "pid" && pod["hostPID"] == true));

    for variable in list(&container["env"]) {
        if let (Some(name), Some(value)) = (variable["name"].as_str(), variable["value"].as_str()) {
            list_mut(&mut config["process"]["env"]).push(json!(format!("{name}={value}")));
        }
    }
    for mount in list(&container["volumeMounts"]) {
        let volume = list(&pod["volumes"]).find(|it| it["name"] == mount["name"]);
        let source = &volume.context("a mount has no volume")?["hostPath"]["path"];
        list_mut(&mut config["mounts"]).push(
            json!({"destination": mount["mountPath"], "source": source, "options": ["rbind"]}),
        );
    }
    let limit = container["resources"]["limits"]["memory"].as_str();
    let mebibytes: u64 = limit
        .and_then(|it| it.strip_suffix("Mi"))
        .context("no memory limit in Mi")?
        .parse()?;
    config["linux"]["resources"] = json!({"memory": {"limit": mebibytes << 20}});
    Ok(config)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn list_mut(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().expect("`ordinary` makes this list")
}
