//! A SeaweedFS server of the test's own, on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::prerequisites::skip;
use crate::sandbox::{Running, Sandbox, eventually};

pub const SECRET: &str = "a-secret-for-tests-only";

pub struct Seaweed {
    child: Child,
    port: u16,
    /// Stands where a cloud's metadata service would, so that a test can see that nothing asks it.
    pub metadata: TcpListener,
    _directory: tempfile::TempDir,
}

impl Seaweed {
    /// It has one bucket, `data`.
    pub fn start() -> Option<Self> {
        if Command::new("weed").arg("version").output().is_err() {
            skip("SeaweedFS (`weed`)");
            return None;
        }
        let directory = tempfile::tempdir().unwrap();
        // Requests with no signature are the test's own.
        let users = serde_json::json!({"identities": [
            {"name": "anonymous", "actions": ["Admin", "Read", "Write", "List"]},
            {"name": "job", "actions": ["Read", "Write", "List"], "credentials": [{"accessKey": "job", "secretKey": SECRET}]},
        ]});
        std::fs::write(directory.path().join("s3.json"), users.to_string()).unwrap();
        let listen = || TcpListener::bind("127.0.0.1:0").unwrap();
        let ports = [(); 8].map(|()| listen()).map(|listener| listener.local_addr().unwrap().port());
        let names = ["s3", "master", "volume", "filer"]
            .into_iter()
            .flat_map(|role| ["", ".grpc"].map(|kind| format!("-{role}.port{kind}")));
        let child = Command::new("weed")
            .args(
                "server -ip=127.0.0.1 -dir=. -master.peers=none -master.volumeSizeLimitMB=64 -volume.max=30".split(' '),
            )
            .args(
                "-s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock"
                    .split(' '),
            )
            .args(names.zip(ports).map(|(name, port)| format!("{name}={port}")))
            .current_dir(&directory)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { child, port: ports[0], metadata: listen(), _directory: directory };
        for path in ["", "/ready"] {
            eventually("SeaweedFS to start", || {
                server.try_request("PUT", path, "").filter(|(status, _)| *status == 200)
            });
        }
        Some(server)
    }

    fn try_request(&self, method: &str, path: &str, body: &str) -> Option<(u16, String)> {
        let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", self.port)).ok()?, String::new());
        write!(
            stream,
            "{method} /data{path} HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .ok()?;
        stream.read_to_string(&mut reply).ok()?;
        Some((reply.split(' ').nth(1)?.parse().ok()?, reply.split_once("\r\n\r\n")?.1.to_owned()))
    }

    /// `path` is in the bucket.
    pub fn get(&self, path: &str) -> String {
        let (status, body) = self.try_request("GET", path, "").unwrap();
        assert_eq!(status, 200, "{body}");
        body
    }

    pub fn put(&self, path: &str, body: &str) {
        assert_eq!(self.try_request("PUT", path, body).unwrap().0, 200);
    }

    /// Starts Tutti with this server's address and no other, less or more some `variables`.
    pub fn tutti(&self, sandbox: &Sandbox, arguments: &str, variables: &[(&str, Option<&str>)]) -> Running {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tutti"));
        command.args(arguments.split_whitespace()).env_clear().envs([
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_METADATA_ENDPOINT", format!("http://{}", self.metadata.local_addr().unwrap())),
            ("AWS_ACCESS_KEY_ID", "job".into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
        ]);
        for (name, value) in variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        sandbox.launch(command)
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
