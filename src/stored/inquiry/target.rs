//! Why one workload was slow.

use super::replicas::Survey;
use super::{StoredAnswer, is_mostly_unseen, too_short};
use crate::derive::history::Stored;
use crate::derive::{History, Span};
use crate::diagnose::course::{self, Course, LONGEST_JUDGED_WHOLE};
use crate::diagnose::{Context, Doubt, Headline, Verdict};
use crate::stored::samples::Range;
use crate::stored::subject::{Place, Subject};
use crate::stored::time::{Moment, Window};
use crate::stored::{Failure, Node, Server, Store, both};

/// On so many nodes a workload's samples are judged. Of more, the server's sums pick the worst.
const MOST_PLACES: usize = 8;
/// In windows, and at most in seconds. A cause's start is looked for so far before the window,
/// and its end half as far after it.
const CONTEXT: (f64, f64) = (12.0, 3600.0);

/// In seconds. It reaches back to the end of a cgroup whose series are still kept.
const LEAST_CONTEXT: f64 = 360.0;

/// A workload on one node.
struct Judged<'a> {
    place: &'a Place,
    stored: Stored,
    history: History,
    span: Span,
    worst: Option<Headline>,
}

impl Server {
    /// `node` leaves out the workload's other nodes. `compared` is the end of an earlier window.
    pub fn why(
        &self,
        typed: &str,
        node: Option<&str>,
        window: Span,
        compared: Option<Moment>,
    ) -> Result<StoredAnswer, Failure> {
        let store = self.at(window)?;
        let mut subject = store.find(typed, window)?;
        subject.places.retain(|place| node.is_none_or(|name| place.is_called(name)));
        let compare = || {
            compared.map(|end| self.compare(&store, &subject.family.name, window, end)).transpose()
        };
        let (change, mut answer) = both(compare, || store.explain(&subject, window))?;
        subject.note.into_iter().for_each(|note| answer.answer.add_note(note));
        Ok(StoredAnswer { change, warnings: self.api.take_warnings(), ..answer })
    }
}

impl Place {
    pub fn is_called(&self, title: &str) -> bool {
        self.nodes.iter().any(|node| node.title() == title)
    }
}

pub fn with_context(window: Span, scrape_interval: f64) -> Span {
    let before =
        (CONTEXT.0 * window.seconds()).min(CONTEXT.1).max(LEAST_CONTEXT).max(3.0 * scrape_interval);
    let end = (window.end + before / 2.0).min(Moment::now().0).max(window.end);
    Span { start: window.start - before, end }
}

