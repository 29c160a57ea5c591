//! The parts of look-ahead that do not depend on the instruction set.

pub mod accesses;
pub mod aes;
pub mod code;
pub mod host;
pub mod limits;
pub mod loops;
pub mod memory;
pub mod pace;
pub mod pages;
pub mod regions;
pub mod softfloat;
pub mod stop;
pub mod timing;
pub mod trace;
pub mod value;
pub mod work;
