//! Cuts rows and columns off an area, as many as it has.

use ratatui::layout::Rect;

pub fn take_top(area: &mut Rect, height: u16) -> Rect {
    let taken = Rect { height: height.min(area.height), ..*area };
    *area = Rect { y: taken.bottom(), height: area.height - taken.height, ..*area };
    taken
}

pub fn take_bottom(area: &mut Rect, height: u16) -> Rect {
    let height = height.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

pub fn take_left(area: &mut Rect, width: u16) -> Rect {
    let taken = Rect { width: width.min(area.width), ..*area };
    *area = Rect { x: taken.right(), width: area.width - taken.width, ..*area };
    taken
}

pub fn take_right(area: &mut Rect, width: u16) -> Rect {
    let width = width.min(area.width);
    area.width -= width;
    Rect { x: area.right(), width, ..*area }
}

/// What is left of an area after its first columns.
pub fn after(mut area: Rect, columns: u16) -> Rect {
    take_left(&mut area, columns);
    area
}
