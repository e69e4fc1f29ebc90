//! The model APIs that Bilifold speaks: bytes to steps and back.
