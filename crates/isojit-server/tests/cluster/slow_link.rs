//! A link with delay. Not every kernel has `netem`.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::mpsc::channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// In that namespace, passes connections on from one address to another, with this delay each way.
pub fn start(namespace: &str, from: String, to: String, delay: Duration) {
    let (namespace, (listens, listening)) =
        (std::fs::File::open(format!("/run/netns/{namespace}")).unwrap(), channel());
    spawn(move || {
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None).unwrap();
        let listener = TcpListener::bind(from).unwrap();
        listens.send(()).unwrap();
        for near in listener.incoming().flatten() {
            if let Ok(far) = TcpStream::connect(&to) {
                copy_late(near.try_clone().unwrap(), far.try_clone().unwrap(), delay);
                copy_late(far, near, delay);
            }
        }
    });
    listening.recv().unwrap();
}

fn copy_late(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, on_the_way) = channel();
    to.set_nodelay(true).unwrap();
    spawn(move || {
        let mut bytes = [0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            let _ = sender.send((Instant::now() + delay, bytes[..length].to_vec()));
        }
    });
    spawn(move || {
        let _ = on_the_way.iter().try_for_each(|(due, bytes)| {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Write);
    });
}
