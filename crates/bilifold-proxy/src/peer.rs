//! Whose process is at the other end of a loopback connection.
//!
//! Other users can read a host's command line, and so a secret in the proxy's URL or the id of a conversation.

use std::io;
use std::net::SocketAddr;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Caller {
    /// The user who runs the proxy, or root.
    Owner,
    /// Another user, by number where the system tells it.
    Guest(Option<u32>),
}

impl Caller {
    /// An id that the caller has given, as it is stored. No id that one user gives can name what is another's.
    pub fn own(self, id: &str) -> String {
        match self {
            Self::Owner => id.into(),
            Self::Guest(Some(user)) => format!("{id}@user-{user}"),
            Self::Guest(None) => format!("{id}@user-unknown"),
        }
    }
}

/// Accepts connections, and says of each whether it is another user's.
pub(crate) struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    checks: bool,
}

impl Listener {
    pub fn new(socket: std::net::TcpListener, checks: bool) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        // Some sandboxes know no socket's owner. Then they do not know our own either.
        let can_check = checks && system::knows_owners(address);
        if checks && !can_check {
            tracing::info!("this system does not tell whose a connection is, so all callers count as you");
        }
        Ok(Self { socket: TcpListener::from_std(socket)?, address, checks: can_check })
    }
}

impl axum::serve::Listener for Listener {
    type Io = TcpStream;
    type Addr = Caller;

    async fn accept(&mut self) -> (TcpStream, Caller) {
        let (stream, peer) = axum::serve::Listener::accept(&mut self.socket).await;
        // Without this, small stream events wait for each other. A socket that refuses it still works.
        _ = stream.set_nodelay(true);
        (stream, if self.checks { system::caller(peer, self.address) } else { Caller::Owner })
    }

    fn local_addr(&self) -> io::Result<Caller> {
        Ok(Caller::Owner)
    }
}

impl Connected<IncomingStream<'_, Listener>> for Caller {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        *stream.remote_addr()
    }
}

/// Asks the kernel about one socket, as sock_diag(7) describes. `/proc/net/tcp` would take milliseconds to list all.
#[cfg(target_os = "linux")]
mod system {
    use std::net::{IpAddr, SocketAddr};

    use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with};

    use super::Caller;

    const BY_FAMILY: u16 = 20;
    const REQUEST: u16 = 1;
    const TCP: u8 = 6;
    const LISTENING: u8 = 10;

    struct Socket {
        state: u8,
        user: u32,
        inode: u32,
    }

    pub fn knows_owners(listener: SocketAddr) -> bool {
        look_up(listener, SocketAddr::new(listener.ip(), 0)).is_some()
    }

    /// Root can read all that we hold anyway, and a command under `sudo` should work.
    pub fn caller(peer: SocketAddr, listener: SocketAddr) -> Caller {
        // A socket that its process has closed has no inode, and shows as root's.
        let open = look_up(peer, listener).filter(|socket| socket.inode != 0 && socket.state != LISTENING);
        match open.map(|socket| socket.user) {
            Some(user) if [0, rustix::process::geteuid().as_raw()].contains(&user) => Caller::Owner,
            user => Caller::Guest(user),
        }
    }

    fn look_up(local: SocketAddr, remote: SocketAddr) -> Option<Socket> {
        let octets = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(ip) => ip.octets(),
        };
        let family = if local.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let request: [&[u8]; 12] = [
            // `nlmsghdr`: length, type, flags, and no sequence number or sender.
            &72u32.to_ne_bytes(),
            &BY_FAMILY.to_ne_bytes(),
            &REQUEST.to_ne_bytes(),
            &[0; 8],
            // `inet_diag_req_v2`: a socket in any state with these two ends, on any interface, with any cookie.
            &[family.as_raw() as u8, TCP, 0, 0],
            &[0xff; 4],
            &local.port().to_be_bytes(),
            &remote.port().to_be_bytes(),
            &octets(local),
            &octets(remote),
            &[0; 4],
            &[0xff; 8],
        ];
        let kernel =
            socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))
                .ok()?;
        send(&kernel, &request.concat(), SendFlags::empty()).ok()?;
        // `nlmsghdr` and `inet_diag_msg`. The kernel has answered by the time that `send` returns.
        let mut reply = [0; 88];
        recv(&kernel, &mut reply, RecvFlags::DONTWAIT).ok()?;
        let word = |at: usize| u32::from_ne_bytes([reply[at], reply[at + 1], reply[at + 2], reply[at + 3]]);
        (reply[4..6] == BY_FAMILY.to_ne_bytes()).then(|| Socket { state: reply[17], user: word(80), inode: word(84) })
    }
}

/// Asks `lsof`, which macOS comes with. On Windows there is none, and no user can read another's command lines.
#[cfg(not(target_os = "linux"))]
mod system {
    use std::net::SocketAddr;
    use std::process::Command;

    use super::Caller;

    pub fn knows_owners(listener: SocketAddr) -> bool {
        our_sockets(listener).contains(&format!("n{listener}"))
    }

    pub fn caller(peer: SocketAddr, listener: SocketAddr) -> Caller {
        let is_ours = our_sockets(peer).lines().any(|line| line == format!("n{peer}->{listener}"));
        if is_ours { Caller::Owner } else { Caller::Guest(None) }
    }

    /// To any user but root, `lsof` shows only that user's processes.
    fn our_sockets(end: SocketAddr) -> String {
        let listed = Command::new("/usr/sbin/lsof").args(["-nPw", "-Fn", &format!("-iTCP@{end}")]).output();
        listed.map(|listed| String::from_utf8_lossy(&listed.stdout).into()).unwrap_or_default()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::Caller;
    use super::system::{caller, knows_owners};

    #[test]
    fn a_connection_counts_as_ours_only_while_our_process_holds_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        assert!(knows_owners(address));
        let client = TcpStream::connect(address).unwrap();
        let (_server, peer) = listener.accept().unwrap();
        assert_eq!(caller(peer, address), Caller::Owner);
        drop(client);
        assert_eq!(caller(peer, address), Caller::Guest(None));
        assert_eq!(caller(address, "127.0.0.1:1".parse().unwrap()), Caller::Guest(None), "a listener is no connection");
    }
}
