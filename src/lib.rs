//! A terminal front end for ROCgdb. The product is the `wavebreak` program; this library is its body.

mod capture;
mod config;
mod highlight;
mod isa;
mod theme;
