// SPDX-License-Identifier: GPL-2.0

//! Visiting every state of a [`System`], and judging what was found.

use stateright::{
    Checker,
    HasDiscoveries,
    Model,
    Property, //
};
use std::{
    collections::HashSet,
    fmt::Debug,
    hash::{
        Hash,
        Hasher, //
    },
    sync::Mutex, //
};

/// What must hold in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Promise {
    /// Establishment is reported at most once.
    EstablishedOnce,
    /// It is reported if it happened, and before anything that follows from it.
    EstablishedFirst,
    /// Whatever the peer or a timer changes is reported.
    Reported,
    /// An event finds room, and only a step that opens an exchange is refused for lack of it.
    Room,
    /// An id's handler runs in one task at a time.
    OneHandler,
    /// A destroyed id calls no handler, and sends only what ends its connection.
    NothingAfterDestroy,
    /// The ends agree on each other's ids and QP numbers.
    SameQps,
    /// A host has at most one established connection to each QP of its peer.
    OneConnection,
    /// Each end sends the first PSN that the other expects.
    SamePsns,
    /// Each end serves as many reads as the other issues.
    SameDepths,
    /// The ends agree on the MTU and on both paths.
    SamePaths,
    /// A probe ends no connection whose other end lives.
    NoFalseAlarm,
    /// A provider is told only what fits its state, and its proper events are taken.
    ProviderInStep,
    /// From every state, [`System::winds_down`] leads to one with all released.
    Released,
}

/// What a step shows that its resulting state does not.
pub(crate) struct Log<Sight> {
    pub(crate) sights: Vec<Sight>,
    pub(crate) broken: Option<Promise>,
}

impl<Sight> Log<Sight> {
    pub(crate) fn new() -> Self {
        Self {
            sights: Vec::new(),
            broken: None,
        }
    }

    pub(crate) fn require(&mut self, promise: Promise, kept: bool) {
        if !kept {
            self.broken.get_or_insert(promise);
        }
    }
}

/// Something that must happen in at least one run, or the promises would be kept too easily.
pub(crate) type Goal<S> = (
    &'static str,
    fn(&Explorer<S>, &Node<<S as System>::State>) -> bool,
);

/// The real code and its surroundings, within bounds.
pub(crate) trait System: Clone + Send + Sync + 'static {
    type State: Clone + Debug + Hash + PartialEq + Send + Sync;
    type Action: Clone + Debug + PartialEq + Send + Sync;
    /// A move of a machine, for the diagrams and to tell what has been covered.
    type Sight: Eq + Hash + Send;

    fn name(&self) -> &'static str;
    fn describe(&self) -> String;
    fn goals(&self) -> &[Goal<Self>];
    fn start(&self) -> Self::State;
    fn actions(&self, state: &Self::State, actions: &mut Vec<Self::Action>);

    /// Returns `None` if the action turns out not to apply.
    fn step(
        &self,
        state: &Self::State,
        action: &Self::Action,
        log: &mut Log<Self::Sight>,
    ) -> Option<Self::State>;

    /// Returns whether an action can be counted on to happen, however unkind the peer is.
    fn winds_down(&self, state: &Self::State, action: &Self::Action) -> bool;
    fn is_released(&self, state: &Self::State) -> bool;

    /// Returns a line about the state, for a trace.
    fn summary(state: &Self::State) -> String;
}

/// A state, which like the checker we know by a 64-bit hash.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node<State> {
    pub(crate) state: State,
    broken: Option<Promise>,
    key: u64,
}

impl<State: Hash> Node<State> {
    fn new(state: State, broken: Option<Promise>) -> Self {
        let key = ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one((&state, broken));
        Self { state, broken, key }
    }
}

impl<State> Hash for Node<State> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key.hash(hasher);
    }
}

/// What is noted on the way.
struct Record<Sight> {
    sights: HashSet<Sight, ahash::RandomState>,
    /// The steps that wind down, as the keys of where they lead and where they start.
    ways_down: Vec<(u64, u64)>,
    released: Vec<u64>,
    unreleased: Vec<u64>,
}

