//! How one group fares over all CPUs and cgroups.

use super::scale::Activity;
use crate::model::{State, Status};

#[derive(Clone, Debug, Default)]
pub struct GroupSurvey {
    ran: bool,
    /// On some CPU.
    pub starved: bool,
    /// For each event that must rise: whether it stood still somewhere, and rose somewhere.
    pulses: Vec<(usize, Pulse)>,
    /// Starved at the last reading. Cgroups that are merely idle since do not end that.
    was_starved: bool,
    /// Why the group is not open everywhere.
    pub failure: Option<State>,
    /// It is open nowhere.
    pub is_closed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pulse {
    stood_still: bool,
    rose: bool,
    /// It stood still everywhere at the last reading that showed it.
    was_dead: bool,
}

impl Pulse {
    fn is_dead(self) -> bool {
        !self.rose && (self.stood_still || self.was_dead)
    }
}

impl GroupSurvey {
    pub fn start_reading(&mut self) {
        let mut pulses = std::mem::take(&mut self.pulses);
        pulses.iter_mut().for_each(|(_, pulse)| {
            *pulse = Pulse { was_dead: pulse.is_dead(), ..Default::default() }
        });
        *self =
            GroupSurvey { was_starved: self.is_starved_everywhere(), pulses, ..Default::default() };
    }

    pub fn note_pulse(&mut self, event: usize, rose: bool) {
        let index = self.pulses.iter().position(|known| known.0 == event).unwrap_or_else(|| {
            self.pulses.push((event, Pulse::default()));
            self.pulses.len() - 1
        });
        self.pulses[index].1.rose |= rose;
        self.pulses[index].1.stood_still |= !rose;
    }

    fn pulse(&self, event: usize) -> Pulse {
        self.pulses.iter().find(|known| known.0 == event).map(|known| known.1).unwrap_or_default()
    }

    pub fn note(&mut self, activity: Activity) {
        self.ran |= activity == Activity::Ran;
        self.starved |= activity == Activity::Starved;
    }

    /// Keeps the first cause.
    pub fn note_failure(&mut self, cause: State) {
        self.failure.get_or_insert(cause);
    }

    pub fn note_closed(&mut self) {
        self.is_closed = true;
        self.note_failure(State::new(Status::Failed, "its CPUs are offline"));
    }

    fn is_starved_everywhere(&self) -> bool {
        !self.ran && (self.starved || self.was_starved)
    }

    pub fn counts(&self, event: usize) -> bool {
        !self.is_closed && !self.pulse(event).is_dead() && !self.is_starved_everywhere()
    }

    pub fn problem(&self, event: usize) -> Option<State> {
        if self.pulse(event).stood_still || self.pulse(event).is_dead() {
            let reason = "the counter opens but stays at 0 on a CPU that runs, as on a virtual PMU that \
                          counts nothing; run `pmu-exporter doctor`";
            return Some(State::new(Status::Failed, reason));
        }
        let is_starved = self.starved || self.is_starved_everywhere();
        self.failure.clone().or_else(|| is_starved.then(starvation))
    }
}

pub fn starvation() -> State {
    let reason = "the kernel gives its group no counters, since the NMI watchdog or another \
                  program holds them; free some, or split the group";
    State::new(Status::Starved, reason)
}
