//! Accepts connections, and serves TLS and HTTP on them.

use super::body::BLOCK_BYTES;
use super::connections::{Connection, ConnectionPhase, Connections, TrackedStream};
use super::failure_log::FailureLog;
use super::{AccessControl, AppState};
use axum::Router;
use axum::http::{Request, Version};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustix::io::Errno;
use socket2::SockRef;
use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

const MAX_HEADER_BYTES: usize = 16 << 10;
/// Else the kernel keeps megabytes for each client that stalls, and charges them to the exporter.
const MAX_UNSENT_BYTES: u32 = 32 << 10;
/// The same for a client that sends requests and does not take the answers.
const MAX_UNREAD_BYTES: usize = MAX_HEADER_BYTES;
const TLS_RECORD_BYTES: usize = 16 << 10;
const MAX_HTTP2_STREAMS: u32 = 8;
/// So many of the reserved file descriptors are kept for files, inotify and OTLP. Connections get
/// the rest.
const OTHER_DESCRIPTORS: usize = 32;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);

type ConnectionResult = Result<(), Box<dyn Error + Send + Sync>>;
/// It changes when the server is told to stop. Each request carries one.
pub type Stopping = watch::Receiver<()>;

pub struct Server {
    router: Router,
    access: Arc<AccessControl>,
    connections: Connections,
    failures: FailureLog,
    /// Every task holds a receiver, so the channel closes when the last task has ended.
    stop: watch::Sender<()>,
}

impl Server {
    pub fn start(
        state: AppState,
        access: Arc<AccessControl>,
        listeners: Vec<TcpListener>,
        descriptors: usize,
    ) -> Arc<Server> {
        let server = Arc::new(Server {
            router: state.into_router(access.clone()),
            access,
            connections: Connections::new(descriptors - OTHER_DESCRIPTORS),
            failures: FailureLog::default(),
            stop: watch::Sender::new(()),
        });
        for listener in listeners {
            let (server, mut stop) = (server.clone(), server.stop.subscribe());
            tokio::spawn(async move {
                tokio::select! {
                    () = server.accept(listener) => {}
                    _ = stop.changed() => {}
                }
            });
        }
        server
    }

    /// Returns once the requests in progress are answered.
    pub async fn stop(&self) {
        self.stop.send_replace(());
        self.stop.closed().await;
    }

    async fn accept(self: &Arc<Self>, listener: TcpListener) {
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    if let Some(Errno::MFILE | Errno::NFILE) = Errno::from_io_error(&error) {
                        self.connections.close_one();
                    }
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                }
            };
            let (server, connection) = (self.clone(), self.connections.admit(peer.ip()));
            let stop = self.stop.subscribe();
            tokio::spawn(async move {
                tokio::select! {
                    outcome = server.serve(stream, &connection, stop) => if let Err(error) = outcome {
                        server.failures.log(peer, &*error);
                    },
                    () = connection.expired() => {}
                }
            });
            // If `admit` closed a connection, its task must run to free the file descriptor.
            tokio::task::yield_now().await;
        }
    }

    async fn serve(
        &self,
        stream: TcpStream,
        connection: &Arc<Connection>,
        stop: Stopping,
    ) -> ConnectionResult {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT_BYTES)?;
        SockRef::from(&stream).set_recv_buffer_size(MAX_UNREAD_BYTES)?;
        let stream = TrackedStream::new(stream, connection.clone());
        let Some(acceptor) = self.access.tls_acceptor() else {
            return self.serve_http(stream, false, connection, stop).await;
        };
        // Boxed, so that a connection without TLS does not need the memory for it.
        Box::pin(async {
            let mut stream = acceptor.accept(stream).await?;
            stream.get_mut().1.set_buffer_limit(Some(TLS_RECORD_BYTES));
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            self.serve_http(stream, is_http2, connection, stop).await
        })
        .await
    }

    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        is_http2: bool,
        connection: &Arc<Connection>,
        mut stop: Stopping,
    ) -> ConnectionResult {
        let (router, connection) =
            (TowerToHyperService::new(self.router.clone()), connection.clone());
        let stopping = stop.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            let is_http2 = request.version() == Version::HTTP_2;
            connection.set_phase(if is_http2 {
                ConnectionPhase::Http2
            } else {
                ConnectionPhase::BetweenRequests
            });
            request.extensions_mut().insert(connection.clone());
            request.extensions_mut().insert(stopping.clone());
            router.call(request)
        });
        let mut http = Builder::new(TokioExecutor::new());
        // A client may close its sending side after the request, and still wait for the response.
        http.http1().max_buf_size(MAX_HEADER_BYTES).half_close(true);
        http.http2()
            .max_header_list_size(MAX_HEADER_BYTES as u32)
            .max_send_buf_size(BLOCK_BYTES)
            .max_concurrent_streams(MAX_HTTP2_STREAMS);
        let http = if is_http2 { http.http2_only() } else { http.http1_only() };
        let mut serving = pin!(http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            outcome = &mut serving => return outcome,
            _ = stop.changed() => serving.as_mut().graceful_shutdown(),
        }
        serving.await
    }
}
