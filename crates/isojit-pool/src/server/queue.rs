//! The order in which hosts get isolates: by priority, then in turn, and none starves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// The oldest request goes first once so many others have gone before it.
const MOST_OVERTAKES: u32 = 8;

/// A request's place. Later requests have higher ones.
pub type Turn = u64;

pub struct Queue<T> {
    by_turn: BTreeMap<Turn, (i32, T)>,
    by_priority: BTreeSet<(Reverse<i32>, Turn)>,
    last_turn: Turn,
    /// Of the oldest request.
    overtakes: u32,
}

impl<T> Queue<T> {
    pub fn new() -> Self {
        Self { by_turn: BTreeMap::new(), by_priority: BTreeSet::new(), last_turn: 0, overtakes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.by_turn.is_empty()
    }

    pub fn push(&mut self, priority: i32, request: T) -> Turn {
        self.last_turn += 1;
        self.by_turn.insert(self.last_turn, (priority, request));
        self.by_priority.insert((Reverse(priority), self.last_turn));
        self.last_turn
    }

    pub fn set_priority(&mut self, turn: Turn, priority: i32) {
        if let Some((old, _)) = self.by_turn.get_mut(&turn) {
            self.by_priority.remove(&(Reverse(std::mem::replace(old, priority)), turn));
            self.by_priority.insert((Reverse(priority), turn));
        }
    }

    fn oldest(&self) -> Option<Turn> {
        self.by_turn.keys().next().copied()
    }

    /// The next to be served comes first.
    pub fn in_order(&self) -> impl Iterator<Item = (Turn, &T)> {
        let starving = self.oldest().filter(|_| self.overtakes >= MOST_OVERTAKES);
        let others = self.by_priority.iter().map(|it| it.1).filter(move |&it| Some(it) != starving);
        starving.into_iter().chain(others).map(|turn| (turn, &self.by_turn[&turn].1))
    }

    pub fn get(&self, turn: Turn) -> Option<&T> {
        self.by_turn.get(&turn).map(|(_, request)| request)
    }

    pub fn remove(&mut self, turn: Turn) -> Option<T> {
        if self.oldest() == Some(turn) {
            self.overtakes = 0;
        }
        let (priority, request) = self.by_turn.remove(&turn)?;
        self.by_priority.remove(&(Reverse(priority), turn));
        Some(request)
    }

    /// The request that is removed next is being served.
    pub fn count_service(&mut self) {
        self.overtakes = self.overtakes.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(queue: &mut Queue<char>) -> char {
        let turn = queue.in_order().next().unwrap().0;
        queue.count_service();
        queue.remove(turn).unwrap()
    }

    #[test]
    fn priority_comes_first_and_then_the_turn() {
        let mut queue = Queue::new();
        let turns = [(0, 'a'), (1, 'b'), (0, 'c'), (1, 'd'), (0, 'e')]
            .map(|(it, name)| queue.push(it, name));
        queue.set_priority(turns[4], 1);
        queue.remove(turns[1]);
        assert_eq!([(); 4].map(|()| next(&mut queue)), ['d', 'e', 'a', 'c']);
        assert!(queue.is_empty());
    }

    #[test]
    fn a_stream_of_urgent_requests_starves_nobody() {
        let mut queue = Queue::new();
        "xy".chars().for_each(|name| _ = queue.push(i32::MIN, name));
        let serve = |_| {
            queue.push(1, '.');
            next(&mut queue)
        };
        assert_eq!((0..19).map(serve).collect::<String>(), "........x........y.");
    }
}
