//! `wavebreak demo`: recordings of real runs and their tours, built into the program.

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};

use super::config_options::ConfigOptions;
use super::screen::ScreenOptions;
use super::{Exit, print, replay};
use crate::replay::Player;
use crate::script::Script;
use crate::terminal::RunningScript;

struct Tour {
    name: &'static str,
    about: &'static str,
    recording: &'static [u8],
    script: &'static str,
}

macro_rules! tours {
    ($($name:literal $about:literal,)*) => {
        [$(Tour {
            name: $name,
            about: $about,
            recording: include_bytes!(concat!("../../samples/recordings/", $name, ".wbr")),
            script: include_str!(concat!("../../samples/tours/", $name, ".script")),
        },)*]
    };
}

const TOURS: &[Tour] = &tours![
    "fault" "A store past a buffer's end, with XNACK off and on",
    "waves" "One lane faults among 512 waves",
    "hang" "One wave spins while its workgroup waits at a barrier",
    "value" "One NaN among 32,768 lanes",
    "nan" "--check nan finds the instruction that made the first NaN, in launch 75 of 200",
    "step" "One of 512 waves steps through a reduction with barriers",
    "python" "A Triton kernel lacks a mask, and a second run finds the Python line that launched it",
    "job" "One of four MPI ranks skips a collective call",
    "stress" "32 processes on one GPU, under one debugger",
];

#[derive(Args)]
pub struct Demo {
    #[arg(default_value = "fault", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(TOURS.iter().map(|tour| PossibleValue::new(tour.name).help(tour.about))))]
    name: String,
    /// List the demos
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    screen: ScreenOptions,
    #[command(flatten)]
    config: ConfigOptions,
}

pub async fn run(options: Demo) -> Result<Exit> {
    if options.list {
        return print(TOURS.iter().map(|tour| format!("{:8}{}\n", tour.name, tour.about)).collect::<String>());
    }
    let tour =
        TOURS.iter().find(|tour| tour.name.eq_ignore_ascii_case(&options.name)).context("there is no such demo")?;
    let playing = match options.screen.script()? {
        Some(own) => own,
        None => RunningScript { script: Script::parse(tour.name, tour.script)?, is_tour: true },
    };
    replay::show(Player::open(tour.recording.into())?, Some(playing), &options.screen, &options.config.load()?).await
}
