//! Saving the grid and loading it again, with any number of ranks.
//!
//! The file has a header of three numbers and then the whole grid row by row, all big-endian.

use std::error::Error;
use std::fs;
use std::path::Path;

use lull_mpi::Comm;
use lull_mpiio::{File, View};

use crate::tile::Tile;

/// A mark, the points along each side, and the steps taken.
type Header = [u64; 3];
const MARK: u64 = u64::from_be_bytes(*b"lullheat");

fn own_points(tile: &Tile, size: usize) -> View {
    let ranges = [tile.rows.clone(), tile.columns.clone()];
    View::subarray::<f64>(&[size, size], &ranges).starting_at(size_of::<Header>() as u64).portable()
}

/// Writes beside `path` and then renames, so that a crash never costs the previous checkpoint.
pub fn save(comm: &Comm, path: &Path, tile: &mut Tile, size: u32, step: u32) -> Result<(), Box<dyn Error>> {
    let draft = path.with_added_extension("part");
    let file = File::create(comm, &draft)?;
    if comm.rank() == 0 {
        file.write(0, &[MARK, size.into(), step.into()].map(u64::to_be))?;
    }
    file.set_view(own_points(tile, size as usize))?;
    file.collective().write(0, &tile.points_mut().map(|(_, _, value)| *value).collect::<Vec<_>>())?;
    file.sync()?;
    file.close()?;
    if comm.rank() == 0 {
        fs::rename(&draft, path).map_err(|cause| format!("cannot rename {draft:?} to {path:?}: {cause}"))?;
    }
    Ok(())
}

/// A checkpoint that is open for reading.
pub struct Checkpoint {
    file: File,
    pub size: u32,
    pub step: u32,
}

impl Checkpoint {
    pub fn open(comm: &Comm, path: &Path) -> Result<Self, Box<dyn Error>> {
        let (file, mut header) = (File::open(comm, path)?, Header::default());
        file.collective().read(0, &mut header)?;
        let [mark, size, step] = header.map(u64::from_be);
        let (MARK, Ok(size), Ok(step)) = (mark, u32::try_from(size), u32::try_from(step)) else {
            return Err(format!("{path:?} is not a checkpoint of this program").into());
        };
        let (found, expected) = (file.size()?, size_of::<Header>() as u128 + 8 * u128::from(size).pow(2));
        if u128::from(found) != expected {
            return Err(format!(
                "{path:?} has {found} bytes, but a grid of {size} × {size} takes {expected}"
            )
            .into());
        }
        Ok(Self { file, size, step })
    }

    pub fn load(self, tile: &mut Tile) -> lull_mpi::Result<()> {
        let mut values = vec![0.0; tile.rows.len() * tile.columns.len()];
        self.file.set_view(own_points(tile, self.size as usize))?;
        self.file.collective().read(0, &mut values)?;
        tile.points_mut().zip(values).for_each(|((_, _, point), value)| *point = value);
        self.file.close()
    }
}
