// SPDX-License-Identifier: GPL-2.0

//! Character devices that take commands by `write()` and `ioctl()`, and can be polled.
//!
//! C header: `include/linux/fs.h`

use core::{
    marker::PhantomData,
    ops::Deref,
    ptr, //
};
use kernel::{
    bindings,
    error::{
        from_result,
        to_result, //
    },
    fs::{
        File,
        LocalFile, //
    },
    module::this_module,
    prelude::*,
    sync::poll::PollTable,
    uaccess::UserPtr, //
};

/// A major and a minor number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DeviceNumber(pub(crate) bindings::dev_t);

/// What `poll()` reports.
pub enum Readiness {
    /// Nothing.
    Idle,
    /// `POLLIN | POLLRDNORM`.
    Readable,
    /// `POLLERR | POLLHUP`.
    HungUp,
}

/// An open file, which is dropped on its last close. It cannot seek.
///
/// Context: may sleep, for all methods and the drop.
#[vtable]
pub trait Operations: Sized + Send + Sync + 'static {
    /// Opens the device that has this number.
    fn open(device: DeviceNumber) -> Result<Self>;

    /// Takes all of `count` bytes, or none.
    fn write(&self, file: &OpenFile<Self>, bytes: UserPtr, count: usize) -> Result;

    /// Handles an ioctl whose argument is a pointer, to the same layout for 32-bit callers.
    fn ioctl(&self, _file: &OpenFile<Self>, _request: u32, _argument: UserPtr) -> Result {
        Err(ENOTTY)
    }

    /// Registers with `table`, and then says what is ready.
    fn poll(&self, file: &File, table: &PollTable<'_>) -> Readiness;
}

/// The file of a `T`, during a call on it.
///
/// # Invariants
///
/// It was opened by `Vtable<T>`, and so was any file that has the same operations.
#[repr(transparent)]
pub struct OpenFile<T>(LocalFile, PhantomData<fn(T) -> T>);

impl<T> Deref for OpenFile<T> {
    type Target = LocalFile;

    fn deref(&self) -> &LocalFile {
        &self.0
    }
}

/// Context: may sleep.
impl<T: Operations> OpenFile<T> {
    /// Fails with `EACCES` unless the caller still has the very credentials that opened the file.
    ///
    /// A privileged program could be handed the file as its output, and be made to write to it.
    pub fn check_opener(&self) -> Result {
        // SAFETY: The file is valid.
        let is_opener = unsafe { crate::bindings::ib_safe_file_access(self.as_ptr().cast()) };
        is_opener.then_some(()).ok_or(EACCES)
    }

    /// Runs `visit` on what the caller has open as `fd`, which stays open meanwhile.
    ///
    /// Fails with `EBADF` if that is nothing, and with `EINVAL` if it is of another device.
    pub fn with_sibling<R>(&self, fd: u32, visit: impl FnOnce(&T) -> R) -> Result<R> {
        let other = LocalFile::fget(fd)?;
        // SAFETY: Both files are held, and the operations of an open file do not change.
        let [ours, theirs] = [self.as_ptr(), other.as_ptr()].map(|it| unsafe { (*it).f_op });
        if ours != theirs {
            return Err(EINVAL);
        }
        // SAFETY: By the invariant it was opened for a `T` too, and `other` holds it.
        Ok(visit(unsafe { Vtable::<T>::borrow(other.as_ptr()) }.0))
    }
}

/// Consecutive device numbers, served by one [`Operations`]. Dropping it may sleep.
///
/// # Invariants
///
/// The numbers are registered.
pub struct Region {
    name: &'static CStr,
    major: u32,
    first_minor: u32,
    count: u32,
}

impl Region {
    /// Registers `count` numbers from `first_minor` on, under `major` or else under a free one.
    ///
    /// Context: may sleep.
    pub fn new<T: Operations>(
        name: &'static CStr,
        major: Option<u32>,
        first_minor: u32,
        count: u32,
    ) -> Result<Self> {
        // Zero asks for a free one too.
        let major = major.filter(|&major| major != 0);
        let (wanted, operations) = (major.unwrap_or(0), Vtable::<T>::get());
        // SAFETY: The name is a string. The operations last as long as their module, which they
        // name as their owner so that each open file holds it.
        let allocated = unsafe {
            bindings::__register_chrdev(wanted, first_minor, count, name.as_char_ptr(), operations)
        };
        to_result(allocated)?;
        // INVARIANT: The call succeeded.
        Ok(Self {
            name,
            major: major.unwrap_or(allocated.unsigned_abs()),
            first_minor,
            count,
        })
    }

