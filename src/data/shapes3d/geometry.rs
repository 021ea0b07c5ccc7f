//! Vectors, and where a ray enters a solid. The z axis points up.

use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy)]
pub struct Vector {
    pub x: f32,
    pub y: f32,
    pub z: f32,
}

pub const fn vector(x: f32, y: f32, z: f32) -> Vector {
    Vector { x, y, z }
}

pub const UP: Vector = vector(0.0, 0.0, 1.0);

impl Vector {
    pub fn dot(self, other: Self) -> f32 {
        self.x * other.x + self.y * other.y + self.z * other.z
    }

    pub fn unit(self) -> Self {
        self * self.dot(self).sqrt().recip()
    }

    fn horizontal(self) -> Self {
        Self { z: 0.0, ..self }
    }
}

impl Add for Vector {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        vector(self.x + other.x, self.y + other.y, self.z + other.z)
    }
}

impl Sub for Vector {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        vector(self.x - other.x, self.y - other.y, self.z - other.z)
    }
}

impl Mul<f32> for Vector {
    type Output = Self;
    fn mul(self, factor: f32) -> Self {
        vector(self.x * factor, self.y * factor, self.z * factor)
    }
}

/// Where a ray meets a surface: how far along, in lengths of its direction, and the unit normal.
#[derive(Clone, Copy)]
pub struct Hit {
    pub distance: f32,
    pub normal: Vector,
}

#[derive(Clone, Copy)]
pub enum Form {
    Box,
    Cylinder,
    /// A cylinder with a half ball on each end; with no height, a sphere.
    Capsule,
}

/// An upright solid around the z axis.
#[derive(Clone, Copy)]
pub struct Solid {
    pub form: Form,
    /// Half of its width.
    pub radius: f32,
    /// Half of the height of its straight sides.
    pub half_height: f32,
    /// The height of its centre.
    pub centre: f32,
}

impl Solid {
    /// Where a ray from outside enters.
    pub fn hit(&self, origin: Vector, direction: Vector) -> Option<Hit> {
        let origin = origin - UP * self.centre;
        let hit = match self.form {
            Form::Box => self.hit_box(origin, direction),
            Form::Cylinder | Form::Capsule => self.hit_round(origin, direction),
        };
        hit.filter(|hit| hit.distance > 0.0)
    }

    /// The ray is in the box while it is between all three pairs of faces.
    fn hit_box(&self, origin: Vector, direction: Vector) -> Option<Hit> {
        let mut entry = Hit {
            distance: f32::NEG_INFINITY,
            normal: UP,
        };
        let mut exit = f32::INFINITY;
        for (axis, extent) in [
            (vector(1.0, 0.0, 0.0), self.radius),
            (vector(0.0, 1.0, 0.0), self.radius),
            (UP, self.half_height),
        ] {
            let (start, speed) = (origin.dot(axis), direction.dot(axis));
            let far_face = extent.copysign(speed);
            let distance = (-far_face - start) / speed;
            if distance > entry.distance {
                entry = Hit {
                    distance,
                    normal: axis * -speed.signum(),
                };
            }
            exit = exit.min((far_face - start) / speed);
        }
        (entry.distance <= exit).then_some(entry)
    }

    /// Tries the endless tube, and then the end beyond which the ray entered it.
    fn hit_round(&self, origin: Vector, direction: Vector) -> Option<Hit> {
        let side = self.hit_ball(origin.horizontal(), direction.horizontal())?;
        let height = origin.z + direction.z * side.distance;
        if height.abs() <= self.half_height {
            return Some(side);
        }
        let normal = UP * height.signum();
        let origin = origin - normal * self.half_height;
        if let Form::Capsule = self.form {
            return self.hit_ball(origin, direction);
        }
        let distance = -origin.z / direction.z;
        let point = origin + direction * distance;
        (point.dot(point) <= self.radius.powi(2)).then_some(Hit { distance, normal })
    }

    fn hit_ball(&self, origin: Vector, direction: Vector) -> Option<Hit> {
        let (a, b) = (direction.dot(direction), origin.dot(direction));
        let discriminant = b * b - a * (origin.dot(origin) - self.radius.powi(2));
        (discriminant >= 0.0).then(|| {
            let distance = (-b - discriminant.sqrt()) / a;
            Hit {
                distance,
                normal: (origin + direction * distance) * self.radius.recip(),
            }
        })
    }
}
