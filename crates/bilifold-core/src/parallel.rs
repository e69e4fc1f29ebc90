//! Sharing work with a second thread, for a fold or the first sight of a long history, when a host is waiting on all of it.

use std::thread;

/// Fewer items than this are done before a thread has started.
const WORTH_A_THREAD: usize = 64;

/// `job` of each item, in order.
pub fn map<T: Sync, U: Send>(items: &[T], job: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let all = |items: &[T]| items.iter().map(&job).collect::<Vec<_>>();
    let (first, second) = items.split_at(items.len() / 2);
    let (first, second) = both(items.len(), || all(first), || all(second));
    first.into_iter().chain(second).collect()
}

/// The outcomes of two jobs that go through this many items.
pub fn both<T, U: Send>(items: usize, first: impl FnOnce() -> T, second: impl FnOnce() -> U + Send) -> (T, U) {
    if items < WORTH_A_THREAD {
        return (first(), second());
    }
    thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
