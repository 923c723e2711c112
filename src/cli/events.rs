//! `pmu-exporter events`.

use super::args::EventsArgs;
use super::availability::Availability;
use super::{Error, Flags, check, output};
use crate::catalog::{Catalog, Entry, Topics, metric_advice};
use crate::host::perf::Linux;
use crate::model::Component;
use crate::model::text::fold;
use globset::GlobMatcher;
use serde::Serialize;
use std::process::ExitCode;

/// A table is laid out whole, so an endless list is printed as several.
const ROWS_PER_TABLE: usize = 4096;

#[derive(Serialize)]
struct EventRow {
    #[serde(flatten)]
    entry: Entry,
    available: bool,
}

type Entries<'a> = Box<dyn Iterator<Item = Entry> + 'a>;

pub fn run(args: &EventsArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let cpu = args.query.cpu.as_ref();
    // The list helps to mend a broken config, so it does without one.
    let config = flags.config().ok().map(|(_, config)| config);
    let listed = config.as_ref().and_then(|config| config.cpus.as_ref());
    let mut host =
        if cpu.is_some() { flags.host() } else { flags.probed_host(&Linux::new(), listed) }?;
    let mut catalog = flags.catalog_with_warning(cpu, &host)?;
    if let Some(id) = cpu {
        check::assume_cpus(id, listed, &mut host, &mut catalog);
    }
    let mut availability = Availability::new(&catalog, &host, config);
    availability.tracepoints.take_if(|_| args.available);
    let (entries, failure) = match select(args, &catalog, &availability) {
        Ok(entries) => (entries, None),
        Err(cause) => (Box::new(std::iter::empty()) as Entries, Some(cause)),
    };
    let rows = entries.map(|entry| EventRow { available: availability.of(&entry), entry });
    let rows = rows.filter(|row| row.available || !args.available);
    let mut rows = rows.take(args.limit.unwrap_or(usize::MAX)).peekable();
    if args.query.json {
        output::json_array(rows)?;
    } else {
        let mut header = Some(["NAME", "CODE", "AVAILABLE", "DESCRIPTION"]);
        while rows.peek().is_some() {
            output::table(header.take(), rows.by_ref().take(ROWS_PER_TABLE).map(cells))?;
        }
    }
    failure.map_or(Ok(ExitCode::SUCCESS), |cause| Err(Error::Failed(cause)))
}

/// Whether a name, an alias, the description or a topic of an entry matches.
pub fn matcher(glob: GlobMatcher) -> impl Fn(&Entry) -> bool {
    let matches = move |text: &str| glob.is_match(fold(text));
    let topics = Topics::matching(&matches);
    move |entry| {
        let mut texts = [&entry.name, &entry.description].into_iter().chain(&entry.aliases);
        texts.any(|text| matches(text)) || topics.has(entry)
    }
}

fn select<'a>(
    args: &'a EventsArgs,
    catalog: &'a Catalog,
    availability: &Availability,
) -> Result<Entries<'a>, String> {
    if let Some(event) = &args.combinations {
        let combinations = catalog.combination_entries(event, args.after.as_deref())?;
        // Where no mask opens, a search for a combination that does would never end.
        let has_no_available_mask =
            args.available && !catalog.unit_mask_entries(event)?.iter().any(|e| availability.of(e));
        return Ok(Box::new(combinations.take_while(move |_| !has_no_available_mask)));
    }
    let mut entries = match (&args.umasks, args.component) {
        (Some(event), _) => catalog.unit_mask_entries(event)?,
        (_, Some(Component::Tracepoint)) => catalog.tracepoint_entries()?,
        (_, Some(Component::Uncore)) => catalog.uncore_entries(),
        (_, None | Some(Component::Cpu)) if args.native => catalog.native_entries(),
        _ => catalog.portable_entries(),
    };
    let matches = args.pattern.clone().map(matcher);
    let is_wanted = |entry: &Entry| {
        args.component.is_none_or(|component| component == entry.component)
            && matches.as_ref().is_none_or(|matches| matches(entry))
    };
    if args.pattern.is_some() && !entries.iter().any(is_wanted) {
        let name = args.pattern.as_ref().map_or("", |glob| glob.glob().glob().trim_matches('*'));
        if let Some(advice) = metric_advice(name) {
            return Err(advice);
        }
        let hint = match args.component {
            Some(Component::Uncore | Component::Tracepoint) => "",
            _ if args.native => "; --component uncore lists those of the package",
            _ => "; --native lists the CPU's own, and --component uncore those of the package",
        };
        return Err(format!("no event in this list matches the pattern{hint}"));
    }
    if let Some(after) = &args.after {
        entries.drain(..=catalog.position(&entries, after)?);
    }
    entries.retain(is_wanted);
    Ok(Box::new(entries.into_iter()))
}

fn cells(EventRow { entry, available }: EventRow) -> [String; 4] {
    let Entry { name, aliases, code, mut description, .. } = entry;
    // libpfm4's spelling of the same name would only be noise.
    let aliases: Vec<_> = aliases.into_iter().filter(|alias| !alias.contains(':')).collect();
    if !aliases.is_empty() {
        description += &format!(" ({})", aliases.join(", "));
    }
    [name, code.unwrap_or_default(), if available { "yes" } else { "no" }.to_owned(), description]
}
