use std::path::PathBuf;

use super::*;

const TABLE: &str = "s3://lake/shop/users";
const NAME: &str = "zip-0b9a3c1e-7f52-4d0c-9a55-3f1d2e6c8b47.parquet";

fn data_file(table: &str) -> String {
    format!("{table}/data/month=2025-03/{NAME}")
}

/// The entries' files, which lie deeper than the counts and the tag.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|child| child.unwrap().path());
    (0..4).fold(vec![folder.join(SUBFOLDER)], |level, _| level.into_iter().flat_map(children).collect())
}

#[test]
fn entries_outlive_their_process_and_belong_to_one_service_file_and_version() {
    let temp = tempfile::tempdir().unwrap();
    let open = |service| DiskCache::open(temp.path(), 64 << 20).unwrap().of_service(service);
    let (data, sidecar) = (data_file(TABLE), format!("{TABLE}/_index/{NAME}.puffin"));
    open("a").file(&data, None).unwrap().put_range(&(4..9), b"hello");
    open("a").file(&sidecar, Some("first")).unwrap().put_whole(b"bloom");

    let cache = open("a");
    assert_eq!(cache.file(&data, None).unwrap().ranges(&[4..9, 4..8]), [Some("hello".into()), None]);
    assert_eq!(cache.file(&sidecar, Some("first")).unwrap().ranges(&[1..3, 1..6]), [Some("lo".into()), None]);
    assert_eq!(cache.file(&sidecar, Some("second")).unwrap().whole(), None);
    assert_eq!(open("b").file(&sidecar, Some("first")).unwrap().whole(), None);
}

#[test]
fn a_file_that_may_be_written_again_is_not_kept_without_a_tag() {
    let temp = tempfile::tempdir().unwrap();
    let cache = DiskCache::open(temp.path(), 64 << 20).unwrap();
    for path in [
        format!("{TABLE}/_index/{NAME}.puffin"),
        format!("s3://lake/shop/data/_index/{NAME}.puffin"),
        format!("{TABLE}/_stats/{NAME}"),
        format!("s3://lake/data/users/_erase/{NAME}"),
        format!("{TABLE}/data/part-0.parquet"),
        format!("{TABLE}/metadata/v1.metadata.json"),
    ] {
        assert!(cache.file(&path, None).is_none(), "{path}");
    }
}

#[test]
fn a_damaged_entry_is_a_miss_until_it_is_put_again() {
    let temp = tempfile::tempdir().unwrap();
    let cache = DiskCache::open(temp.path(), 64 << 20).unwrap();
    let file = cache.file(&data_file(TABLE), None).unwrap();
    file.put_whole(b"some rows");
    let [path] = &entries(temp.path())[..] else { panic!("one entry") };
    let sound = fs::read(path).unwrap();
    for at in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped[..], &sound[..at]] {
            fs::write(path, damaged).unwrap();
            assert_eq!(file.whole(), None, "byte {at}");
        }
    }
    file.put_whole(b"some rows");
    assert_eq!(file.whole().unwrap(), "some rows");
}

#[test]
fn writers_that_share_a_folder_keep_its_bound_and_never_read_wrong_bytes() {
    const CAPACITY: u64 = 2 << 20;
    let temp = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let cache = DiskCache::open(temp.path(), CAPACITY).unwrap();
            scope.spawn(move || {
                let (file, mut random) = (cache.file(&data_file(TABLE), None).unwrap(), fastrand::Rng::with_seed(seed));
                for _ in 0..400 {
                    let page = random.u8(..);
                    let (range, bytes) = (u64::from(page)..u64::from(page) + 20_000, [page; 20_000]);
                    match file.ranges(std::slice::from_ref(&range)).pop().unwrap() {
                        Some(found) => assert!(found == bytes[..]),
                        None => file.put_range(&range, &bytes),
                    }
                }
            });
        }
    });
    let used: u64 = entries(temp.path()).iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!((CAPACITY / 2..=CAPACITY).contains(&used), "{used}");
}

#[test]
fn the_least_recently_used_go_first_even_if_the_count_is_damaged() {
    let temp = tempfile::tempdir().unwrap();
    let shard = Shard { folder: temp.path().to_owned(), capacity: 8 * (8 << 10) };
    let name = |number| format!("table/file/{number}");
    for number in 0..8 {
        shard.put(&name(number), b"page").unwrap();
        let long_ago = std::time::UNIX_EPOCH + std::time::Duration::from_secs(number);
        fs::File::open(temp.path().join(name(number))).unwrap().set_modified(long_ago).unwrap();
    }
    shard.get(&name(0)).unwrap();
    fs::write(temp.path().join("used"), [0; 16]).unwrap();
    shard.put(&name(8), b"page").unwrap();
    assert_eq!((0..9).filter(|&number| shard.get(&name(number)).is_none()).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn an_erasure_clears_its_own_table_once() {
    let temp = tempfile::tempdir().unwrap();
    let cache = DiskCache::open(temp.path(), 64 << 20).unwrap();
    let [users, orders] = [TABLE, "s3://lake/shop/orders"].map(|table| cache.file(&data_file(table), None).unwrap());
    [&users, &orders].iter().for_each(|file| file.put_whole(b"before"));
    cache.forget_table_once(TABLE, "first");
    assert_eq!([users.whole(), orders.whole()], [None, Some("before".into())]);

    users.put_whole(b"after");
    cache.forget_table_once(TABLE, "first");
    cache.forget_file(&data_file("s3://lake/shop/orders"));
    assert_eq!([users.whole(), orders.whole()], [Some("after".into()), None]);
    cache.forget_table_once(TABLE, "second");
    assert_eq!(users.whole(), None);
}
