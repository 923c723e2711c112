//! The settings of cgroups and of their ancestors. A cgroup's files are read again only after a
//! notice, or each time where none would come.

use super::controller::{Controller, Settings};
use super::watches::{Notice, Watch, Watches};
use crate::model::OsError;
use foldhash::HashMap;
use std::path::Path;
use std::sync::Arc;

pub struct Cache {
    controller: Controller,
    watches: Watches,
    /// By directory.
    entries: HashMap<Arc<Path>, Entry>,
    is_current: bool,
}

#[derive(Default)]
struct Entry {
    watch: Watch,
    /// As [`Controller::read`] gave them.
    own: Option<Settings>,
    doubt: Doubt,
    doubt_of_children: Doubt,
    /// Present once it has been looked up in this round.
    found: Option<Found>,
}

/// What may have changed since a cgroup was read.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    None,
    Settings,
    /// Another may be at its path, and so at those below it.
    #[default]
    Directory,
}

#[derive(Clone, Copy)]
struct Found {
    /// With the tightest limit from the top down to it.
    settings: Result<Settings, OsError>,
    doubt_of_children: Doubt,
    /// A notice would come if a child came or went.
    is_followed: bool,
}

const ABOVE_TOP: Found = Found {
    settings: Ok(Settings { limit: None, weight: None }),
    doubt_of_children: Doubt::None,
    is_followed: true,
};

impl Cache {
    pub fn new(controller: Controller, watches: Watches) -> Cache {
        Cache { controller, watches, entries: HashMap::default(), is_current: false }
    }

    /// Starts a round of look-ups.
    pub fn take_changes(&mut self) {
        let has_lost_some = self.watches.take_notices(|directory, notice| {
            let Some(entry) = self.entries.get_mut(directory) else { return };
            match notice {
                Notice::SettingWritten => entry.doubt = entry.doubt.max(Doubt::Settings),
                Notice::ControllersWritten => entry.doubt_of_children = Doubt::Settings,
                Notice::Replaced => entry.doubt = Doubt::Directory,
            }
            self.is_current = false;
        });
        if has_lost_some {
            self.doubt_all();
        }
    }

    pub fn stop_watching(&mut self) {
        if self.watches.close() {
            self.doubt_all();
        }
    }

    fn doubt_all(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.doubt = Doubt::Directory);
        self.is_current = false;
    }

    /// Whether each look-up of the last round would give the same now.
    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// The limit is the tightest on it or an ancestor.
    pub fn look_up(&mut self, cgroup: &Path) -> Result<Settings, OsError> {
        self.find(&self.controller.directory(cgroup)).settings
    }

    fn find(&mut self, directory: &Path) -> Found {
        if let Some(found) = self.entries.get(directory).and_then(|entry| entry.found) {
            return found;
        }
        let parent = directory.parent().filter(|_| directory != self.controller.top);
        let above = parent.map_or(ABOVE_TOP, |parent| self.find(parent));
        let known = self.entries.remove_entry(directory);
        let (directory, mut entry) = known.unwrap_or_else(|| (directory.into(), Entry::default()));
        let found = self.refresh(&directory, &mut entry, above);
        self.entries.insert(directory, Entry { found: Some(found), ..entry });
        found
    }

    fn refresh(&mut self, directory: &Arc<Path>, entry: &mut Entry, above: Found) -> Found {
        let doubt = entry.doubt.max(above.doubt_of_children);
        // Watching comes before reading, or a write between the two would be missed.
        if !above.is_followed {
            self.watches.release(directory, &std::mem::take(&mut entry.watch));
        } else if doubt == Doubt::Directory {
            entry.watch = self.watches.renew(directory, &entry.watch);
        }
        let own =
            if doubt == Doubt::None { Ok(entry.own) } else { self.controller.read(directory) };
        let is_followed = entry.watch != Watch::Unavailable;
        let doubt_of_children = match doubt {
            Doubt::Directory => Doubt::Directory,
            _ => entry.doubt_of_children,
        };
        entry.doubt = match (is_followed, own) {
            (false, _) => Doubt::Directory,
            (true, Err(_)) => Doubt::Settings,
            (true, Ok(_)) => Doubt::None,
        };
        (entry.own, entry.doubt_of_children) = (own.ok().flatten(), Doubt::None);
        let settings = above.settings.and_then(|above| {
            let tightest = |own: Option<u64>| own.into_iter().chain(above.limit).min();
            Ok(own?.map(|own| Settings { limit: tightest(own.limit), ..own }).unwrap_or_default())
        });
        Found { settings, doubt_of_children, is_followed }
    }

    /// Ends a round.
    pub fn keep_only_looked_up(&mut self) {
        for (directory, entry) in self.entries.extract_if(|_, entry| entry.found.take().is_none()) {
            self.watches.release(&directory, &entry.watch);
        }
        self.is_current = self.entries.values().all(|entry| entry.doubt == Doubt::None);
    }
}
