// SPDX-License-Identifier: GPL-2.0

//! Who destroys the id of a connection manager: one rule for all three.
//!
//! Mostly its owner does. But the manager does if the id's callback returns anything but zero, and
//! an owner who did as well would wait for that callback, or free the id twice. So the callback
//! returns zero exactly if an [`Id`] owns the id, and no handler has a say in that.
//!
//! All that calls a manager is generic, and so becomes part of the user's module. This library must
//! not import from a module that imports from it.

use core::{
    cell::Cell,
    marker::PhantomData,
    mem,
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            AtomicFlag,
            Full,
            Relaxed,
            Release, //
        },
        Arc,
        ArcBorrow, //
    },
    time::delay::fsleep, //
};

/// How many callbacks have surrendered their id, and have yet to return.
static SURRENDERED: Atomic<usize> = Atomic::new(0);

/// The C structure of a manager's ids.
pub trait CmId: Sized + 'static {
    /// What an owner keeps beside the id.
    type Extra: Send + Sync;
    /// Destroys an id, and waits for its callback.
    const DESTROY: unsafe extern "C" fn(*mut Self);
}

/// # Invariants
///
/// The id is live, and nobody else destroys it. Of a shared listener, this is one share.
struct Owned<C: CmId>(NonNull<C>);

impl<C: CmId> Drop for Owned<C> {
    fn drop(&mut self) {
        // SAFETY: The id is ours by the invariant.
        unsafe { (C::DESTROY)(self.0.as_ptr()) }
    }
}

/// An id whose events go to an `H`.
///
/// Dropping it destroys the id and waits for its callback. That may sleep, and its own handler must
/// [surrender](Running::surrender) it instead.
///
/// # Invariants
///
/// The id has its manager's callback for `H`. Its context is `handler`, or null without one.
pub struct Id<C: CmId, H> {
    /// Dropped first, so that the rest outlasts the last callback.
    raw: Owned<C>,
    handler: Option<Arc<H>>,
    pub(crate) extra: C::Extra,
    is_opening: AtomicFlag,
}

// SAFETY: Any thread may use and destroy an id.
unsafe impl<C: CmId, H: Send + Sync> Send for Id<C, H> {}
// SAFETY: The managers lock an id themselves, except in the calls that go through `opening`.
unsafe impl<C: CmId, H: Send + Sync> Sync for Id<C, H> {}

/// Context: any.
impl<C: CmId, H> Id<C, H> {
    /// Owns what `create` returns when it is given the context.
    ///
    /// # Safety
    ///
    /// That must be an error, or an id for the caller to destroy with this context and the callback
    /// for `H`.
    pub(crate) unsafe fn create(
        handler: Option<Arc<H>>,
        extra: C::Extra,
        create: impl FnOnce(*mut c_void) -> *mut C,
    ) -> Result<Self> {
        let context = handler.as_ref().map_or(ptr::null(), Arc::as_ptr);
        let raw = NonNull::new(from_err_ptr(create(context.cast_mut().cast()))?).ok_or(ENOMEM)?;
        Ok(Self {
            raw: Owned(raw),
            handler,
            extra,
            is_opening: AtomicFlag::new(false),
        })
    }

    /// Makes a call that starts to use the id, or gives `EBUSY` while another such is under way.
    ///
    /// The C managers leave it to their callers to keep these apart.
    pub(crate) fn opening(&self, call: impl FnOnce(*mut C) -> c_int) -> Result {
        if self.is_opening.xchg(true, Acquire) {
            return Err(EBUSY);
        }
        let errno = call(self.as_raw());
        self.is_opening.store(false, Release);
        to_result(errno)
    }

    /// Returns the C id.
    pub fn as_raw(&self) -> *mut C {
        self.raw.0.as_ptr()
    }

    /// Returns the handler. Only a shared listener has none.
    pub fn handler(&self) -> Option<&Arc<H>> {
        self.handler.as_ref()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// A request that nobody has adopted.
    Unowned,
    Owned,
    Surrendered(c_int),
}

/// The callback of one id, while it runs.
///
/// # Invariants
///
/// The callback of `raw` is running in this task, and returns what `fate` says.
pub struct Running<'a, C> {
    raw: *mut C,
    fate: Cell<Fate>,
    _callback: PhantomData<&'a ()>,
}

