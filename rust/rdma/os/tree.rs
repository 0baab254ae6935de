// SPDX-License-Identifier: GPL-2.0

//! A sorted set whose items bring their own nodes, so that joining it needs no memory, and leaving
//! it no search.
//!
//! C header: `include/linux/rbtree.h`

use core::{
    cell::UnsafeCell,
    cmp::Ordering,
    marker::PhantomData,
    mem::MaybeUninit,
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::{
    bindings::{
        self,
        rb_node, //
    },
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        Arc,
        ArcBorrow, //
    },
    types::Opaque, //
};

const NO_TREE: u64 = 0;

/// An item's place in one [`Tree`] at a time.
///
/// # Invariants
///
/// Unless `tree` is `NO_TREE`, `node` and `key` are initialised and belong to the tree with that
/// tag.
#[repr(C)]
pub struct Link<K> {
    node: Opaque<rb_node>,
    key: UnsafeCell<MaybeUninit<K>>,
    tree: Atomic<u64>,
}

// SAFETY: Only the tree that has the link touches it, in whichever thread that is used.
unsafe impl<K: Send> Send for Link<K> {}
// SAFETY: Through a shared reference only the tag is read, which is atomic.
unsafe impl<K: Send + Sync> Sync for Link<K> {}

/// A tree that has it also shares its item, so only one that is in none can be moved.
impl<K> Unpin for Link<K> {}

impl<K> Default for Link<K> {
    #[inline]
    fn default() -> Self {
        Self {
            node: Opaque::uninit(),
            key: UnsafeCell::new(MaybeUninit::uninit()),
            tree: Atomic::new(NO_TREE),
        }
    }
}

/// Has a [`Link`], which `N` tells from any others. [`impl_linked!`](crate::impl_linked) implements
/// it.
///
/// # Safety
///
/// A `Link<Self::Key>` must lie at [`Self::OFFSET`].
pub unsafe trait Linked<const N: u64>: Sized {
    /// What the items are sorted by.
    type Key: Ord + Copy;
    /// Where the link is.
    const OFFSET: usize;
}

/// Implements [`Linked`] for a field: `impl_linked!(Type, N, field: Key)`.
#[macro_export]
macro_rules! impl_linked {
    ($item:ty, $number:expr, $field:ident: $key:ty) => {
        // SAFETY: The offset is that of the field, and the build fails unless that is such a link.
        unsafe impl $crate::os::tree::Linked<{ $number }> for $item {
            type Key = $key;
            const OFFSET: usize = {
                let _is_link: fn(&Self) -> *const $crate::os::tree::Link<$key> =
                    |it| &raw const it.$field;
                ::core::mem::offset_of!(Self, $field)
            };
        }
    };
}

/// Items in the order of their keys. Those with equal keys stay in the order in which they came.
///
/// Context: any, for all methods.
///
/// # Invariants
///
/// The nodes under `root` are exactly the links that have `tag`, which no other tree has. The tree
/// owns a reference to the item of each.
pub struct Tree<T: Linked<N>, const N: u64> {
    root: bindings::rb_root,
    /// Drawn for the first item.
    tag: u64,
    _items: PhantomData<Arc<T>>,
}

// SAFETY: It is a set of `Arc<T>`, and of keys that lie within them.
unsafe impl<T: Linked<N> + Send + Sync, const N: u64> Send for Tree<T, N> {}

impl<T: Linked<N>, const N: u64> Default for Tree<T, N> {
    fn default() -> Self {
        Self {
            root: bindings::rb_root::default(),
            tag: NO_TREE,
            _items: PhantomData,
        }
    }
}

#[cold]
fn new_tag() -> u64 {
    static DRAWN: Atomic<u64> = Atomic::new(NO_TREE);
    DRAWN.fetch_add(1, Relaxed) + 1
}

/// A node of a tree that is borrowed for `'a`.
struct Node<'a, T: Linked<N>, const N: u64>(NonNull<rb_node>, PhantomData<&'a Tree<T, N>>);

impl<'a, T: Linked<N>, const N: u64> Node<'a, T, N> {
    /// # Safety
    ///
    /// `node` must be null, or in a `Tree<T, N>` that does not change for `'a`.
    unsafe fn new(node: *mut rb_node) -> Option<Self> {
        NonNull::new(node).map(|it| Self(it, PhantomData))
    }

