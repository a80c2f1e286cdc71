//! Memory as typed elements: which region is shown, its pages, and its heat map.

pub mod element;
pub mod heat_map;
pub mod lds;
pub mod pages;
pub mod region;
