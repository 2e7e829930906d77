//! A finished trace on its way to the collector. A process of its own sends it, which the run need not wait for.

use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanProcessor};
use prost::Message;
use tonic::transport::ClientTlsConfig;
use tutti_record::{Error, IoContext, Result, secrets};

use crate::{EndedSpan, Spans, VERSION};

/// A container ends with its first process, so the sender gets this long before the run's process goes on without it.
const HEAD_START: Duration = Duration::from_millis(500);
const SENDING: Duration = Duration::from_secs(60);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

/// The setting for traces, or else the one for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

pub(super) fn is_wanted() -> bool {
    let is_named = |exporters: String| exporters.split(',').any(|exporter| exporter.trim() == "otlp");
    variable("OTEL_TRACES_EXPORTER").map_or_else(|| setting("ENDPOINT").is_some(), is_named)
        && variable("OTEL_SDK_DISABLED").is_none_or(|disabled| disabled != "true")
}

/// What becomes of a trace never changes how its run ends.
pub fn export(mut trace: Spans) {
    for span in &mut trace.spans {
        span.texts.values_mut().chain(&mut span.error).chain([&mut span.name]).for_each(secrets::mask_in_place);
    }
    if let Err(cause) = hand_over(&trace) {
        crate::log(secrets::mask(&format!("the run's trace has not reached the collector: {cause}")));
    }
}

fn hand_over(trace: &Spans) -> io::Result<()> {
    let mut file = tempfile::tempfile()?;
    file.write_all(&trace.encode_to_vec())?;
    file.rewind()?;
    let mut command = Command::new(crate::own_program());
    // It holds none of our outputs open, so whoever reads them does not wait for it either.
    command.arg("send-trace").stdin(file).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    // Every collector takes what is not compressed.
    command.env_remove("OTEL_EXPORTER_OTLP_COMPRESSION").env_remove("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION");
    let (mut sender, started) = (command.spawn()?, Instant::now());
    while sender.try_wait()?.is_none() {
        if started.elapsed() > HEAD_START {
            return Err(io::Error::other("it has not answered yet, and is still being tried"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let ended = sender.wait_with_output()?;
    if ended.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&ended.stderr).trim())) }
}

/// The process that [`export`] starts.
pub fn send_standard_input() -> Result<()> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).cannot(|| "read the trace")?;
    let spans = Spans::decode(&bytes[..]).map_err(Error::internal)?.spans;

    crate::tls::choose_provider();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.cannot(|| "start the I/O runtime")?;
    let exporter = match setting("PROTOCOL").as_deref() {
        Some("grpc") => {
            let (_inside, mut roots) = (runtime.enter(), rustls::RootCertStore::empty());
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            let tls = ClientTlsConfig::new().trust_anchors(roots.roots);
            SpanExporter::builder().with_tonic().with_tls_config(tls).build()
        }
        _ => SpanExporter::builder().with_http().build(),
    };
    let batches = BatchConfigBuilder::default().with_max_queue_size(spans.len() + 1).build();
    let mut processor =
        BatchSpanProcessor::builder(exporter.map_err(Error::failed)?).with_batch_config(batches).build();
    processor.set_resource(&resource());
    spans.into_iter().filter_map(span_data).for_each(|span| processor.on_end(span));
    processor.shutdown_with_timeout(SENDING).map_err(Error::failed)
}

fn resource() -> Resource {
    let resource = Resource::builder().with_attribute(KeyValue::new("service.version", VERSION));
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || attributes.split(',').any(|pair| pair.split('=').next().map(str::trim) == Some("service.name"));
    if is_named { resource.build() } else { resource.with_service_name("tutti").build() }
}

fn span_data(span: EndedSpan) -> Option<SpanData> {
    let (trace, id) = (TraceId::from_hex(&span.trace).ok()?, SpanId::from_hex(&span.id).ok()?);
    let texts = span.texts.into_iter().map(|(key, text)| KeyValue::new(key, text));
    let counts = span.counts.into_iter().map(|(key, count)| KeyValue::new(key, count));
    let measures = span.measures.into_iter().map(|(key, measure)| KeyValue::new(key, measure));
    Some(SpanData {
        span_context: SpanContext::new(trace, id, TraceFlags::SAMPLED, false, TraceState::NONE),
        parent_span_id: SpanId::from_hex(&span.parent).ok()?,
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: span.name.into(),
        start_time: SystemTime::UNIX_EPOCH + Duration::from_nanos(span.start_unix_nanoseconds),
        end_time: SystemTime::UNIX_EPOCH + Duration::from_nanos(span.end_unix_nanoseconds),
        attributes: texts.chain(counts).chain(measures).collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: span.error.map_or(Status::Unset, Status::error),
        instrumentation_scope: InstrumentationScope::builder("tutti").with_version(VERSION).build(),
    })
}
