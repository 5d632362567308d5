//! Ports for programs that must be told theirs in advance.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};

use anyhow::{Context, Result};

/// A TCP port that no other test takes while this lives, even when nothing listens on it.
pub struct Port {
    /// Its number.
    pub number: u16,
    /// The same number in UDP, as a lock that every process sees and that dies with its owner.
    _lock: UdpSocket,
}

impl Port {
    /// Finds one that is free.
    pub fn reserve() -> Result<Self> {
        // Below the range from which the kernel picks, so no outgoing connection lands on it.
        let mut candidates = 21_000..30_000;
        let reserve = |number| {
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _lock: lock })
        };
        candidates.find_map(reserve).context("no free port")
    }
}
