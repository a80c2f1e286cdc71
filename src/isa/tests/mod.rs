//! Checks the module through its interface, on written instructions and on compiler output.

mod accesses;
mod any_text;
mod compiled;
mod data_flow;
mod flow;
mod single;
