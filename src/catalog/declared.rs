//! The events that sources declare. The catalogue only gives them their place among the names.

use super::Catalog;
use crate::model::text::same_name;
use crate::model::*;

#[derive(Debug)]
pub struct DeclaredEvent {
    pub declared: Declared,
    pub component: Component,
    /// What `resolve` and `check` show as its `type`. Nothing is opened with it.
    pub source_number: u32,
    /// Why this host lacks it.
    pub refusal: Option<Cause>,
}

impl Catalog {
    pub(super) fn find_declared(&self, name: &str) -> Option<&DeclaredEvent> {
        self.declared.iter().find(|event| same_name(event.declared.metric.name, name))
    }
}

impl DeclaredEvent {
    pub(super) fn target(&self) -> Target {
        let Declared { source, metric, index, .. } = self.declared;
        let shown = Attr::new(self.source_number, index as u64);
        let term = Term::new(metric.native.unwrap_or(metric.name), shown);
        let encoding = self.refusal.clone().map_or(Ok(Encoding::single(term)), |c| Err(c.into()));
        Target::new(source, PmuClass::Source, encoding)
    }
}
