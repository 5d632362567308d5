//! A TCP relay whose connections can be made to hang, as they do behind a firewall that forgets.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;

/// Passes connections on to a loopback address, for as long as the test runs.
pub struct Relay {
    /// Where it listens.
    pub address: SocketAddr,
    /// Connections of an earlier generation hang.
    generation: Arc<AtomicUsize>,
}

impl Relay {
    /// Starts one on a free port.
    pub fn start(target: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let relay = Self { address: listener.local_addr()?, generation: Arc::default() };
        let generation = Arc::clone(&relay.generation);
        thread::spawn(move || -> Result<()> {
            loop {
                let (client, server) = (listener.accept()?.0, TcpStream::connect(target)?);
                pump(client.try_clone()?, server.try_clone()?, &generation);
                pump(server, client, &generation);
            }
        });
        Ok(relay)
    }

    /// Swallows whatever is sent from now on over the connections that are open. New ones work.
    pub fn stall(&self) {
        self.generation.fetch_add(1, Ordering::SeqCst);
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, generation: &Arc<AtomicUsize>) {
    let (generation, own) = (Arc::clone(generation), generation.load(Ordering::SeqCst));
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if generation.load(Ordering::SeqCst) == own {
                let _ = to.write_all(buffer.get(..count).unwrap_or_default());
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
