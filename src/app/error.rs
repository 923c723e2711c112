//! Why a subcommand failed, which decides the exit status.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or a bad config.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
