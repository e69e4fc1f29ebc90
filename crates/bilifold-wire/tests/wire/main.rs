//! The wire formats, through their public interface.

mod clients;
mod damage;
mod layouts;
mod quirks;
mod refusals;
mod replies;
mod requests;
mod servers;
mod support;
