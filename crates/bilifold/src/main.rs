//! The `bilifold` command.

fn main() {}
