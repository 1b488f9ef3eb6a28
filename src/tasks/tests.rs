use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::sleep;

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(5);
const TIMED_OUT: State = State::Ended(End::TimedOut);

fn supervisor(slots: usize) -> Supervisor {
    Supervisor::new(NonZeroUsize::new(slots))
}

fn submit(supervisor: &Supervisor, count: usize, timeout: Option<Duration>) -> Vec<Ticket> {
    (0..count)
        .map(|_| supervisor.submit(timeout).unwrap())
        .collect()
}

fn states(tickets: &[Ticket]) -> Vec<State> {
    tickets.iter().map(Ticket::state).collect()
}

#[tokio::test(start_paused = true)]
async fn the_clock_starts_at_admission() {
    let tickets = submit(&supervisor(1).on_current_runtime(), 2, Some(10 * SECOND));
    sleep(10 * SECOND - TICK).await;
    assert_eq!(states(&tickets), [State::Running, State::Queued]);
    sleep(10 * SECOND).await;
    assert_eq!(states(&tickets), [TIMED_OUT, State::Running]);
    sleep(60 * SECOND).await;
    assert_eq!(tickets[1].state(), TIMED_OUT);
    assert_eq!(tickets[1].queued_for().as_secs(), 10);
    assert_eq!(tickets[1].running_for().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn an_end_is_final_and_leaves_no_timer() {
    let tickets = submit(&supervisor(0).on_current_runtime(), 1, Some(SECOND));
    assert!(tickets[0].end(End::Paused));
    assert!(!tickets[0].end(End::Failed));
    sleep(TICK).await;
    let runtime = tokio::runtime::Handle::current();
    assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    sleep(2 * SECOND).await;
    assert_eq!(tickets[0].state(), State::Ended(End::Paused));
}

#[tokio::test(start_paused = true)]
async fn the_longest_timeout_does_not_overflow() {
    let tickets = submit(&supervisor(0).on_current_runtime(), 1, Some(Duration::MAX));
    sleep(3600 * SECOND).await;
    assert_eq!(tickets[0].state(), State::Running);
}

#[test]
fn dropping_a_ticket_frees_its_slot() {
    let mut tickets = submit(&supervisor(1), 3, None);
    tickets.remove(1);
    tickets.remove(0);
    assert_eq!(states(&tickets), [State::Running]);
}

#[test]
fn the_oldest_live_tasks_hold_the_slots() {
    let mut random = fastrand::Rng::with_seed(7);
    let (supervisor, mut live) = (supervisor(3), Vec::new());
    for _ in 0..5000 {
        if live.is_empty() || random.bool() {
            live.push(supervisor.submit(None).unwrap());
        } else {
            assert!(live.remove(random.usize(..live.len())).end(End::Completed));
        }
        for (place, ticket) in live.iter().enumerate() {
            assert_eq!(ticket.state() == State::Running, place < 3);
        }
    }
}

#[test]
fn racing_ends_have_one_winner() {
    let tickets = submit(&supervisor(4), 2000, None);
    let wins = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for end in End::ALL {
            let (tickets, wins) = (&tickets, &wins);
            scope.spawn(move || {
                for ticket in tickets.iter().filter(|ticket| ticket.end(end)) {
                    assert_eq!(ticket.state(), State::Ended(end));
                    wins.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
    });
    assert_eq!(wins.into_inner(), tickets.len());
}

#[test]
fn a_blocked_thread_wakes_at_the_deadline() {
    let tickets = submit(&supervisor(1), 2, Some(TICK));
    assert!(tickets[1].wait(Until::Ended, None));
    assert_eq!(states(&tickets), [TIMED_OUT; 2]);
    assert!(!submit(&supervisor(1), 1, None)[0].wait(Until::Ended, Some(TICK)));
}

#[test]
fn a_freed_slot_wakes_one_waiter() {
    let mailbox = Mailbox::new().unwrap();
    let tickets = submit(&supervisor(1), 1000, None);
    let watch = |ticket| mailbox.watch(ticket, Until::Dequeued);
    let tokens: Vec<_> = tickets.iter().map(watch).collect();
    for (ticket, token) in tickets.iter().zip(tokens) {
        assert_eq!(mailbox.take(), [token]);
        ticket.end(End::Completed);
    }
}

#[test]
fn a_forgotten_wait_is_not_posted() {
    let mailbox = Mailbox::new().unwrap();
    let tickets = submit(&supervisor(0), 1, None);
    mailbox.forget(mailbox.watch(&tickets[0], Until::Ended));
    let kept = mailbox.watch(&tickets[0], Until::Ended);
    drop(tickets);
    assert_eq!(mailbox.wait(), [kept]);
    mailbox.close();
    assert!(mailbox.wait().is_empty());
}

#[test]
fn a_waiting_parent_lends_its_slot_and_gets_it_back_first() {
    let tickets = submit(&supervisor(1), 2, None);
    let children = [(); 2].map(|()| tickets[0].submit(None).unwrap());
    assert_eq!(states(&tickets), [State::Waiting, State::Queued]);
    assert_eq!(states(&children), [State::Running, State::Queued]);
    drop(children);
    assert_eq!(states(&tickets), [State::Running, State::Queued]);
}

#[test]
fn a_parent_needs_a_slot_for_work_of_its_own() {
    let parent = supervisor(1).submit(None).unwrap();
    let children = [(); 2].map(|()| parent.submit(None).unwrap());
    parent.begin_work();
    assert_eq!(parent.state(), State::Queued);
    children[0].end(End::Completed);
    assert_eq!(parent.state(), State::Running);
    assert_eq!(children[1].state(), State::Queued);
    parent.end_work();
    assert_eq!(children[1].state(), State::Running);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_passes_while_a_parent_waits_and_ends_its_descendants() {
    let mut line = submit(&supervisor(1).on_current_runtime(), 1, Some(SECOND));
    for depth in 0..100_000 {
        line.push(line[depth].submit(None).unwrap());
    }
    sleep(2 * SECOND).await;
    line.push(line[0].submit(None).unwrap());
    assert_eq!(line[0].state(), TIMED_OUT);
    let cancelled = |ticket: &Ticket| ticket.state() == State::Ended(End::Cancelled);
    assert!(line[1..].iter().all(cancelled));
}

#[test]
fn any_tree_keeps_to_its_slots_and_leaves_none_idle() {
    let mut random = fastrand::Rng::with_seed(11);
    let (supervisor, mut live) = (supervisor(3), Vec::<Ticket>::new());
    for _ in 0..20_000 {
        let chosen = live.get(random.usize(..=live.len()));
        match (chosen, random.u8(..12)) {
            (None, _) => live.push(supervisor.submit(None).unwrap()),
            (Some(parent), 0..6) => live.push(parent.submit(None).unwrap()),
            (Some(ticket), 6) => ticket.begin_work(),
            (Some(ticket), 7 | 8) => ticket.end_work(),
            (Some(ticket), 9) => ticket.cancel_children(),
            (Some(ticket), _) => assert!(ticket.end(End::Completed)),
        }
        live.retain(|ticket| !ticket.state().reached(Until::Ended));
        let count = |state| live.iter().filter(|one| one.state() == state).count();
        let running = count(State::Running);
        assert_eq!(running, (running + count(State::Queued)).min(3));
        assert_eq!(running == 0, live.is_empty());
    }
}

#[test]
fn the_tasks_below_one_that_pauses_pause_too() {
    let parent = supervisor(1).submit(None).unwrap();
    let child = parent.submit(None).unwrap();
    parent.end(End::Paused);
    let late = parent.submit(None).unwrap();
    assert_eq!(states(&[child, late]), [State::Ended(End::Paused); 2]);
}
