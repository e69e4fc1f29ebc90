//! The HTTP proxy of Bilifold: tool loop, background summaries and recovery.
