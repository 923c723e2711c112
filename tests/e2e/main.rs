//! Tests of the program as a user runs it, against the real kernel.

mod cgroups;
mod cli;
mod counting;
mod guest;
mod http;
mod install;
mod prometheus;
mod support;
mod unprivileged;
