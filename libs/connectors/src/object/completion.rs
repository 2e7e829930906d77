//! The commit of an object: its upload is completed.

use object_store::multipart::{MultipartStore, PartId};
use object_store::{Error as Refusal, HeaderMap};
use serde::{Deserialize, Serialize};
use tutti_record::{Error, ErrorKind, Result};

use super::Object;
use super::client::{Pending, endpoint};
use crate::{Action, Recovered, Target, Turn, WriteMode};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Completion {
    pub object: Object,
    /// Where the parts are.
    pub endpoint: Option<String>,
    pub run: String,
    pub id: String,
    pub parts: Vec<String>,
    /// The version that an append started from.
    pub replaces: Option<String>,
}

impl Completion {
    /// Runs take no lock on an object, so the store itself must refuse to lose another writer's rows.
    fn condition(&self, mode: WriteMode) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if mode != WriteMode::Replace {
            let (name, version) = self.replaces.as_deref().map_or(("if-none-match", "*"), |e_tag| ("if-match", e_tag));
            headers.insert(name, version.parse().map_err(Error::internal)?);
        }
        Ok(headers)
    }

    fn has_completed(&self) -> Result<bool> {
        Ok(self.object.state()?.is_some_and(|state| state.run.as_ref() == Some(&self.run)))
    }
}

#[typetag::serde]
impl Action for Completion {
    fn turn(&self) -> Turn {
        Turn::Upload
    }

    fn check(&self, target: &Target) -> Result<()> {
        if endpoint() != self.endpoint {
            let message = format!("{} was uploaded to another store than AWS_ENDPOINT_URL names here", target.name);
            return Err(Error::failed(message).help("give the conductor and every host the same variables"));
        }
        self.object.store()?;
        if target.mode != WriteMode::Replace && self.object.state()?.map(|state| state.e_tag) != self.replaces {
            return Err(target.overtaken());
        }
        Ok(())
    }

    fn apply(&self, target: &Target) -> Result<()> {
        let (store, path, id) =
            (self.object.store_with(self.condition(target.mode)?)?, self.object.path(), self.id.clone());
        let parts = self.parts.iter().map(|part| PartId { content_id: part.clone() }).collect();
        let Err(refusal) = Pending::start(async move { store.complete_multipart(&path, &id, parts).await }).wait()
        else {
            return Ok(());
        };
        let error = self.object.explain("write", &refusal);
        // A request that is repeated, because its answer was lost, is refused.
        match (self.has_completed(), refusal) {
            (Ok(true), _) => Ok(()),
            (Ok(false), Refusal::Precondition { .. } | Refusal::AlreadyExists { .. }) => Err(target.overtaken()),
            (Ok(false), _) if self.check(target) == Err(target.overtaken()) => Err(target.overtaken()),
            (_, Refusal::PermissionDenied { .. } | Refusal::Unauthenticated { .. }) => Err(error),
            (Ok(false), refusal) if refusal.to_string().contains("<Code>") => Err(error),
            _ => Err(error.with_kind(ErrorKind::Disconnected)),
        }
    }

    fn is_done(&self, _: &Target) -> bool {
        self.has_completed().unwrap_or(false)
    }

    fn recover(&self, target: &Target) -> Result<Recovered> {
        if endpoint() != self.endpoint {
            return self.check(target).map(|()| Recovered::Finished);
        }
        if self.has_completed()? {
            return Ok(Recovered::Finished);
        }
        match self.apply(target) {
            Ok(()) => Ok(Recovered::Finished),
            Err(error) if error.kind == ErrorKind::Disconnected => Err(error),
            Err(error) => Ok(Recovered::Lost(format!("and could not: {}", error.message))),
        }
    }
}
