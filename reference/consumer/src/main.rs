//! Uses the library as another project would: by its public names, with no other dependency.

use lievae_reference::nalgebra::Vector3;
use lievae_reference::{Error, LieAlgebra, batch, expm, logm};

fn main() -> Result<(), Error> {
    let turns = [Vector3::<f32>::x(), Vector3::y(), Vector3::z()].map(|axis| axis.cross_matrix());
    let rotations = batch(&turns, expm)?;
    assert!((logm(&rotations[0])? - turns[0]).norm() < 8.0 * f32::EPSILON);
    assert_eq!(
        LieAlgebra::new(&turns, 1e-5)?.killing_signature()?.negative,
        3
    );
    Ok(())
}
