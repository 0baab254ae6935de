// SPDX-License-Identifier: GPL-2.0

//! Does what each message orders, and answers with the buffer that comes back, or with an errno.

use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
};
use rdma::{
    cm::{
        ConnectionEvent,
        ConnectionHandler,
        Link,
        ListenerEvent,
        ListenerHandler,
        Options, //
    },
    verbs::{
        Access,
        Buffer,
        Completion,
        Operation,
        Receives,
        Region,
        Remote,
        Room, //
    },
};

/// An order is its letter, three spare bytes, a length, an address and a key.
const ORDER_SIZE: usize = 20;

/// Where handles are left that are to outlast their connections.
pub(crate) type Attic = Arc<Mutex<KVec<Leftover>>>;

pub(crate) struct Leftover {
    room: Option<Room>,
    _regions: KVec<Region>,
}

impl Drop for Leftover {
    fn drop(&mut self) {
        if let Some((room, data)) = self.room.take().zip(pattern(1).ok()) {
            pr_info!(
                "late region: {}\n",
                room.register(data, Access::Read, 0).is_some()
            );
        }
    }
}

pub(crate) fn options() -> Options {
    let mut options = Options::default();
    (options.depth, options.message_size) = (4, 16);
    options.receives = Receives::Own(4);
    options.capacity.operations = 3;
    options.capacity.segments = 4;
    options.capacity.pages = 4;
    options.capacity.regions = true;
    options
}

pub(crate) struct Acceptor(pub(crate) Attic);

impl ListenerHandler for Acceptor {
    type Connection = Servant;

    fn event(&mut self, event: ListenerEvent<Servant>) {
        if let ListenerEvent::Request(request) = event {
            let mut options = options();
            match request.data().first() {
                Some(b'd') => options.direct = true,
                Some(b's') => {
                    (options.receives, options.capacity.regions) = (Receives::Shared(4), false)
                }
                Some(b'g') => options.capacity.operations = u16::MAX,
                _ => (),
            }
            match request.accept(&options, &[], Servant::new(self.0.clone(), false)) {
                Ok(connection) => connection.detach(),
                Err(error) => pr_info!("cannot accept: {}\n", error.to_errno()),
            }
        }
    }
}

/// Returns pages in which each byte is its offset, modulo a prime.
fn pattern(len: usize) -> Result<Buffer> {
    let mut data = Buffer::pages(len.div_ceil(PAGE_SIZE), GFP_KERNEL)?;
    data.set_len(len);
    for (offset, byte) in data.segments_mut().flatten().enumerate() {
        *byte = (offset % 251) as u8;
    }
    Ok(data)
}

fn copy(bytes: &[u8]) -> Result<Buffer> {
    let mut copy = KVec::new();
    copy.extend_from_slice(bytes, GFP_KERNEL)?;
    Buffer::from_vec(copy, GFP_KERNEL)
}

pub(crate) struct Servant {
    attic: Attic,
    speaks_first: bool,
    regions: KVec<Region>,
    /// How many messages of a flood are yet to be sent.
    flood: u32,
    /// How often it has been told of room.
    rooms: u32,
    /// The operations and receives that have had no completion.
    open: i32,
}

impl Servant {
    pub(crate) fn new(attic: Attic, speaks_first: bool) -> Self {
        Self {
            attic,
            speaks_first,
            regions: KVec::new(),
            flood: 0,
            rooms: 0,
            open: 0,
        }
    }

    fn room(&mut self, link: &Link<Self>) -> Result<Room> {
        link.reserve().inspect(|_| self.open += 1)
    }

    fn go_on_flooding(&mut self, link: &Link<Self>) -> Result {
        while self.flood != 0 {
            let mut message = Buffer::new(4, GFP_KERNEL)?;
            message.write_at(0, &self.flood.to_le_bytes())?;
            match self.room(link) {
                Err(EAGAIN) => break,
                room => room?.send(message, 0),
            }
            self.flood -= 1;
        }
        Ok(())
    }

