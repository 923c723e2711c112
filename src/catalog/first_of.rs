//! A portable event of the user's own: the first of some events or sums that can be counted.

use super::Catalog;
use super::formula::Formula;
use crate::model::{Event, GuestFilter, Mode, PmuClass, State, Target};

/// Says whether an entry can be counted on one of its PMUs.
pub type EntryTrial<'a> = &'a dyn Fn(&Catalog, &Event, &Target) -> bool;

impl Catalog {
    /// As [`Self::choose_entries`] has chosen, or else by the names alone. Fails where
    /// [`Self::resolve`] would for any name, so a mistake shows on every host.
    pub fn resolve_first_of(&self, metric: &str, entries: &[String]) -> Result<Event, String> {
        match self.chosen.iter().find(|event| is_of(event, metric, entries)) {
            Some(event) => Ok(event.clone()),
            None => self.first_of(metric, entries, None, &|_, _, _| true),
        }
    }

    /// Each PMU takes the first entry that passes `trial`. But if one of the `earlier` events is of
    /// the same list, its entries stay, whatever has become of them.
    pub fn choose_entries<'a>(
        &mut self,
        (metric, entries): (&str, &[String]),
        mut earlier: impl Iterator<Item = &'a Event>,
        trial: EntryTrial,
    ) {
        if !self.chosen.iter().any(|event| is_of(event, metric, entries)) {
            let earlier = earlier.find(|event| is_of(event, metric, entries));
            self.chosen.extend(self.first_of(metric, entries, earlier, trial));
        }
    }

    fn first_of(
        &self,
        metric: &str,
        entries: &[String],
        earlier: Option<&Event>,
        trial: EntryTrial,
    ) -> Result<Event, String> {
        let sums = entries.iter().map(|text| self.resolve_sum(text));
        let sums = sums.collect::<Result<Vec<_>, _>>()?;
        require_one_unit(&sums)?;
        let kept = earlier.iter().flat_map(|event| &event.entries).filter_map(|(pmu, entry)| {
            Some((pmu.as_str(), sums.iter().find(|sum| sum.input == *entry)?))
        });
        let mut taken = Vec::from_iter(kept);
        take_entries(&sums, &mut taken, |sum, target| trial(self, sum, target));
        // Where none passes, the plan will say what stops the first that resolves.
        take_entries(&sums, &mut taken, |_, _| true);
        let lead = taken.first().map(|(_, sum)| *sum).or(sums.first());
        let lead = lead.ok_or("first_of lists no event")?;
        let mut targets = lead.targets.clone();
        for (pmu, sum) in &taken {
            let is_new = targets.iter().all(|target| target.pmu != *pmu);
            targets.extend(sum.target_on(pmu).filter(|_| is_new).cloned());
        }
        for target in &mut targets {
            let sum = taken.iter().find(|(pmu, _)| *pmu == target.pmu).map(|(_, sum)| sum);
            let own = sum.and_then(|sum| sum.target_on(&target.pmu)).cloned();
            *target = own.unwrap_or_else(|| with_all_reasons(&sums, target));
        }
        let name = entries.join(" or ");
        Ok(Event {
            description: format!("The first that can be counted of {name}"),
            input: name.clone(),
            name,
            metric: metric.to_owned(),
            is_code: false,
            targets,
            entries: taken.iter().map(|(pmu, sum)| (pmu.to_string(), sum.input.clone())).collect(),
            ..lead.clone()
        })
    }

    fn resolve_sum(&self, text: &str) -> Result<Event, String> {
        let formula = Formula::read_sum(text)?;
        let events = formula.names().into_iter().map(|name| self.resolve(name));
        let events = events.collect::<Result<Vec<_>, _>>()?;
        if let Some(event) = events.iter().find(|event| !event.class().is_of_perf()) {
            return Err(format!("{} has no counter, so it cannot stand in first_of", event.name));
        }
        let first = &events[0];
        if let Some(other) = events.iter().find(|event| event.class() != first.class()) {
            let [a, b] = [first, other].map(|event| format!("{} ({})", event.input, event.class()));
            return Err(format!("{a} and {b} are of different kinds, so they cannot be added"));
        }
        require_one_unit(&events)?;
        let is_alike =
            |event: &Event| (event.mode, event.guest_filter) == (first.mode, first.guest_filter);
        let (mode, guest_filter) = match events.iter().all(is_alike) {
            true => (first.mode, first.guest_filter),
            false => (Mode::All, GuestFilter::All),
        };
        let targets = formula.add_up(&events);
        let sysctl = events.iter().find_map(|event| event.sysctl.clone());
        Ok(Event { input: text.to_owned(), mode, guest_filter, targets, sysctl, ..first.clone() })
    }
}

fn is_of(event: &Event, metric: &str, entries: &[String]) -> bool {
    event.metric == metric && event.name == entries.join(" or ")
}

