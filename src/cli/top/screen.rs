//! Takes the terminal over, and gives it back on every way out.

use crate::cli::output::terminal_size;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::{Frame, Terminal, TerminalOptions, Viewport};
use std::io::{self, Stdout};
use std::mem::ManuallyDrop;

pub struct Screen {
    /// Dropping it would panic once the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    has_colour: bool,
}

impl Screen {
    pub fn enter() -> io::Result<Screen> {
        // A fixed viewport, since a terminal may report a size of 0.
        let options = TerminalOptions { viewport: Viewport::Fixed(Rect::ZERO) };
        let terminal = Terminal::with_options(CrosstermBackend::new(io::stdout()), options)?;
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        // A release aborts at a panic, and so drops nothing.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        let screen = Screen { terminal: ManuallyDrop::new(terminal), has_colour };
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let (width, height) = terminal_size();
        let area = Rect::new(0, 0, width, height);
        if self.terminal.get_frame().area() != area {
            self.terminal.resize(area)?;
        }
        let drawn = self.terminal.draw(|frame| {
            draw(frame);
            // Crossterm would write a reset for each colour, which ends bold and reverse too.
            for cell in frame.buffer_mut().content.iter_mut().filter(|_| !self.has_colour) {
                cell.set_fg(Color::Reset);
            }
        });
        drawn.map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        terminal::disable_raw_mode().ok();
        execute!(io::stdout(), LeaveAlternateScreen, cursor::Show).ok();
    }
}
