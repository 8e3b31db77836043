#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| lull_tcp_transport::fuzz::stream(bytes));
