//! `pmu-exporter serve`: wires the collector to the HTTP server and to OTLP, and handles signals.

pub mod error;
pub mod flags;
mod path_walk;
mod reload;
pub mod runtime;
pub mod setup;
mod watch;

use crate::app::error::Error;
use crate::app::flags::{Flags, ListenAddress};
use crate::app::runtime::Handle;
use crate::app::setup::Job;
use crate::config::ConfigFile;
use crate::export::{Reporter, otlp};
use crate::http::{AccessControl, AppState, Lookup, RatiosInUse, Server};
use crate::model::ReadRequest;
use reload::Reloader;
use sd_notify::NotifyState;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// How long scrapes under way, and the last push, may take once the process is told to stop.
const SCRAPE_GRACE: Duration = Duration::from_millis(500);
const PUSH_GRACE: Duration = Duration::from_millis(1200);

/// Makes the JSON of a subcommand, which the HTTP API serves too.
type MakeJson = fn(&Flags, Lookup) -> Result<Vec<u8>, Error>;

pub fn serve(flags: &Flags, make_json: MakeJson) -> Result<(), Error> {
    crate::export::logging::start_queue()?;
    // With one thread for all sockets, the cost does not grow with the number of CPUs.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(run(flags, make_json));
    runtime.shutdown_background();
    outcome
}

async fn run(flags: &Flags, make_json: MakeJson) -> Result<(), Error> {
    let [mut terminate, mut interrupt] =
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let config_reloader = Reloader::new("--config", flags.config.as_deref())?;
    let web_reloader = Reloader::new("--web.config.file", flags.web_config.as_deref())?;
    let ((file, config), (web_file, access)) = (flags.config()?, setup::access_control(flags)?);
    let destination = setup::destination(&config).map_err(Error::Usage)?;
    let (set_ratios, ratios) = tokio::sync::watch::channel(config.ratios.list.clone());
    let job = Job::new(flags, &file, config)?;
    let listeners = listen(&flags.listen).await?;

    let (collector, access) = (job.spawn()?, Arc::new(access));
    let reporter = Arc::new(reporter(flags, collector.clone()));
    let state = app_state(flags, reporter.clone(), ratios, make_json);
    let server =
        Server::start(state, access.clone(), listeners, crate::host::perf::reserved_descriptors());
    let mut pusher = otlp::Pusher::new(reporter.clone());
    pusher.push_to(destination);

    let reload = async |file: ConfigFile| {
        let config = file.parse()?;
        let (destination, (reply, outcome)) = (setup::destination(&config)?, oneshot::channel());
        let ratios = config.ratios.list.clone();
        collector.reload(file, config, |outcome| drop(reply.send(outcome)));
        outcome.await.map_err(|error| error.to_string())??;
        pusher.push_to(destination);
        set_ratios.send_replace(ratios);
        Ok(())
    };
    let reload_web = async |file: ConfigFile| AccessControl::reload(&access, file.parse_web()?);
    let follow_config = async {
        // The first report arrives once the counters are open.
        reporter.report(ReadRequest::recent()).await.ok();
        notify(NotifyState::Ready);
        config_reloader.run(file, &reporter, reload).await;
    };
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = follow_config => {}
        () = web_reloader.run(web_file, &reporter, reload_web) => {}
    }
    tracing::info!("stopping");
    notify(NotifyState::Stopping);
    let (_, pushed) =
        tokio::join!(timeout(SCRAPE_GRACE, server.stop()), timeout(PUSH_GRACE, pusher.stop()));
    pushed.unwrap_or_else(|_| tracing::warn!("the last OTLP push did not end in time"));
    Ok(())
}

/// Does nothing unless systemd has asked for it.
fn notify(state: NotifyState) {
    sd_notify::notify(&[state])
        .unwrap_or_else(|error| tracing::warn!(%error, "cannot notify systemd"));
}

fn reporter(flags: &Flags, collector: Handle) -> Reporter {
    let ask = move |request, reply: oneshot::Sender<_>| {
        collector.request(request, |snapshot| drop(reply.send(snapshot)));
    };
    Reporter::new(Box::new(ask), !flags.disable_exporter_metrics)
}

fn app_state(
    flags: &Flags,
    reporter: Arc<Reporter>,
    ratios: RatiosInUse,
    make_json: MakeJson,
) -> AppState {
    let (telemetry_path, flags) = (flags.telemetry_path.clone(), flags.clone());
    let json_source = move |lookup| {
        let json = make_json(&flags, lookup).map_err(|error| error.to_string());
        crate::host::perf::release_free_memory();
        json
    };
    AppState::new(reporter, telemetry_path, ratios, Box::new(json_source))
}

async fn listen(addresses: &[ListenAddress]) -> Result<Vec<TcpListener>, Error> {
    let mut listeners = Vec::new();
    for ListenAddress { text, candidates } in addresses {
        let listener = TcpListener::bind(&candidates[..]).await.map_err(|error| {
            Error::Failed(format!("cannot listen on {text}: {error}; set --web.listen-address"))
        })?;
        let version = env!("CARGO_PKG_VERSION");
        tracing::info!(address = %listener.local_addr()?, version, "listening");
        listeners.push(listener);
    }
    Ok(listeners)
}
