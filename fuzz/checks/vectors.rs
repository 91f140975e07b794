//! Deletion vectors. The bytes are the bitmap, under a length and a checksum that pass.

use ziplake_lake::file::vector;

pub fn check(data: &[u8]) {
    if let Some(rows) = vector::parse(&vector::frame(data)) {
        assert_eq!(rows.iter().take(1 << 20).count() as u64, rows.len().min(1 << 20));
    }
}
