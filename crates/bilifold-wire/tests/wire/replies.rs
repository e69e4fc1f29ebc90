//! What holds for the replies of all four formats.

use bilifold_core::cost::Usage;
use bilifold_core::history::{OwnedEntry, reply_key};
use bilifold_core::json::Json;
use bilifold_core::prompts::is_ours;
use bilifold_wire::{Failure, ModelReply, error_message};
use fastrand::Rng;

use crate::clients;
use crate::servers::{APIS, Api, Content, Reply};
use crate::support::{join, join_in_pieces, messages, parsed};

/// The host's tools are named like the start of ours, and the other way round.
const ONLY_THE_HOSTS: [&[&str]; 3] = [&[], &["bash"], &["bili", "bili_search_web"]];
const HIDDEN: [&[&str]; 2] = [&["bili_search"], &["bili_status", "bili_compress"]];
const LAST: [&[&str]; 5] = [
    &[],
    &["bash"],
    &["bili_search", "bash"],
    &["bash", "bili_search"],
    &["read", "bili_status", "bili_search", "bash"],
];

/// Runs `check` on seeded series of rounds in each format.
fn for_rounds(count: u64, check: impl Fn(Api, &[Reply], &mut Rng)) {
    for (api, seed) in APIS.into_iter().flat_map(|api| (0..count).map(move |seed| (api, seed))) {
        let mut random = Rng::with_seed(seed);
        let mut tools: Vec<_> = (0..random.usize(..3)).map(|_| HIDDEN[random.usize(..2)]).collect();
        tools.push(LAST[random.usize(..LAST.len())]);
        let rounds: Vec<_> =
            tools.iter().zip(0..).map(|(tools, n)| Reply::random(&mut random, api, n, tools)).collect();
        check(api, &rounds, &mut random);
    }
}

fn streams(rounds: &[Reply], random: &mut Rng) -> Vec<String> {
    rounds.iter().map(|round| round.streamed(random)).collect()
}

/// All that was said, with the host's calls only and the size of the last context.
fn for_the_host(rounds: &[Reply]) -> Content {
    let mut all = rounds.last().unwrap().content.clone();
    all.thought = rounds.iter().map(|round| &*round.content.thought).collect();
    all.text = rounds.iter().map(|round| &*round.content.text).collect();
    all.calls.retain(|call| !is_ours(&call.name));
    all
}

#[track_caller]
fn assert_replays(said: &ModelReply, round: &Reply) {
    assert_eq!(messages(said), round.messages());
    assert_eq!(said.usage, Some(Usage { plain: round.content.input - 100, read: 100, written: 0, output: 7 }));
    assert!(said.unparsed.is_empty() && !said.hit_window && (said.ended_freely || !round.content.calls.is_empty()));
}

#[test]
fn a_round_without_our_calls_comes_out_byte_for_byte() {
    let mut random = Rng::with_seed(1);
    for (api, tools) in APIS.into_iter().flat_map(|api| ONLY_THE_HOSTS.map(|tools| (api, tools))).cycle().take(360) {
        let reply = Reply::random(&mut random, api, 0, tools);
        let stream = reply.streamed(&mut random);
        let stream = match random.usize(..4) {
            0 => format!("\u{feff}{stream}"),
            1 => stream.trim_end().into(),
            2 => stream + ": goodbye",
            _ => stream,
        };
        let (out, said) = join(api.format(), &[&stream]).unwrap();
        assert_eq!(out, stream);
        assert_replays(&said[0], &reply);
    }
}

