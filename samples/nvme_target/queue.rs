// SPDX-License-Identifier: GPL-2.0

//! One connection: taking capsules, moving their data, and responding.
//!
//! All its memory is allocated at the start and is its own, so a busy host starves no other. Data
//! from the host is whole before any of it is used, so a transfer that fails changes nothing.

use crate::{
    command::{
        Answer,
        Command,
        Place,
        Status,
        COMMAND_SIZE,
        MAX_TRANSFER,
        RESPONSE_SIZE, //
    },
    disk::Io,
    session::{
        Action,
        Session, //
    }, //
};
use core::{
    iter,
    mem, //
};
use kernel::{
    alloc::{
        flags::__GFP_NOWARN,
        Flags, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma::{
    cm::{
        ConnectionEvent,
        ConnectionHandler,
        Link,
        Options, //
    },
    verbs::{
        Buffer,
        Completion,
        Operation,
        Receives,
        Room, //
    }, //
};

/// Data lies in chunks, each as large as the kernel can surely find.
const CHUNK_SIZE: usize = 8 * PAGE_SIZE;
const CHUNKS_OF_A_TRANSFER: usize = MAX_TRANSFER.div_ceil(CHUNK_SIZE);

fn flags() -> Flags {
    GFP_KERNEL | __GFP_NOWARN
}

/// A command that has been begun. Its index is the tag of its operations.
struct Task {
    command: Command,
    action: Action,
    /// The adapter has it while it is being sent.
    response: Buffer,
}

pub(crate) struct Queue {
    pub(crate) session: Session,
    /// The capsules that wait: for the establishment, a task or chunks. The oldest is first.
    capsules: KVec<Buffer>,
    is_established: bool,
    tasks: KVVec<Task>,
    idle_tasks: KVec<u64>,
    chunks: Buffer,
    /// How many capsules have been taken, modulo the size of the queue.
    head: u16,
}

impl Queue {
    pub(crate) fn new(session: Session) -> Result<Self> {
        let size = session.size.into();
        let mut this = Self {
            capsules: KVec::with_capacity(size, flags())?,
            is_established: false,
            tasks: KVVec::with_capacity(size, flags())?,
            idle_tasks: KVec::with_capacity(size, flags())?,
            chunks: Buffer::default(),
            head: 0,
            session,
        };
        for index in 0..size {
            let task = Task {
                command: Command([0; COMMAND_SIZE]),
                action: Action::Connect,
                response: Buffer::new(RESPONSE_SIZE, flags())?,
            };
            this.tasks.push(task, flags())?;
            this.idle_tasks.push(index as u64, flags())?;
        }
        // On an I/O queue, one large transfer can be prepared while another is under way.
        for _ in 0..CHUNKS_OF_A_TRANSFER * if this.session.id == 0 { 1 } else { 2 } {
            this.chunks.prepend(Buffer::new(CHUNK_SIZE, flags())?);
        }
        Ok(this)
    }

    pub(crate) fn size(&self) -> u16 {
        self.session.size
    }

    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        (options.depth, options.direct) = (0, true);
        options.receives = Receives::Own(self.size());
        options.capacity.operations = self.size();
        options.capacity.segments = CHUNKS_OF_A_TRANSFER.max(2) as u16;
        options.capacity.pages = MAX_TRANSFER.div_ceil(PAGE_SIZE) as u32;
        options.capacity.reads = u8::MAX;
        options
    }

    fn take_capsule(&mut self, link: &Link<Self>, capsule: Buffer) -> Result {
        self.capsules.push_within_capacity(capsule)?;
        // Nothing can be sent yet. But the capsule shows that the host is ready, so there is no
        // need to wait for an RTU that may have been lost.
        match self.is_established {
            true => Ok(()),
            false => link.notifier().establish(),
        }
    }

    /// Begins the commands that wait, in order, for as long as there is what they need.
    fn go_on(&mut self, link: &Link<Self>) -> Result {
        while let (Some(capsule), Some(&tag), true) = (
            self.capsules.first(),
            self.idle_tasks.last(),
            self.is_established,
        ) {
            let command = Command(capsule.first().try_into().or(Err(EINVAL))?);
            let checked = self.check(&command, capsule.len() - COMMAND_SIZE);
            let needed = match checked {
                Ok((_, Place::Host { .. }, len)) => len,
                _ => 0,
            };
            let Some(data) = self.chunks.take(needed) else {
                break;
            };
            // There is a room for each task.
            let (room, capsule) = (link.reserve()?, self.capsules.remove(0)?);
            self.idle_tasks.pop();
            self.tasks[tag as usize].command = command;
            self.head = (self.head + 1) % self.size();
            self.begin(link, (room, tag), checked, capsule, data)?;
        }
        Ok(())
    }

    /// `carried` is how much data the capsule has.
    fn check(&self, command: &Command, carried: usize) -> Result<(Action, Place, usize), Status> {
        let ((action, needed), (place, len)) = (self.session.check(command)?, command.data()?);
        match place {
            _ if needed > MAX_TRANSFER => Err(Status::INVALID_FIELD),
            _ if len != needed => Err(Status::INVALID_SGL_LENGTH),
            Place::Capsule(_) if len != 0 && !command.is_from_host() => {
                Err(Status::INVALID_SGL_TYPE)
            }
            Place::Capsule(offset) if offset > carried as u64 => Err(Status::INVALID_SGL_OFFSET),
            Place::Capsule(offset) if len > carried - offset as usize => {
                Err(Status::INVALID_SGL_LENGTH)
            }
            _ => Ok((action, place, len)),
        }
    }

    fn begin(
        &mut self,
        link: &Link<Self>,
        (room, tag): (Room, u64),
        checked: Result<(Action, Place, usize), Status>,
        mut capsule: Buffer,
        mut data: Buffer,
    ) -> Result {
        let task = &mut self.tasks[tag as usize];
        let answer = match checked {
            Err(status) => Some(status.into()),
            Ok((action, _, len)) if len == 0 || !task.command.is_from_host() => self
                .session
                .produce(&task.command, action, data.segments_mut()),
            // The adapter has put the data in a page of ours, so that needs no copy.
            Ok((Action::Io(Io::Write(to)), Place::Capsule(_), PAGE_SIZE))
                if to % PAGE_SIZE == 0 =>
            {
                let command = capsule.take(COMMAND_SIZE).ok_or(EINVAL)?;
                self.session.seat.subsystem.disk.exchange(to, &mut capsule);
                capsule.prepend(command);
                Some(Answer::default())
            }
            Ok((action, Place::Capsule(offset), len)) => {
                let bytes =
                    &capsule.segments().nth(1).unwrap_or_default()[offset as usize..][..len];
                Some(
                    self.session
                        .consume(link, &task.command, action, iter::once(bytes)),
                )
            }
            Ok((action, Place::Host { remote, .. }, _)) => {
                task.action = action;
                room.read(data, remote, tag);
                return link.receive(capsule);
            }
        };
        // First, since the response lets the host send another.
        link.receive(capsule)?;
        match answer {
            Some(answer) => self.respond(room, tag, answer, data),
            None => self.idle_tasks.push_within_capacity(tag)?,
        }
        Ok(())
    }

    /// `data` goes to the host first, if that is its way and the command has not failed.
    fn respond(&mut self, mut room: Room, tag: u64, answer: Answer, data: Buffer) {
        let task = &mut self.tasks[tag as usize];
        let mut response = mem::take(&mut task.response);
        let bytes = answer.encode(&task.command, self.session.id, self.head);
        response.first_mut().copy_from_slice(&bytes);
        if let (Ok((Place::Host { remote, invalidate }, 1..)), None) =
            (task.command.data(), answer.status)
        {
            if invalidate {
                room = room.invalidating(remote.key);
            }
            if !task.command.is_from_host() {
                return room.write_and_send(data, remote, response, tag);
            }
        }
        self.chunks.prepend(data);
        room.send(response, tag);
    }

    fn take_completion(&mut self, link: &Link<Self>, done: Completion) -> Result {
        let (tag, data) = (done.tag, done.data);
        match (done.operation, done.outcome) {
            (Operation::Receive, Ok(())) => self.take_capsule(link, done.message)?,
            (Operation::Read, Ok(())) => {
                let Task {
                    command, action, ..
                } = &self.tasks[tag as usize];
                let answer = self
                    .session
                    .consume(link, command, *action, data.segments());
                self.respond(link.reserve()?, tag, answer, data);
            }
            (_, Ok(())) => {
                self.tasks[tag as usize].response = done.message;
                self.chunks.prepend(data);
                self.idle_tasks.push_within_capacity(tag)?;
            }
            // The kernel was short of memory. The host may try again.
            (Operation::Read | Operation::WriteAndSend, Err(ENOMEM | EIO)) => {
                self.tasks[tag as usize].response.append(done.message);
                self.respond(link.reserve()?, tag, Status::TRANSFER_ERROR.into(), data);
            }
            (_, Err(error)) => return Err(error),
        }
        self.go_on(link)
    }
}

impl ConnectionHandler for Queue {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        if let ConnectionEvent::Established(_) = event {
            self.is_established = true;
            if self.go_on(link).is_err() {
                link.close();
            }
        }
    }

    fn completed(&mut self, link: &Link<Self>, completion: Completion) {
        if self.take_completion(link, completion).is_err() {
            link.close();
        }
    }

    /// The command and its data are segments of their own, so the data has a page to itself.
    fn receive_buffer(&mut self, _size: usize) -> Result<Buffer> {
        let mut capsule = Buffer::new(COMMAND_SIZE, flags())?;
        capsule.append(Buffer::pages(1, flags())?);
        Ok(capsule)
    }
}
