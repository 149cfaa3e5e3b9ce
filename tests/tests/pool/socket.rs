//! A pool's name.

use crate::{Place, Process, SCRIPTED};
use isojit::{Client, ErrorKind, Isolate};
use isojit_pool::Pool;

#[test]
fn a_living_pools_socket_is_never_taken_even_while_it_is_stopped() {
    let place = Place::new();
    let pool = Process::pool(&place.socket);
    for signal in [libc::SIGSTOP, libc::SIGCONT] {
        pool.signal(signal);
        let error = place.pool().start().unwrap_err().to_string();
        assert!(error.contains("another process is listening"), "{error}");
    }
    assert_eq!(place.host().run("emit still"), "still");
}

#[test]
fn of_pools_that_start_at_once_over_a_dead_socket_one_wins() {
    let place = Place::new();
    for _ in 0..20 {
        drop(Process::pool(&place.socket));
        let start = || place.pool().start();
        let pools = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(start)).map(|it| it.join().unwrap())
        });
        assert_eq!(pools.iter().flatten().count(), 1);
        assert_eq!(place.status().capacity, 1);
    }
}

#[test]
fn what_is_not_a_pools_is_left_alone() {
    let place = Place::new();
    std::fs::write(&place.socket, "mine").unwrap();
    assert!(place.pool().start().unwrap_err().to_string().contains("is not a socket"));
    assert_eq!(std::fs::read(&place.socket).unwrap(), b"mine");
    std::fs::remove_file(&place.socket).unwrap();

    let pool = place.pool().start().unwrap();
    std::fs::remove_file(&place.socket).unwrap();
    let _other = std::os::unix::net::UnixListener::bind(&place.socket).unwrap();
    drop(pool);
    assert!(place.pool().start().unwrap_err().to_string().contains("another process is listening"));
}

#[test]
fn a_path_that_cannot_work_is_named_with_its_cause() {
    let place = Place::new();
    for (path, cause) in
        [(place.file("none/pool"), "No such file"), (place.file(&"x".repeat(120)), "107 bytes")]
    {
        let pool = Pool::builder(&path, Isolate::command(SCRIPTED)).start().unwrap_err();
        let client = Client::builder(Isolate::pool(&path)).start().unwrap_err();
        assert_eq!(client.kind(), ErrorKind::Unavailable);
        for error in [pool, client].map(|it| it.to_string()) {
            assert!(error.contains(cause) && error.contains(path.to_str().unwrap()), "{error}");
        }
    }
}
