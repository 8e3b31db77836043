//! Prints the coverage page.

use std::path::Path;

fn coverage() -> String {
    lull_capi_generator::Api::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).coverage()
}

fn main() {
    print!("{}", coverage());
}
