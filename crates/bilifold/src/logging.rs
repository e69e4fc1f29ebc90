//! Where `tracing` events go.

/// Logs to standard error.
pub fn to_stderr() {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
}
