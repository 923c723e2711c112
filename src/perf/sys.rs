//! The raw system calls. This is the only module that may use `unsafe`.
#![allow(unsafe_code)]

use crate::model::{Attr, Mode};
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use rustix::io::Errno;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// Opens one counter on `cpu`. Without a `leader` it starts a group, which is disabled.
pub fn open(
    attr: &Attr,
    cpu: u32,
    cgroup: Option<BorrowedFd>,
    leader: Option<BorrowedFd>,
) -> Result<OwnedFd, Errno> {
    let mut raw = perf_event_attr {
        type_: attr.kind,
        size: size_of::<perf_event_attr>() as u32,
        config: attr.config[0],
        config3: attr.config[3],
        config4: attr.config[4],
        read_format: (abi::PERF_FORMAT_GROUP
            | abi::PERF_FORMAT_TOTAL_TIME_ENABLED
            | abi::PERF_FORMAT_TOTAL_TIME_RUNNING)
            .into(),
        ..Default::default()
    };
    raw.config1 = attr.config[1];
    raw.config2 = attr.config[2];
    raw.set_disabled(leader.is_none().into());
    // No effect on a per-CPU counter, but without it Arm leaves a disabled leader out when it
    // checks that a group fits, and accepts groups that can never run.
    raw.set_enable_on_exec(leader.is_none().into());
    raw.set_exclude_user((attr.mode == Mode::Kernel).into());
    raw.set_exclude_kernel((attr.mode == Mode::User).into());
    raw.set_exclude_hv((attr.mode != Mode::All).into());

    let flags = abi::PERF_FLAG_FD_CLOEXEC | cgroup.map_or(0, |_| abi::PERF_FLAG_PID_CGROUP);
    let [pid, leader] = [cgroup, leader].map(|fd| fd.map_or(-1, |fd| fd.as_raw_fd()));
    // SAFETY: `raw` is initialised, states its own size and outlives the call. The PMUs that take
    // a pointer in `config1` only read through it, and fail on a bad one.
    let fd = unsafe {
        perf_event_open_sys::perf_event_open(&mut raw, pid, cpu as i32, leader, flags.into())
    };
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    checked(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Starts a group.
pub fn enable(leader: BorrowedFd) -> Result<(), Errno> {
    // SAFETY: the descriptor is open, and this request takes an integer and touches no memory.
    checked(unsafe { perf_event_open_sys::ioctls::ENABLE(leader.as_raw_fd(), 0) }).map(drop)
}

fn checked(result: i32) -> Result<i32, Errno> {
    if result >= 0 {
        return Ok(result);
    }
    Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
}
