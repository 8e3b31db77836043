//! Finds parallel HDF5 under `HDF5_DIR`, if it is not where the linker looks anyway.

fn main() {
    println!("cargo::rerun-if-env-changed=HDF5_DIR");
    if let Ok(prefix) = std::env::var("HDF5_DIR") {
        // Last of all folders, since this one may hold a C runtime of its own.
        println!("cargo::rustc-link-arg-examples=-Wl,-L{prefix}/lib,-rpath,{prefix}/lib");
    }
}
