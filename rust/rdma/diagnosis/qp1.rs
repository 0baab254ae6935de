// SPDX-License-Identifier: GPL-2.0

//! Finding out whether the QP that carries a port's CM messages is in error. Context: may sleep.
//!
//! Asking a QP can take memory and a command to the firmware, and thousands of ids may fail at
//! once. So a work item asks, its answers serve for a moment, and nobody waits long for one.

use crate::{
    device::{
        DeviceKey,
        Port, //
    },
    os::{
        global::GlobalSpinLock,
        wait,
        workqueue, //
    },
    verbs::PinnedQp, //
};
use kernel::{
    impl_has_work,
    new_condvar,
    new_mutex,
    new_work,
    prelude::*,
    static_lock_class,
    sync::{
        Arc,
        CondVar,
        Mutex, //
    },
    time::{
        Delta,
        Instant,
        Monotonic, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};

const FRESH: Delta = Delta::from_millis(100);

/// Counts from the question, so firmware that hangs holds up nobody after that.
const PATIENCE: Delta = Delta::from_secs(1);

#[derive(Clone, Copy)]
struct Answer {
    port: (DeviceKey, u32),
    time: Instant<Monotonic>,
    has_failed: bool,
}

#[derive(Default)]
struct Books {
    /// Only one is under way at a time.
    question: Option<(Port, Instant<Monotonic>)>,
    /// The latest is first.
    answers: [Option<Answer>; 8],
}

#[pin_data]
struct Asker {
    #[pin]
    work: Work<Self>,
    #[pin]
    books: Mutex<Books>,
    #[pin]
    answered: CondVar,
}

impl_has_work! {
    impl HasWork<Self> for Asker { self.work }
}

static ASKER: GlobalSpinLock<Arc<Asker>> =
    GlobalSpinLock::new(c"rust_rdma::asker", || static_lock_class!());

fn key(port: &Port) -> (DeviceKey, u32) {
    (port.device().key(), port.number())
}

impl WorkItem for Asker {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some((port, _)) = this.books.lock().question.clone() else {
            return;
        };
        // Each port has a QP1, so the core tracks them under their ports too.
        let qp = PinnedQp::find(port.device(), 1 | (port.number() << 24));
        let has_failed = qp.is_some_and(|it| it.has_failed());
        let mut books = this.books.lock();
        books.answers.rotate_right(1);
        books.answers[0] = Some(Answer {
            port: key(&port),
            time: Instant::now(),
            has_failed,
        });
        books.question = None;
        this.answered.notify_all();
    }
}

/// Returns false also if it does not say in time.
#[inline(never)]
pub fn has_failed(port: &Port) -> bool {
    let Some(asker) = ASKER.lock().clone().filter(|_| port.cap_ib_cm()) else {
        return false;
    };
    let (start, mut books) = (Instant::<Monotonic>::now(), asker.books.lock());
    loop {
        let mut answers = books.answers.iter().flatten();
        if let Some(it) = answers.find(|it| it.port == key(port) && start - it.time < FRESH) {
            return it.has_failed;
        }
        let (_, asked) = *books.question.get_or_insert_with(|| {
            let _is_idle = kernel::workqueue::system_dfl().enqueue(asker.clone());
            (port.clone(), Instant::now())
        });
        let waited = asked.elapsed().max(start.elapsed());
        if waited >= PATIENCE {
            return false;
        }
        let left = Delta::from_millis(PATIENCE.as_millis() - waited.as_millis() + 1);
        let is_open = |books: &Books| {
            books
                .question
                .as_ref()
                .is_some_and(|it| (it.1 - asked).is_zero())
        };
        books = wait::at_most(left, &asker.answered, books, is_open);
    }
}

/// While this exists, QPs are asked.
pub(super) struct Asking(Arc<Asker>);

impl Asking {
    pub(super) fn new() -> Result<Self> {
        let asker = pin_init!(Asker {
            work <- new_work!("rust_rdma::qp1"),
            books <- new_mutex!(Books::default()),
            answered <- new_condvar!(),
        });
        let asker = Arc::pin_init(asker, GFP_KERNEL)?;
        *ASKER.lock() = Some(asker.clone());
        Ok(Self(asker))
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        ASKER.lock().take();
        workqueue::flush(&self.0);
    }
}
