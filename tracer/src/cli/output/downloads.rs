//! Turns on debuginfod, with a progress bar for each download.

use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::progress::PATIENCE;
use crate::binary::{Debuginfod, Download};
use crate::cli::invoker::{Invoker, home_of};
use crate::model::Printable;

/// `has_screen` says that the command draws the whole terminal, which a bar would disturb.
pub(crate) fn enable(has_screen: bool) {
    let invoker = Invoker::from_sudo();
    let Some(home) = home_of(invoker.as_ref()) else {
        return;
    };
    let mut debuginfod = Debuginfod::from_environment(&home);
    debuginfod.owner = invoker.map(|it| (it.uid.as_raw(), it.gid.as_raw()));
    if !has_screen {
        debuginfod.progress = show;
    }
    debuginfod.install();
}

fn show(download: Option<Download>) {
    static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
    let mut bar = BAR.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(download) = download else {
        bar.take().inspect(ProgressBar::finish_and_clear);
        return;
    };
    let bar = bar.get_or_insert_with(|| {
        let name = download
            .binary
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let style = ProgressStyle::with_template("debuginfod: {msg} {wide_bar} {bytes}");
        ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden())
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(Printable(&name).to_string())
    });
    if bar.is_hidden() && bar.elapsed() > PATIENCE {
        bar.set_draw_target(ProgressDrawTarget::stderr());
    }
    download.total.inspect(|&total| bar.set_length(total));
    bar.set_position(download.received);
}
