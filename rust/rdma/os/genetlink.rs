// SPDX-License-Identifier: GPL-2.0

//! Generic netlink families whose tables `ynl` has generated. The `kernel` crate has no requests,
//! dumps or nests, and no choice of a broadcast's receivers.
//!
//! C header: `include/net/genetlink.h`

use super::net::Net;
use crate::bindings;
use core::{
    cell::Cell,
    fmt::Write,
    mem::ManuallyDrop,
    ptr::{
        self,
        NonNull, //
    },
    slice, //
};
use kernel::{
    error::to_result,
    fmt,
    prelude::*,
    str::Formatter,
    sync::aref::AlwaysRefCounted,
    types::Opaque, //
};

/// The room in a message that is no part of a dump.
const MESSAGE_SIZE: usize = 1024;

/// Enough for the name of a device that is all escapes.
const TEXT_SIZE: usize = 256;

/// A netlink socket of user space. A reference keeps its memory, but does not keep it open.
#[repr(transparent)]
pub struct Socket(Opaque<bindings::sock>);

// SAFETY: Any thread may put a reference to a socket.
unsafe impl Send for Socket {}
// SAFETY: The methods read single words.
unsafe impl Sync for Socket {}

// SAFETY: A socket is not freed until the last of these references is put.
unsafe impl AlwaysRefCounted for Socket {
    fn inc_ref(&self) {
        // SAFETY: Whoever has lent the socket holds a reference.
        unsafe { bindings::sock_hold(self.0.get()) }
    }

    unsafe fn dec_ref(socket: NonNull<Self>) {
        // SAFETY: The caller owns a reference.
        unsafe { bindings::sock_put(socket.as_ptr().cast()) }
    }
}

/// Context: any.
impl Socket {
    /// Tells it from the others that exist.
    pub fn key(&self) -> usize {
        self.0.get().addr()
    }

    /// Returns its owner, as the first user namespace has it.
    pub fn uid(&self) -> u32 {
        // SAFETY: The socket is valid.
        unsafe { bindings::sock_kuid(self.0.get()) }
    }

    /// Returns the cookie of its namespace.
    pub fn net_cookie(&self) -> u64 {
        // SAFETY: The socket is valid, and holds its namespace.
        unsafe { bindings::sock_net_cookie(self.0.get()) }
    }

    /// Returns whether its file has been closed.
    pub fn is_closed(&self) -> bool {
        // SAFETY: The socket is valid.
        unsafe { bindings::sock_is_dead(self.0.get()) }
    }
}

/// The attributes of a request, or of a nest in one. The family's policy has checked them.
#[derive(Clone, Copy)]
pub struct Attrs<'a>(&'a [u8]);

/// Context: any.
impl<'a> Attrs<'a> {
    /// Returns the payload of one.
    pub fn get(self, attr: impl Into<u16>) -> Option<&'a [u8]> {
        let (all, length, mut size) = (self.0.as_ptr().cast(), self.0.len() as c_int, 0);
        // SAFETY: The bytes are readable for their length, and aligned as netlink has laid them.
        let data = unsafe { bindings::nla_find_data(all, length, attr.into().into(), &mut size) };
        // SAFETY: The search takes only an attribute that lies within those bytes.
        (!data.is_null()).then(|| unsafe { slice::from_raw_parts(data.cast(), size as usize) })
    }

    /// Returns those within one.
    pub fn nest(self, attr: impl Into<u16>) -> Option<Self> {
        self.get(attr).map(Self)
    }
}

/// A message being written. It is taken back unless all of it has fitted.
///
/// # Invariants
///
/// `header` is that of the last message in `skb`, which only this writes to.
pub struct Message {
    skb: *mut bindings::sk_buff,
    header: NonNull<c_void>,
    is_whole: Cell<bool>,
}

/// Context: any.
impl Message {
    /// Lets `write` fill in a message. Fails with `EMSGSIZE` if there is no room.
    ///
    /// # Safety
    ///
    /// `header` must be null, or be that of a message just begun in `skb`, which is the caller's.
    unsafe fn fill(
        skb: *mut bindings::sk_buff,
        header: *mut c_void,
        write: impl FnOnce(&Self),
    ) -> Result {
        let message = Self {
            skb,
            header: NonNull::new(header).ok_or(EMSGSIZE)?,
            is_whole: Cell::new(true),
        };
        write(&message);
        if !message.is_whole.get() {
            // SAFETY: By the invariant it is the last message.
            unsafe { bindings::genlmsg_cancel(skb, message.header.as_ptr()) };
            return Err(EMSGSIZE);
        }
        // SAFETY: By the invariant it is the last message.
        unsafe { bindings::genlmsg_end(skb, message.header.as_ptr()) };
        Ok(())
    }

