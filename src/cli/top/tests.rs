use super::board::Board;
use super::screen::Screen;
use super::view::View;
use crate::cli::wanted::CgroupFilter;
use crate::derive::account_tests::{ALL, CONTENTION, workloads};
use crate::derive::{Interval, tests::status};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use serde_json::{Value, json};
use test_support::{Tmux, has_program, skip};

const EVENTS: [&str; 10] = [
    "task_clock_seconds",
    "run_queue_wait_seconds",
    "cycles",
    "instructions",
    "llc_misses",
    "topdown_slots",
    "topdown_retiring_slots",
    "topdown_bad_speculation_slots",
    "topdown_frontend_bound_slots",
    "topdown_backend_bound_slots",
];

/// A database that waits behind a batch job, and so many idle cgroups.
fn board(idle: usize) -> Board {
    let db = [0.5, 0.5, 4000.0, 2000.0, 25.0, 12.0, 3.0, 1.0, 2.0, 6.0];
    let batch = [2.0, 0.0, 1000.0, 3000.0, 0.0, 12.0, 9.0, 0.0, 0.0, 3.0];
    let at = |time: f64| {
        let busy = [("/db".to_owned(), db), ("/batch".to_owned(), batch)].into_iter();
        let rows = busy.chain((0..idle).map(|n| (format!("/idle{n:03}"), [0.0; 10])));
        let rows = rows.map(
            |(path, rates)| json!({"labels": {"cgroup": path}, "counts": rates.map(|r| r * time)}),
        );
        let labels = json!({"cgroup": "/db", "behind_cgroup": "/batch"});
        let pair = json!({"labels": labels, "seconds": 0.4 * time, "since": 0});
        status(time, &EVENTS, Value::from_iter(rows), json!({"contention": [pair]}))
    };
    let mut board = Board::new("here".into(), CgroupFilter(None), None);
    for time in [1.0, 2.0, 3.0] {
        board.update(Interval::between(&at(time), &at(time + 1.0)), Vec::new());
    }
    board.judge(Interval::of_cgroups(&at(1.0), &at(4.0)));
    board
}

fn screen(board: &Board, keys: &[KeyCode], (width, height): (u16, u16)) -> Vec<String> {
    let (mut terminal, mut view) =
        (Terminal::new(TestBackend::new(width, height)).unwrap(), View::default());
    for &key in [KeyCode::Null].iter().chain(keys) {
        assert!(view.press(key.into(), board).is_continue());
        terminal.draw(|frame| super::frame::draw(frame, board, &mut view)).unwrap();
    }
    let rows = terminal.backend().buffer().content.chunks(width.into());
    rows.map(|row| String::from_iter(row.iter().map(|cell| cell.symbol())).trim_end().to_owned())
        .collect()
}

#[test]
fn eighty_columns_have_the_cause_cpu_time_ipc_misses_and_top_down() {
    assert_eq!(
        screen(&board(1), &[], (80, 24))[1..5],
        [
            " WORKLOAD           ▼CAUSE         CPU%          IPC  LLC MPKI TOP-DOWN",
            ">/db             25% stalls        50.0 █▎      0.50     12.50 ███▓▒▒░░░░░░",
            " /batch              running      200.0 █████      3         0 █████████░░░",
            " /idle000            unknown          0            -         - -",
        ]
    );
}

#[test]
fn the_detail_has_the_past_and_who_is_in_front() {
    let text = screen(&board(0), &[KeyCode::Enter], (80, 60)).join("\n");
    assert!(text.contains("IPC        0.50  max   0.50 ▇▇▇\n"), "{text}");
    assert!(text.contains(" 80% of its wait ████████   /batch\n"), "{text}");
    assert!(text.contains(" 20% of its wait ██         others"), "{text}");
}

#[test]
fn the_selection_and_the_sorted_column_are_always_on_the_screen() {
    let board = board(100);
    let end = screen(&board, &[KeyCode::End], (80, 24));
    assert!(end[21].starts_with(">/idle099"), "{end:#?}");
    for presses in 0..board.columns.len() {
        let heading = &screen(&board, &vec![KeyCode::Right; presses + 1], (80, 24))[1];
        assert!(heading.contains(&format!("▼{}", board.columns[presses].heading)), "{heading}");
    }
}

#[test]
fn no_size_is_too_small_for_a_page() {
    let board = board(3);
    for size in [(1, 1), (2, 40), (200, 2), (19, 5), (500, 200)] {
        for keys in [&[KeyCode::End][..], &[KeyCode::Enter, KeyCode::End], &[KeyCode::Char('?')]] {
            assert!(screen(&board, keys, size).iter().any(|line| !line.is_empty()));
        }
    }
}

