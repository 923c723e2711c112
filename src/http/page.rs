//! The files of the status page.

use super::Route;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::Html;
use axum::routing::get;

/// The hash is that of the one script in `index.html`.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; \
    script-src 'self' 'sha256-Rg+IJCSi5d++OA9Al5r572HNJCyZgdJ/4CWVyjKCjSs='";

macro_rules! files {
    ($($name:literal)*) => {
        &[$((concat!("/-/", $name), include_str!(concat!("page/", $name)))),*]
    };
}

/// The path and the text of each that the document loads.
const FILES: &[(&str, &str)] = files! {
    "page.css" "alerts.js" "api.js" "cgroups.js" "cpu.js" "elements.js" "events.js"
    "figures.js" "heat-map.js" "held-back.js" "host.js" "menus.js" "openers.js" "page.js"
    "polling.js" "ratios.js" "search.js" "sparkline.js" "summary.js" "time.js" "uncore.js"
    "verdict.js" "waits.js"
};

pub fn document(telemetry_path: &str) -> Route {
    // Relative, so that the page works under a proxy's prefix.
    let page = include_str!("page/index.html").replace("{metrics}", &format!(".{telemetry_path}"));
    ("/", get(([(CONTENT_SECURITY_POLICY, POLICY)], Html(page))))
}

pub fn files() -> impl Iterator<Item = Route> {
    FILES.iter().map(|&(path, text)| {
        let is_style = path.ends_with(".css");
        let kind =
            if is_style { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
        (path, get(([(CONTENT_TYPE, kind)], text)))
    })
}