    /// Adds an attribute. One with no bytes is a flag.
    pub fn put(&self, attr: impl Into<u16>, bytes: &[u8]) {
        let (attr, length) = (attr.into().into(), bytes.len().min(TEXT_SIZE) as c_int);
        // SAFETY: The buffer is ours by the invariant, and that many bytes are readable.
        if unsafe { bindings::nla_put(self.skb, attr, length, bytes.as_ptr().cast()) } != 0 {
            self.is_whole.set(false);
        }
    }

    /// Adds a flag, if it is set.
    pub fn flag(&self, attr: impl Into<u16>, is_set: bool) {
        if is_set {
            self.put(attr, &[]);
        }
    }

    /// Adds a number, in 32 bits if it fits them.
    pub fn number(&self, attr: impl Into<u16>, value: impl Into<u64>) {
        let value = value.into();
        match u32::try_from(value) {
            Ok(short) => self.put(attr, &short.to_ne_bytes()),
            Err(_) => self.put(attr, &value.to_ne_bytes()),
        }
    }

    /// Adds a string. What others have chosen must come as a [`Name`](super::name::Name).
    #[inline(never)]
    pub fn text(&self, attr: impl Into<u16>, value: &dyn fmt::Display) {
        let mut room = [0; TEXT_SIZE];
        let _may_be_cut_short =
            Formatter::new(&mut room[..TEXT_SIZE - 1]).write_fmt(fmt!("{value}"));
        let text = CStr::from_bytes_until_nul(&room).unwrap_or_default();
        self.put(attr, text.to_bytes_with_nul());
    }

    /// Adds an attribute that holds what `write` adds.
    pub fn nest(&self, attr: impl Into<u16>, write: impl FnOnce()) {
        // SAFETY: The buffer is ours by the invariant.
        let start = unsafe { bindings::nla_nest_start(self.skb, attr.into().into()) };
        if start.is_null() {
            return self.is_whole.set(false);
        }
        write();
        // SAFETY: The nest was begun in this message, which has only grown since.
        unsafe { bindings::nla_nest_end(self.skb, start) };
    }
}

/// # Invariants
///
/// It owns the buffer.
struct Buffer(NonNull<bindings::sk_buff>);

impl Buffer {
    fn new(flags: bindings::gfp_t) -> Result<Self> {
        // SAFETY: There are no requirements.
        let skb = unsafe { bindings::genlmsg_new(MESSAGE_SIZE, flags) };
        NonNull::new(skb).map(Self).ok_or(ENOMEM)
    }

    fn into_raw(self) -> *mut bindings::sk_buff {
        ManuallyDrop::new(self).0.as_ptr()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: The buffer is ours by the invariant.
        unsafe { bindings::nlmsg_free(self.0.as_ptr()) }
    }
}

/// A request, while it is being answered.
///
/// # Invariants
///
/// `info` is valid for `'a`, as is the message that it is about.
pub struct Request<'a> {
    info: *const bindings::genl_info,
    socket: &'a Socket,
}

/// Context: any, unless stated.
impl<'a> Request<'a> {
    /// Takes the arguments of a `doit`.
    ///
    /// # Safety
    ///
    /// `'a` must end with that call.
    pub unsafe fn from_raw(skb: *mut bindings::sk_buff, info: *const bindings::genl_info) -> Self {
        // SAFETY: The buffer is a request, and its sender is in a call on its socket.
        let socket = unsafe { &*bindings::netlink_sender(skb).cast() };
        Self { info, socket }
    }

    /// Returns where it comes from.
    pub fn socket(&self) -> &'a Socket {
        self.socket
    }

    /// Returns its attributes.
    pub fn attrs(&self) -> Attrs<'a> {
        let mut length = 0;
        // SAFETY: The request is valid by the invariant.
        let start = unsafe { bindings::genl_info_attrs(self.info, &mut length) };
        // SAFETY: The core has checked that the message has its headers and is this long.
        Attrs(unsafe { slice::from_raw_parts(start.cast(), length.max(0) as usize) })
    }

    /// Returns `error`, and has `reason` sent along with it.
    pub fn refuse(&self, error: Error, reason: &'static CStr) -> Error {
        // SAFETY: The request is valid by the invariant, and the text is a constant.
        unsafe { bindings::genl_info_explain(self.info, reason.as_char_ptr()) };
        error
    }

    /// Sends what `write` makes. It is dropped if the socket is full.
    ///
    /// Context: may sleep.
    pub fn reply(&self, write: impl FnOnce(&Message)) -> Result {
        let buffer = Buffer::new(kernel::bindings::GFP_KERNEL)?;
        let skb = buffer.0.as_ptr();
        // SAFETY: The buffer is ours, the request is valid, and the header is the new message's.
        unsafe { Message::fill(skb, bindings::genlmsg_iput(skb, self.info), write) }?;
        // SAFETY: The request is valid, and the buffer is ours to give up.
        to_result(unsafe { bindings::genlmsg_reply(buffer.into_raw(), self.info) })
    }
}

