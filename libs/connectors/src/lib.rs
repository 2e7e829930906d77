//! Reading, staging and committing files.