/// It runs itself in tmux, and there aborts as a release does.
#[test]
fn a_panic_gives_the_terminal_back_without_unwinding() {
    const IN_TMUX: &str = "PANIC_ON_THE_SCREEN";
    if std::env::var_os(IN_TMUX).is_some() {
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::abort()
        }));
        let mut screen = Screen::enter().unwrap();
        screen.draw(|frame| frame.render_widget("taken over", frame.area())).unwrap();
        ratatui::crossterm::event::read().unwrap();
        std::thread::spawn(|| panic!("on purpose")).join().ok();
    }
    if !has_program("tmux") {
        return skip("tmux");
    }
    let (tests, name) =
        (std::env::current_exe().unwrap(), std::thread::current().name().unwrap().to_owned());
    let tmux =
        Tmux::start(&format!("env {IN_TMUX}=1 {} --exact --nocapture {name}", tests.display()));
    tmux.wait_for("taken over");
    tmux.press(&["x"]);
    assert_eq!(tmux.status_once_restored(), 134);
    tmux.wait_for("on purpose");
}

/// The lines of a detail page from those of the time on.
fn time_of(detail: &[String]) -> &[String] {
    &detail[1 + detail.iter().position(|line| line == "Where its time goes").unwrap()..]
}

fn board_of_time(counters: usize) -> Board {
    let mut board = Board::new("here".into(), CgroupFilter(None), None);
    board.update(workloads(counters), Vec::new());
    board.judge(workloads(counters).only_cgroups());
    board
}

#[test]
fn each_part_of_the_time_has_a_letter_and_sleep_is_blank() {
    let screen = screen(&board_of_time(ALL), &[], (80, 24));
    assert_eq!(
        screen[1..7],
        [
            " WORKLOAD         ▼CAUSE                            CPU%  WAIT% TIME",
            ">/hung        100% io                                  0      - dddddddddddddddd",
            " /crowded      75% own-threads                     100.0   75.0 ████ssssssssssss",
            " /mixed        39% memory                           37.5   38.5 ████oostdddmmh",
            " /light            asleep                            0.1   75.0",
            " /asleep           asleep                              0      -",
        ]
    );
    let legend = "█ running  o others  s self  t throttled  d disk  m memory  k kernel  h host";
    assert_eq!(screen[22], legend);
}

#[test]
fn time_that_is_not_counted_does_not_look_like_sleep() {
    let board = board_of_time(CONTENTION);
    let table = screen(&board, &[], (120, 24));
    let hung = table.iter().find(|line| line.contains("/hung")).unwrap();
    assert!(hung.ends_with(&format!(" {}", "·".repeat(24))), "{hung}");
    assert!(table[22].ends_with("t throttled  h host  · asleep or not counted"), "{table:#?}");
    let detail = screen(&board, &[KeyCode::End, KeyCode::Enter], (80, 60));
    assert_eq!(time_of(&detail)[0], "Not counted: disk, memory, kernel.");
    let of_clock = screen(&board_of_time(1), &[], (80, 24)).join("\n");
    assert!(!of_clock.contains("TIME") && of_clock.contains("100.0 █████"), "{of_clock}");
}

#[test]
fn the_detail_splits_a_light_workloads_time_and_has_a_limit() {
    let (board, [down, enter]) = (board_of_time(ALL), [KeyCode::Down, KeyCode::Enter]);
    assert_eq!(
        time_of(&screen(&board, &[down, down, down, enter], (80, 24)))[..3],
        [
            " 25% Running       █████                  0.1% of a thread",
            " 75% Behind others ███████████████        0.3% of a thread",
            "",
        ]
    );
    let mixed = screen(&board, &[down, down, enter], (80, 70)).join("\n");
    assert!(mixed.contains("/mixed\nCPU limit 0.5 cores, weight 100\n"), "{mixed}");
    assert!(mixed.contains("took 25 to 100 ms.") && !mixed.contains("latency"), "{mixed}");
}

#[test]
fn the_time_fits_eighty_columns_beside_the_figures_of_a_pmu() {
    let mut board = board(0);
    board.time_parts = board_of_time(ALL).time_parts;
    assert_eq!(
        screen(&board, &[], (80, 24))[1],
        " WORKLOAD           ▼CAUSE         CPU%    IPC  LLC MPKI  WAIT% TIME"
    );
    assert!(screen(&board, &[], (100, 24))[1].ends_with(" WAIT% TIME             TOP-DOWN"));
}

#[test]
fn only_the_help_has_the_side_notes_and_it_explains_each_letter_in_full() {
    let mut board = board_of_time(ALL);
    board.side_notes = vec!["no steal".into()];
    let [table, help] =
        [KeyCode::Null, KeyCode::Char('?')].map(|key| screen(&board, &[key], (80, 40)).join("\n"));
    assert!(!table.contains("no steal") && help.contains("no steal"), "{table}{help}");
    assert!(help.contains("  d       Blocked on a disk") && help.contains("idle CPUs"), "{help}");
}