    fn register(&mut self, link: &Link<Self>, len: usize, access: Access) -> Result {
        // After `None`, the completion answers.
        if let Some(region) = self.room(link)?.register(pattern(len)?, access, 0) {
            let Remote { address, key } = region.remote();
            self.regions.push(region, GFP_KERNEL)?;
            link.send(&(u128::from(key) << 64 | u128::from(address)).to_le_bytes())?;
        }
        Ok(())
    }

    fn obey(&mut self, link: &Link<Self>, message: Buffer) -> Result {
        let mut order = [0; 16];
        message.read_at(4, &mut order)?;
        let order = u128::from_le_bytes(order);
        let (len, address, key) = (
            order as u32 as usize,
            (order >> 32) as u64,
            (order >> 96) as u32,
        );
        let remote = Remote { address, key };
        match message.first()[0] {
            b'e' => self.room(link)?.send(message, 0),
            b'r' => self.register(link, len, Access::Read)?,
            b'w' => self.register(link, len, Access::Write)?,
            b'b' => self.register(link, len, Access::ReadWrite)?,
            b'i' => self.regions.clear(),
            b'R' => self.room(link)?.read(pattern(len)?, remote, 0),
            b'W' => self.room(link)?.write(pattern(len)?, remote, 0),
            // Its segments do not meet at the border of a page.
            b'S' => self.room(link)?.read(message, remote, 0),
            b'f' => {
                self.flood = len as u32;
                self.go_on_flooding(link)?;
            }
            b'c' => {
                let leftover = Leftover {
                    room: Some(link.reserve()?),
                    _regions: core::mem::take(&mut self.regions),
                };
                self.attic.lock().push(leftover, GFP_KERNEL)?;
                self.room(link)?.read(pattern(len)?, remote, 0);
                link.close();
            }
            _ => (),
        }
        Ok(())
    }

    fn take_completion(&mut self, link: &Link<Self>, done: Completion) -> Result {
        self.open -= 1;
        match (done.operation, done.outcome) {
            (_, Err(ECONNABORTED)) | (Operation::Send, Ok(())) => Ok(()),
            (_, Err(error)) => Err(error),
            (Operation::Receive, _) => {
                if let Some(key) = done.invalidated {
                    pr_info!("invalidated {key}\n");
                }
                link.receive(self.receive_buffer(0)?)?;
                self.obey(link, done.message)
            }
            _ => self.room(link).map(|it| it.send(done.data, 0)),
        }
    }
}

fn answer_failure(link: &Link<Servant>, outcome: Result) {
    let _may_be_over = outcome.or_else(|error| link.send(&error.to_errno().to_le_bytes()));
}

impl ConnectionHandler for Servant {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        let outcome = match event {
            // Until then the peer must not order anything.
            ConnectionEvent::Established(_) if self.speaks_first => link.send(b"ready"),
            ConnectionEvent::Established(_) => return pr_info!("established\n"),
            ConnectionEvent::Received(order) => copy(order).and_then(|it| self.obey(link, it)),
            ConnectionEvent::Room => {
                self.rooms += 1;
                self.go_on_flooding(link)
            }
            ConnectionEvent::Closed(_) => {
                return pr_info!("closed: {} open, {} rooms\n", self.open, self.rooms)
            }
            _ => Ok(()),
        };
        answer_failure(link, outcome);
    }

    fn completed(&mut self, link: &Link<Self>, completion: Completion) {
        answer_failure(link, self.take_completion(link, completion));
    }

    fn receive_buffer(&mut self, _size: usize) -> Result<Buffer> {
        let mut message = Buffer::new(ORDER_SIZE, GFP_KERNEL)?;
        message.append(Buffer::pages(2, GFP_KERNEL)?);
        self.open += 1;
        Ok(message)
    }
}
