//! How much memory Linux lets this process fill, page cache included.

use std::fs;
use std::path::Path;

/// What the machine has to spare, or the tightest limit of a control group if that is less.
pub(crate) fn usable_memory_bytes() -> u64 {
    usable_by(|path| fs::read_to_string(path).ok())
}

fn usable_by(read: impl Fn(&Path) -> Option<String>) -> u64 {
    let spare = read("/proc/meminfo".as_ref()).and_then(|text| {
        let kib = text.split_once("MemAvailable:")?.1.split_whitespace().next()?;
        kib.parse::<u64>().ok()?.checked_mul(1024)
    });
    let groups = read("/proc/self/cgroup".as_ref()).unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (mount, files, group): (_, &[&str], _) = match line.split_once(":memory:/") {
            Some((_, group)) => ("/sys/fs/cgroup/memory", &["memory.limit_in_bytes"], group),
            None => ("/sys/fs/cgroup", &["memory.max", "memory.high"], line.strip_prefix("0::/")?),
        };
        let folders = Path::new(group).ancestors().map(|group| Path::new(mount).join(group));
        let paths = folders.flat_map(|folder| files.iter().map(move |file| folder.join(file)));
        paths.filter_map(|path| read(&path)?.trim().parse().ok()).min()
    });
    limits.fold(spare.unwrap_or(u64::MAX), u64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usable_with(files: &[(&str, &str)]) -> u64 {
        let machine = [("/proc/meminfo", "MemTotal: 9 kB\nMemAvailable:   8 kB\n")];
        let all = [files, &machine].concat();
        usable_by(|path| Some(all.iter().find(|(name, _)| path == *name)?.1.into()))
    }

    #[test]
    fn the_tightest_limit_of_the_machine_a_group_or_its_ancestors_counts() {
        assert_eq!(usable_with(&[]), 8192);
        let first_version = [
            ("/proc/self/cgroup", "5:cpu:/\n4:memory:/a/b\n0::/\n"),
            ("/sys/fs/cgroup/memory/a/b/memory.limit_in_bytes", "9223372036854771712\n"),
            ("/sys/fs/cgroup/memory/a/memory.limit_in_bytes", "4096\n"),
        ];
        assert_eq!(usable_with(&first_version), 4096);
        let second_version = [
            ("/proc/self/cgroup", "0::/a\n"),
            ("/sys/fs/cgroup/a/memory.max", "max\n"),
            ("/sys/fs/cgroup/memory.high", "100\n"),
        ];
        assert_eq!(usable_with(&second_version), 100);
    }
}
