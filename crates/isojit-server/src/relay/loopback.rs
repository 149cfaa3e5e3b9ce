//! Connecting on loopback, where no certificate says who listens. Any user can take a free port, and a host
//! runs whatever code comes back. So the kernel is asked whose the other end is.

use isojit_channel::linux::named_socket::own_user;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use tokio::net::TcpStream;

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// The ways in which the kernel's tables may write an address. An IPv6 socket can have an IPv4 peer.
fn spellings(address: SocketAddr) -> Vec<String> {
    let spell = |octets: &[u8]| {
        let words =
            octets.as_chunks().0.iter().map(|&word| format!("{:08X}", u32::from_ne_bytes(word)));
        format!("{}:{:04X}", words.collect::<String>(), address.port())
    };
    match address.ip().to_canonical() {
        IpAddr::V4(ip) => vec![spell(&ip.octets()), spell(&ip.to_ipv6_mapped().octets())],
        IpAddr::V6(ip) => vec![spell(&ip.octets())],
    }
}

/// The user whose socket is the other end. `None` until that has been accepted, as it has no owner before.
fn other_user(stream: &TcpStream) -> io::Result<Option<u32>> {
    let theirs = spellings(stream.peer_addr()?);
    let ours = spellings(stream.local_addr()?);
    let is_in = |spellings: &[String], text| spellings.iter().any(|it| it == text);
    let mut tables = std::fs::read_to_string("/proc/self/net/tcp")
        .map_err(|error| io::Error::other(format!("cannot tell who listens: {error}")))?;
    // A kernel without IPv6 has no such file.
    tables += &std::fs::read_to_string("/proc/self/net/tcp6").unwrap_or_default();
    for line in tables.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        if let [_, local, remote, _, _, _, _, user, _, inode, ..] = fields[..]
            && is_in(&theirs, local)
            && is_in(&ours, remote)
            && inode != "0"
        {
            return user.parse().map(Some).map_err(io::Error::other);
        }
    }
    Ok(None)
}

/// `trusted` are users besides this process's own and root. The caller bounds the wait.
pub async fn connect(host: &str, port: u16, trusted: &[u32]) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    let mut pause = Duration::from_millis(1);
    let user = loop {
        if let Some(user) = other_user(&stream)? {
            break user;
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    };
    if user == 0 || user == own_user() || trusted.contains(&user) {
        return Ok(stream);
    }
    let advice = format!("if that user may choose this host's code, give --trust-user {user}");
    Err(io::Error::other(format!(
        "user {user} listens there, whom the relay does not trust: {advice}"
    )))
}
