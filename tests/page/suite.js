// All tests in one process, so that they share a browser.

import "./sections.test.js";
import "./trouble.test.js";
import "./search.test.js";
import "./recorded.test.js";
import "./made-up.test.js";
import "./ratios.test.js";
import "./time.test.js";
import "./verdicts.test.js";
