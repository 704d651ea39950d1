//! The cache gives back what was stored, or nothing, whatever happens to its files.

use std::assert_matches;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use oxacc_cache::{Cache, Error, Key};
use tempfile::TempDir;

fn cache(limit: u64) -> (TempDir, Cache) {
    let home = TempDir::new().unwrap();
    let cache = Cache::new(home.path().join("nested/code"), limit);
    (home, cache)
}

fn key(number: u8) -> Key {
    Key::builder("test").with([number]).finish()
}

fn file(cache: &Cache, number: u8) -> PathBuf {
    cache.directory().join(key(number).to_string())
}

#[test]
fn returns_what_was_stored() {
    let (_home, cache) = cache(1000);
    assert_eq!(cache.get(&key(1)), None);
    cache.put(&key(1), b"code").unwrap();
    cache.put(&key(2), b"").unwrap();
    assert_eq!(cache.get(&key(1)).unwrap(), b"code");
    assert_eq!(cache.get(&key(2)).unwrap(), b"");
    assert_eq!(cache.get(&key(3)), None);
}

#[test]
fn the_parts_of_a_key_are_delimited() {
    assert_ne!(Key::builder("k").with("ab").with("c").finish(), Key::builder("k").with("a").with("bc").finish());
}

#[test]
fn a_damaged_entry_is_a_miss_and_can_be_replaced() {
    let (_home, cache) = cache(1000);
    cache.put(&key(1), b"code").unwrap();
    let whole = fs::read(file(&cache, 1)).unwrap();
    for index in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[index] ^= 1;
        for damaged in [&whole[..index], &flipped] {
            fs::write(file(&cache, 1), damaged).unwrap();
            assert_eq!(cache.get(&key(1)), None);
        }
    }
    cache.put(&key(1), b"code").unwrap();
    assert_eq!(cache.get(&key(1)).unwrap(), b"code");
    fs::rename(file(&cache, 1), file(&cache, 2)).unwrap();
    assert_eq!(cache.get(&key(2)), None);
}

#[test]
fn nothing_is_loaded_from_where_others_can_write() {
    let (_home, cache) = cache(1000);
    cache.put(&key(1), b"code").unwrap();
    for mode in [0o770, 0o707, 0o1777] {
        fs::set_permissions(cache.directory(), Permissions::from_mode(mode)).unwrap();
        assert_eq!(cache.get(&key(1)), None);
        assert_matches!(cache.put(&key(2), b"code"), Err(Error::Untrusted(_)));
    }
    fs::set_permissions(cache.directory(), Permissions::from_mode(0o555)).unwrap();
    assert!(cache.get(&key(1)).is_some(), "a read-only cache still serves");
    fs::set_permissions(cache.directory(), Permissions::from_mode(0o700)).unwrap();
    fs::set_permissions(file(&cache, 1), Permissions::from_mode(0o666)).unwrap();
    assert_eq!(cache.get(&key(1)), None);
}

#[test]
fn a_directory_that_cannot_be_made_is_an_error() {
    let (home, cache) = cache(1000);
    fs::write(home.path().join("nested"), "in the way").unwrap();
    assert_matches!(cache.put(&key(1), b"code"), Err(Error::Io { .. }));
    assert_eq!(cache.get(&key(1)), None);
}

#[test]
fn a_failed_write_leaves_nothing_behind() {
    let (_home, cache) = cache(1000);
    cache.put(&key(1), b"code").unwrap();
    fs::create_dir(file(&cache, 2)).unwrap();
    assert_matches!(Cache::new(cache.directory(), 1 << 20).put(&key(2), b"code"), Err(Error::Io { .. }));
    assert_eq!(fs::read_dir(cache.directory()).unwrap().count(), 2);
}

#[test]
fn the_entries_used_longest_ago_make_room() {
    let (_home, cache) = cache(4200);
    for number in 0..4 {
        cache.put(&key(number), &[number; 1000]).unwrap();
        let age = Duration::from_hours(10 - u64::from(number));
        File::open(file(&cache, number)).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }
    fs::write(cache.directory().join("notes.txt"), [0; 5000]).unwrap();
    assert!(cache.get(&key(0)).is_some());
    cache.put(&key(4), &[4; 1000]).unwrap();
    let kept: Vec<_> = (0..5).filter(|&number| cache.get(&key(number)).is_some()).collect();
    assert_eq!(kept, [0, 3, 4]);
    assert!(cache.directory().join("notes.txt").exists());
    assert_matches!(cache.put(&key(5), &[0; 4200]), Err(Error::TooLarge { .. }));
}

#[test]
fn concurrent_writers_never_show_a_reader_other_bytes() {
    let (_home, shared) = cache(0);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let cache = Cache::new(shared.directory(), 50_000);
                for number in (0..16).cycle().take(100) {
                    let code = vec![number; 5000];
                    // Eviction may take a temporary file from under its writer.
                    cache.put(&key(number), &code).ok();
                    assert!(cache.get(&key(number)).is_none_or(|found| found == code));
                }
            });
        }
    });
    let cache = Cache::new(shared.directory(), 50_000);
    cache.put(&key(99), b"last").unwrap();
    let files = fs::read_dir(cache.directory()).unwrap();
    assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() <= 50_000);
}
