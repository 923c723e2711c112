//! Tests of the program as a user runs it, against the real kernel.

mod catalogue;
mod cgroups;
mod check;
mod cli;
mod counting;
mod doctor;
mod engines;
mod event_dir;
mod guest;
mod guest_hard_hosts;
mod hardware;
mod http;
mod install;
mod moves;
mod pods;
mod prometheus;
mod stat;
mod support;
mod unprivileged;
