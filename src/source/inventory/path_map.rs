//! Cgroups' paths in the order of their bytes, in which a parent still comes before its children. A `Path`
//! compares its elements, which took a third of the start on a node with 10,000 containers. Pure.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// For a path without `.`, and with no `/` beside another or at its end.
#[derive(Clone, Eq)]
pub struct ByBytes(pub Arc<Path>);

impl Ord for ByBytes {
    fn cmp(&self, other: &ByBytes) -> std::cmp::Ordering {
        self.0.as_os_str().cmp(other.0.as_os_str())
    }
}

impl PartialOrd for ByBytes {
    fn partial_cmp(&self, other: &ByBytes) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByBytes {
    fn eq(&self, other: &ByBytes) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Borrow<OsStr> for ByBytes {
    fn borrow(&self) -> &OsStr {
        self.0.as_os_str()
    }
}

pub struct PathMap<V>(BTreeMap<ByBytes, V>);

impl<V> Default for PathMap<V> {
    fn default() -> PathMap<V> {
        PathMap(BTreeMap::new())
    }
}

impl<V> PathMap<V> {
    pub fn get(&self, path: &Path) -> Option<&V> {
        self.0.get(path.as_os_str())
    }

    pub fn get_mut(&mut self, path: &Path) -> Option<&mut V> {
        self.0.get_mut(path.as_os_str())
    }

    pub fn contains_key(&self, path: &Path) -> bool {
        self.get(path).is_some()
    }

    pub fn insert(&mut self, path: Arc<Path>, value: V) -> Option<V> {
        self.0.insert(ByBytes(path), value)
    }

    pub fn remove(&mut self, path: &Path) -> Option<V> {
        self.0.remove(path.as_os_str())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Path>, &V)> {
        self.0.iter().map(|(path, value)| (&path.0, value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.values_mut()
    }

    /// Each with the rest of its path.
    pub fn below(&self, cgroup: &Path) -> impl Iterator<Item = (&Arc<Path>, &[u8])> + use<'_, V> {
        let start = cgroup.join("").into_os_string();
        let after = self.0.range::<OsStr, _>((Excluded(&*start), Unbounded));
        after.map_while(move |(ByBytes(path), _)| {
            Some((path, path.as_os_str().as_bytes().strip_prefix(start.as_bytes())?))
        })
    }
}

impl<V> FromIterator<(Arc<Path>, V)> for PathMap<V> {
    fn from_iter<I: IntoIterator<Item = (Arc<Path>, V)>>(all: I) -> PathMap<V> {
        let mut map = PathMap::default();
        all.into_iter().for_each(|(path, value)| _ = map.insert(path, value));
        map
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sibling_whose_name_sorts_before_a_slash_is_not_below() {
        let paths = ["/", "/a", "/a-b", "/a.b/c", "/a/b", "/a/b/c", "/a0"];
        let map = PathMap::from_iter(paths.map(|path| (Path::new(path).into(), ())));
        let below = |top: &str| Vec::from_iter(map.below(top.as_ref()).map(|(_, rest)| rest));
        assert_eq!(below("/a"), [&b"b"[..], b"b/c"]);
        assert_eq!(below("/").len(), paths.len() - 1);
    }
}
