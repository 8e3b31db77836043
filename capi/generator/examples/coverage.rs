//! Prints the coverage page.

use std::path::Path;

fn main() {
    print!(
        "{}",
        lull_capi_generator::Api::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).coverage()
    );
}
