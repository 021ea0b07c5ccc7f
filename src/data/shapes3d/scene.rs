//! The room, the object, the camera and the lights.
//!
//! The constants are a robust least-squares fit to 60 frames published with 3DShapes. Only the
//! camera's distance is chosen, which sets the unit of length.

use super::geometry::{Form, Hit, Solid, UP, Vector, vector};

/// The parts of a picture that take separate colours.
#[derive(Clone, Copy, PartialEq)]
enum Layer {
    Sky,
    Floor,
    Wall,
    Object,
    /// The white sheen on the object's lit side.
    Gloss,
}

/// How many layers there are: sky, floor, wall, object and gloss, in that order.
pub const LAYERS: usize = Layer::Gloss as usize + 1;

const CAMERA_DISTANCE: f32 = 5.0;
const CAMERA_HEIGHT: f32 = 1.444;
/// In widths of the picture.
const FOCAL_LENGTH: f32 = 1.1598;
/// From the top of the picture, in its heights.
const HORIZON: f32 = 0.4898;

const SIDE_WALLS_X: f32 = 6.385;
const BACK_WALL_Y: f32 = 6.619;
const WALL_HEIGHT: f32 = 3.58;
/// The stains' distances from the middle of the back wall, going along the walls.
const STAINS: [f32; 5] = [-8.85, -3.37, 0.31, 3.93, 9.48];

const SPOTLIGHT: Vector = vector(-1.942, 0.486, 10.734);
const SPOTLIGHT_TARGET: Vector = vector(-2.842, 0.88, 0.0);
/// The beam fades as this power of the cosine to its axis.
const SPOTLIGHT_FALLOFF: f32 = 5.324;
const GLOSS: f32 = 0.146;

/// The cube, cylinder, sphere and capsule at scale 1: form, radius, half height and centre.
const SOLIDS: [(Form, [f32; 3]); 4] = [
    (Form::Box, [0.653, 0.676, 0.631]),
    (Form::Cylinder, [0.695, 0.724, 0.682]),
    (Form::Capsule, [0.785, 0.0, 0.797]),
    (Form::Capsule, [0.602, 0.601, 1.214]),
];

/// One object, seen from one direction.
pub struct Scene {
    solid: Solid,
    eye: Vector,
    forward: Vector,
    right: Vector,
    /// The spotlight's axis, pointing back at it.
    beam: Vector,
}

impl Scene {
    /// Solid number `shape`, with the camera `angle` radians along its orbit.
    pub fn new(shape: usize, scale: f32, angle: f32) -> Self {
        let (form, sizes) = SOLIDS[shape];
        let [radius, half_height, centre] = sizes.map(|size| size * scale);
        let (sin, cos) = angle.sin_cos();
        let forward = vector(-sin, cos, 0.0);
        Self {
            solid: Solid {
                form,
                radius,
                half_height,
                centre,
            },
            eye: UP * CAMERA_HEIGHT - forward * CAMERA_DISTANCE,
            forward,
            right: vector(cos, sin, 0.0),
            beam: (SPOTLIGHT - SPOTLIGHT_TARGET).unit(),
        }
    }

    /// Adds to `layers` the light at a point of the picture, from (0, 0) at its top left to (1, 1).
    pub fn gather(&self, x: f32, y: f32, layers: &mut [f32; LAYERS]) {
        let ray = self.forward * FOCAL_LENGTH + self.right * (x - 0.5) + UP * (HORIZON - y);
        let (layer, Hit { distance, normal }) = self.first_hit(ray);
        let point = self.eye + ray * distance;

        // How the surface answers ambient light, a light that looks along the camera, and the spot.
        let [ambient, headlight, spotlight] = match layer {
            Layer::Floor => [0.327, 0.0, 0.974],
            Layer::Wall => [0.341, 0.593, 0.637].map(|response| response * wall_paint(point)),
            Layer::Object => [0.364, 0.587, 0.909],
            Layer::Sky | Layer::Gloss => return layers[layer as usize] += 1.0,
        };
        layers[layer as usize] += ambient + headlight * (-normal.dot(self.forward)).max(0.0);

        let to_light = (SPOTLIGHT - point).unit();
        let incidence = normal.dot(to_light);
        // The solids are convex, so none shadows a side of its own that faces the light.
        if incidence > 0.0 && (layer == Layer::Object || self.solid.hit(point, to_light).is_none())
        {
            let strength = to_light.dot(self.beam).powf(SPOTLIGHT_FALLOFF);
            layers[layer as usize] += spotlight * strength * incidence;
            if layer == Layer::Object {
                layers[Layer::Gloss as usize] += GLOSS * strength;
            }
        }
    }

    fn first_hit(&self, ray: Vector) -> (Layer, Hit) {
        let eye = self.eye;
        let back = Hit {
            distance: (BACK_WALL_Y - eye.y) / ray.y,
            normal: vector(0.0, -1.0, 0.0),
        };
        let side = Hit {
            distance: (SIDE_WALLS_X.copysign(ray.x) - eye.x) / ray.x,
            normal: vector(-ray.x.signum(), 0.0, 0.0),
        };
        let wall = if back.distance < side.distance {
            back
        } else {
            side
        };
        let room = match eye.z + ray.z * wall.distance {
            ..0.0 => (
                Layer::Floor,
                Hit {
                    distance: -eye.z / ray.z,
                    normal: UP,
                },
            ),
            ..WALL_HEIGHT => (Layer::Wall, wall),
            _ => (Layer::Sky, wall),
        };
        match self.solid.hit(eye, ray) {
            Some(hit) if hit.distance < room.1.distance => (Layer::Object, hit),
            _ => room,
        }
    }
}

/// The share of light that a point of a wall keeps: all, but for a row of slanted oval stains.
fn wall_paint(point: Vector) -> f32 {
    let up = point.z - WALL_HEIGHT / 2.0;
    let along = point.x + (BACK_WALL_Y - point.y).copysign(point.x) + 0.56 * up;
    let stain = |centre: f32| 1.0 - ((along - centre) / 0.543).powi(2) - (up / 0.836).powi(2);
    1.0 - 0.062 * STAINS.map(stain).into_iter().fold(0.0, f32::max)
}
