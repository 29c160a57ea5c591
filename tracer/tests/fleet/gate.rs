//! A loopback port in front of the bucket's server, which a test can make down, slow or forgetful.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Open,
    /// Connections are closed at once.
    Down,
    /// Requests get no answer.
    Silent,
    /// The server does what it is asked, but its answers are lost.
    LosingAnswers,
}

pub struct Gate {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Gate {
    /// `server` is an address such as `127.0.0.1:9000`.
    pub fn new(server: String, state: State) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gate = Self {
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::new(Mutex::new(state)),
        };
        let state = gate.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, state) = (server.clone(), state.clone());
                thread::spawn(move || serve(client, &server, &state));
            }
        });
        gate
    }

    pub fn set(&self, state: State) {
        *self.state.lock().unwrap() = state;
    }
}

fn serve(mut client: TcpStream, server: &str, state: &Mutex<State>) -> io::Result<()> {
    let now = || *state.lock().unwrap();
    match now() {
        State::Down => return Ok(()),
        State::Silent => return io::copy(&mut client, &mut io::sink()).map(drop),
        State::Open | State::LosingAnswers => {}
    }
    let mut server = TcpStream::connect(server)?;
    let (mut requests, mut to_server) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut requests, &mut to_server);
        to_server.shutdown(Shutdown::Both)
    });
    let mut answer = [0; 1 << 16];
    while let length @ 1.. = server.read(&mut answer)?
        && now() == State::Open
    {
        client.write_all(&answer[..length])?;
    }
    client.shutdown(Shutdown::Both)
}