impl<C: CmId> Running<'_, C> {
    /// Runs `handle` for an id that has an owner, and returns what the callback must.
    ///
    /// # Safety
    ///
    /// The caller must be the callback of `raw`, and return the result.
    pub(crate) unsafe fn event(raw: *mut C, handle: impl FnOnce(&Running<'_, C>)) -> c_int {
        let running = Self::new(raw, Fate::Owned);
        handle(&running);
        running.finish(ECONNREFUSED)
    }

    /// Runs `handle` for the id of a request, and returns what the callback must.
    ///
    /// # Safety
    ///
    /// The caller must be the callback that announces `raw`, and return the result.
    pub(crate) unsafe fn request(
        raw: *mut C,
        handle: impl FnOnce(&Running<'_, C>) -> Result,
    ) -> c_int {
        let running = Self::new(raw, Fate::Unowned);
        let refusal = handle(&running).err().unwrap_or(ECONNREFUSED);
        running.finish(refusal)
    }

    fn new(raw: *mut C, fate: Fate) -> Self {
        Self {
            raw,
            fate: Cell::new(fate),
            _callback: PhantomData,
        }
    }

    fn finish(self, refusal: Error) -> c_int {
        match self.fate.get() {
            Fate::Owned => 0,
            Fate::Unowned => refusal.to_errno(),
            Fate::Surrendered(errno) => {
                SURRENDERED.fetch_sub(1, Full);
                errno
            }
        }
    }

    /// Returns the id of a request that nobody has adopted, which is live until the callback
    /// returns.
    pub(crate) fn unowned(&self) -> Result<*mut C> {
        (self.fate.get() == Fate::Unowned)
            .then_some(self.raw)
            .ok_or(EINVAL)
    }

    /// Returns the id of a request that is going to be destroyed when the callback returns.
    pub(crate) fn doomed(&self) -> Result<*mut C> {
        (self.fate.get() != Fate::Owned)
            .then_some(self.raw)
            .ok_or(EINVAL)
    }

    /// Takes the id of a request over.
    ///
    /// # Safety
    ///
    /// `redirect` must give the id that it is passed this context, and the callback for `H`.
    pub(crate) unsafe fn adopt<H>(
        &self,
        handler: Arc<H>,
        extra: C::Extra,
        redirect: impl FnOnce(*mut C, *mut c_void),
    ) -> Result<Id<C, H>> {
        let raw = self.unowned()?;
        self.fate.set(Fate::Owned);
        let redirected = |context| {
            redirect(raw, context);
            raw
        };
        // SAFETY: The callback will now return zero, which leaves the id to us.
        unsafe { Id::create(Some(handler), extra, redirected) }
    }

    /// Has the manager destroy `id` once this callback has returned `errno`, or another error if
    /// that is zero or `EAGAIN`. The id of any other callback is given back.
    ///
    /// Nobody waits for the rest of the callback. So a module that surrenders must call
    /// [`wait_for_callbacks`] before it is unloaded.
    ///
    /// Context: any.
    pub fn surrender<H>(&self, id: Id<C, H>, errno: c_int) -> Result<(), Id<C, H>> {
        if id.as_raw() != self.raw || self.fate.get() != Fate::Owned {
            return Err(id);
        }
        SURRENDERED.add(1, Relaxed);
        self.fate.set(Fate::Surrendered(match errno {
            // Neither is sure to have it destroyed.
            _ if errno == 0 || errno == EAGAIN.to_errno() => ECONNABORTED.to_errno(),
            _ => errno,
        }));
        mem::forget(id.raw);
        Ok(())
    }
}

/// Waits until every callback that has surrendered its id has returned.
///
/// Context: may sleep.
pub fn wait_for_callbacks() {
    while SURRENDERED.load(Acquire) != 0 {
        fsleep(crate::os::wait::POLL);
    }
    // What is left of them does not sleep, but may have been preempted.
    // SAFETY: There are no requirements.
    unsafe { crate::bindings::wait_for_preempted_tasks() };
}

/// Returns the handler that a callback is for. It is counted, since the callback may let go of it.
///
/// Its drop may sleep, so it must be gone before [`Running`] has finished.
///
/// # Safety
///
/// `context` must be that of an [`Id`] for `H` whose callback is running, or that of the listener
/// whose request this is.
pub(crate) unsafe fn handler<H>(context: *mut c_void) -> Option<Arc<H>> {
    let context = NonNull::new(context)?.cast::<H>();
    // SAFETY: The `Id` holds this `Arc` until its destruction has waited for the callback.
    Some(unsafe { ArcBorrow::from_raw(context.as_ptr()) }.into())
}

/// Where our manager leaves the functions that its C twin lacks, while it is loaded.
///
/// # Invariants
///
/// The pointer is null, or valid until the manager is unloaded.
pub struct Extensions<T: 'static>(Atomic<*const T>);

impl<T: Sync> Extensions<T> {
    pub(crate) const fn new() -> Self {
        Self(Atomic::new(ptr::null()))
    }

    /// Offers the functions until the result is dropped.
    ///
    /// Context: any.
    ///
    /// # Safety
    ///
    /// The caller must be the manager that they belong to, and drop the result as it is unloaded.
    pub unsafe fn offer(&'static self, functions: &'static T) -> Offered<T> {
        self.0.store(functions, Release);
        Offered(self)
    }

    /// Returns whether the manager that is loaded is ours.
    ///
    /// Context: any.
    pub fn exist(&self) -> bool {
        !self.0.load(Acquire).is_null()
    }

    /// Returns the functions, or `EOPNOTSUPP`.
    ///
    /// # Safety
    ///
    /// The manager must stay loaded for `'a`.
    pub(crate) unsafe fn get<'a>(&self) -> Result<&'a T> {
        // SAFETY: By the invariant it is null, or valid while the manager is loaded.
        unsafe { self.0.load(Acquire).as_ref() }.ok_or(EOPNOTSUPP)
    }
}

/// Dropping it withdraws a manager's [`Extensions`].
pub struct Offered<T: 'static>(&'static Extensions<T>);

impl<T> Drop for Offered<T> {
    fn drop(&mut self) {
        self.0 .0.store(ptr::null(), Relaxed);
    }
}