impl<Sight> Record<Sight> {
    /// Returns the states from which no way leads down to a released one.
    ///
    /// The checker's own `eventually` misses runs that join or loop, so this searches backwards.
    fn stuck(&mut self) -> HashSet<u64> {
        self.ways_down.sort_unstable();
        let mut stuck: HashSet<u64, ahash::RandomState> = self.unreleased.drain(..).collect();
        while let Some(key) = self.released.pop() {
            let first = self.ways_down.partition_point(|way| way.0 < key);
            let ways = self.ways_down[first..].iter();
            let sources = ways.take_while(|way| way.0 == key).map(|way| way.1);
            self.released
                .extend(sources.filter(|source| stuck.remove(source)));
        }
        stuck.into_iter().collect()
    }
}

/// A system as the checker sees it.
pub(crate) struct Explorer<S: System> {
    system: S,
    /// Known from an earlier search, so that this one finds a run to one of them.
    stuck: HashSet<u64>,
    record: Mutex<Record<S::Sight>>,
}

const PROMISES: &str = "the promises are kept";

impl<S: System> Model for Explorer<S> {
    type State = Node<S::State>;
    type Action = S::Action;

    fn init_states(&self) -> Vec<Self::State> {
        vec![Node::new(self.system.start(), None)]
    }

    fn actions(&self, node: &Self::State, actions: &mut Vec<S::Action>) {
        let mut record = self.record.lock().unwrap();
        match self.system.is_released(&node.state) {
            true => record.released.push(node.key),
            false => record.unreleased.push(node.key),
        }
        if node.broken.is_none() {
            self.system.actions(&node.state, actions);
        }
    }

    fn next_state(&self, node: &Self::State, action: S::Action) -> Option<Self::State> {
        let mut log = Log::new();
        let state = self.system.step(&node.state, &action, &mut log)?;
        let next = Node::new(state, log.broken);
        let mut record = self.record.lock().unwrap();
        record.sights.extend(log.sights);
        if self.system.winds_down(&node.state, &action) {
            record.ways_down.push((next.key, node.key));
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let goals = self.system.goals().iter();
        goals
            .map(|&(name, reached)| Property::sometimes(name, reached))
            .chain([Property::<Self>::always(PROMISES, |it, node| {
                node.broken.is_none() && !it.stuck.contains(&node.key)
            })])
            .collect()
    }
}

/// Searches breadth first and in one thread, so that a failure has a short trace, always the same.
fn search<S: System>(system: &S, stuck: HashSet<u64>) -> Result<impl Checker<Explorer<S>>, String> {
    let explorer = Explorer {
        system: system.clone(),
        stuck,
        record: Mutex::new(Record {
            sights: HashSet::default(),
            ways_down: Vec::new(),
            released: Vec::new(),
            unreleased: Vec::new(),
        }),
    };
    let builder = explorer.checker().finish_when(HasDiscoveries::AnyFailures);
    let checker = builder.spawn_bfs().join();
    let Some(run) = checker.discovery(PROMISES) else {
        return Ok(checker);
    };
    let promise = run.last_state().broken.unwrap_or(Promise::Released);
    let mut trace = format!("{} breaks {promise:?}:", system.name());
    for (node, action) in run.into_vec() {
        trace += &format!("\n        {}", S::summary(&node.state));
        trace.extend(action.map(|action| format!("\n    {action:?}")));
    }
    Err(trace)
}

/// What a search found that kept every promise.
pub(crate) struct Findings<Sight> {
    pub(crate) states: usize,
    pub(crate) steps: usize,
    pub(crate) depth: usize,
    pub(crate) sights: Vec<Sight>,
}

/// Explores all of `system`. An error says what is wrong, with a run that shows it.
pub(crate) fn explore<S: System>(system: &S) -> Result<Findings<S::Sight>, String> {
    let checker = search(system, HashSet::new())?;
    let (stuck, sights) = {
        let mut record = checker.model().record.lock().unwrap();
        (record.stuck(), record.sights.drain().collect())
    };
    if !stuck.is_empty() {
        search(system, stuck)?;
        unreachable!("the second search visits the same states");
    }
    let reached = checker.discoveries();
    match (system.goals().iter()).find(|goal| !reached.contains_key(goal.0)) {
        Some((goal, _)) => Err(format!("{}: in no run {goal}", system.name())),
        None => Ok(Findings {
            states: checker.unique_state_count(),
            steps: checker.state_count() - 1,
            depth: checker.max_depth() - 1,
            sights,
        }),
    }
}
