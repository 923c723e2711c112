//! `pmu-exporter serve`: wires the collector to the HTTP server, and handles signals.

use crate::catalog::CpuType;
use crate::cli::{Error, Flags, ListenAddress};
use crate::collect::{self, Circumstances, Collector, Environment};
use crate::config::Source;
use crate::host::Host;
use crate::http::{self, Site};
use crate::model::{CpuList, Engine, Labels};
use crate::perf::Linux;
use crate::plan;
use axum::serve::ListenerExt;
use std::rc::Rc;
use std::sync::Arc;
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
    let source = flags.config.as_deref().map(Source::read).transpose().map_err(Error::Usage)?;
    let source = source.unwrap_or_default();
    let config = source.parse().map_err(Error::Usage)?;
    let kernel = Linux::new();
    let host = flags.probed_host(&kernel, config.cpus.as_ref())?;
    let catalog = flags.catalog(None, &host)?;
    let plan = |engine| {
        plan::plan(&config, engine, &host.online(), &catalog)
            .map_err(|problem| Error::Usage(source.describe(&problem)))
    };
    let (shared, separate) = (plan(Engine::Bpf)?, plan(Engine::Perf)?);
    let cpus = cpu_labels(&host, config.cpus.as_ref());
    catalog.unknown_cpu().inspect(|note| tracing::warn!("{note}"));
    drop((source, catalog));

    let listeners = listen(&flags.listen).await?;
    let circumstances = Circumstances::of(&host, kernel.privileges);
    let min_read_interval = config.min_read_interval;
    let start = move || {
        let plan = |engine| if engine == Engine::Bpf { shared.clone() } else { separate.clone() };
        let environment = Environment { kernel: Rc::new(kernel), circumstances };
        Collector::start(plan, &config, &host, cpus, environment)
    };
    let collector = collect::spawn(start, min_read_interval)?;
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

fn cpu_labels(host: &Host, allowed: Option<&CpuList>) -> Arc<[Labels]> {
    let labels = |number: u32| {
        let cpu = host.cpu(number);
        Labels::from([
            ("cpu", number.to_string()),
            ("core", cpu.core.to_string()),
            ("package", cpu.package.to_string()),
            ("numa_node", cpu.numa_node.map(|node| node.to_string()).unwrap_or_default()),
            ("core_type", host.core_type(number).unwrap_or_default().to_owned()),
            ("cpu_type", CpuType::of(&cpu.id).name.to_owned()),
        ])
    };
    host.online().within(allowed).iter().map(labels).collect()
}
