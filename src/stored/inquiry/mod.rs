//! The questions that `why` and `top` ask, and their answers.

mod compare;
mod fleet;
mod replicas;
mod target;

use compare::Comparison;
pub use fleet::FleetRanking;

use super::Failure;
use super::subject::Place;
use super::time::{Moment, Window, length};
use crate::derive::{History, Span};
use crate::diagnose::course::Course;
use crate::diagnose::{Answer, CauseJson, Context, Diagnosis, Doubt, Kind, Replicas};
use serde::Serialize;

/// Of the line of a cause over time.
const MOST_POINTS: usize = 48;
/// Two always fit into so many scrape intervals, even if the latest is not yet stored.
const SCRAPES_IN_WINDOW: f64 = 3.0;

#[derive(Serialize)]
pub struct StoredAnswer {
    #[serde(flatten)]
    pub answer: Answer,
    /// In a ranking, the name that a pod shares with its replicas.
    #[serde(skip)]
    pub workload: String,
    pub node: String,
    /// From the first scrape that was used to the last.
    pub window: Window,
    /// The longer window of which that is the worst stretch.
    pub searched: Option<Window>,
    /// Of the worst cause.
    pub course: Option<CourseJson>,
    pub replicas: Option<Replicas>,
    pub change: Option<Comparison>,
    /// What the server has said of its answers.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct CourseJson {
    pub kind: Kind,
    /// Each is `None` if there are no samples from beyond it.
    pub began: Option<Moment>,
    pub ended: Option<Moment>,
    #[serde(skip)]
    pub incident: Window,
    #[serde(flatten)]
    pub window: Window,
    /// In thread-seconds a second, over equal parts of that window.
    pub lost: Vec<Option<f64>>,
}

impl From<Course> for CourseJson {
    fn from(course: Course) -> CourseJson {
        let ((whole, lost), incident) = (course.line(MOST_POINTS), Window::from(course.incident));
        let (began, ended) =
            (course.has_begun.then_some(incident.start), course.has_ended.then_some(incident.end));
        CourseJson { kind: course.kind, began, ended, incident, window: whole.into(), lost }
    }
}

/// Whether too little of the window was seen to clear a workload.
fn is_mostly_unseen(history: &History, window: Span) -> bool {
    history.unseen(window) > window.seconds() / 2.0
}

impl StoredAnswer {
    /// `judged` is all of the window that was `asked` for, or its worst stretch.
    fn new(
        history: &History,
        name: &str,
        place: &Place,
        [judged, asked]: [Span; 2],
        context: Context,
    ) -> Option<StoredAnswer> {
        let (interval, used) = history.interval(judged).zip(history.used(judged))?;
        let doubt = context.doubt.or(is_mostly_unseen(history, judged).then_some(Doubt::Unseen));
        let diagnosis = Diagnosis::new(&interval, true).within(Context { doubt, ..context });
        let mut answer = diagnosis.answer(name).ok()?;
        let unseen = history.unseen(asked);
        if unseen > 0.0 {
            let unseen = length(unseen);
            answer.add_note(format!(
                "For {unseen} of the window there are no samples, as when the exporter restarts."
            ));
        }
        let lacks_culprit =
            |cause: &CauseJson| cause.kind == Kind::Neighbour && cause.culprit.is_none();
        if answer.causes.iter().any(lacks_culprit) && history.has_held_pair(judged) {
            answer.add_note(
                "A neighbour's series has only just begun; ask again in two minutes.".into(),
            );
        }
        if history.lacks_a_start(asked) {
            answer.add_note(
                "What one of its series had counted before its first sample is left out.".into(),
            );
        }
        Some(StoredAnswer {
            answer,
            workload: name.into(),
            node: place.nodes[0].title(),
            window: used.into(),
            searched: (judged != asked).then_some(asked.into()),
            course: None,
            replicas: None,
            change: None,
            warnings: Vec::new(),
        })
    }
}

fn too_short(window: Span, scrape_interval: f64) -> Option<Failure> {
    let needed = SCRAPES_IN_WINDOW * scrape_interval;
    (window.seconds() < 0.95 * needed).then(|| {
        Failure(format!(
            "there are too few samples from {}. Scrapes are {} apart, so --duration must be at least {}",
            Window::from(window),
            length(scrape_interval),
            length(needed)
        ))
    })
}
