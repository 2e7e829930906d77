//! The two ends of a stream of rows between players. Both encode and decode on the driver's thread.
//!
//! After the schema, a message is a batch, or has only `app_metadata`: empty for the end of a block, and the stream's
//! row count for its end. A stream that closes without that count has failed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Thread;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_flight::{FlightData, SchemaAsIpc};
use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions};
use futures::{Stream, StreamExt};
use tokio::sync::mpsc::{self, error::TryRecvError};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tutti_record::{Error, Result, Schema};

use crate::channel::Item;

/// Messages that may wait on each side of a connection, besides those within its window.
const QUEUED: usize = 4;

pub struct Outbound {
    /// `None` after the end.
    messages: Option<mpsc::UnboundedSender<FlightData>>,
    queued: Arc<AtomicUsize>,
    rows: u64,
    options: IpcWriteOptions,
    context: IpcWriteContext,
}

impl Outbound {
    /// Also returns the first message of the call, and the stream of the others.
    pub(super) fn new(schema: &Schema, driver: Thread) -> (Self, FlightData, impl Stream<Item = FlightData> + use<>) {
        let ((messages, to_send), queued) = (mpsc::unbounded_channel(), Arc::new(AtomicUsize::new(0)));
        let (options, context) = (IpcWriteOptions::default(), IpcWriteContext::default());
        let first = SchemaAsIpc::new(schema.arrow(), &options).into();
        let outbound = Self { messages: Some(messages), queued: queued.clone(), rows: 0, options, context };
        let make_room = move |_: &FlightData| {
            if queued.fetch_sub(1, Ordering::AcqRel) == QUEUED {
                driver.unpark();
            }
        };
        (outbound, first, UnboundedReceiverStream::new(to_send).inspect(make_room))
    }

    pub fn has_room(&self) -> bool {
        self.queued.load(Ordering::Acquire) < QUEUED
    }

    pub fn send(&mut self, item: Item) -> Result<()> {
        let message = match &item {
            Item::Rows(batch) => {
                self.rows += batch.num_rows() as u64;
                let mut dictionaries = DictionaryTracker::new(false);
                IpcDataGenerator::default().encode(batch, &mut dictionaries, &self.options, &mut self.context)?.1.into()
            }
            Item::EndBlock => FlightData::new(),
            Item::End => FlightData::new().with_app_metadata(self.rows.to_be_bytes().to_vec()),
        };
        self.queued.fetch_add(1, Ordering::AcqRel);
        // If the call has broken, its task has said so, and the queue now never drains.
        self.messages.as_ref().inspect(|messages| drop(messages.send(message)));
        self.messages.take_if(|_| matches!(item, Item::End));
        Ok(())
    }
}

pub struct Inbound {
    messages: mpsc::Receiver<FlightData>,
    schema: Schema,
    producer: String,
    rows: u64,
}

impl Inbound {
    pub(super) fn new(schema: &Schema, producer: String) -> (mpsc::Sender<FlightData>, Self) {
        let (sender, messages) = mpsc::channel(QUEUED);
        (sender, Self { messages, schema: schema.clone(), producer, rows: 0 })
    }

    pub fn receive(&mut self) -> Result<Option<Item>> {
        let message = match self.messages.try_recv() {
            Ok(message) => message,
            Err(TryRecvError::Empty) => return Ok(None),
            Err(TryRecvError::Disconnected) => {
                return Err(Error::disconnected(format!(
                    "the rows from {} broke off after {}",
                    self.producer, self.rows
                )));
            }
        };
        if !message.data_header.is_empty() {
            let batch = self.decode(message)?;
            self.rows += batch.num_rows() as u64;
            return Ok(Some(Item::Rows(batch)));
        }
        match &message.app_metadata[..] {
            [] => Ok(Some(Item::EndBlock)),
            count if count == self.rows.to_be_bytes() => Ok(Some(Item::End)),
            _ => Err(Error::failed(format!(
                "{} sent another number of rows than the {} that arrived",
                self.producer, self.rows
            ))),
        }
    }

    fn decode(&self, message: FlightData) -> Result<RecordBatch> {
        let header = arrow_ipc::root_as_message(&message.data_header).map_err(Error::internal)?;
        let batch = header.header_as_record_batch().ok_or_else(|| Error::internal("a message holds no batch"))?;
        // A copy, because the message shares a far larger buffer that held rows would otherwise keep alive.
        let body = Buffer::from(&message.data_body[..]);
        let schema = self.schema.arrow().clone();
        Ok(arrow_ipc::reader::read_record_batch(&body, batch, schema, &HashMap::new(), None, &header.version())?)
    }
}
