//! Each rank greets: `lull run -n 4 --example hello`.

fn main() -> lull_mpi::Result<()> {
    let world = lull_mpi::init()?;
    println!("Hello from rank {} of {} on {}", world.rank(), world.size(), world.host_name());
    Ok(())
}
