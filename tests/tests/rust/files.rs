//! Elements in files, and reads and writes as futures.

use lull_mpi::{ErrorKind, Result, Strided, World};
use lull_mpiio::{File, View};
use lull_tests::{TempDir, tempdir};

use crate::types::{Colour, Padded};
use crate::{LARGE, executor, refused};

fn create(world: &World) -> Result<(File, String, TempDir)> {
    let folder = tempdir()?;
    let path = world.broadcast(folder.path().join("data").display().to_string(), 0)?;
    Ok((File::create(world, &path)?, path, folder))
}

#[lull_mpi::test(ranks = 1)]
fn structs_are_stored_packed_and_checked_when_read(world: &World) -> Result<()> {
    let (file, path, _folder) = create(world)?;
    let records = [1, 2, 3].map(|small| Padded { small, wide: 0x0102, colour: Colour::Blue });
    file.set_view(View::whole().portable())?;
    file.write(0, &Strided::new(&records, 1, 2)?)?;
    file.sync()?;
    assert_eq!(std::fs::read(path)?, [1, 3].map(|small| [small, 0, 0, 0, 0, 0, 0, 1, 2, 200]).concat());
    assert_eq!(file.start_read(0, records.to_vec())?.wait()?, [records[0], records[2]]);
    refused(file.read(1, &mut records.clone()), ErrorKind::Type, &["read failed", "Padded"]);
    file.close()
}

#[lull_mpi::test(ranks = 3)]
fn requests_on_files_are_futures_that_survive_being_dropped(world: &World) -> Result<()> {
    let (file, _, _folder) = create(world)?;
    let (rank, part) = (world.rank() as u8, LARGE as u64);
    file.set_view(View::strided(1024, 3 * 1024).starting_at(1024 * u64::from(rank)))?;
    let file = file.shared();
    let task = async move {
        let buffer = file.collective().start_write(0, vec![rank + 1; LARGE])?.await?;
        drop(file.start_write(part, buffer)?);
        drop(file.start_read(0, vec![0_u8; LARGE])?);
        drop(file.collective().start_write(2 * part, vec![rank + 1; LARGE])?);
        std::mem::forget(file.start_read(0, vec![0_u8; 10])?);
        Result::<_>::Ok(file)
    };
    let executor = executor();
    let file = executor.block_on(executor.spawn(task)).unwrap()?.into_inner();
    file.sync()?;
    assert!(executor.block_on(file.start_read(0, vec![0_u8; 4 * LARGE])?)? == vec![rank + 1; 3 * LARGE]);
    file.close()
}
