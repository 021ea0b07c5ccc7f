//! The kernels of the real models, without a GPU: how many there are, and what the real NVRTC makes
//! of them.

use std::io::Write;

use lievae::backend::{Error, Plan, cuda};
use lievae::data::ImageShape;
use lievae::train::{self, Phase};
use lievae::{Precision, Settings, model};

fn plan(preset: &str, channels: usize, phase: Phase) -> Plan {
    let (settings, image) = (
        Settings::preset(preset).unwrap(),
        ImageShape {
            height: 64,
            width: 64,
            channels,
        },
    );
    train::plan(&*model::named(&settings, image), &settings, image, phase)
}

#[test]
fn a_launch_does_the_work_of_many_tasks() {
    for phase in [Phase::One, Phase::Two] {
        let plan = plan("3dshapes", 3, phase);
        let (tasks, launches) = (
            plan.tasks.len(),
            cuda::launches(&plan, Precision::Bf16).unwrap(),
        );
        println!("{phase:?}: {tasks} tasks in {launches} launches");
        assert!(
            4 * launches <= tasks,
            "{phase:?}: {tasks} tasks in {launches} launches"
        );
    }
}

/// It takes minutes, so it runs only when `LIEVAE_COMPILE_FOR` lists compute capabilities.
#[test]
fn every_kernel_compiles_and_none_spills() -> Result<(), Error> {
    let say = |line: String| writeln!(std::io::stderr(), "{line}").expect("standard error is open");
    let Ok(capabilities) = std::env::var("LIEVAE_COMPILE_FOR") else {
        say("skipped: compiling every kernel needs NVRTC; .ci/cuda does it".into());
        return Ok(());
    };
    let shapes = [Phase::One, Phase::Two].map(|phase| plan("3dshapes", 3, phase));
    let sprites = plan("dsprites", 1, Phase::Two);
    let precisions = [Precision::F32, Precision::Tf32, Precision::Bf16];
    let mut plans: Vec<_> = shapes
        .iter()
        .flat_map(|plan| precisions.map(|precision| (plan, precision)))
        .collect();
    plans.push((&sprites, Precision::Bf16));
    for capability in capabilities.split(',') {
        let reports = cuda::compile_all(
            &plans,
            capability.parse().expect("a capability is a number"),
        )?;
        let mut most = 0;
        for cuda::KernelReport { name, log } in &reports {
            let before = |unit: &str| -> Vec<u32> {
                let pieces: Vec<_> = log.split(unit).collect();
                pieces[..pieces.len() - 1]
                    .iter()
                    .map(|piece| piece.rsplit(' ').next().unwrap().parse().unwrap())
                    .collect()
            };
            let local = [
                " bytes stack frame",
                " bytes spill stores",
                " bytes spill loads",
            ]
            .map(before);
            assert!(
                local.iter().all(|bytes| bytes.iter().max() == Some(&0)),
                "{name} on sm_{capability}:\n{log}"
            );
            most = most.max(before(" registers")[0]);
        }
        say(format!(
            "sm_{capability}: {} kernels, with at most {most} registers and no spill",
            reports.len()
        ));
    }
    Ok(())
}
