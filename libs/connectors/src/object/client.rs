//! Reaching the store. Its address and credentials come from the `AWS_` variables of each process.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, ClientOptions, HeaderMap, RetryConfig};
use tokio::runtime::Runtime;
use tutti_record::{Error, Result, secrets};

use super::Object;
use crate::lock::held;

/// For one request, and for all the attempts at it.
const PATIENCE: Duration = Duration::from_secs(120);
const RETRIES: usize = 6;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4);
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).thread_name("s3").enable_all().build()
});
static BUCKETS: Mutex<BTreeMap<String, AmazonS3>> = Mutex::new(BTreeMap::new());

pub(super) type Reply<T> = object_store::Result<T>;

/// A request under way. Any thread may wait for it, even one of another runtime.
pub(super) struct Pending<T>(mpsc::Receiver<Reply<T>>);

impl<T: Send + 'static> Pending<T> {
    pub fn start(request: impl Future<Output = Reply<T>> + Send + 'static) -> Self {
        let (sender, reply) = mpsc::channel();
        if let Ok(runtime) = &*RUNTIME {
            runtime.spawn(async move { drop(sender.send(request.await)) });
        }
        Self(reply)
    }

    pub fn wait(&self) -> Reply<T> {
        self.0
            .recv()
            .map_err(|_| object_store::Error::Generic { store: "S3", source: "no thread could be started".into() })?
    }
}

/// The address that the environment gives, if it is not Amazon's.
pub(super) fn endpoint() -> Option<String> {
    let settings = AmazonS3Builder::from_env();
    settings.get_config_value(&Key::S3Endpoint).or_else(|| settings.get_config_value(&Key::Endpoint))
}

impl Object {
    pub(super) fn store(&self) -> Result<AmazonS3> {
        crate::offline::may_reach(&self.name())?;
        let mut buckets = held(&BUCKETS);
        if let Some(store) = buckets.get(&self.bucket) {
            return Ok(store.clone());
        }
        let store = self.store_with(HeaderMap::new())?;
        buckets.insert(self.bucket.clone(), store.clone());
        Ok(store)
    }

    /// A client that adds `headers` to each request.
    pub(super) fn store_with(&self, headers: HeaderMap) -> Result<AmazonS3> {
        #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let cannot = |error: Error| error.context(format!("cannot reach {}", self.name()));
        let settings = AmazonS3Builder::from_env();
        let mut options = ClientOptions::new().with_timeout(PATIENCE).with_default_headers(headers);
        for key in [ClientConfigKey::Timeout, ClientConfigKey::ConnectTimeout, ClientConfigKey::ProxyUrl] {
            if let Ok(value) = std::env::var(format!("AWS_{}", key.as_ref().to_uppercase())) {
                options = options.with_config(key, value);
            }
        }
        check_settings(&settings).map_err(cannot)?;
        let is_plain = endpoint().is_some_and(|endpoint| endpoint.starts_with("http://"));
        with_credentials(settings)
            .map_err(cannot)?
            .with_bucket_name(&self.bucket)
            .with_client_options(options.with_allow_http(is_plain).with_no_system_certificates(is_plain))
            .with_retry(RetryConfig { max_retries: RETRIES, retry_timeout: PATIENCE, ..RetryConfig::default() })
            .build()
            .map_err(|error| cannot(Error::failed(error)))
    }

    pub(super) fn ask<T: Send + 'static, F: Future<Output = Reply<T>> + Send + 'static>(
        &self,
        request: impl FnOnce(AmazonS3, object_store::path::Path) -> F,
    ) -> Result<Reply<T>> {
        Ok(Pending::start(request(self.store()?, self.path())).wait())
    }

    /// "cannot `verb` the object: why".
    pub(super) fn explain(&self, verb: &str, error: &object_store::Error) -> Error {
        let (why, help) = cause(error);
        Error::failed(format!("cannot {verb} {}: {why}", self.name())).help(help)
    }
}

/// The library would panic on text that cannot stand in an address or a header.
fn check_settings(settings: &AmazonS3Builder) -> Result<()> {
    for key in [Key::SecretAccessKey, Key::Token] {
        settings.get_config_value(&key).iter().for_each(|secret| secrets::register(secret));
    }
    let faulty = |key: &Key| {
        let is_sound = |byte: u8| match key {
            Key::Region => byte.is_ascii_alphanumeric() || b"-_".contains(&byte),
            _ => byte.is_ascii_graphic(),
        };
        settings.get_config_value(key).is_some_and(|value| !value.bytes().all(is_sound))
    };
    if let Some(key) = [Key::AccessKeyId, Key::Token, Key::Region].into_iter().find(faulty) {
        return Err(Error::failed(format!("{} has a character that it cannot have", key.as_ref().to_uppercase())));
    }
    let is_address = |text: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":/.-_[]".contains(&byte);
        (text.starts_with("http://") || text.starts_with("https://"))
            && text.bytes().all(is_allowed)
            && reqwest::Url::parse(text)
                .is_ok_and(|url| text.split('/').nth(2).is_some_and(|host| !host.is_empty()) && url.has_host())
    };
    match endpoint() {
        Some(endpoint) if !is_address(&endpoint) => {
            Err(Error::failed("AWS_ENDPOINT_URL is not the address of a server")
                .help("write it like https://storage.example.com:9000, with no user or password"))
        }
        _ => Ok(()),
    }
}

/// Given no credentials, the library would ask the machine's metadata service. It may do so only when told.
fn with_credentials(settings: AmazonS3Builder) -> Result<AmazonS3Builder> {
    let has = |key| settings.get_config_value(&key).is_some();
    let is_set = |name, wanted: &str| std::env::var(name).is_ok_and(|value| value.eq_ignore_ascii_case(wanted));
    if is_set("AWS_SKIP_SIGNATURE", "true") {
        return Ok(settings.with_access_key_id("").with_secret_access_key(""));
    }
    let has_credentials = has(Key::AccessKeyId)
        || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
        || has(Key::ContainerCredentialsRelativeUri)
        || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile))
        || is_set("AWS_EC2_METADATA_DISABLED", "false");
    has_credentials.then_some(settings).ok_or_else(|| {
        Error::failed("there are no credentials").help(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; or AWS_EC2_METADATA_DISABLED=false, to use this \
             machine's role; or AWS_SKIP_SIGNATURE=true, for a public bucket",
        )
    })
}

/// What went wrong, in a few words, and what to do.
pub(super) fn cause(error: &object_store::Error) -> (String, &'static str) {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    let (mut deepest, text): (&dyn std::error::Error, _) = (error, error.to_string());
    while let Some(source) = deepest.source() {
        deepest = source;
    }
    let between = |open: &str, close: &str| Some(text.split_once(open)?.1.split_once(close)?.0.to_owned());
    let said = between("<Message>", "</Message>").or_else(|| between("<Code>", "</Code>"));
    match error {
        PermissionDenied { .. } | Unauthenticated { .. } => (
            said.unwrap_or_else(|| "access is denied".into()),
            "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what the bucket allows them",
        ),
        NotFound { .. } => (said.unwrap_or_else(|| "it is not there".into()), "check the name of the bucket"),
        _ => (
            said.unwrap_or_else(|| format!("{}: {deepest}", endpoint().unwrap_or_else(|| "Amazon S3".into()))),
            "check AWS_ENDPOINT_URL and AWS_REGION, and that the store is up",
        ),
    }
}
