//! The words that text has for a branch's flags, coloured and padded ahead of time.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};

use super::output::{Cursor, WIDE, put};
use crate::model::{BranchFlags, BranchKind};

pub(super) const FAINT: Style = Style::new().dimmed();
const ALARM: Style = AnsiColor::Red.on_default().bold();
pub(super) const KIND_WIDTH: usize = 8;

/// The text in its style, if there is to be colour.
pub(super) fn painted(colour: bool, style: Style, text: &str) -> Cow<'_, str> {
    match colour {
        true => format!("{style}{text}{style:#}").into(),
        false => text.into(),
    }
}

/// Some text, with spare bytes after it so that it can be copied in one wide move.
struct Word {
    bytes: Box<[u8]>,
    len: usize,
}

impl Word {
    fn new(text: String) -> Self {
        Self {
            bytes: [text.as_bytes(), &[0; WIDE]].concat().into(),
            len: text.len(),
        }
    }

    #[inline(always)]
    fn put(&self, out: &mut Cursor) {
        out.start_of(&self.bytes, self.len);
    }
}

/// The words are in tables because a `match` on a branch's flags would often be mispredicted.
pub(super) struct Words {
    pub colour: bool,
    /// Indexed by the kind's code.
    kinds: [Word; 32],
    /// Indexed by the two prediction bits.
    predictions: [Word; 4],
    /// Indexed by the two speculation bits, and the two transaction bits above them.
    rest: [Word; 16],
}

const PREDICTION: u64 = BranchFlags::MISPREDICTED | BranchFlags::PREDICTED;
const TRANSACTION: u64 = BranchFlags::IN_TRANSACTION | BranchFlags::ABORT;

impl Words {
    /// The most bytes that [`Self::kind`] and [`Self::flags`] write for one branch.
    pub(super) const MOST: usize = 160;

    pub(super) fn new(colour: bool) -> Self {
        let paint = |style, text: &str| painted(colour, style, text).into_owned();
        let kind = |code| {
            let kind = kind_of(code as u64);
            let name = kind.map_or("?", BranchKind::name);
            let padding = KIND_WIDTH.saturating_sub(name.len());
            Word::new(format!(
                "{}{:padding$}  ",
                paint(kind_style(kind), name),
                ""
            ))
        };
        let prediction = |bits| {
            Word::new(match BranchFlags(bits as u64).mispredicted() {
                Some(true) => format!("  {}", paint(ALARM, "mispredicted")),
                Some(false) => format!("  {}   ", paint(FAINT, "predicted")),
                None => String::new(),
            })
        };
        let rest = |bits| {
            let bits = bits as u64;
            let flags = BranchFlags((bits & 3) << BranchFlags::SPEC_SHIFT | bits & TRANSACTION);
            let style = if flags.is_wrong_path() { ALARM } else { FAINT };
            let words = [
                flags.speculation().map(|it| paint(style, it.name())),
                flags.in_transaction().then(|| "in_tx".into()),
                flags.aborted().then(|| paint(ALARM, "abort")),
            ];
            Word::new(
                words
                    .iter()
                    .flatten()
                    .flat_map(|word| ["  ", word])
                    .collect(),
            )
        };
        Self {
            colour,
            kinds: std::array::from_fn(kind),
            predictions: std::array::from_fn(prediction),
            rest: std::array::from_fn(rest),
        }
    }

    #[inline(always)]
    pub(super) fn kind(&self, out: &mut Cursor, flags: BranchFlags) {
        self.kinds[flags.kind_code() as usize % 32].put(out);
    }

    /// Whether [`Self::flags`] may have anything to write.
    #[inline(always)]
    pub(super) fn has_flags(flags: BranchFlags) -> bool {
        flags.0 & !(15 << BranchFlags::TYPE_SHIFT) != 0
    }

    #[inline(always)]
    pub(super) fn flags(&self, out: &mut Cursor, flags: BranchFlags) {
        self.predictions[(flags.0 & PREDICTION) as usize].put(out);
        if let Some(cycles) = flags.cycles() {
            out.column(cycles);
            put!(out, " cycle", [if cycles == 1 { b' ' } else { b's' }]);
        }
        let rest = flags.0 >> BranchFlags::SPEC_SHIFT & 3 | flags.0 & TRANSACTION;
        if rest != 0 {
            self.rest[rest as usize].put(out);
        }
    }
}

/// The inverse of [`BranchFlags::kind_code`].
fn kind_of(code: u64) -> Option<BranchKind> {
    let flags = match code {
        ..16 => code << BranchFlags::TYPE_SHIFT,
        _ => 15 << BranchFlags::TYPE_SHIFT | (code - 16) << (BranchFlags::SPEC_SHIFT + 2),
    };
    BranchFlags(flags).kind()
}

fn kind_style(kind: Option<BranchKind>) -> Style {
    use BranchKind::*;
    match kind {
        Some(Cond | Jump | IndJump) => AnsiColor::Cyan.on_default(),
        Some(Call | IndCall | CondCall) => AnsiColor::Green.on_default(),
        Some(Ret | CondRet) => AnsiColor::Yellow.on_default(),
        Some(_) => AnsiColor::Magenta.on_default(),
        None => FAINT,
    }
}