/// Adds an entry for each PMU that has none. The first that is taken says which PMUs count: its own,
/// or every type of core.
fn take_entries<'a>(
    sums: &'a [Event],
    taken: &mut Vec<(&'a str, &'a Event)>,
    passes: impl Fn(&Event, &Target) -> bool,
) {
    for sum in sums {
        for target in sum.targets.iter().filter(|target| target.encoding.is_ok()) {
            let may_join = taken.first().is_none_or(|(_, lead)| {
                lead.target_on(&target.pmu).is_some()
                    || [lead.class(), target.class] == [PmuClass::Core; 2]
            });
            let is_free = taken.iter().all(|(pmu, _)| *pmu != target.pmu);
            if may_join && is_free && passes(sum, target) {
                taken.push((&target.pmu, sum));
            }
        }
    }
}

/// For the PMU of `own`, on which no entry resolves.
fn with_all_reasons(sums: &[Event], own: &Target) -> Target {
    let on_pmu = sums.iter().filter_map(|sum| sum.target_on(&own.pmu));
    let elsewhere = sums.iter().filter(|sum| sum.target_on(&own.pmu).is_none());
    let all = on_pmu.chain(elsewhere.map(|sum| &sum.targets[0]));
    let states = Vec::from_iter(all.filter_map(|target| target.encoding.clone().err()));
    let reasons = Vec::from_iter(states.iter().map(State::reason)).join("; ");
    Target { encoding: Err(states[0].reworded(reasons)), ..own.clone() }
}

fn is_counted(event: &Event) -> bool {
    event.targets.iter().any(|target| target.encoding.is_ok())
}

/// One metric has one unit. That of an uncore event is known only where the event exists.
fn require_one_unit(events: &[Event]) -> Result<(), String> {
    let mut known = events.iter().filter(|e| e.class() != PmuClass::Uncore || is_counted(e));
    let Some(first) = known.next() else { return Ok(()) };
    known.find(|other| other.unit.name != first.unit.name).map_or(Ok(()), |other| {
        Err(format!("{} and {} count in different units", first.input, other.input))
    })
}

#[cfg(test)]
mod tests {
    use crate::catalog::Catalog;
    use crate::testing::{Fixture, catalog_of};

    fn codes(catalog: &Catalog, choices: &[&str]) -> Result<String, String> {
        let choices = Vec::from_iter(choices.iter().map(|choice| choice.to_string()));
        let targets = catalog.resolve_first_of("x", &choices)?.targets.into_iter();
        let codes = targets.map(|t| t.encoding.map_or_else(|state| state.reason(), |e| e.codes()));
        Ok(Vec::from_iter(codes).join(", "))
    }

    #[test]
    fn each_cpu_takes_the_first_that_it_has() {
        let choices = [
            "OCR.DEMAND_DATA_RD.REMOTE_DRAM",
            "ls_dmnd_fills_from_sys.dram_io_far + 2 * ls_dmnd_fills_from_sys.far_cache",
            "REMOTE_ACCESS*3",
        ];
        for (cpu, code) in [
            ("sapphirerapids", "0x12a"),
            ("zen4", "0x4043 + 2 * 0x1043"),
            ("graviton3", "3 * 0x31"),
        ] {
            assert_eq!(codes(&catalog_of(cpu), &choices).unwrap(), code, "{cpu}");
        }
        let reason = codes(&catalog_of("zen2"), &choices).unwrap();
        assert_eq!(reason.matches("zen2 has no event").count(), 3, "{reason}");
    }

    #[test]
    fn each_type_of_core_chooses_for_itself() {
        let choices = ["TOPDOWN_FE_BOUND.ALL", "IDQ_BUBBLES.CORE"];
        assert_eq!(codes(&catalog_of("alderlake"), &choices).unwrap(), "0x19c, 0x71");
        let of_one_type = ["cpu_atom/event=0x71/", "cpu_core/event=0x9c/"];
        assert_eq!(codes(&Fixture::alder_lake().catalog(), &of_one_type).unwrap(), "0x71, 0x9c");
    }

    #[test]
    fn a_sum_takes_portable_events_and_keeps_their_leader_and_departure() {
        let sum = |cpu, text: &str| {
            let event = catalog_of(cpu).resolve_first_of("x", &[text.to_owned()]).unwrap();
            event.targets[0].encoding.clone().unwrap()
        };
        let lost =
            sum("sapphirerapids", "topdown-frontend-bound-slots + topdown-bad-speculation-slots");
        assert_eq!((&*lost.codes(), lost.leader.unwrap().config[0]), ("0x8200 + 0x8100", 0x400));
        assert!(
            sum("zen4", "cycles - 2 * llc-misses").departure.unwrap().contains("no instruction")
        );
    }

    #[test]
    fn what_cannot_be_one_metric_is_refused() {
        let catalog = Fixture::sapphire_rapids().catalog();
        for (choices, cause) in [
            (&["cycles", "cylces"][..], "did you mean cycles"),
            (&["cycles", "cpu-clock"], "different units"),
            (&["page-faults + task-clock"], "different units"),
            (&["cycles + page-faults"], "different kinds"),
            (&["cycles / instructions"], "not a sum"),
            (&["0.5 * cycles"], "not a sum"),
            (&["run-queue-wait"], "has no counter"),
        ] {
            let error = codes(&catalog, choices).unwrap_err();
            assert!(error.contains(cause), "{choices:?}: {error}");
        }
    }
}
