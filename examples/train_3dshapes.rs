//! Trains the commutator-aware VAE on look-alikes of 3DShapes, through both phases, in a minute or
//! two on two cores, and writes a page of results.

use lievae::data::Shapes3d;
use lievae::settings::OptimizerKind;
use lievae::{Device, Run, Settings};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The paper's run takes 243,750 steps of 256 images. This one has a smaller model, and settings
    // that learn from a 650th of those images.
    let mut settings = Settings::preset("3dshapes")?;
    (settings.n, settings.hidden, settings.init_scale) = (10, 128, 0.01);
    (settings.steps, settings.batch) = (Some(3000), 32);
    (settings.phase1_epochs, settings.phase2_epochs) = (75, 25);
    (settings.optimizer, settings.learning_rate) = (OptimizerKind::Muon, 1e-3);
    (settings.beta_warm_up, settings.rate_decay) = (0.3, 0.4);
    // At the paper's weight the hinge is too small a part of the loss to act in so few steps.
    settings.lambda_unc = 200.0;

    let device = Device::auto().unwrap_or_else(|why| {
        eprintln!("Using the CPU, since {why}");
        Device::default()
    });
    let data = Shapes3d::new();
    let run = Run::create_numbered("runs/3dshapes", &settings, &data)?;
    run.train(&data, device.fastest())?;

    let report = run.write_report(&data, device)?;
    println!("{}\nOpen {}", run.summary()?, report.display());
    Ok(())
}
