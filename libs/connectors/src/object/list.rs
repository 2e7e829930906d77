//! The objects that a name or pattern means.

use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tutti_record::{Error, Reason, Result};

use super::Object;
use crate::pattern::is_pattern;
use crate::{Source, Stamp};

const AS_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// In order of name. It is an error if there are none.
pub(crate) fn sources(name: &str) -> Result<Vec<Source>> {
    let named = Object::named(name)?;
    // An object that exists is meant literally, whatever characters its name has.
    let mut found = Vec::from_iter(named.head()?);
    if found.is_empty() && is_pattern(&named.key) {
        found = named.matches()?;
    }
    if found.is_empty() {
        let message =
            if is_pattern(&named.key) { format!("no file matches {name}") } else { format!("{name} does not exist") };
        let error = Error::failed(message).because(Reason::NoFile);
        return Err(error.help("check the bucket and the key; upper and lower case differ"));
    }
    found.sort_by(|one, other| one.location.parts().cmp(other.location.parts()));
    let source = |meta: ObjectMeta| {
        let name = Object { key: meta.location.into(), ..named.clone() }.name();
        Source {
            path: name.clone().into(),
            name,
            stamp: Some(Stamp::of_size(meta.size)),
            e_tag: meta.e_tag,
            taken: Vec::new(),
        }
    };
    Ok(found.into_iter().map(source).collect())
}

impl Object {
    fn head(&self) -> Result<Option<ObjectMeta>> {
        match self.ask(|store, path| async move { store.head(&path).await })? {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|error| self.explain("read", &error)),
        }
    }

    fn matches(&self) -> Result<Vec<ObjectMeta>> {
        let pattern = Pattern::new(&self.key)
            .map_err(|error| Error::invalid(format!("`{}` is not a valid file pattern: {}", self.key, error.msg)))?;
        let parts: Vec<&str> = self.key.split('/').collect();
        let (fixed, wild) = parts.split_at(parts.iter().take_while(|part| !is_pattern(part)).count());
        let (prefix, is_deep) = (Path::parse(fixed.join("/")).unwrap_or_default(), wild.len() > 1 || wild == ["**"]);
        let listed = self.ask(|store, _| async move {
            match is_deep {
                true => store.list(Some(&prefix)).try_collect().await,
                false => store.list_with_delimiter(Some(&prefix)).await.map(|listing| listing.objects),
            }
        })?;
        let mut listed: Vec<ObjectMeta> = listed.map_err(|error| self.explain("list", &error))?;
        listed.retain(|meta| pattern.matches_with(meta.location.as_ref(), AS_A_SHELL));
        Ok(listed)
    }
}
