//! No file that holds an index's entries is ever open to more users than the index is.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use hashindex::storage::{FileSystem, OpenMode, Storage};
use hashindex::{BulkOptions, HashIndex, IfExists};

use crate::{index_with_logs, names_in};

fn rights(path: &Path) -> (u32, u32, u32) {
    let found = path.metadata().unwrap();
    (found.mode() & 0o777, found.uid(), found.gid())
}

#[test]
fn logs_replacements_and_backups_get_the_owner_and_permissions_of_the_index() {
    for mode in [0o600, 0o640, 0o666] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("index");
        drop(HashIndex::open_or_create(&path).unwrap());
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        // Only root can make this part of the test count.
        let _ = chown(&path, Some(1234), Some(4321));
        let expected = rights(&path);

        let index = index_with_logs(&path);
        index.backup(folder.path().join("backup"), IfExists::Fail).unwrap();
        let loader = BulkOptions::new().if_exists(IfExists::Replace).create(&path).unwrap();
        let names = names_in(folder.path());
        assert_eq!(names.len(), 5);
        for name in names {
            assert_eq!(rights(&folder.path().join(&name)), expected, "{name}");
        }
        drop(index);
        assert!(loader.finish().unwrap().is_empty().unwrap());
        assert_eq!(rights(&path), expected);
    }
}

#[test]
fn a_new_index_follows_the_umask_and_a_private_file_starts_closed_to_others() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::write(at("plain"), "").unwrap();
    HashIndex::open_or_create(at("index")).unwrap();
    assert_eq!(rights(&at("index")), rights(&at("plain")));
    FileSystem.open(&at("private"), OpenMode::CreatePrivate).unwrap();
    assert_eq!(rights(&at("private")).0 & 0o077, 0);
}

/// The owner and user 1234 may read and write. The group may not, though the mode says 660.
#[cfg(target_os = "linux")]
fn access_list() -> Vec<u8> {
    let entries = [(1_u16, 6_u16, !0_u32), (2, 6, 1234), (4, 0, !0), (16, 6, !0), (32, 0, !0)];
    let encoded = entries.map(|(tag, rights, id)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    });
    [2_u32.to_le_bytes().to_vec(), encoded.concat()].concat()
}

#[cfg(target_os = "linux")]
#[test]
fn logs_and_backups_get_the_access_list_of_the_index_and_not_of_its_folder() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    const OWN: &str = "system.posix_acl_access";
    for is_on_index in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("index");
        drop(HashIndex::open_or_create(&path).unwrap());
        let (target, name) =
            if is_on_index { (&*path, OWN) } else { (folder.path(), "system.posix_acl_default") };
        if let Err(error) = setxattr(target, name, &access_list(), XattrFlags::empty()) {
            return eprintln!("SKIPPED: this file system takes no access list: {error}");
        }

        let index = index_with_logs(&path);
        index.backup(folder.path().join("backup"), IfExists::Fail).unwrap();
        for name in names_in(folder.path()) {
            let mut list = [0; 256];
            let len = getxattr(folder.path().join(&name), OWN, &mut list).ok();
            assert_eq!(
                len.map(|len| list[..len].to_vec()),
                is_on_index.then(access_list),
                "{name}"
            );
        }
    }
}