    /// Returns the region's numbers.
    ///
    /// Context: any.
    pub fn numbers(&self) -> impl Iterator<Item = DeviceNumber> + '_ {
        (self.first_minor..).take(self.count as usize).map(|minor| {
            // SAFETY: There are no requirements.
            DeviceNumber(unsafe { crate::bindings::MKDEV(self.major, minor) })
        })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let name = self.name.as_char_ptr();
        // SAFETY: The numbers are registered by the invariant.
        unsafe { bindings::__unregister_chrdev(self.major, self.first_minor, self.count, name) }
    }
}

/// The functions are only for the VFS to call. From `open` to `release`, the file's private data is
/// a `KBox<T>`.
pub(crate) struct Vtable<T>(PhantomData<T>);

impl<T: Operations> Vtable<T> {
    const OPERATIONS: bindings::file_operations = bindings::file_operations {
        owner: this_module::<T::OwnerModule>().as_ptr(),
        open: Some(Self::open),
        release: Some(Self::release),
        write: Some(Self::write),
        unlocked_ioctl: Some(Self::ioctl),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: bindings::compat_ptr_ioctl,
        poll: Some(Self::poll),
        ..pin_init::zeroed()
    };

    pub(crate) const fn get() -> &'static bindings::file_operations {
        &Self::OPERATIONS
    }

    /// # Safety
    ///
    /// `file` must have been opened by [`Self::open`], and be held by this task for `'a`.
    unsafe fn borrow<'a>(file: *mut bindings::file) -> (&'a T, &'a OpenFile<T>) {
        // SAFETY: This task holds the file, and only `open` has written the field.
        let private = unsafe { (*file).private_data };
        // SAFETY: Only `release` frees it, once nobody holds the file.
        let opened = unsafe { &*private.cast() };
        // SAFETY: This task holds the file for `'a`, and a `LocalFile` does not leave it.
        let file = ptr::from_ref(unsafe { LocalFile::from_raw_file(file) });
        // SAFETY: `OpenFile` is transparent.
        // INVARIANT: The file is one of ours, and only ours have these operations.
        (opened, unsafe { &*file.cast() })
    }

    /// # Safety
    ///
    /// Only for the VFS to call, as an operation of our device.
    unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        from_result(|| {
            // SAFETY: Both are valid, and nobody else has the file yet.
            to_result(unsafe { bindings::stream_open(inode, file) })?;
            // SAFETY: The inode is valid, and its number never changes.
            let device = DeviceNumber(unsafe { (*inode).i_rdev });
            let opened = KBox::new(T::open(device)?, GFP_KERNEL_ACCOUNT)?;
            // SAFETY: Nobody else has the file yet.
            unsafe { (*file).private_data = KBox::into_raw(opened).cast() };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only for the VFS to call, as an operation of our device.
    unsafe extern "C" fn release(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: The file is valid.
        let private = unsafe { (*file).private_data };
        // SAFETY: `open` put a box there, and this is the last call for the file.
        drop(unsafe { KBox::<T>::from_raw(private.cast()) });
        0
    }

    /// # Safety
    ///
    /// Only for the VFS to call, as an operation of our device.
    unsafe extern "C" fn write(
        file: *mut bindings::file,
        bytes: *const c_char,
        count: usize,
        _position: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: The VFS holds the file for the call.
        let (opened, file) = unsafe { Self::borrow(file) };
        match opened.write(file, UserPtr::from_addr(bytes.addr()), count) {
            // The VFS keeps the count below 2 GiB.
            Ok(()) => count as isize,
            Err(error) => error.to_errno() as isize,
        }
    }

    /// # Safety
    ///
    /// Only for the VFS to call, as an operation of our device.
    unsafe extern "C" fn ioctl(file: *mut bindings::file, request: c_uint, at: c_ulong) -> c_long {
        // SAFETY: The VFS holds the file for the call.
        let (opened, file) = unsafe { Self::borrow(file) };
        let result = opened.ioctl(file, request, UserPtr::from_addr(at));
        result.map_or_else(|error| error.to_errno() as c_long, |()| 0)
    }

    /// # Safety
    ///
    /// Only for the VFS to call, as an operation of our device.
    unsafe extern "C" fn poll(file: *mut bindings::file, table: *mut bindings::poll_table) -> u32 {
        // SAFETY: The VFS holds the file for the call.
        let (opened, _) = unsafe { Self::borrow(file) };
        // SAFETY: The VFS holds the file. A stream has no position for `fdget_pos` to protect.
        let file = unsafe { File::from_raw_file(file) };
        // SAFETY: The table is null or valid for the call.
        match opened.poll(file, &unsafe { PollTable::from_raw(table) }) {
            Readiness::Idle => 0,
            // SAFETY: There are no requirements.
            Readiness::Readable => unsafe { crate::bindings::epoll_readable() },
            // SAFETY: There are no requirements.
            Readiness::HungUp => unsafe { crate::bindings::epoll_hung_up() },
        }
    }
}