    fn key(&self) -> &'a T::Key {
        // SAFETY: The node starts a link that is in a tree, and so has its key.
        unsafe { (*self.0.cast::<Link<T::Key>>().as_ref().key.get()).assume_init_ref() }
    }

    /// Returns where the pointer to one of its children is.
    fn branch(&self, left: bool) -> *mut *mut rb_node {
        let node = self.0.as_ptr();
        match left {
            // SAFETY: The node is valid.
            true => unsafe { &raw mut (*node).rb_left },
            // SAFETY: The node is valid.
            false => unsafe { &raw mut (*node).rb_right },
        }
    }

    fn child(&self, left: bool) -> Option<Self> {
        // SAFETY: The node is valid, and its children are in the same tree.
        unsafe { Self::new(*self.branch(left)) }
    }

    /// Undoes what `link_of` did to the pointer of an `Arc`.
    fn item(&self) -> *const T {
        self.0.as_ptr().wrapping_byte_sub(T::OFFSET).cast()
    }

    fn entry(&self) -> (T::Key, ArcBorrow<'a, T>) {
        // SAFETY: The tree owns that `Arc`.
        (*self.key(), unsafe { ArcBorrow::from_raw(self.item()) })
    }
}

impl<T: Linked<N>, const N: u64> Tree<T, N> {
    fn link_of(item: *const T) -> *const Link<T::Key> {
        item.wrapping_byte_add(T::OFFSET).cast()
    }

    fn tag_of(item: &T) -> &Atomic<u64> {
        // SAFETY: By `Linked` there is a link at that place within the item.
        unsafe { &(*Self::link_of(item)).tree }
    }

