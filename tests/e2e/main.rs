//! Tests of the program as a user runs it, against the real kernel.

mod catalogue;
mod cgroups;
mod cli;
mod counting;
mod engines;
mod event_dir;
mod guest;
mod http;
mod install;
mod moves;
mod prometheus;
mod support;
mod unprivileged;
