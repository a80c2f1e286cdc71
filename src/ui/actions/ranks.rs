//! Actions that select a job's rank, and that choose the ranks which commands act on.

use anyhow::{Context, Result, anyhow, ensure};

use super::{Action, ActionGroup};
use crate::journal::{Note, RankChoice};
use crate::session::{RankName, Session};
use crate::ui::App;

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Ranks of a job",
    pane: None,
    actions: &[
        Action::new("rank", "Select a rank, a process by its pid, or the launcher", select).takes("N|launcher"),
        Action::new("next-rank", "Select the next rank", |app, _| cycle(app, false)).keys(&["'"]),
        Action::new("previous-rank", "Select the previous rank", |app, _| cycle(app, true)).keys(&[";"]),
        Action::new("ranks", "Choose the ranks that continue, step and interrupt act on, or switch", choose)
            .takes("[all|selected|0-3,7]")
            .keys(&["R"]),
    ],
};

fn job(app: &App) -> Result<std::rc::Rc<Session>> {
    Some(app.session()).filter(|session| session.is_job()).context("no other process uses a GPU, so there are no ranks")
}

fn known_ranks(session: &Session) -> String {
    RankName::list(session.ranks().iter().map(|rank| rank.name))
}

fn select(app: &mut App, text: &str) -> Result<()> {
    let session = job(app)?;
    // A script may have started several jobs, and the latest is meant.
    let numbered = session.ranks().into_iter().filter(|rank| text.parse() == Ok(rank.name.number()));
    let rank =
        numbered.max_by_key(|rank| (rank.target.rank_state().is_live(), rank.debugger)).map(|rank| rank.debugger);
    let debugger = rank.or(text.eq_ignore_ascii_case("launcher").then(|| session.root()));
    let debugger =
        debugger.with_context(|| format!("there is no rank `{text}`; the job has {}", known_ranks(&session)))?;
    drop(session);
    app.engine.note(debugger, Note::RankSelected);
    Ok(())
}

fn cycle(app: &mut App, backwards: bool) -> Result<()> {
    let session = job(app)?;
    let mut ranks: Vec<_> = session.ranks().iter().map(|rank| rank.debugger).collect();
    if backwards {
        ranks.reverse();
    }
    let next = ranks.iter().position(|&it| it == session.current).map_or(0, |here| (here + 1) % ranks.len());
    drop(session);
    app.engine.note(*ranks.get(next).context("there are no ranks")?, Note::RankSelected);
    Ok(())
}

fn choose(app: &mut App, text: &str) -> Result<()> {
    app.engine.driver()?;
    let session = app.session();
    let choice = match (text, &session.rank_choice) {
        ("", RankChoice::All) => job(app).map(|_| RankChoice::Selected)?,
        ("", _) => RankChoice::All,
        _ => text.parse().map_err(|why: String| anyhow!(why))?,
    };
    // Ranks that have yet to start can be chosen.
    if let (RankChoice::Ranges(ranges), true) = (&choice, session.is_job() && session.ranks_to_come() == 0) {
        let is_named = |number| ranges.iter().any(|&(first, last)| (first..=last).contains(&number));
        let has_any = session.ranks().iter().any(|rank| is_named(rank.name.number()));
        ensure!(has_any, "there is no rank `{text}`; the job has {}", known_ranks(&session));
    }
    let current = session.current;
    drop(session);
    app.engine.note(current, Note::RanksChosen(choice));
    Ok(())
}