    fn top(&self) -> Option<Node<'_, T, N>> {
        // SAFETY: It is this tree's, which is borrowed.
        unsafe { Node::new(self.root.rb_node) }
    }

    /// Returns whether there is no item.
    pub fn is_empty(&self) -> bool {
        self.root.rb_node.is_null()
    }

    /// Returns whether `item` is in this tree.
    pub fn contains(&self, item: &T) -> bool {
        !self.is_empty() && Self::tag_of(item).load(Relaxed) == self.tag
    }

    /// Returns the key that `item` has in this tree.
    pub fn key_of(&self, item: &T) -> Option<T::Key> {
        self.contains(item).then(|| {
            // SAFETY: The item's link is in this tree, which is borrowed, and so has its key.
            unsafe { (*(*Self::link_of(item)).key.get()).assume_init() }
        })
    }

    /// Returns an item that has `key`.
    pub fn get(&self, key: &T::Key) -> Option<ArcBorrow<'_, T>> {
        let mut node = self.top()?;
        loop {
            if key == node.key() {
                return Some(node.entry().1);
            }
            node = node.child(key < node.key())?;
        }
    }

    /// Returns the first item, and its key.
    pub fn first(&self) -> Option<(T::Key, ArcBorrow<'_, T>)> {
        self.first_with(|_| true)
    }

    /// Returns the first item whose key is not below `from`, and that key.
    pub fn first_from(&self, from: &T::Key) -> Option<(T::Key, ArcBorrow<'_, T>)> {
        self.first_with(|key| key >= from)
    }

    /// Returns the first item whose key `is_far_enough`, as all later ones must be, and that key.
    pub fn first_with(
        &self,
        is_far_enough: impl Fn(&T::Key) -> bool,
    ) -> Option<(T::Key, ArcBorrow<'_, T>)> {
        self.first_node(is_far_enough).map(|it| it.entry())
    }

    fn first_node(&self, is_far_enough: impl Fn(&T::Key) -> bool) -> Option<Node<'_, T, N>> {
        let (mut next, mut found) = (self.top(), None);
        while let Some(node) = next {
            let fits = is_far_enough(node.key());
            next = node.child(fits);
            if fits {
                found = Some(node);
            }
        }
        found
    }

    /// Returns the items that have `key`, in the order in which they came.
    pub fn all_with(&self, key: T::Key) -> impl Iterator<Item = ArcBorrow<'_, T>> {
        let next = |node: &Node<'_, T, N>| {
            // SAFETY: The node is in this tree, which is borrowed, and so is the next.
            unsafe { Node::<T, N>::new(bindings::rb_next(node.0.as_ptr())) }
        };
        let nodes = core::iter::successors(self.first_node(|it| *it >= key), next);
        nodes
            .take_while(move |it| *it.key() == key)
            .map(|it| it.entry().1)
    }

    /// Adds `item`, and returns true, unless its link is in use.
    pub fn insert(&mut self, key: T::Key, item: &Arc<T>) -> bool {
        self.push(key, item.clone())
    }

    /// As [`Tree::insert`], with the caller's reference.
    pub fn push(&mut self, key: T::Key, item: Arc<T>) -> bool {
        self.link::<false>(key, item)
    }

    /// As [`Tree::insert`], but also returns false if an item has `key` already.
    pub fn insert_unique(&mut self, key: T::Key, item: &Arc<T>) -> bool {
        self.link::<true>(key, item.clone())
    }

    fn link<const UNIQUE: bool>(&mut self, key: T::Key, item: Arc<T>) -> bool {
        if self.tag == NO_TREE {
            self.tag = new_tag();
        }
        let tag = self.tag;
        let root = &raw mut self.root;
        // SAFETY: The root is valid.
        let (mut parent, mut branch) = (ptr::null_mut(), unsafe { &raw mut (*root).rb_node });
        // SAFETY: The branch is this tree's, which does not change before the loop has ended.
        while let Some(node) = unsafe { Node::<T, N>::new(*branch) } {
            let left = match UNIQUE.then(|| key.cmp(node.key())) {
                Some(Ordering::Equal) => return false,
                Some(order) => order.is_lt(),
                None => key < *node.key(),
            };
            (parent, branch) = (node.0.as_ptr(), node.branch(left));
        }
        if Self::tag_of(&item).cmpxchg(NO_TREE, tag, Acquire).is_err() {
            return false;
        }
        // INVARIANT: This is the tree's reference.
        let link = Self::link_of(item.into_raw());
        // SAFETY: The exchange has made the link ours.
        unsafe { (*link).key.get().write(MaybeUninit::new(key)) };
        // SAFETY: The link starts with its node, which the reference keeps in place. The branch is
        // vacant.
        unsafe { bindings::rb_link_node(link.cast_mut().cast(), parent, branch) };
        // SAFETY: The node has just been linked under this root.
        unsafe { bindings::rb_insert_color(link.cast_mut().cast(), root) };
        true
    }

    /// Takes `item` out, if it is in this tree.
    pub fn remove(&mut self, item: &Arc<T>) -> Option<Arc<T>> {
        self.contains(item).then(|| {
            // SAFETY: The item is in this tree.
            unsafe { self.unlink(Arc::as_ptr(item)) }
        })
    }

    /// Takes the first item out, if `is_due` accepts its key.
    pub fn pop_if(&mut self, is_due: impl FnOnce(T::Key) -> bool) -> Option<(T::Key, Arc<T>)> {
        self.pop_at(true, is_due)
    }

    /// Takes the last item out, if `is_wanted` accepts its key.
    pub fn pop_last_if(
        &mut self,
        is_wanted: impl FnOnce(T::Key) -> bool,
    ) -> Option<(T::Key, Arc<T>)> {
        self.pop_at(false, is_wanted)
    }

    #[inline]
    fn pop_at(
        &mut self,
        left: bool,
        accept: impl FnOnce(T::Key) -> bool,
    ) -> Option<(T::Key, Arc<T>)> {
        let mut node = self.top()?;
        while let Some(child) = node.child(left) {
            node = child;
        }
        let (key, item) = (*node.key(), node.item());
        accept(key).then(|| {
            // SAFETY: The item is in this tree.
            (key, unsafe { self.unlink(item) })
        })
    }

    /// # Safety
    ///
    /// `item` must be the pointer of an `Arc` that is in this tree.
    unsafe fn unlink(&mut self, item: *const T) -> Arc<T> {
        // SAFETY: The link is in this tree.
        unsafe { bindings::rb_erase(Self::link_of(item).cast_mut().cast(), &mut self.root) };
        // SAFETY: This takes over the tree's reference.
        let item = unsafe { Arc::from_raw(item) };
        Self::tag_of(&item).store(NO_TREE, Release);
        item
    }
}

impl<T: Linked<N>, const N: u64> Drop for Tree<T, N> {
    fn drop(&mut self) {
        while self.pop_if(|_| true).is_some() {}
    }
}