#[test]
fn an_ended_workloads_weight_is_no_work() {
    let (mut board, mut interval) = (board_of_time(ALL), workloads(ALL));
    interval.scopes[0].rows.iter_mut().for_each(|row| row.has_ended = true);
    board.update(interval, Vec::new());
    assert!(board.workloads.len() == 4 && board.workloads.iter().all(|w| w.path != "/asleep"));
}

/// `web` waits behind the hog, which does not wait, and `encoder` is throttled.
fn incident(hog: &str) -> Board {
    let events = ["task_clock", "run_queue_wait", "run_queue_wait_others", "run_queue_wait_self"];
    let events = events.into_iter().chain(["run_queue_wait_throttled", "io_wait", "kernel_wait"]);
    let events = Vec::from_iter(events.map(|name| format!("{name}_seconds")));
    let rates = [
        (hog, [0.9, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        ("/web", [0.1, 0.4, 0.4, 0.0, 0.0, 0.0, 0.0]),
        ("/encoder", [0.5, 0.5, 0.0, 0.0, 0.5, 0.0, 0.0]),
        ("/cron", [0.01, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
    ];
    let at = |time: f64| {
        let row = |(path, rates): (&str, [f64; 7])| json!({"labels": {"cgroup": path}, "counts": rates.map(|rate| rate * time)});
        let labels = json!({"cgroup": "/web", "behind_cgroup": hog});
        let pairs = json!({"contention": [{"labels": labels, "seconds": 0.4 * time, "since": 0}]});
        let events = Vec::from_iter(events.iter().map(String::as_str));
        status(time, &events, Value::from_iter(rates.map(row)), pairs)
    };
    let mut board = Board::new("here".into(), CgroupFilter(None), None);
    board.update(Interval::between(&at(5.0), &at(6.0)), Vec::new());
    board.judge(Interval::of_cgroups(&at(1.0), &at(6.0)));
    board
}

#[test]
fn the_held_back_come_first_with_their_causes_and_then_the_busiest() {
    let starts = |width| {
        let lines = screen(&incident("/batch"), &[], (width, 24)).into_iter().take(6);
        Vec::from_iter(lines.map(|line| {
            line.split("  ")
                .filter(|cell| !cell.is_empty())
                .take(2)
                .map(str::trim)
                .collect::<Vec<_>>()
                .join("|")
        }))
    };
    let expected = [
        "pmu-exporter top: here, 4 rows, last 1 s, causes over 5.0 s",
        "WORKLOAD|▼CAUSE",
        ">/web|80% neighbour /batch",
        "/encoder|50% throttled",
        "/batch|running",
        "/cron|asleep",
    ];
    assert_eq!(starts(80), expected);
    assert_eq!(starts(40)[2], ">/web|80% neighbour");
}

#[test]
fn the_keys_and_the_flag_reach_the_cause_and_the_figures() {
    let board = incident("/batch");
    let order = |name, keys: &[KeyCode]| {
        let mut view = View::default();
        view.sort_by(Some(name), &board).unwrap();
        keys.iter().for_each(|&key| _ = view.press(key.into(), &board));
        String::from_iter(view.rows(&board).iter().map(|row| &*row.path))
    };
    let (by_cause, by_cpu) = ("/web/encoder/batch/cron", "/batch/encoder/web/cron");
    assert_eq!([order("cause", &[]), order("task-clock", &[KeyCode::Left])], [by_cause; 2]);
    assert_eq!([order("task-clock", &[]), order("cause", &[KeyCode::Right])], [by_cpu; 2]);
    assert_eq!(order("cause", &[KeyCode::Left, KeyCode::Right]), by_cause);
    assert_eq!(order("cause", &[KeyCode::Char('r')]), "/cron/batch/encoder/web");
}

#[test]
fn the_detail_leads_with_the_verdict_and_a_culprits_name_stays_text() {
    let board = incident("/a\x1b[2J");
    assert!(screen(&board, &[], (80, 24))[2].contains(r"neighbour /a\u{1b}[2J"));
    let detail = screen(&board, &[KeyCode::Enter], (80, 24));
    assert_eq!(detail[1..4], ["/web", "", r"Held back by a neighbour: /a\u{1b}[2J."]);
    let text = detail.join("\n");
    let at =
        ["of that was behind", "Remedy: ", "Where its time goes"].map(|words| text.find(words));
    assert!(at[0].is_some() && at.is_sorted(), "{text}");
}

#[test]
fn without_the_waits_no_workload_is_cleared() {
    let board = board_of_time(1);
    assert!(screen(&board, &[], (80, 24))[2..7].iter().all(|line| line.contains(" unknown ")));
    let detail = screen(&board, &[KeyCode::Enter], (80, 24)).join("\n");
    assert!(detail.contains("\nUnknown.") && detail.contains("`set: time`"), "{detail}");
}
