#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| ziplake_fuzz::tables::check(data));
