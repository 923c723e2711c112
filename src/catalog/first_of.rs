//! A portable event of the user's own: the first of some events or sums that the CPU has.

use super::Catalog;
use super::formula::Formula;
use crate::model::{Event, GuestFilter, Mode, PmuClass, State, Target};

impl Catalog {
    /// Each type of core chooses for itself. Fails where [`Self::resolve`] would for any name, so a
    /// mistake shows on every host.
    pub fn resolve_first_of(&self, metric: &str, choices: &[String]) -> Result<Event, String> {
        let sums = choices.iter().map(|text| self.resolve_sum(text));
        let sums = sums.collect::<Result<Vec<_>, _>>()?;
        require_one_unit(&sums)?;
        let chosen = sums.iter().find(|sum| is_counted(sum)).or(sums.first());
        let chosen = chosen.ok_or("first_of lists no event")?;
        let choose = |own: &Target| {
            let on_pmu = sums.iter().filter_map(|sum| target_on(sum, &own.pmu));
            on_pmu.clone().find(|target| target.encoding.is_ok()).cloned().unwrap_or_else(|| {
                let elsewhere = sums.iter().filter(|sum| target_on(sum, &own.pmu).is_none());
                let all = on_pmu.chain(elsewhere.map(|sum| &sum.targets[0]));
                let states = Vec::from_iter(all.filter_map(|target| target.encoding.clone().err()));
                let reasons = Vec::from_iter(states.iter().map(State::reason)).join("; ");
                let state = State { status: states[0].status, ..State::unsupported(reasons) };
                Target { encoding: Err(state), ..own.clone() }
            })
        };
        let name = choices.join(" or ");
        Ok(Event {
            description: format!("The first that the CPU has of {name}"),
            input: name.clone(),
            name,
            metric: metric.to_owned(),
            is_code: false,
            targets: chosen.targets.iter().map(choose).collect(),
            ..chosen.clone()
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
        let add_up = |own: &Target| {
            let operands = events.iter().map(|event| match target_on(event, &own.pmu) {
                Some(target) => target.encoding.clone(),
                None => event.targets[0].encoding.clone().and_then(|_| {
                    let (pmu, name) = (&own.pmu, &event.input);
                    Err(State::unsupported(format!("the PMU {pmu} does not count {name}")))
                }),
            });
            let encoding = (operands.collect::<Result<Vec<_>, _>>())
                .and_then(|operands| formula.encode(&operands).map_err(State::unsupported));
            Target { encoding, ..own.clone() }
        };
        let is_alike =
            |event: &Event| (event.mode, event.guest_filter) == (first.mode, first.guest_filter);
        let (mode, guest_filter) = match events.iter().all(is_alike) {
            true => (first.mode, first.guest_filter),
            false => (Mode::All, GuestFilter::All),
        };
        let targets = first.targets.iter().map(add_up).collect();
        Ok(Event { input: text.to_owned(), mode, guest_filter, targets, ..first.clone() })
    }
}

fn target_on<'a>(event: &'a Event, pmu: &str) -> Option<&'a Target> {
    event.targets.iter().find(|target| target.pmu == pmu)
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
