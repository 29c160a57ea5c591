//! An S3 server on loopback, for the tests of buckets.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xshell::{Shell, TempDir, cmd};

use crate::background::Background;

/// It has one bucket, `profiles`, and ends when this is dropped.
pub struct Server {
    pub address: SocketAddr,
    _process: Background,
    _data: TempDir,
}

impl Server {
    pub fn start(sh: &Shell, minio: &Path) -> Result<Self> {
        let data = sh.create_temp_dir()?;
        sh.create_dir(data.path().join("files/profiles"))?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let (listen, folder) = (address.to_string(), data.path());
        let server = cmd!(
            sh,
            "{minio} server --address {listen} --certs-dir {folder}/certs {folder}/files"
        );
        let server = server.envs([
            ("MINIO_ROOT_USER", "test-key-id"),
            ("MINIO_ROOT_PASSWORD", "test-secret-key"),
            // These would open a second port, and ask the internet for a newer version.
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ]);
        let (process, started) = (Background::start(server)?, Instant::now());
        while !is_ready(address).unwrap_or(false) {
            ensure!(started.elapsed().as_secs() < 60, "MinIO did not start");
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(Self {
            address,
            _process: process,
            _data: data,
        })
    }
}

fn is_ready(address: SocketAddr) -> std::io::Result<bool> {
    let (mut connection, mut answer) = (TcpStream::connect(address)?, String::new());
    write!(
        connection,
        "GET /minio/health/cluster HTTP/1.0\r\nHost: {address}\r\n\r\n"
    )?;
    connection.read_to_string(&mut answer)?;
    Ok(answer.contains(" 200 OK"))
}
