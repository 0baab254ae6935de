// SPDX-License-Identifier: GPL-2.0

//! The ports' defaults, in configfs at `rdma_cm/DEVICE/ports/NUMBER/`. Context: may sleep.
//!
//! The `kernel` crate's configfs cannot make directories that appear with their parent.

use crate::{
    manager::MANAGER,
    port::Port, //
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    module::this_module,
    page::PAGE_SIZE,
    prelude::*,
    str::CString,
    sync::Arc,
    types::Opaque, //
};
use rdma::{
    bindings::{
        self,
        config_group,
        config_item,
        config_item_type,
        configfs_attribute, //
    },
    gid, //
};

/// A table that C only reads.
#[repr(transparent)]
struct Table<T>(T);

// SAFETY: It is never written, and its pointers are to other constants.
unsafe impl<T> Sync for Table<T> {}

const OWNER: *mut bindings::module = this_module::<crate::RdmaCm>().as_ptr().cast();

const PLAIN: config_item_type = config_item_type {
    ct_owner: OWNER,
    ct_item_ops: &raw const DIRECTORY_OPERATIONS.0,
    ct_group_ops: ptr::null(),
    ct_attrs: ptr::null_mut(),
    ct_bin_attrs: ptr::null_mut(),
};

static ROOT: Table<config_item_type> = Table(config_item_type {
    ct_item_ops: ptr::null(),
    ct_group_ops: &raw const ROOT_OPERATIONS.0,
    ..PLAIN
});
static BRANCH: Table<config_item_type> = Table(PLAIN);
static PORT: Table<config_item_type> = Table(config_item_type {
    ct_attrs: SETTINGS.0.as_ptr().cast_mut().cast(),
    ..PLAIN
});

static ROOT_OPERATIONS: Table<bindings::configfs_group_operations> =
    Table(bindings::configfs_group_operations {
        make_item: None,
        make_group: Some(make_device),
        disconnect_notify: None,
        drop_item: None,
        is_visible: None,
        is_bin_visible: None,
    });
static DIRECTORY_OPERATIONS: Table<bindings::configfs_item_operations> =
    Table(bindings::configfs_item_operations {
        release: Some(release),
        allow_link: None,
        drop_link: None,
    });

static SETTINGS: Table<[*const configfs_attribute; 3]> =
    Table([&raw const MODE.0, &raw const TOS.0, ptr::null()]);
static MODE: Table<configfs_attribute> = attribute::<Mode>(c"default_roce_mode");
static TOS: Table<configfs_attribute> = attribute::<Tos>(c"default_roce_tos");

const fn attribute<S: Setting>(name: &'static CStr) -> Table<configfs_attribute> {
    Table(configfs_attribute {
        ca_name: kernel::str::as_char_ptr_in_const_context(name),
        ca_owner: OWNER,
        ca_mode: 0o644,
        show: Some(show::<S>),
        store: Some(store::<S>),
    })
}

trait Setting {
    fn show(port: &Port) -> Result<CString>;
    fn store(port: &Port, text: &CStr) -> Result;
}

struct Mode;

impl Setting for Mode {
    fn show(port: &Port) -> Result<CString> {
        CString::try_from_fmt(fmt!("{}\n", gid::kind_name(port.defaults().kind)))
    }

    fn store(port: &Port, text: &CStr) -> Result {
        port.set_default_kind(gid::kind_named(text).ok_or(EINVAL)?)
    }
}

struct Tos;

impl Setting for Tos {
    fn show(port: &Port) -> Result<CString> {
        CString::try_from_fmt(fmt!("{}\n", port.defaults().tos))
    }

    fn store(port: &Port, text: &CStr) -> Result {
        let mut tos = 0;
        // SAFETY: `text` is a string, and `tos` is writable.
        to_result(unsafe { bindings::kstrtou8(text.as_char_ptr(), 0, &mut tos) })?;
        port.set_default_tos(tos);
        Ok(())
    }
}

/// The `rdma_cm` directory. Those within it hold the module, so it is empty when this is dropped.
///
/// # Invariants
///
/// The subsystem is registered.
pub(crate) struct Configfs(KBox<Opaque<bindings::configfs_subsystem>>);

// SAFETY: Any thread may unregister a subsystem.
unsafe impl Send for Configfs {}
// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for Configfs {}

impl Configfs {
    pub(crate) fn register() -> Result<Self> {
        let subsystem = KBox::new(Opaque::<bindings::configfs_subsystem>::zeroed(), GFP_KERNEL)?;
        let raw = subsystem.get();
        // SAFETY: It is zeroed, stays in its box, and starts with its group. The name fits within.
        unsafe { init_group(raw.cast(), c"rdma_cm", &ROOT) }?;
        // SAFETY: The mutex is writable, is not shared yet, and stays in its box.
        unsafe { bindings::configfs_init_subsystem_mutex(raw) };
        // SAFETY: It is initialised now.
        to_result(unsafe { bindings::configfs_register_subsystem(raw) })?;
        Ok(Self(subsystem))
    }
}

impl Drop for Configfs {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant.
        unsafe { bindings::configfs_unregister_subsystem(self.0.get()) }
    }
}

