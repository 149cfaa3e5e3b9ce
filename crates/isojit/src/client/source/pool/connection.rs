//! A client's connection to a pool.

use crate::lock;
use isojit_channel::linux::named_socket::{Connection, own_user};
use isojit_channel::{Packet, SLOTS};
use isojit_protocol::introduction::Introduction;
use isojit_protocol::pool::{FromHost, Message, ToHost};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};

/// So many of a pool's isolates are told from new ones.
const REMEMBERED_ISOLATES: usize = 256;

/// The isolate that a lease has got.
pub struct Grant {
    pub pid: u32,
    pub introduction: Introduction,
    /// The client has not had it before.
    pub is_new: bool,
}

/// What the pool has sent for one lease.
#[derive(Default)]
pub struct Mailbox {
    pub grant: OnceLock<Grant>,
    pub files: Mutex<VecDeque<Packet>>,
}

/// Where a pool is, and whose it may be.
#[derive(Clone)]
pub struct PoolAddress {
    pub path: PathBuf,
    /// Besides the host's own user and root.
    pub user: Option<u32>,
}

/// For the supervisor. An error says why the connection is over.
pub type PoolNews = io::Result<(ToHost, Packet)>;

#[derive(Default)]
struct Inbox {
    leases: BTreeMap<u64, Weak<Mailbox>>,
    news: Vec<PoolNews>,
    /// The pool's numbers of the isolates that it has granted, the newest first.
    met: VecDeque<u64>,
    is_over: bool,
}

/// The pool sends a grant or a code file before the isolate speaks of it. So a dispatcher that needs one
/// reads the socket itself, and waits for nobody.
pub struct PoolConnection {
    socket: Connection,
    inbox: Mutex<Inbox>,
}

impl PoolConnection {
    pub fn to(address: &PoolAddress) -> io::Result<Arc<Self>> {
        let socket = Connection::to(&address.path)?;
        // A host runs whatever code comes back, and anyone might have taken a free name.
        let user = socket.peer()?.user;
        if user != 0 && user != own_user() && Some(user) != address.user {
            let message = format!("it belongs to user {user}, whom the client does not trust");
            return Err(io::Error::other(message));
        }
        Ok(Arc::new(Self { socket, inbox: Mutex::default() }))
    }

    /// Makes the mailbox for the lease with this number.
    pub fn mailbox(&self, number: u64) -> Arc<Mailbox> {
        let mailbox = Arc::<Mailbox>::default();
        let leases = &mut lock(&self.inbox).leases;
        leases.retain(|_, lease| lease.strong_count() > 0);
        leases.insert(number, Arc::downgrade(&mailbox));
        mailbox
    }

    pub fn send(&self, message: &FromHost, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.socket.send(&message.encode(), fds)
    }

    /// For a message that has no answer but from the supervisor's own reading. If it cannot be sent the
    /// connection ends, which says at least as much to the pool.
    pub fn tell(&self, message: &FromHost) {
        if self.send(message, &[]).is_err() {
            self.hang_up();
        }
    }

    pub fn hang_up(&self) {
        self.socket.hang_up();
    }

    /// Reads all that has come. It is true if the supervisor has news.
    pub fn read(&self) -> bool {
        let mut inbox = lock(&self.inbox);
        while !inbox.is_over {
            let news = match self.socket.try_receive(ToHost::LIMIT) {
                Ok(None) => break,
                Ok(Some(packet)) if packet.bytes.is_empty() => {
                    Err(io::Error::other("the pool has ended"))
                }
                Ok(Some(packet)) => match ToHost::decode(&packet.bytes) {
                    Ok(message) => Ok((message, packet)),
                    Err(violation) => Err(io::Error::other(violation.to_string())),
                },
                Err(error) => Err(error),
            };
            inbox.sort(news);
        }
        !inbox.news.is_empty()
    }

    pub fn take_news(&self) -> Vec<PoolNews> {
        std::mem::take(&mut lock(&self.inbox).news)
    }
}

impl Inbox {
    fn sort(&mut self, news: PoolNews) {
        let find = |number| self.leases.get(&number).and_then(Weak::upgrade);
        match news {
            Ok((ToHost::File { lease }, packet)) => {
                // No more tasks than that can have ended unheard.
                if let Some(lease) = find(lease).filter(|it| lock(&it.files).len() <= SLOTS) {
                    lock(&lease.files).push_back(packet);
                }
                return;
            }
            Ok((ToHost::Granted { lease, isolate, pid, ref introduction, .. }, _)) => {
                if let Some(lease) = find(lease) {
                    let is_new = !self.met.contains(&isolate);
                    if is_new {
                        self.met.truncate(REMEMBERED_ISOLATES - 1);
                        self.met.push_front(isolate);
                    }
                    lease.grant.get_or_init(|| Grant {
                        pid,
                        introduction: introduction.clone(),
                        is_new,
                    });
                }
            }
            Ok(_) => {}
            Err(_) => self.is_over = true,
        }
        self.news.push(news);
    }
}

impl AsFd for PoolConnection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
