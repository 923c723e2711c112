//! Tells when a CPU comes online or goes offline.

use super::files::read_parsed;
use crate::model::CpuList;
use rustix::io::Errno;
use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const KERNEL_GROUP: u32 = 1;

pub struct CpuEvents {
    /// Without the kernel's uevents, the list is polled.
    socket: Option<OwnedFd>,
    file: PathBuf,
    online: CpuList,
}

impl CpuEvents {
    pub fn new(sysfs: &Path, online: CpuList) -> CpuEvents {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket =
            socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(KOBJECT_UEVENT))
                .and_then(|socket| {
                    bind(&socket, &SocketAddrNetlink::new(0, KERNEL_GROUP)).map(|()| socket)
                })
                .inspect_err(
                    |error| tracing::info!(%error, "no uevents; looking for new CPUs each second"),
                );
        CpuEvents { socket: socket.ok(), file: sysfs.join("devices/system/cpu/online"), online }
    }

    /// What to wait on before [`Self::take_change`] has more, and for how long at most.
    pub fn wait_on(&self) -> (Option<BorrowedFd<'_>>, Option<Duration>) {
        (self.socket.as_ref().map(AsFd::as_fd), self.socket.is_none().then_some(POLL_INTERVAL))
    }

    /// The CPUs that are online, if any has come or gone since the last call.
    pub fn take_change(&mut self) -> Option<&CpuList> {
        let mut is_notified = false;
        // A message starts with `ACTION@PATH`, which is all that matters.
        let mut start = [0; 64];
        while let Some(socket) = &self.socket {
            match rustix::io::read(socket, &mut start) {
                Ok(length) => {
                    let path = start[..length].split(|&byte| byte == b'@').nth(1);
                    is_notified |=
                        path.is_some_and(|path| path.starts_with(b"/devices/system/cpu/"));
                }
                Err(Errno::NOBUFS) => is_notified = true,
                Err(_) => break,
            }
        }
        if self.socket.is_some() && !is_notified {
            return None;
        }
        let before = std::mem::replace(&mut self.online, read_parsed(&self.file)?);
        (is_notified || before != self.online).then_some(&self.online)
    }
}
