//! iceoryx2, spinning, with one port a side, no history and the smallest buffers that suit.

use super::{Kind, MESSAGE_BYTES, against};
use crate::Outcome;
use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::{publish_subscribe, request_response};
use std::hint::{black_box, spin_loop};
use std::process::Stdio;

type Message = [u64; MESSAGE_BYTES / 8];
type Topic = publish_subscribe::PortFactory<ipc::Service, Message, ()>;
type Exchange = request_response::PortFactory<ipc::Service, Message, (), Message, ()>;

/// Deep enough that the stream's sender does not wait.
const STREAM_BUFFER: usize = 1024;

fn node() -> Outcome<Node<ipc::Service>> {
    set_log_level(LogLevel::Error);
    Ok(NodeBuilder::new().signal_handling_mode(SignalHandlingMode::Disabled).create()?)
}

/// One side of two topics, one a direction.
struct Duplex {
    publisher: Publisher<ipc::Service, Message, ()>,
    subscriber: Subscriber<ipc::Service, Message, ()>,
    out: Topic,
    _node: Node<ipc::Service>,
}

impl Duplex {
    fn open(name: &str, [out, back]: [&str; 2], buffer: usize) -> Outcome<Self> {
        let node = node()?;
        let topic = |direction| -> Outcome<Topic> {
            let service =
                node.service_builder(&format!("{name}-{buffer}-{direction}").as_str().try_into()?);
            let topic = service
                .publish_subscribe::<Message>()
                .max_publishers(1)
                .max_subscribers(1)
                .history_size(0);
            Ok(topic
                .subscriber_max_buffer_size(buffer)
                .subscriber_max_borrowed_samples(1)
                .enable_safe_overflow(false)
                .open_or_create()?)
        };
        let (out, back) = (topic(out)?, topic(back)?);
        let publisher = out
            .publisher_builder()
            .backpressure_strategy(BackpressureStrategy::RetryUntilDelivered)
            .create()?;
        Ok(Self { publisher, subscriber: back.subscriber_builder().create()?, out, _node: node })
    }

    fn send(&self) -> Outcome<()> {
        let delivered = self.publisher.loan_uninit()?.write_payload([7; 7]).send()?;
        if delivered == 1 { Ok(()) } else { Err("iceoryx2 lost a message".into()) }
    }

    fn receive(&self) -> Outcome<()> {
        loop {
            if let Some(sample) = self.subscriber.receive()? {
                black_box(*sample);
                return Ok(());
            }
            spin_loop();
        }
    }
}

/// The peer answers once every `batch` messages.
fn published(kind: Kind, name: &str, cpu: usize, count: u64, batch: u64) -> Outcome<f64> {
    let duplex = Duplex::open(name, ["ping", "pong"], buffer_for(batch))?;
    against(kind, name, cpu, count, Stdio::null(), |count| {
        while duplex.out.dynamic_config().number_of_subscribers() == 0 {
            spin_loop();
        }
        (0..count / batch).try_for_each(|_| {
            (0..batch).try_for_each(|_| duplex.send()).and_then(|()| duplex.receive())
        })
    })
}

fn buffer_for(batch: u64) -> usize {
    if batch == 1 { 1 } else { STREAM_BUFFER }
}

pub fn publish_subscribe(name: &str, cpu: usize) -> Outcome<f64> {
    published(Kind::PublishSubscribe, name, cpu, 50_000, 1)
}

pub fn stream(name: &str, cpu: usize) -> Outcome<f64> {
    published(Kind::Stream, name, cpu, 200_000, 20_000)
}

pub fn answer_published(name: &str, count: u64, batch: u64) -> Outcome<()> {
    let duplex = Duplex::open(name, ["pong", "ping"], buffer_for(batch))?;
    (0..count / batch).try_for_each(|_| {
        (0..batch).try_for_each(|_| duplex.receive()).and_then(|()| duplex.send())
    })
}

fn exchange(node: &Node<ipc::Service>, name: &str) -> Outcome<Exchange> {
    let service = node.service_builder(&name.try_into()?).request_response::<Message, Message>();
    Ok(service
        .max_clients(1)
        .max_servers(1)
        .max_active_requests_per_client(2)
        .max_response_buffer_size(1)
        .open_or_create()?)
}

pub fn request_response(name: &str, cpu: usize) -> Outcome<f64> {
    let node = node()?;
    let service = exchange(&node, name)?;
    let client = service.client_builder().create()?;
    against(Kind::RequestResponse, name, cpu, 30_000, Stdio::null(), |count| {
        while service.dynamic_config().number_of_servers() == 0 {
            spin_loop();
        }
        for _ in 0..count {
            let pending = client.loan_uninit()?.write_payload([7; 7]).send()?;
            while pending.receive()?.map(|response| black_box(*response)).is_none() {
                spin_loop();
            }
        }
        Ok(())
    })
}

pub fn answer_requests(name: &str, mut count: u64) -> Outcome<()> {
    let node = node()?;
    let server = exchange(&node, name)?.server_builder().create()?;
    while count > 0 {
        match server.receive()? {
            Some(request) => {
                request.loan_uninit()?.write_payload(*request).send()?;
                count -= 1;
            }
            None => spin_loop(),
        }
    }
    Ok(())
}
