//! Pillion's model and injection engine. Nothing here touches the network, files or the clock.
//!
//! ```text
//! text ─ formats ─► Definitions ─► Catalog ─┐
//!                          pod and facts ───┴─ inject() ─► Outcome
//!
//! SidecarSets, revisions and pods ─ plan() ─► steps and status
//! ```

pub mod catalog;
pub mod diagnostic;
pub mod document;
pub mod formats;
pub mod inject;
pub mod manifest;
pub mod name;
pub mod pod;
pub mod rollout;
pub mod selector;
pub mod set;
pub mod sidecar;
pub mod syntax;
pub mod text;

mod hot;
mod image;
mod json;
mod quantity;
mod schema;
