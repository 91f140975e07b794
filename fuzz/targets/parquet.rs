#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // The `parquet` crate panics on some damage, which our reader turns into an error. libFuzzer's hook would abort
    // before that. Without it, a panic that nothing catches is still a finding.
    drop(std::panic::take_hook());
    ziplake_fuzz::parquet::check(data);
});
