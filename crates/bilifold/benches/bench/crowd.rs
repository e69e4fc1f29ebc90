//! Many conversations: start-up with a full store, and requests side by side.

use std::thread;
use std::time::Duration;

use bilifold_sim::{Agent, Conversation, Profile};

use crate::delay::grow;
use crate::rig::{Serve, post, quantile, sink};

const STORED: u64 = 1000;
const AT_ONCE: u64 = 64;
const MODEL_TIME: Duration = Duration::from_millis(200);

/// The requests of one conversation, from its tenth on.
fn requests(seed: u64, count: usize) -> Vec<String> {
    let (mut agent, mut script) = (Agent::new("", &Profile::anthropic()), Conversation::new(seed, usize::MAX));
    (0..10).for_each(|_| grow(&mut agent, &mut script));
    let next = |_| {
        grow(&mut agent, &mut script);
        agent.body().to_string()
    };
    (0..count).map(next).collect()
}

pub fn run() {
    let (profile, home) = (Profile::anthropic(), tempfile::tempdir().unwrap());
    let quick = sink(&profile, Duration::ZERO);
    let proxy = Serve::start(quick, home.path());
    (0..STORED).for_each(|seed| {
        _ = post(proxy.address, "/v1/messages", &format!("stored-{seed}"), requests(seed, 1)[0].as_bytes())
    });
    drop(proxy);
    let starts: Vec<_> = (0..21).map(|_| Serve::start(quick, home.path()).start_up.as_secs_f64() * 1e3).collect();
    let resumed =
        post(Serve::start(quick, home.path()).address, "/v1/messages", "stored-500", requests(500, 2)[1].as_bytes());
    println!(
        "Start-up with {STORED} stored conversations: {:.1} ms; resuming one: {resumed:.1} ms.",
        quantile(&starts, 0.5)
    );

    let slow = sink(&profile, MODEL_TIME);
    let proxy = Serve::start(slow, home.path());
    let conversations: Vec<_> = (STORED..STORED + AT_ONCE).map(|seed| requests(seed, 20)).collect();
    let side_by_side = |address| {
        thread::scope(|scope| {
            let run = |(number, requests): (usize, &'_ Vec<String>)| {
                let (session, requests) = (format!("live-{number}"), requests.clone());
                scope.spawn(move || {
                    requests
                        .iter()
                        .map(|body| post(address, "/v1/messages", &session, body.as_bytes()))
                        .collect::<Vec<_>>()
                })
            };
            let threads: Vec<_> = conversations.iter().enumerate().map(run).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        })
    };
    let (direct, through) = (side_by_side(slow), side_by_side(proxy.address));
    let [median, slowest] = [0.5, 0.99].map(|share| quantile(&through, share) / quantile(&direct, share));
    println!(
        "{AT_ONCE} conversations at once, with a model that takes {MODEL_TIME:?}: {median:.2} of direct at the median, \
         {slowest:.2} at the 99th percentile, in {:.0} MB.",
        proxy.peak_megabytes()
    );
}