#[test]
fn joined_rounds_are_one_well_formed_reply_without_our_calls() {
    for_rounds(100, |api, rounds, random| {
        let (out, _) = join(api.format(), &streams(rounds, random)).unwrap();
        assert_eq!(clients::hear(api, &out), for_the_host(rounds), "{out}");
        assert!(out.contains(&format!(r#""verdicts":"reply{}""#, rounds.len() - 1)), "{out}");
    });
}

#[test]
fn each_round_is_replayed_exactly_with_its_signatures() {
    for_rounds(100, |api, rounds, random| {
        let (_, said) = join(api.format(), &streams(rounds, random)).unwrap();
        said.iter().zip(rounds).for_each(|(said, round)| assert_replays(said, round));
    });
}

#[test]
fn where_the_network_cuts_a_stream_makes_no_difference() {
    for_rounds(12, |api, rounds, random| {
        let streams = streams(rounds, random);
        let streams: Vec<_> = streams.iter().map(String::as_bytes).collect();
        let join = |size| format!("{:?}", join_in_pieces(api.format(), &streams, size).unwrap());
        let whole = join(usize::MAX);
        [1, 2, 3, 7, 64].into_iter().for_each(|size| assert_eq!(join(size), whole));
    });
}

#[test]
fn whole_replies_join_and_replay_likewise() {
    for_rounds(60, |api, rounds, _| {
        let bodies: Vec<_> = rounds.iter().map(|round| format!("\n{:#}\n", round.whole())).collect();
        let bodies: Vec<_> = bodies.iter().map(|body| Json::parse(body.as_bytes()).unwrap()).collect();
        bodies
            .iter()
            .zip(rounds)
            .for_each(|(&body, round)| assert_replays(&api.format().read_whole(body).unwrap(), round));
        let (last, earlier) = bodies.split_last().unwrap();
        let joined = parsed(&api.format().join_whole(earlier, *last));
        // A reasoning item goes with the item that follows it.
        let goes_with_our_call = |said: &Content| {
            matches!(api, Api::Responses)
                && said.text.is_empty()
                && said.calls.first().is_some_and(|call| is_ours(&call.name))
        };
        let kept = rounds.iter().map(|round| &round.content).filter(|said| !goes_with_our_call(said));
        let thought = kept.map(|said| &*said.thought).collect();
        assert_eq!(clients::read(api, &joined), Content { thought, ..for_the_host(rounds) });
        assert_eq!(joined["verdicts"], format!("reply{}", earlier.len()));
    });
}

#[test]
fn the_hosts_copy_of_a_joined_reply_has_the_key_of_its_rounds() {
    for_rounds(40, |api, rounds, _| {
        let key = |rounds: &[Reply]| {
            let messages = rounds.iter().flat_map(Reply::messages);
            let messages: Vec<_> = messages.map(|it| OwnedEntry::read(api.format(), it.to_string()).unwrap()).collect();
            reply_key(messages.iter().map(OwnedEntry::entry))
        };
        assert_eq!(key(&[Reply { api, round: 0, content: for_the_host(rounds) }]), key(rounds));
    });
}

#[test]
fn a_stream_that_breaks_off_is_never_a_reply() {
    for_rounds(2, |api, rounds, random| {
        let stream = rounds[0].streamed(random);
        let endings = ["\"stop_reason\":\"", "\"finish_reason\":\"", "response.completed", "finishReason"];
        for cut in (0..stream.find(endings[api as usize]).unwrap()).step_by(13) {
            let outcome = join_in_pieces(api.format(), &[&stream.as_bytes()[..cut]], usize::MAX);
            assert_eq!(outcome.err(), Some(Failure::Cut));
        }
    });
}

#[test]
fn our_errors_are_failures_to_a_reader_of_the_format() {
    for format in APIS.map(Api::format) {
        let body = format.error_body(502, "it \"broke\"");
        let body = Json::parse(body.as_bytes()).unwrap();
        let stream = format!("{}{}", format.keep_alive(false), format.error_frame(body));
        for failure in [format.read_whole(body).err(), join(format, &[stream]).err()] {
            let Some(Failure::Error(error)) = failure else { panic!("{}: {failure:?}", format.name()) };
            assert_eq!(error_message(error.as_bytes()), "it \"broke\"");
        }
        assert_eq!(format.read_whole(Json::valid(br#"{"hello":1}"#)).err(), Some(Failure::Cut));
    }
}