/// # Safety
///
/// `group` must be zeroed, not shared, and never move.
unsafe fn init_group(
    group: *mut config_group,
    name: &CStr,
    kind: &'static Table<config_item_type>,
) -> Result {
    // SAFETY: The group is zeroed, and nobody else has it yet.
    unsafe { (*group).cg_item.ci_type = &kind.0 };
    // SAFETY: The group is not shared, and its list heads will never move.
    unsafe { bindings::config_group_init(group) };
    let format = c"%s".as_char_ptr();
    // SAFETY: A group starts with its item, and the format takes one string.
    to_result(unsafe { bindings::config_item_set_name(group.cast(), format, name.as_char_ptr()) })
}

/// A directory below the root. It outlasts its device, so it finds that by name for each use.
#[repr(C)]
struct Directory {
    group: Opaque<config_group>,
    device: CString,
    port: u32,
}

/// A counted reference to a [`Directory`] that is not in the tree yet.
struct Unlinked(NonNull<config_group>);

impl Unlinked {
    fn new(
        name: &CStr,
        kind: &'static Table<config_item_type>,
        device: &CStr,
        port: u32,
    ) -> Result<Self> {
        let directory = Directory {
            group: Opaque::zeroed(),
            device: device.try_into()?,
            port,
        };
        let it = Self(NonNull::from(KBox::leak(KBox::new(directory, GFP_KERNEL)?)).cast());
        // SAFETY: It is new, and stays where it is until `release`.
        unsafe { init_group(it.0.as_ptr(), name, kind) }?;
        Ok(it)
    }

    fn add(&self, child: Self) {
        // SAFETY: Neither is in the tree yet. The parent's `release` puts the child's reference.
        unsafe { bindings::configfs_add_default_group(child.into_raw(), self.0.as_ptr()) }
    }

    fn into_raw(self) -> *mut config_group {
        core::mem::ManuallyDrop::new(self).0.as_ptr()
    }
}

impl Drop for Unlinked {
    fn drop(&mut self) {
        // SAFETY: The reference is ours, and a group starts with its item.
        unsafe { bindings::config_item_put(self.0.as_ptr().cast()) }
    }
}

fn find_port(device: &CStr, number: u32) -> Result<Arc<Port>> {
    let manager = MANAGER.get()?;
    let registry = manager.registry.lock();
    let mut ports = registry
        .ports()
        .filter(|port| port.hardware.number() == number);
    ports
        .find(|port| port.hardware.device().is_named(device))
        .cloned()
        .ok_or(ENODEV)
}

fn device_tree(device: &CStr) -> Result<Unlinked> {
    find_port(device, 1)?;
    let ports = Unlinked::new(c"ports", &BRANCH, device, 0)?;
    for number in (1..).take_while(|&number| find_port(device, number).is_ok()) {
        let name = CString::try_from_fmt(fmt!("{number}"))?;
        ports.add(Unlinked::new(&name, &PORT, device, number)?);
    }
    let top = Unlinked::new(device, &BRANCH, device, 0)?;
    top.add(ports);
    Ok(top)
}

/// # Safety
///
/// Only for configfs to call.
unsafe extern "C" fn make_device(
    _root: *mut config_group,
    name: *const c_char,
) -> *mut config_group {
    // SAFETY: configfs passes a string.
    device_tree(unsafe { CStr::from_char_ptr(name) }).map_or_else(Error::to_ptr, Unlinked::into_raw)
}

/// # Safety
///
/// Only for configfs to call, when the last reference to a [`Directory`] has been put.
unsafe extern "C" fn release(item: *mut config_item) {
    // SAFETY: The item starts a group, which is out of the tree.
    unsafe { bindings::configfs_remove_default_groups(item.cast()) };
    // SAFETY: The group starts a `Directory`, which `Unlinked::new` leaked.
    drop(unsafe { KBox::from_raw(item.cast::<Directory>()) });
}

/// # Safety
///
/// `item` must be that of a [`Directory`] that lasts for the call.
unsafe fn port_of(item: *mut config_item) -> Result<Arc<Port>> {
    // SAFETY: A `Directory` starts with its item, and this one lasts for the call.
    let directory = unsafe { &*item.cast::<Directory>() };
    find_port(&directory.device, directory.port)
}

/// # Safety
///
/// Only for configfs to call.
unsafe extern "C" fn show<S: Setting>(item: *mut config_item, page: *mut c_char) -> isize {
    from_result(|| {
        // SAFETY: Only a port's directory has settings, and it stays while one is read.
        let text = S::show(&*unsafe { port_of(item) }?)?;
        let len = text.to_bytes().len().min(PAGE_SIZE);
        // SAFETY: configfs passes a page.
        unsafe { ptr::copy_nonoverlapping(text.as_char_ptr(), page, len) };
        Ok(len as isize)
    })
}

/// # Safety
///
/// Only for configfs to call.
unsafe extern "C" fn store<S: Setting>(
    item: *mut config_item,
    text: *const c_char,
    len: usize,
) -> isize {
    from_result(|| {
        // SAFETY: configfs ends what was written with a zero.
        let text = unsafe { CStr::from_char_ptr(text) };
        // SAFETY: Only a port's directory has settings, and it stays while one is written.
        S::store(&*unsafe { port_of(item) }?, text)?;
        Ok(len as isize)
    })
}
