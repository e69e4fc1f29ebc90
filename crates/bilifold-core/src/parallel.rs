//! Sharing work with a second thread, for the first sight of a long history, when a host is waiting on all of it.

use std::thread;

/// Fewer items than this are done before a thread has started.
const WORTH_A_THREAD: usize = 64;

/// `job` of each item, in order.
pub fn map<T: Sync, U: Send>(items: &[T], job: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let all = |items: &[T]| items.iter().map(&job).collect::<Vec<_>>();
    if items.len() < WORTH_A_THREAD {
        return all(items);
    }
    let (first, second) = items.split_at(items.len() / 2);
    thread::scope(|scope| {
        let second = scope.spawn(|| all(second));
        all(first).into_iter().chain(second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
