// SPDX-License-Identifier: GPL-2.0

//! Taking or rejecting a host's request for a queue.

use crate::{
    command::number,
    controller::{
        ADMIN_QUEUE_SIZE,
        MAX_IO_QUEUES,
        MAX_QUEUE_SIZE, //
    },
    queue::Queue,
    session::Session,
    subsystem::{
        Seat,
        Subsystem, //
    }, //
};
use core::net::SocketAddr;
use kernel::{
    pr_warn_once,
    prelude::*,
    sync::Arc, //
};
use rdma::cm::{
    ListenerEvent,
    ListenerHandler,
    Request, //
};

/// Of the private data of a request, and of a reply.
const RECORD_SIZE: usize = 32;

/// The statuses of the RDMA transport.
#[derive(Clone, Copy)]
enum Rejection {
    Length = 1,
    Format = 2,
    QueueId = 3,
    SendQueueSize = 4,
    ReceiveQueueSize = 5,
    NoResources = 6,
    Ird = 7,
}

pub(crate) struct Acceptor(pub(crate) Arc<Subsystem>);

impl ListenerHandler for Acceptor {
    type Connection = Queue;

    fn event(&mut self, event: ListenerEvent<Queue>) {
        let ListenerEvent::Request(request) = event else {
            return;
        };
        let outcome = match self.make_queue(&request) {
            Ok(queue) => accept(request, queue),
            Err(rejection) => request.reject(&[0, 0, rejection as u8, 0]),
        };
        // The host has been rejected or has given up. Once, since hosts can bring this about.
        if let Err(error) = outcome {
            pr_warn_once!("cannot answer a request: {error:?}\n");
        }
    }
}

fn accept(request: Request<Queue>, queue: Queue) -> Result {
    let (alarm, mut reply) = (queue.session.watchdog.alarm.clone(), [0; RECORD_SIZE]);
    reply[2..4].copy_from_slice(&queue.size().to_le_bytes());
    let connection = request.accept(&queue.options(), &reply, queue)?;
    alarm.link.populate(connection.clone());
    connection.detach();
    Ok(())
}

impl Acceptor {
    fn make_queue(&self, request: &Request<Queue>) -> Result<Queue, Rejection> {
        let require = |holds: bool, rejection| holds.then_some(()).ok_or(rejection);
        let record = request.data().get(..RECORD_SIZE).ok_or(Rejection::Length)?;
        let [format, id, receives, last_place] =
            [0, 2, 4, 6].map(|at| number(record, at, 2) as u16);
        let most = if id == 0 {
            ADMIN_QUEUE_SIZE
        } else {
            MAX_QUEUE_SIZE
        };
        require(format == 0, Rejection::Format)?;
        require(id <= MAX_IO_QUEUES, Rejection::QueueId)?;
        require((1..most).contains(&last_place), Rejection::SendQueueSize)?;
        require(receives >= last_place, Rejection::ReceiveQueueSize)?;
        require(request.reads_served() != 0, Rejection::Ird)?;

        let (local, host) = (request.local(), request.peer());
        let (ip, host) = local.ip().zip(host.ip()).ok_or(Rejection::Format)?;
        let seat = Seat::new(&self.0, host).or(Err(Rejection::NoResources))?;
        let session = Session::new(seat, SocketAddr::new(ip, local.port()), id, last_place + 1);
        session.and_then(Queue::new).or(Err(Rejection::NoResources))
    }
}
