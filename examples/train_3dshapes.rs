//! Trains the commutator-aware VAE on look-alikes of 3DShapes, through both phases, in a minute or
//! two on two cores, and writes a page of results.

use lievae::data::Shapes3d;
use lievae::{Device, Run, Settings};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The paper's run takes 243,750 steps of 256 images, and this one a 140th of those images.
    let mut settings = Settings::preset("3dshapes-quick")?;
    (settings.steps, settings.rate_decay) = (Some(7000), 0.4);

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
