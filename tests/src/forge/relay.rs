//! Stands between vigil and a forge, and can keep back one answer.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

#[derive(Clone)]
pub struct Relay {
    pub url: String,
    /// Whether it will keep back the next answer, and whether it has.
    marks: Arc<[AtomicBool; 2]>,
}

impl Relay {
    pub(super) fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let relay = Self {
            url: format!("http://{}", listener.local_addr().expect("an address")),
            marks: Arc::default(),
        };
        let shared = relay.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = shared.clone();
                thread::spawn(move || relay.pass(client, port));
            }
        });
        relay
    }

    /// The next pull request is opened, and whoever opens it never hears so.
    pub fn swallow_an_opening(&self) {
        self.marks[0].store(true, SeqCst);
    }

    pub fn has_swallowed(&self) -> bool {
        self.marks[1].load(SeqCst)
    }

    fn pass(&self, mut client: TcpStream, port: u16) -> io::Result<()> {
        let (mut server, mut start) = (TcpStream::connect(("127.0.0.1", port))?, vec![0; 1 << 16]);
        let count = client.read(&mut start)?;
        server.write_all(&start[..count])?;
        let request = String::from_utf8_lossy(&start[..count]);
        let opens = request.starts_with("POST")
            && ["/pulls HTTP", "/merge_requests HTTP"].iter().any(|end| request.contains(end));
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        let forward =
            thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
        if opens && self.marks[0].swap(false, SeqCst) {
            server.read_exact(&mut [0])?;
            self.marks[1].store(true, SeqCst);
            return forward.join().unwrap_or(Ok(()));
        }
        io::copy(&mut server, &mut client).and_then(|_| client.shutdown(Shutdown::Write))
    }
}
