//! Tests of the program as a user runs it, against the real kernel.

mod catalogue;
mod cgroups;
mod check;
mod cli;
mod clients;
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
mod otlp;
mod pods;
mod prometheus;
mod reload;
mod stat;
mod support;
mod unprivileged;
mod web_config;
