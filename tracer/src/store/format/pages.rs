//! Refuses the pages whose headers would make the Parquet crate ask for more memory than there is.
//! That ends the process, and cannot be caught as a panic can.

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};

/// DuckDB's pages, which are the largest, stop at 100 MiB.
const MAX_PAGE: usize = 256 << 20;
/// These hold a count that is believed before anything is read.
const UNCHECKED: [Encoding; 2] = [
    Encoding::DELTA_BYTE_ARRAY,
    Encoding::DELTA_LENGTH_BYTE_ARRAY,
];

pub struct CheckedPages(pub Box<dyn PageReader>);

fn check(page: Page) -> Result<Page> {
    let size = page.buffer().len();
    let why = if size > MAX_PAGE {
        format!("a page is past the limit of {} MiB", MAX_PAGE >> 20)
    } else if page.is_dictionary_page() && page.num_values() as usize > size {
        "a dictionary claims more values than it has bytes".into()
    } else if UNCHECKED.contains(&page.encoding()) {
        "its text is delta-encoded: have the engine write version 1 of Parquet".into()
    } else {
        return Ok(page);
    };
    Err(ParquetError::General(why))
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.0.get_next_page()?.map(check).transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dictionary_needs_a_byte_for_each_value() {
        let dictionary = |num_values| Page::DictionaryPage {
            buf: vec![0; 8].into(),
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        assert!(check(dictionary(2)).is_ok());
        assert!(check(dictionary(i32::MAX as u32)).is_err());
    }
}
