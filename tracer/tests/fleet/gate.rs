//! A loopback port in front of the bucket's server, which a test can make down, slow or forgetful.

use std::io::{self, BufRead, BufReader, Read, Write};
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
    /// Each request is noted, and must have no body. It meets the first [fault](Gate::plan) that suits it.
    Watching,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// An answer with this status, in place of the server's.
    Throttle(u16),
    Drop,
    Stall,
    DropInBody,
    StallInBody,
}

pub struct Gate {
    pub endpoint: String,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    faults: Mutex<Vec<(&'static str, Fault)>>,
    requests: Mutex<Vec<String>>,
}

/// Serves each connection to a new loopback port on a thread of its own. Returns the port's URL.
pub fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(client));
        }
    });
    url
}

/// A request's lines, without the empty one that ends them.
pub fn read_head(client: &TcpStream) -> io::Result<String> {
    let lines = BufReader::new(client).lines();
    let lines = lines.take_while(|it| !it.as_ref().is_ok_and(String::is_empty));
    lines.map(|line| Ok(line? + "\r\n")).collect()
}

pub fn answer(mut client: &TcpStream, status: u16, body: &str) -> io::Result<()> {
    let length = body.len();
    write!(
        client,
        "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
}

/// Says nothing until the client gives up.
pub fn stall(mut client: &TcpStream) -> io::Result<()> {
    io::copy(&mut client, &mut io::sink()).map(drop)
}

/// Joins a client to a server, and passes on the answers while `is_open` says so.
pub fn relay(mut client: TcpStream, server: &str, is_open: impl Fn() -> bool) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    let (mut requests, mut to_server) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut requests, &mut to_server);
        to_server.shutdown(Shutdown::Both)
    });
    let mut answer = [0; 1 << 16];
    while let length @ 1.. = server.read(&mut answer)?
        && is_open()
    {
        client.write_all(&answer[..length])?;
    }
    client.shutdown(Shutdown::Both)
}

impl Gate {
    /// `server` is an address such as `127.0.0.1:9000`.
    pub fn new(server: String, state: State) -> Self {
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            faults: Mutex::default(),
            requests: Mutex::default(),
        });
        let theirs = shared.clone();
        let endpoint = listen(move |client| theirs.serve(client, &server));
        Self { endpoint, shared }
    }

    pub fn set(&self, state: State) {
        *self.shared.state.lock().unwrap() = state;
    }

    /// Has the next requests that hold `text` meet these faults, one each.
    pub fn plan(&self, text: &'static str, faults: &[Fault]) {
        let planned = faults.iter().map(|fault| (text, *fault));
        self.shared.faults.lock().unwrap().extend(planned);
    }

    pub fn unmet_faults(&self) -> usize {
        self.shared.faults.lock().unwrap().len()
    }

    /// The heads of the requests that were watched since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.requests.lock().unwrap())
    }
}

impl Shared {
    fn serve(&self, client: TcpStream, server: &str) -> io::Result<()> {
        let now = || *self.state.lock().unwrap();
        match now() {
            State::Down => Ok(()),
            State::Silent => stall(&client),
            State::Open | State::LosingAnswers => relay(client, server, || now() == State::Open),
            State::Watching => self.watch(client, server),
        }
    }

    fn watch(&self, mut client: TcpStream, server: &str) -> io::Result<()> {
        let head = read_head(&client)?;
        self.requests.lock().unwrap().push(head.clone());
        let mut faults = self.faults.lock().unwrap();
        let first = faults.iter().position(|it| head.contains(it.0));
        let fault = first.map(|at| faults.remove(at).1);
        drop(faults);
        let mut pass_on = |withheld: usize| {
            let (mut server, mut answer) = (TcpStream::connect(server)?, Vec::new());
            write!(server, "{head}Connection: close\r\n\r\n")?;
            server.read_to_end(&mut answer)?;
            client.write_all(&answer[..answer.len().saturating_sub(withheld)])
        };
        match fault {
            None => pass_on(0),
            Some(Fault::Throttle(status)) => {
                answer(&client, status, "<Error><Code>SlowDown</Code></Error>")
            }
            Some(Fault::Drop) => Ok(()),
            Some(Fault::Stall) => stall(&client),
            Some(Fault::DropInBody) => pass_on(40),
            Some(Fault::StallInBody) => pass_on(40).and_then(|()| stall(&client)),
        }
    }
}
