//! Draws jumps as arrows in a margin of box-drawing characters.

use std::cmp::Reverse;

/// The most lanes in the margin. Nesting arrows by length can need more lanes than there are arrows
/// on any one line.
const MAX_LANES: usize = 10;

/// How much of the margin arrows may take. The coldest are left out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    /// How many can pass one line.
    passing: u8,
    lanes: usize,
}

impl Room {
    pub(super) const WIDE: Self = Self {
        passing: 6,
        lanes: MAX_LANES,
    };
    pub(super) const NARROW: Self = Self {
        passing: 3,
        lanes: 4,
    };
}

const UP: u8 = 1;
const DOWN: u8 = 2;
const LEFT: u8 = 4;
const RIGHT: u8 = 8;
/// The box-drawing characters, indexed by the sides of the cell that they connect.
const GLYPHS: [char; 16] = [
    ' ', '│', '│', '│', '─', '╯', '╮', '┤', '─', '╰', '╭', '├', '─', '┴', '┬', '┼',
];

/// A jump from one line to another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Jump {
    pub from: usize,
    pub to: usize,
    pub count: u64,
}

/// The jumps to one line, which share a lane.
struct Bundle<'a> {
    jumps: &'a [Jump],
    top: usize,
    bottom: usize,
}

/// The margin of each of `lines` lines, all of one width.
pub(super) fn draw(mut jumps: Vec<Jump>, lines: usize, room: Room) -> Vec<String> {
    jumps.sort_unstable_by_key(|jump| (jump.to, jump.from));
    let bundles = jumps.chunk_by(|a, b| a.to == b.to).map(|jumps| Bundle {
        jumps,
        top: jumps[0].from.min(jumps[0].to),
        bottom: jumps[jumps.len() - 1].from.max(jumps[0].to),
    });
    let mut bundles = Vec::from_iter(bundles);
    bundles.sort_by_key(|it| {
        let count: u64 = it.jumps.iter().map(|jump| jump.count).sum();
        (Reverse(count), it.bottom - it.top)
    });
    let mut passing = vec![0; lines];
    bundles.retain(|it| {
        let passing = &mut passing[it.top..=it.bottom];
        let has_room = !passing.contains(&room.passing);
        if has_room {
            passing.iter_mut().for_each(|count| *count += 1);
        }
        has_room
    });
    bundles.sort_by_key(|it| it.bottom - it.top);
    // Lane 0 is next to the code.
    let mut cells = vec![[0; MAX_LANES]; lines];
    let mut heads = vec![' '; lines];
    let mut width = 0;
    for Bundle { jumps, top, bottom } in bundles {
        let is_free = |&lane: &usize| {
            let mut passed = cells[top..=bottom].iter();
            passed.all(|row| row[lane] & (UP | DOWN) == 0)
        };
        let Some(lane) = (0..room.lanes).find(is_free) else {
            continue;
        };
        width = width.max(lane + 1);
        for line in top..bottom {
            cells[line][lane] |= DOWN;
            cells[line + 1][lane] |= UP;
        }
        for line in jumps.iter().flat_map(|jump| [jump.from, jump.to]) {
            cells[line][lane] |= RIGHT;
            let inner = cells[line][..lane].iter_mut();
            inner.for_each(|cell| *cell |= LEFT | RIGHT);
            if heads[line] == ' ' {
                heads[line] = '─';
            }
        }
        heads[jumps[0].to] = '►';
    }
    let margin = |(row, head): (&[u8; MAX_LANES], char)| {
        let lanes = row[..width].iter().rev();
        let lanes = lanes.map(|&sides| GLYPHS[usize::from(sides)]);
        lanes.chain((width != 0).then_some(head)).collect()
    };
    cells.iter().zip(heads).map(margin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_jumps_nest_inside_long_ones_and_share_their_targets() {
        let jumps = [(5, 0), (1, 3), (2, 3)].map(|(from, to)| Jump { from, to, count: 1 });
        let expected = ["╭─►", "│╭─", "│├─", "│╰►", "│  ", "╰──", "   "];
        assert_eq!(draw(jumps.into(), 7, Room::WIDE), expected);
    }
}