/// How far a dump has come. It lies in words of `long`, whatever their size.
#[repr(C, packed(4))]
pub struct Cursor {
    /// Which part of the dump is under way.
    pub part: usize,
    /// Where that goes on.
    pub key: u64,
}

/// One buffer of a dump.
///
/// # Invariants
///
/// `skb` is this one's to fill.
pub struct Dump<'a> {
    /// What has been asked.
    pub request: Request<'a>,
    skb: *mut bindings::sk_buff,
}

/// Context: any.
impl<'a> Dump<'a> {
    /// Takes the arguments of a `dumpit`. The cursor starts as zeros, and is kept for the next.
    ///
    /// # Safety
    ///
    /// `'a` must end with that call.
    pub unsafe fn from_raw(
        skb: *mut bindings::sk_buff,
        callback: *mut bindings::netlink_callback,
    ) -> (Self, &'a mut Cursor) {
        // SAFETY: A dump keeps its request, and runs in a call on the socket that has sent it.
        let request = unsafe {
            let sent = bindings::netlink_callback_request(callback);
            Request::from_raw(sent, bindings::genl_info_dump(callback))
        };
        // SAFETY: There are six such words, which are the dump's own, and any bits are a cursor.
        let cursor = unsafe { &mut *bindings::netlink_callback_cursor(callback).cast() };
        (Self { request, skb }, cursor)
    }

    /// Adds a message. After `EMSGSIZE`, which the dump is to return, it is called again.
    pub fn add(&mut self, write: impl FnOnce(&Message)) -> Result {
        let (skb, info) = (self.skb, self.request.info);
        // SAFETY: The buffer is ours, the request is valid, and the header is the new message's.
        unsafe { Message::fill(skb, bindings::genlmsg_iput(skb, info), write) }
    }
}

/// A registered family that has one group. Dropping it waits for its calls, and may sleep.
///
/// # Invariants
///
/// The family is registered.
pub struct Family(NonNull<bindings::genl_family>);

// SAFETY: Any thread may unregister a family.
unsafe impl Send for Family {}
// SAFETY: The methods only call thread-safe functions.
unsafe impl Sync for Family {}

impl Family {
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// `raw` must be a static that `ynl` has generated, and that nothing else registers.
    pub unsafe fn register(raw: *mut bindings::genl_family) -> Result<Self> {
        let raw = NonNull::new(raw).ok_or(EINVAL)?;
        // SAFETY: It is complete, not registered, and never freed.
        to_result(unsafe { bindings::genl_register_family(raw.as_ptr()) })?;
        Ok(Self(raw))
    }

    /// Sends what `write` makes to those of the group in `net` that `is_for` chooses.
    ///
    /// Context: may sleep, but does not.
    pub fn multicast(
        &self,
        net: &Net,
        command: u8,
        write: impl FnOnce(&Message),
        mut is_for: &dyn Fn(&Socket) -> bool,
    ) -> Result {
        /// # Safety
        ///
        /// Only for the broadcast below to call.
        unsafe extern "C" fn skip(
            socket: *mut bindings::sock,
            _: *mut bindings::sk_buff,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: The data is `is_for`, and the broadcast holds the socket.
            let (is_for, socket) =
                unsafe { (*data.cast::<&dyn Fn(&Socket) -> bool>(), &*socket.cast()) };
            (!is_for(socket)).into()
        }

        let (buffer, family) = (Buffer::new(kernel::bindings::GFP_NOWAIT)?, self.0.as_ptr());
        let (skb, data) = (buffer.0.as_ptr(), ptr::from_mut(&mut is_for).cast());
        // SAFETY: The buffer is ours, the family is registered, and the header is the message's.
        unsafe {
            Message::fill(
                skb,
                bindings::genlmsg_put(skb, 0, 0, family, 0, command),
                write,
            )
        }?;
        let (net, skb) = (net.as_raw(), buffer.into_raw());
        // SAFETY: The namespace is held, the buffer is ours to give up, and `skip` is called only
        // before this returns.
        unsafe { bindings::genlmsg_multicast_filtered(family, net, skb, Some(skip), data) };
        Ok(())
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant.
        unsafe { bindings::genl_unregister_family(self.0.as_ptr()) };
    }
}
