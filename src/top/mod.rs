//! `tutti top`: the hosts and their runs, in a terminal.

mod scene;
mod view;

use std::io::{self, IsTerminal};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::Args;
use ratatui::DefaultTerminal;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::widgets::Widget;
use tutti_conductor::launch::Access;
use tutti_record::{IoContext, Result};
use unicode_width::UnicodeWidthStr;

use crate::{Failure, terminal};
use scene::{Scene, Source};
use view::View;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The rates of a host take two samples.
const MEASURING: Duration = Duration::from_secs(5);
const PRINTED_WIDTH: u16 = 120;
const STAGES_IN_A_PAGE: usize = 5;

#[derive(Args)]
pub struct Top {
    /// Show this conductor's hosts and runs, and not the local ones
    #[arg(long, value_name = "URL", env = "TUTTI_CONDUCTOR")]
    conductor: Option<String>,
    /// Print it once, as plain text; the default if the output is not a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    access: Access,
}

impl Top {
    pub fn execute(&self) -> Result<(), Failure> {
        let conductor = self.conductor.as_deref().filter(|url| !url.is_empty());
        let mut source = Source::new(
            self.access.operations(conductor, Duration::ZERO)?,
            conductor.unwrap_or("this host").to_owned(),
        )?;
        if self.once || !io::stdout().is_terminal() {
            return terminal::print(printed(&mut source)?);
        }
        let (scene, (sender, scenes)) = (source.look()?.clone(), mpsc::channel());
        // A conductor that does not answer must not hold up the keys.
        let watch = move || {
            while sender.send(source.latest()).is_ok() {
                std::thread::sleep(LOOK_EVERY);
            }
        };
        std::thread::Builder::new().spawn(watch).cannot(|| "start a thread")?;
        let shown = ratatui::try_init().and_then(|mut screen| show(&mut screen, scene, &scenes));
        ratatui::restore();
        Ok(shown.cannot(|| "use the terminal")?)
    }
}

fn show(screen: &mut DefaultTerminal, mut scene: Scene, scenes: &mpsc::Receiver<Scene>) -> io::Result<()> {
    // Until a run is chosen, it is whichever comes first.
    let (mut chosen_run, mut first_stage) = (None, 0);
    loop {
        scene = scenes.try_iter().last().unwrap_or(scene);
        let chosen = scene.runs.iter().position(|run| Some(run.summary.id) == chosen_run).unwrap_or(0);
        let stages = scene.runs.get(chosen).and_then(|run| run.report.as_ref()).map_or(0, |report| report.stages.len());
        first_stage = stages.saturating_sub(1).min(first_stage);
        let view = View { scene: &scene, chosen, first_stage, is_interactive: true };
        screen.draw(|frame| frame.render_widget(&view, frame.area()))?;

        let pressed = event::poll(LOOK_EVERY / 4)?.then(event::read).transpose()?;
        let Some(Event::Key(key)) = pressed else { continue };
        let run_at = |place: usize| scene.runs.get(place).map(|run| run.summary.id).or(chosen_run);
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
            KeyCode::Up | KeyCode::Char('k') => (chosen_run, first_stage) = (run_at(chosen.saturating_sub(1)), 0),
            KeyCode::Down | KeyCode::Char('j') => (chosen_run, first_stage) = (run_at(chosen + 1), 0),
            KeyCode::PageUp => first_stage = first_stage.saturating_sub(STAGES_IN_A_PAGE),
            KeyCode::PageDown => first_stage += STAGES_IN_A_PAGE,
            _ => {}
        }
    }
}

fn printed(source: &mut Source) -> Result<String> {
    let started = Instant::now();
    let is_measured = |scene: &Scene| scene.hosts.iter().all(|host| host.problem.is_some() || !host.samples.is_empty());
    while !is_measured(source.look()?) && started.elapsed() < MEASURING {
        std::thread::sleep(LOOK_EVERY / 4);
    }
    let view = View { scene: source.look()?, chosen: 0, first_stage: 0, is_interactive: false };
    let mut buffer = Buffer::empty(Rect::new(0, 0, PRINTED_WIDTH, view.height()));
    view.render(buffer.area, &mut buffer);
    let line = |cells: &[ratatui::buffer::Cell]| {
        let (mut text, mut column) = (String::new(), 0);
        // A wide character covers the cell after it.
        while let Some(cell) = cells.get(column) {
            text += cell.symbol();
            column += cell.symbol().width().max(1);
        }
        text.trim_end().to_owned() + "\n"
    };
    Ok(buffer.content.chunks(PRINTED_WIDTH.into()).map(line).collect::<String>().trim_end().to_owned() + "\n")
}
