//! Which processes a sweep starts, with scripts standing in for Slurm, nvidia-smi and a run that crashes.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use lievae::sweep::{Launcher, Status};

use crate::{Sandbox, assert_has, finish};

impl Sandbox {
    /// By way of `cp`: a file that this process writes may be held open by another thread's child,
    /// and cannot be run until that child lets go.
    fn install(&self, name: &str, script: &str) {
        self.write("bin/draft", format!("#!/bin/sh\n{script}\n"));
        let program = self.path("bin").join(name);
        finish(
            Command::new("cp").arg(self.path("bin/draft")).arg(&program),
            0,
        );
        fs::set_permissions(program, Permissions::from_mode(0o755)).unwrap();
    }

    /// With only the stand-ins on PATH.
    fn among_stand_ins(&self, arguments: &str) -> Command {
        let mut command = self.command(&format!("sweep sweep.toml --out out {arguments}"));
        command.env("PATH", self.path("bin"));
        command
    }
}

#[test]
fn a_crash_is_a_failure_and_stops_no_other_run() {
    let sandbox = Sandbox::new("data = ['dsprites']\nseeds = [0, 1, 2]");
    sandbox.install("lievae", "echo \"$@\" >&2; kill -KILL $$");
    let (sweep, mut launcher) = (
        sandbox.sweep().unwrap(),
        Launcher::new(sandbox.path("bin/lievae")),
    );
    launcher.device = "cpu".into();
    launcher.threads = 8.try_into().ok();
    sweep.run(&launcher, &false.into(), &|_| {}).unwrap();
    for job in sweep.jobs() {
        let Status::Failed(reason) = sweep.status(job) else {
            panic!("{job:?}")
        };
        assert_has(&reason, "`lievae train` ended with signal: 9");
        let log = sandbox.read(&format!("out/{}/log.txt", job.folder));
        assert!(
            log.contains("--threads 2 ") || log.contains("--threads 3 "),
            "{log}"
        );
    }
}

#[test]
fn each_gpu_takes_a_run() {
    let sandbox = Sandbox::tiny("seeds = [0, 1, 2, 3]");
    sandbox.install("nvidia-smi", "echo GPU-a; echo GPU-b; echo GPU-c");
    // These GPUs are not there, so that no run can use one.
    let mut command = sandbox.among_stand_ins("--device cuda");
    assert_has(
        &finish(command.env_remove("CUDA_VISIBLE_DEVICES"), 1)[1],
        "3 at a time",
    );
    command.env("CUDA_VISIBLE_DEVICES", "GPU-b,GPU-c,-1,GPU-a");
    assert_has(&finish(&mut command, 1)[1], "2 at a time");
}

#[test]
fn a_run_that_another_process_has_is_left_to_it() {
    let sandbox = Sandbox::tiny("");
    sandbox.write("out/images_commutator_seed0/log.txt", "");
    let log = File::open(sandbox.path("out/images_commutator_seed0/log.txt")).unwrap();
    log.lock().unwrap();
    assert_has(
        &sandbox.call("sweep sweep.toml --out out", 1)[1],
        "left to the process",
    );
    assert_has(
        &finish(&mut sandbox.among_stand_ins("--slurm"), 0)[0],
        "Nothing to submit",
    );
}

#[test]
fn a_large_sweep_is_several_arrays_and_what_is_queued_is_not_submitted_twice() {
    let seeds: Vec<_> = (0..1002).collect();
    let sandbox = Sandbox::new(&format!(
        "data = ['dsprites']\nseeds = {seeds:?}\n[slurm]\ncpus_per_task = 2\nexclusive = true\nhold = false\ncomment = 'a b'"
    ));
    let script = &finish(
        &mut sandbox.among_stand_ins("--slurm --dry-run --jobs 8"),
        0,
    )[0];
    assert_has(script, "'--array=0-999%8'");
    assert_has(script, "'--array=0-1%8'");
    assert_has(
        script,
        "'--cpus-per-task=2' '--exclusive' '--comment=a b'\n",
    );
    assert!(!sandbox.path("out").exists());

    sandbox.write("sweep.toml", "data = ['dsprites']\nseeds = [0, 1, 2]");
    let submit = |status| finish(&mut sandbox.among_stand_ins("--slurm"), status).concat();
    assert_has(&submit(1), "needs Slurm's commands on PATH");
    sandbox.install(
        "sbatch",
        "echo 'sbatch: error: invalid partition' >&2; exit 1",
    );
    assert_has(&submit(1), "invalid partition");
    sandbox.install("sbatch", "echo 'Welcome'; echo '7;cluster'");
    assert_has(&submit(0), "Submitted 3 of 3 runs as job 7");
    sandbox.install("squeue", "echo 'timed out' >&2; exit 1");
    assert_has(&submit(1), "timed out");
    sandbox.install("squeue", "echo 7_0; echo 7_2; echo 17_1");
    sandbox.install("sbatch", "echo 8");
    assert_has(&submit(0), "Submitted 1 of 3 runs as job 8");
    assert_has(
        &sandbox.read("out/slurm/8.sh"),
        "runs=(\n    'dsprites_commutator_seed1'\n)",
    );
}

#[test]
fn a_user_s_defaults_for_sbatch_neither_block_it_nor_hide_its_tasks() {
    let sandbox = Sandbox::new("data = ['dsprites']");
    sandbox.install("sbatch", "[ -z \"$SBATCH_WAIT\" ] && echo '7;far'");
    sandbox.install(
        "squeue",
        "[ \"$SLURM_CLUSTERS\" != far ] || echo 'CLUSTER: far\n7_0'",
    );
    let mut submit = sandbox.among_stand_ins("--slurm");
    submit.envs([("SBATCH_WAIT", "1"), ("SBATCH_CLUSTERS", "far")]);
    submit.env_remove("SLURM_CLUSTERS");
    assert_has(&finish(&mut submit, 0)[0], "Submitted 1 of 1");
    assert_has(&finish(&mut submit, 0)[0], "Nothing to submit");
}

#[test]
fn a_warned_task_requeues_itself_a_limited_number_of_times() {
    let sandbox =
        Sandbox::new("data = ['dsprites']\n[slurm]\nrequeues = 2\nsetup = ['kill -USR1 $$']");
    let script = &finish(&mut sandbox.among_stand_ins("--slurm --dry-run"), 0)[0];
    let task = |restarts| {
        let mut bash = Command::new("bash");
        bash.arg("-c")
            .arg(format!("scontrol() {{ echo \"$@\"; }}\n{script}"));
        bash.envs([("SLURM_ARRAY_JOB_ID", "7"), ("SLURM_ARRAY_TASK_ID", "0")]);
        finish(bash.env("SLURM_RESTART_COUNT", restarts), 1).concat()
    };
    assert_eq!(task("1"), "requeue 7_0\n");
    assert!(task("2").starts_with("Not requeued"));
}
