//! All that differs between operating systems.
//!
//! `unix` or `windows` gives the basic calls. `linux` and `apple` add hints. Each system chooses
//! a scheme for `locks`.

#[cfg(target_vendor = "apple")]
mod apple;
#[cfg(target_os = "linux")]
mod linux;
mod locks;
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
mod no_hints;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_vendor = "apple")]
pub(crate) use apple::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;
pub(super) use locks::Locks;
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
pub(crate) use no_hints::*;
#[cfg(unix)]
pub(super) use unix::*;
#[cfg(windows)]
pub(super) use windows::*;

#[cfg(not(any(windows, target_os = "linux", target_vendor = "apple")))]
fn scheme_for(_file: &std::fs::File) -> std::io::Result<&'static dyn locks::Scheme> {
    Ok(&WholeFile)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn reopen_uncached(_: &std::fs::File, _: bool) -> std::io::Result<std::fs::File> {
    Err(std::io::ErrorKind::Unsupported.into())
}

/// Maps reserve room for the file to grow into, which takes Unix and a wide address space.
/// On OpenBSD a map need not show later writes.
pub(super) const MAPS_PAST_END: bool =
    cfg!(all(unix, target_pointer_width = "64", not(target_os = "openbsd")));

/// How a part of a map is about to be read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    /// A page here and there: read nothing ahead.
    Random,
    /// Shortly: start to read it.
    Soon,
    /// Here and there, for a long time: read this one huge page's worth now, as a huge page.
    Region,
    /// Again and again: evict it last.
    Often,
    /// All of it, for a long time: read it now, into huge pages.
    Whole,
}
