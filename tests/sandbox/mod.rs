//! A working folder in which tests call the binary. Each target adds the files that it starts with.

#![allow(dead_code, reason = "no one test target uses all of it")]

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// It has caches of its own, and sees no GPU. Arguments are split at spaces.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lievae"));
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .env("CUDA_VISIBLE_DEVICES", "")
            .env("LIEVAE_CACHE", self.path("cache"))
            .env("HF_HUB_CACHE", self.path("hub"));
        command
    }

    /// As [`finish`], for a call of the binary.
    #[track_caller]
    pub fn call(&self, arguments: &str, status: i32) -> [String; 2] {
        finish(&mut self.command(arguments), status)
    }

    /// The result of a call that must end with `status`, and print one JSON object and nothing else.
    #[track_caller]
    pub fn json_with_status(&self, arguments: &str, status: i32) -> Value {
        let [stdout, _] = self.call(&format!("{arguments} --json"), status);
        Value::Object(serde_json::from_str(&stdout).unwrap())
    }

    /// The same, for a call that must succeed.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.json_with_status(arguments, 0)
    }

    /// Makes a call that must end with `status`, say `message` and print no result.
    #[track_caller]
    pub fn fails(&self, arguments: &str, status: i32, message: &str) {
        let [stdout, stderr] = self.call(arguments, status);
        assert!(stderr.contains(message), "{arguments}: {stderr}");
        assert_eq!(stdout, "");
    }
}

/// Standard output and standard error of a command that must end with `status`.
#[track_caller]
pub fn finish(command: &mut Command, status: i32) -> [String; 2] {
    let output = command.output().unwrap();
    let streams = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(
        output.status.code(),
        Some(status),
        "{command:?}: {streams:?}"
    );
    streams
}
