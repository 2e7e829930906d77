//! The Flight service of a player. It answers `DoPut`, and only to the other players of its run.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::*;
use tokio::sync::mpsc;
use tonic::codegen::{BoxStream, InterceptedService};
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status, Streaming};
use tutti_proto::{MAX_MESSAGE_BYTES, Secret, root_cause};
use tutti_record::Error;

use super::{Lane, Mailbox, PeerMessage};

const FRAME_BYTES: u32 = 1 << 20;

pub type Expected = mpsc::Sender<FlightData>;
type Answer<T> = std::result::Result<Response<T>, Status>;

pub struct Receiver {
    /// Each is taken by the one call that carries it.
    expected: Mutex<HashMap<Lane, Expected>>,
    mailbox: Mailbox,
}

impl Receiver {
    pub(super) fn new(expected: HashMap<Lane, Expected>, mailbox: Mailbox) -> Self {
        Self { expected: Mutex::new(expected), mailbox }
    }

    pub async fn serve(self, incoming: TcpIncoming, secret: Secret, window: u32) -> tutti_record::Result<()> {
        let service = FlightServiceServer::new(self).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let server = Server::builder().initial_stream_window_size(window).initial_connection_window_size(window);
        let served =
            server.max_frame_size(FRAME_BYTES).serve_with_incoming(InterceptedService::new(service, secret), incoming);
        served.await.map_err(|cause| Error::failed(format!("cannot accept rows: {}", root_cause(&cause))))
    }

    async fn take_rows(&self, rows: Expected, messages: &mut Streaming<FlightData>) -> std::result::Result<(), Status> {
        while let Some(message) = messages.message().await? {
            rows.send(message).await.map_err(|_| Status::aborted("the rows are not wanted"))?;
            self.mailbox.driver.unpark();
        }
        Ok(())
    }

    async fn take_peer_messages(&self, messages: &mut Streaming<FlightData>) -> std::result::Result<(), Status> {
        while let Some(message) = messages.message().await? {
            let (topic, from) =
                serde_json::from_slice(&message.app_metadata).map_err(|_| Status::invalid_argument("no topic"))?;
            self.mailbox.post(PeerMessage { topic, from, bytes: message.data_body });
        }
        Ok(())
    }
}

/// Wakes the driver when a call ends in any way, even by being dropped, so that it sees a stream that broke off.
struct WakeAtEnd<'a>(&'a Mailbox);

impl Drop for WakeAtEnd<'_> {
    fn drop(&mut self) {
        self.0.driver.unpark();
    }
}

macro_rules! only_do_put {
    ($($stream:ident: $item:ty),*; $($method:ident($request:ty) -> $response:ty),*; $($do_put:tt)*) => {
        #[tonic::async_trait]
        impl FlightService for Receiver {
            $(type $stream = BoxStream<$item>;)*
            $(async fn $method(&self, _: Request<$request>) -> Answer<$response> {
                Err(Status::unimplemented("a player answers only DoPut"))
            })*
            $($do_put)*
        }
    };
}

only_do_put! {
    HandshakeStream: HandshakeResponse, ListFlightsStream: FlightInfo, DoGetStream: FlightData, DoPutStream: PutResult,
    DoExchangeStream: FlightData, DoActionStream: Result, ListActionsStream: ActionType;

    handshake(Streaming<HandshakeRequest>) -> Self::HandshakeStream,
    list_flights(Criteria) -> Self::ListFlightsStream,
    get_flight_info(FlightDescriptor) -> FlightInfo,
    poll_flight_info(FlightDescriptor) -> PollInfo,
    get_schema(FlightDescriptor) -> SchemaResult,
    do_get(Ticket) -> Self::DoGetStream,
    do_exchange(Streaming<FlightData>) -> Self::DoExchangeStream,
    do_action(Action) -> Self::DoActionStream,
    list_actions(Empty) -> Self::ListActionsStream;

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        let (_wake, mut messages) = (WakeAtEnd(&self.mailbox), request.into_inner());
        let descriptor = messages.message().await?.and_then(|first| first.flight_descriptor).unwrap_or_default();
        match serde_json::from_slice(&descriptor.cmd).map_err(|_| Status::invalid_argument("no lane"))? {
            Lane::Peers => self.take_peer_messages(&mut messages).await?,
            lane => {
                let rows = self.expected.lock().unwrap_or_else(PoisonError::into_inner).remove(&lane);
                self.take_rows(rows.ok_or_else(|| Status::not_found("no such rows are expected"))?, &mut messages).await?;
            }
        }
        Ok(Response::new(Box::pin(futures::stream::empty())))
    }
}
