"""The thresholds of src/diagnose, so that the alerts judge as `why` does."""

import re
from pathlib import Path

FILE = Path(__file__).resolve().parents[2] / "src/diagnose/thresholds.rs"
_FOUND = re.findall(r"^pub const (\w+): f64 = ([\d._e-]+);", FILE.read_text(), re.MULTILINE)
THRESHOLDS = {name: float(value) for name, value in _FOUND}
