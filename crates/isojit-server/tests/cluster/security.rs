//! Mutual TLS, and its absence.

use crate::{ISOJITD, as_worker, certificates, relay, worker};
use isojit::Client;
use isojit_tests::Rig;
use std::process::Command;

fn refusal(url: &str, options: &str) -> String {
    Client::builder(relay(url, &format!("--patience=0s {options}")))
        .start()
        .unwrap_err()
        .to_string()
}

#[test]
fn only_the_right_certificates_get_through_and_a_wrong_one_harms_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let make =
        |authority, name, names: &[&str]| certificates(folder.path(), authority, name, names);
    let (own, host) = (make("ours", "worker", &["IP:127.0.0.1"]), make("ours", "host", &[]));
    let (stranger, trusting) = (make("theirs", "stranger", &[]), make("theirs", "trusting", &[]));
    std::fs::copy(format!("{own}/ca.crt"), format!("{trusting}/ca.crt")).unwrap();
    // As an editor on Windows saves them.
    for file in ["ca.crt", "tls.crt", "tls.key"].map(|name| format!("{host}/{name}")) {
        let text = std::fs::read_to_string(&file).unwrap().replace('\n', "\r\n");
        std::fs::write(file, format!("\u{feff}{text}\r\n")).unwrap();
    }
    let worker = worker(&format!("--tls={own}"));
    let url = format!("https://{}", worker.address);
    let rig = Rig::start(Client::builder(relay(&url, &format!("--tls={host}"))));
    for (url, options, cause) in [
        (&url, format!("--tls={stranger}"), "invalid peer certificate"),
        (&url, format!("--tls={trusting}"), "certificate"),
        (&url.replace("127.0.0.1", "localhost"), format!("--tls={host}"), "not valid for name"),
        (&worker.url(), String::new(), "cannot use the cluster"),
        (&url, String::new(), "an https URL and --tls go together"),
        (&url, "--tls=/no/such/folder".into(), "/no/such/folder"),
    ] {
        let error = refusal(url, &options);
        assert!(error.contains(cause), "{options}: {error}");
        assert_eq!(rig.run("emit-many 1000000").len(), 1_000_000);
    }
}

/// Neither gets as far as a socket.
#[test]
fn beyond_loopback_tls_is_needed_unless_it_is_turned_off_by_name() {
    let output = as_worker(Command::new(ISOJITD), "--listen=0.0.0.0:0").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains("needs mutual TLS"), "{said}");
    assert!(refusal("http://cluster.invalid:7410", "").contains("needs mutual TLS"));
    assert!(refusal("127.0.0.1:7410", "").contains("is not of the form http://HOST:PORT"));
}
