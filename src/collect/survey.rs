//! How one group fares over all CPUs and cgroups.

use super::scale::Activity;
use crate::model::{State, Status};

#[derive(Clone, Debug, Default)]
pub struct GroupSurvey {
    ran: bool,
    starved: bool,
    /// Starved at the last reading. Cgroups that are merely idle since do not end that.
    was_starved: bool,
    /// Why the group is not open everywhere.
    pub failure: Option<State>,
    /// It is open nowhere.
    pub is_closed: bool,
}

impl GroupSurvey {
    pub fn start_reading(&mut self) {
        *self = GroupSurvey { was_starved: self.is_starved_everywhere(), ..Default::default() };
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

    pub fn counts(&self) -> bool {
        !self.is_closed && !self.is_starved_everywhere()
    }

    pub fn problem(&self) -> Option<State> {
        let reason = "the kernel gives its group no counters, since the NMI watchdog or another \
                      program holds them; free some, or split the group";
        let is_starved = self.starved || self.is_starved_everywhere();
        self.failure.clone().or_else(|| is_starved.then(|| State::new(Status::Starved, reason)))
    }
}
