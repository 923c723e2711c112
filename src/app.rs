//! `pmu-exporter serve`: wires the collector to the HTTP server, and handles signals.

use crate::cli::{Error, Flags, ListenAddress};
use crate::http::{self, Site};
use crate::setup::Job;
use axum::serve::ListenerExt;

use std::time::Duration;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

/// How long scrapes under way may take once the process is told to stop.
const GRACE: Duration = Duration::from_millis(500);

pub fn serve(flags: &Flags) -> Result<(), Error> {
    // One thread for sockets and two for encoding keep the cost the same on any number of CPUs.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(run(flags));
    runtime.shutdown_background();
    outcome
}

async fn run(flags: &Flags) -> Result<(), Error> {
    let [mut terminate, mut interrupt, mut hangup] = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::hangup())?,
    ];
    let (source, config) = flags.config()?;
    let job = Job::new(flags, &source, config)?;
    drop(source);
    let listeners = listen(&flags.listen).await?;
    let collector = job.spawn()?;
    let router = http::router(Site {
        request: Box::new(move |reply| collector.request(|snapshot| drop(reply.send(snapshot)))),
        telemetry_path: flags.telemetry_path.clone(),
        process_metrics: !flags.disable_exporter_metrics,
    });

    let (stop, stopped) = tokio::sync::watch::channel(());
    let mut servers = JoinSet::new();
    for listener in listeners {
        let mut stopped = stopped.clone();
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let shutdown = async move { drop(stopped.changed().await) };
        servers.spawn(
            axum::serve(listener, router.clone()).with_graceful_shutdown(shutdown).into_future(),
        );
    }
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => tracing::warn!("SIGHUP is ignored; restart to apply a new config"),
        }
    }
    tracing::info!("stopping");
    drop(stop);
    tokio::time::timeout(GRACE, servers.join_all()).await.ok();
    Ok(())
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
