//! Pillion's model and injection engine. Nothing here touches the network, files or the clock.
//!
//! ```text
//! text ─ formats ─► Definitions ─► Catalog ─┐
//!                          pod and facts ───┴─ inject() ─► Outcome
//! ```

pub mod catalog;
pub mod diagnostic;
pub mod document;
pub mod formats;
pub mod inject;
pub mod manifest;
pub mod name;
pub mod pod;
pub mod selector;
pub mod sidecar;
pub mod syntax;
pub mod text;

mod json;
mod quantity;
mod schema;