impl Store<'_> {
    fn explain(&self, subject: &Subject, window: Span) -> Result<StoredAnswer, Failure> {
        let is_long = window.seconds() > LONGEST_JUDGED_WHOLE;
        let scrape_interval =
            subject.places.iter().map(|place| place.scrape_interval).fold(0.0, f64::max);
        let whole = with_context(window, scrape_interval);
        let survey_of = |span| self.survey(&subject.family, span);
        let judge = |places: Vec<_>| self.judge_worst(subject, &places, whole, window);

        let (mut survey, mut judged) = match (subject.places.len() > MOST_PLACES, is_long) {
            (false, false) => {
                both(|| survey_of(window), || judge(subject.places.iter().collect()))?
            }
            (false, true) => (None, judge(subject.places.iter().collect())?),
            (true, false) => {
                let survey = survey_of(window)?;
                let judged =
                    judge(first_places(subject, survey.iter().flat_map(Survey::worst_nodes)))?;
                (survey, judged)
            }
            (true, true) => {
                let found = self.candidates(&subject.matchers, window, false)?;
                (
                    None,
                    judge(first_places(
                        subject,
                        found.iter().map(|found| Node::of(&found.labels)),
                    ))?,
                )
            }
        };
        if is_long {
            // A server's rate needs two samples, and Prometheus 3 leaves out one at the very start.
            let margin =
                judged.history.scrape_interval().filter(|_| judged.span != window).unwrap_or(0.0);
            survey = survey_of(Span { start: judged.span.start - margin / 2.0, ..judged.span })?;
        }
        let slow_node = survey.as_ref().and_then(|survey| survey.node_of_outlier(subject));
        let slow_place =
            slow_node.and_then(|node| subject.places.iter().find(|p| p.nodes.contains(node)));
        let slow_place = slow_place.filter(|_| judged.worst.is_none());
        if let Some(place) = slow_place.filter(|place| place.nodes != judged.place.nodes) {
            judged = judge(vec![place])?;
        }

        let Judged { place, mut stored, mut history, span, worst } = judged;
        if !self.names.scopes("cycles").is_empty() {
            self.add_neighbours(&mut stored, place, span)?;
            history = History::new(stored);
        }
        let context =
            Context { doubt: slow_place.map(|_| Doubt::SlowReplica), lacks_neighbours: false };
        let answer = StoredAnswer::new(&history, &subject.name, place, [span, window], context);
        let answer = answer
            .ok_or_else(|| Failure(format!("{} is the name of a neighbour too", subject.name)))?;
        let course =
            worst.as_ref().and_then(|w| Course::of(&history, &subject.name, w.kind, span, whole));
        let replicas = survey
            .map(|survey| self.replicas(survey, subject, (place, worst), span))
            .transpose()?;
        Ok(StoredAnswer { course: course.map(Into::into), replicas: replicas.flatten(), ..answer })
    }

    /// The verdict on a workload is that on its worst node, since a sum would hide one replica.
    fn judge_worst<'a>(
        &self,
        subject: &Subject,
        places: &[&'a Place],
        whole: Span,
        window: Span,
    ) -> Result<Judged<'a>, Failure> {
        let range = Range::of(places.iter().copied(), whole, window);
        let all = self.samples(&subject.matchers, places, range, window)?;
        let (mut ranked, mut scrape_interval) = (Vec::new(), None);
        for (&place, stored) in places.iter().zip(all) {
            let history = History::new(stored.clone());
            scrape_interval = history.scrape_interval().or(scrape_interval);
            let (span, worst) = course::to_judge(&history, &subject.name, window);
            let alone = Context { doubt: None, lacks_neighbours: true };
            let Some(answer) =
                StoredAnswer::new(&history, &subject.name, place, [span, window], alone)
            else {
                continue;
            };
            let concern = match answer.answer.verdict {
                _ if worst.is_none() && is_mostly_unseen(&history, window) => 0,
                Verdict::Asleep => 1,
                Verdict::Running => 2,
                Verdict::Unknown(_) | Verdict::HeldBack => 3,
            };
            let rank = (worst.as_ref().map(|worst| worst.share), concern, answer.answer.seconds);
            ranked.push((rank, Judged { place, stored, history, span, worst }));
        }
        let worst = ranked.into_iter().reduce(|a, b| if b.0 > a.0 { b } else { a });
        match (worst, scrape_interval.and_then(|interval| too_short(window, interval))) {
            (Some((_, judged)), _) => Ok(judged),
            (None, Some(failure)) => Err(failure),
            (None, None) => Err(self.without_samples(subject, places, whole, window)?),
        }
    }

    fn without_samples(
        &self,
        subject: &Subject,
        places: &[&Place],
        whole: Span,
        window: Span,
    ) -> Result<Failure, Failure> {
        let all = self.samples(
            &subject.matchers,
            places,
            Range::of(places.iter().copied(), whole, window),
            window,
        )?;
        let spans = all.into_iter().filter_map(|stored| History::new(stored).used(whole));
        let there =
            spans.reduce(|a, b| Span { start: a.start.min(b.start), end: a.end.max(b.end) });
        let hint = match there.map(Window::from) {
            Some(there) => format!(
                "It ran from {there}; give a time in that with --at, or a longer --duration"
            ),
            None => "Its series have only just begun, and the exporter holds new ones at 0 for up to two minutes".into(),
        };
        Ok(Failure(format!(
            "{} has too few samples from {}. {hint}",
            subject.name,
            Window::from(window)
        )))
    }
}

/// Those of `nodes`, and then those with the most samples.
fn first_places(subject: &Subject, nodes: impl Iterator<Item = Node>) -> Vec<&Place> {
    let place_of = |node: Node| subject.places.iter().find(|place| place.nodes.contains(&node));
    let mut places = Vec::<&Place>::new();
    let longest =
        subject.places.iter().min_by(|a, b| a.scrape_interval.total_cmp(&b.scrape_interval));
    for place in nodes.filter_map(place_of).chain(longest) {
        if places.iter().all(|known| known.nodes != place.nodes) {
            places.push(place);
        }
        if places.len() == MOST_PLACES {
            break;
        }
    }
    places
}
