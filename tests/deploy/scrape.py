"""The samples of one answer of /metrics."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]
        series = {(sample.name, frozenset(sample.labels.items())) for sample in self.samples}
        if len(series) != len(self.samples):
            # No assertion, which `eventually` would wait out.
            raise ValueError(f"a series is repeated:\n{text}")

    def select(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def one(self, name, **labels):
        found = self.select(name, **labels)
        assert len(found) == 1, f"{name}{labels} is not once in {self.select(name)}"
        return found[0]
