//! A wave's target-id, and the geometry of workgroups and work-items.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::protocol::Lane;

/// A size or a position. It orders with `x` running fastest, as the hardware counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Dim3 {
    pub z: u32,
    pub y: u32,
    pub x: u32,
}

impl Dim3 {
    /// Reads one to three numbers in any brackets. Those left out are `fill`.
    pub fn parse(text: &str, fill: u32) -> Option<Self> {
        let mut numbers =
            text.trim().trim_matches(['(', ')', '[', ']']).split(',').map(|number| number.trim().parse().ok());
        let mut next = || numbers.next().unwrap_or(Some(fill));
        let (x, y, z) = (next()?, next()?, next()?);
        numbers.next().is_none().then_some(Self { z, y, x })
    }

    /// `16`, `(4,4)` or `(4,4,2)`.
    pub fn short(self) -> String {
        match self {
            Self { x, y: 1, z: 1 } => x.to_string(),
            Self { x, y, z: 1 } => format!("({x},{y})"),
            _ => self.to_string(),
        }
    }

    pub fn volume(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(self.z.into())
    }

    pub fn zip(self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        Self { x: combine(self.x, other.x), y: combine(self.y, other.y), z: combine(self.z, other.z) }
    }

    /// The index of `position` in a box of this size.
    pub fn flatten(self, position: Self) -> u64 {
        let row = u64::from(position.z) * u64::from(self.y) + u64::from(position.y);
        row.saturating_mul(self.x.into()).saturating_add(position.x.into())
    }

    pub fn unflatten(self, index: u64) -> Self {
        let (width, height) = (u64::from(self.x.max(1)), u64::from(self.y.max(1)));
        Self { x: (index % width) as u32, y: (index / width % height) as u32, z: (index / width / height) as u32 }
    }

    pub fn holds(self, position: Self) -> bool {
        position.x < self.x && position.y < self.y && position.z < self.z
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "({},{},{})", self.x, self.y, self.z)
    }
}

/// Where a wave sits in its dispatch: `(15,0,0)/3`, or with a cluster `(1,0,0)/(0,0,0)/3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub cluster: Option<Dim3>,
    /// Counted inside the cluster, where there is one.
    pub workgroup: Dim3,
    pub wave: u8,
}

impl Position {
    /// The lane's index among the work-items of its workgroup.
    pub fn flat_work_item(self, lane: Lane, wave_size: u32) -> u64 {
        u64::from(self.wave) * u64::from(wave_size) + u64::from(lane)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(cluster) = self.cluster {
            write!(formatter, "{cluster}/")?;
        }
        write!(formatter, "{}/{}", self.workgroup, self.wave)
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (groups, wave) = text.rsplit_once('/').ok_or(())?;
        let (cluster, workgroup) = match groups.split_once('/') {
            Some((cluster, workgroup)) => (Some(Dim3::parse(cluster, 0).ok_or(())?), workgroup),
            None => (None, groups),
        };
        Ok(Self { cluster, workgroup: Dim3::parse(workgroup, 0).ok_or(())?, wave: wave.trim().parse().map_err(drop)? })
    }
}

/// `AMDGPU Wave A:Q:D:W (X,Y,Z)/N`. What GDB writes as `?` is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaveId {
    pub agent: Option<u32>,
    pub queue: Option<u32>,
    pub dispatch: Option<u32>,
    pub number: u32,
    pub position: Option<Position>,
}

impl WaveId {
    pub fn parse(target_id: &str) -> Option<Self> {
        let (numbers, position) = target_id.strip_prefix("AMDGPU Wave ")?.split_once(' ')?;
        let mut numbers = numbers.split(':').map(|number| number.parse().ok());
        Some(Self {
            agent: numbers.next()?,
            queue: numbers.next()?,
            dispatch: numbers.next()?,
            number: numbers.next()??,
            position: position.parse().ok(),
        })
    }
}

impl fmt::Display for WaveId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.position {
            Some(position) => position.fmt(formatter),
            None => write!(formatter, "(?,?,?)/? #{}", self.number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_of_target_id() {
        let shown = |text| WaveId::parse(text).map(|wave| (wave.agent, wave.dispatch, wave.to_string()));
        assert_eq!(shown("AMDGPU Wave 1:2:3:4 (15,0,1)/3"), Some((Some(1), Some(3), "(15,0,1)/3".into())));
        assert_eq!(shown("AMDGPU Wave ?:2:?:7 (?,?,?)/?"), Some((None, None, "(?,?,?)/? #7".into())));
        assert_eq!(
            shown("AMDGPU Wave 1:2:3:4 (2,0,0)/(1,0,0)/0"),
            Some((Some(1), Some(3), "(2,0,0)/(1,0,0)/0".into()))
        );
        assert_eq!(shown("Thread 0x7ffff75a46c0 (LWP 4653)"), None);
    }

    #[test]
    fn counts_x_first() {
        let size = Dim3::parse("[8,4]", 1).unwrap();
        assert_eq!(size.unflatten(13).to_string(), "(5,1,0)");
        assert_eq!(size.flatten(Dim3 { x: 5, y: 1, z: 0 }), 13);
    }
}
